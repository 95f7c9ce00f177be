import itertools
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bidshade.budget import ledger
from bidshade.budget.ledger import Close, Fill, Releasable
from bidshade.store.events import NoticeKind, Posting

DAY, LEASE, BID = 20_000, 5, 1000
WIN, BILL, LOSS = NoticeKind.WIN, NoticeKind.BILL, NoticeKind.LOSS
CAMPAIGNS = itertools.count(1)


class Books:
    def __init__(self, store, budget=10**9, daily=False):
        self.store, self.campaign, self.budget, self.daily = store, next(CAMPAIGNS), budget, daily

    def lease(self, fill=None, close=None, until=0, heard=None, day=DAY):
        command = ledger.lease(self.campaign, day, Releasable(until, heard or {}), fill, close)
        return ledger.read_lease(self.store(lambda store: store.one(command)))

    def take(self, wanted, lease=LEASE, day=DAY):
        return self.lease(Fill(lease, wanted, wanted, 100, str(self.budget), self.daily, 1), day=day)[0]

    def post(self, *notices, bill_by=0, late=False):
        forget_at = int(time.time()) + 600
        postings = [
            Posting(kind, self.campaign, LEASE << 16 | number, DAY, BID, amount, late, bill_by, forget_at)
            for kind, number, amount in notices
        ]
        self.store(lambda store: ledger.post(store, postings, time.time()))

    def balance(self, **settled):
        return self.lease(**settled)[1]


def test_leases_never_pass_the_budget_even_beyond_53_bits(store):
    books = Books(store, budget=9 * 10**18 + 1)
    store(lambda s: s.one(("HSET", f"bidshade:{{c{books.campaign:012x}}}:totals", "spent", 9 * 10**18 - 6)))
    assert [books.take(5, lease) for lease in (1, 2, 3)] == [5, 2, 0]


def test_lease_that_is_asked_for_twice_is_granted_once(store):
    books = Books(store)
    assert books.take(500) == books.take(500) == books.balance().reserved == 500


def test_daily_budget_starts_afresh_while_the_total_does_not(store):
    books = Books(store, budget=150, daily="100")
    assert [books.take(100, 1), books.take(100, 2), books.take(100, 3, DAY + 1)] == [100, 0, 50]


def test_closing_returns_what_is_unused_once_and_the_rest_waits_for_the_window(store):
    books = Books(store)
    books.take(5 * BID)
    for _ in range(2):
        assert books.lease(close=Close(LEASE, 2 * BID, 50))[1].reserved == 2 * BID
    assert [books.balance(until=until).reserved for until in (49, 50)] == [2 * BID, 0]


def test_dead_holders_remainder_is_reclaimed_at_its_deadline(store):
    books = Books(store)
    books.take(5 * BID)
    books.post((WIN, 0, -1))
    assert books.balance(until=99)[:2] == (BID, 4 * BID)
    assert books.balance(until=100)[:2] == (BID, 0)


def test_unbilled_win_is_refunded_and_a_later_bill_charges_it_again(store):
    books = Books(store)
    books.post((WIN, 0, 800), (WIN, 1, -1), (BILL, 1, -1), bill_by=200)
    assert books.balance(until=199).spent == 1800
    assert books.balance(until=200)[:3] == (1000, 0, 1)
    books.post((BILL, 0, -1), (BILL, 0, -1), bill_by=200, late=True)
    assert books.balance(until=900)[:4] == (1800, 0, 2, 800)


def test_kept_reservations_outlive_their_lease_until_their_kind_is_heard(store):
    books = Books(store)
    books.take(5 * BID)
    store(lambda s: s.run([ledger.keep(books.campaign, LEASE, "x/site/banner", 0, 72, 2 * BID, 70)] * 2))
    assert books.balance(until=500, heard={"x/site/banner": 60, "x/app/banner": 400}).reserved == 2 * BID
    assert books.balance(until=500, heard={"x/site/banner": 400}).reserved == 0


NOTICES = st.tuples(st.sampled_from([WIN, BILL, LOSS]), st.integers(0, 3), st.sampled_from([-1, 0, 400, BID]))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(NOTICES, min_size=1, max_size=12))
def test_any_order_of_notices_charges_each_impression_once(store, notices):
    books = Books(store)
    books.take(4 * BID)
    books.post(*notices)
    books.post(*notices)
    charges, billed = {}, set()
    for kind, number, amount in notices:
        if kind != LOSS and (number not in charges or (kind == BILL and number not in billed)):
            charges[number] = charges.get(number, BID) if amount < 0 else amount
            billed |= {number} if kind == BILL else set()
    balance = books.balance()
    assert (balance.spent, balance.wins) == (sum(charges.values()), len(charges))
    assert balance.reserved >= BID * (4 - len({number for _, number, _ in notices}))
    assert balance.spent + balance.reserved - balance.late <= 4 * BID
    assert books.balance(until=100).reserved == 0
