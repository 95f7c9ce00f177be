from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bidshade.budget.release import KindRule
from tests.budget.books import APP, BID, BILL, CLOSES, LOSS, SITE, WIN, Books, bills_decide, day


def test_leases_never_pass_the_budget_even_beyond_53_bits(store, witness):
    books = Books(store, witness, budget=9 * 10**18 + 1)
    store(lambda s: s.one(("HSET", f"bidshade:{{c{books.campaign:012x}}}:totals", "spent", 9 * 10**18 - 6)))
    assert [books.take(5, lease) for lease in (1, 2, 3)] == [5, 2, 0]


def test_lease_that_is_asked_for_twice_is_granted_once(store, witness):
    books = Books(store, witness)
    assert books.take(500) == books.take(500) == books.balance().reserved == 500


def test_daily_budget_starts_afresh_while_the_total_does_not(store, witness):
    books = Books(store, witness, budget=150, daily="100")
    assert [books.take(100, 1), books.take(100, 2), books.take(100, 3, day(20_001))] == [100, 0, 50]


def test_change_of_time_zone_grants_no_second_daily_budget(store, witness):
    books = Books(store, witness, daily="100")
    assert books.take(100, 1) == 100
    already_tomorrow, still_yesterday = day(20_001, hours_east=13), day(19_999, hours_east=-11)
    assert books.take(100, 2, already_tomorrow) == books.take(100, 3, still_yesterday) == 0
    assert books.take(100, 4, day(20_002, hours_east=13)) == 100


def test_closing_returns_what_is_unused_once_and_the_rest_waits_for_the_window(store, witness):
    books = Books(store, witness)
    books.take(5 * BID)
    for _ in range(2):
        assert books.close({SITE: 2 * BID}).reserved == 2 * BID
    assert [books.balance(until=until).reserved for until in (49, 50)] == [2 * BID, 0]


def test_dead_holders_remainder_is_reclaimed_at_its_deadline(store, witness):
    books = Books(store, witness)
    books.take(5 * BID)
    books.post((WIN, 0, -1))
    assert books.balance(until=99)[:2] == (BID, 4 * BID)
    assert books.balance(until=100)[:2] == (BID, 0)


def test_unbilled_win_is_refunded_and_a_later_bill_charges_it_again(store, witness):
    books = Books(store, witness)
    books.post((WIN, 0, 800), (WIN, 1, -1), (BILL, 1, -1), bill_by=200)
    assert books.balance(until=199, kinds=bills_decide()).spent == 1800
    balance = books.balance(until=200, kinds=bills_decide())
    assert (balance.spent, balance.wins, balance.refunded) == (1000, 1, 800)
    books.post((BILL, 0, -1), (BILL, 0, -1), bill_by=200, late=True)
    balance = books.balance(until=900, kinds=bills_decide())
    assert (balance.spent, balance.wins, balance.late) == (1800, 2, 800)


def test_win_from_a_break_in_the_bills_stays_charged(store, witness):
    books = Books(store, witness)
    books.post((WIN, 0, -1), bill_by=200)
    assert books.balance(until=200, kinds=bills_decide(billing_breaks=[(1, 2), (CLOSES, CLOSES)])).spent == BID
    assert books.balance(until=900, kinds=bills_decide(billing_breaks=[(1, CLOSES - 1)])).spent == 0


def test_win_stands_where_no_bills_are_seen_and_is_charged_once_if_one_comes(store, witness):
    books = Books(store, witness)
    books.post((WIN, 0, -1), bill_by=200)
    assert books.balance(until=300).spent == BID
    books.post((BILL, 0, -1), bill_by=200)
    assert books.balance(until=900, kinds=bills_decide()).spent == BID


def test_each_kind_of_traffic_holds_its_money_for_its_own_time(store, witness):
    books = Books(store, witness)
    books.take(9 * BID)
    books.post((WIN, 0, -1))
    books.close({SITE: 2 * BID, APP: 4 * BID})
    held = [books.balance(until=500, kinds={APP: KindRule(through=through)}).reserved for through in (49, 50)]
    assert held == [4 * BID, 0]


def test_late_notices_do_not_free_what_another_kind_of_traffic_holds(store, witness):
    books = Books(store, witness)
    books.take(6 * BID)
    books.close({SITE: 2 * BID, APP: 4 * BID})
    assert books.balance(until=500, kinds={APP: KindRule(through=0)}).reserved == 4 * BID
    books.post((WIN, 0, -1), (LOSS, 1, -1), late=True)
    assert books.balance()[:2] == (BID, 4 * BID)


def test_money_held_for_lost_notices_cannot_be_leased_and_gives_way_to_a_late_one(store, witness):
    books = Books(store, witness, budget=4 * BID)
    books.take(4 * BID)
    books.post((WIN, 0, -1), (WIN, 1, -1))
    books.close({SITE: 4 * BID})
    assert books.balance(until=500, kinds={SITE: KindRule(through=500, unseen_per_charge=0.5)}).unseen == BID
    assert books.take(4 * BID, lease=6) == BID
    books.post((WIN, 2, -1), late=True)
    assert (books.balance().spent, books.balance().unseen) == (3 * BID, 0)


def test_silent_bids_stay_held_as_far_as_their_wins_were_missed(store, witness):
    books = Books(store, witness)
    books.take(5 * BID)
    books.post((LOSS, 0, -1))
    books.close({SITE: 5 * BID})
    rule = KindRule(through=500, missed_spans=[(1, CLOSES - 1, 1.0), (CLOSES, CLOSES, 0.5)])
    balance = books.balance(until=500, kinds={SITE: rule})
    assert (balance.reserved, balance.unseen) == (0, 2 * BID)


def test_refund_stays_held_as_far_as_bills_are_lost(store, witness):
    books = Books(store, witness)
    books.post((WIN, 0, -1), bill_by=200)
    balance = books.balance(until=200, kinds=bills_decide(owed_per_unbilled=0.25))
    assert (balance.spent, balance.unseen) == (0, 250)


NOTICES = st.tuples(st.sampled_from([WIN, BILL, LOSS]), st.integers(0, 3), st.sampled_from([-1, 1, 400, BID]))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(NOTICES, min_size=1, max_size=12))
def test_any_order_of_notices_charges_each_impression_once(store, witness, notices):
    books = Books(store, witness)
    books.take(4 * BID)
    books.post(*notices)
    once = books.balance()
    books.post(*notices)
    assert books.balance() == once
    charges, billed = {}, set()
    for kind, number, amount in notices:
        if kind == LOSS or (kind == WIN and number in billed):
            continue
        if number not in charges or (kind == BILL and number not in billed):
            charges[number] = charges.get(number, BID) if amount < 0 else amount
        charges[number] = max(charges[number], amount)
        billed |= {number} if kind == BILL else set()
    balance = books.balance()
    assert (balance.spent, balance.wins) == (sum(charges.values()), len(charges))
    assert balance.reserved >= BID * (4 - len({number for _, number, _ in notices}))
    assert balance.spent + balance.reserved - balance.late <= 4 * BID
    assert books.balance(until=100).reserved == 0
