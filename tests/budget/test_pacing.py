from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from benchmarks.pacing import TRAFFIC, Market
from bidshade.auction.money import NANOS
from bidshade.budget.days import calendar_day
from bidshade.budget.pacing import pace
from bidshade.campaigns.campaign import Campaign

DAY = 86400


def campaign(**keys):
    creatives = [{"id": "a", "w": 300, "h": 250, "adm": "<p>"}]
    return Campaign(id="c", value_cpm=1, budget=1000, adomain="example.com", creatives=creatives, **keys)


def test_a_budget_day_follows_the_zone_through_a_clock_change():
    now = datetime(2027, 3, 15, 3, tzinfo=UTC).timestamp()
    day, start, end = structs.astuple(calendar_day(campaign(timezone="America/New_York"), now))
    assert (day, end - now, end - start) == (now // DAY - 1, 3600, 23 * 3600)


def test_the_pace_falls_only_when_spending_is_ahead():
    daily, now = campaign(daily_budget=160), 0.75 * DAY
    # A quarter of the day is left, so the schedule keeps an eighth of the budget.
    assert pace(daily, now, 140 * NANOS, 140 * NANOS, 0) == 1
    assert pace(daily, now, 150 * NANOS, 150 * NANOS, 0) == pytest.approx(0.5**4)


def test_a_late_start_spreads_the_budget_over_the_rest_of_the_day():
    daily = campaign(daily_budget=160)
    assert pace(daily, 0.9 * DAY, 150 * NANOS, 150 * NANOS, 0.6 * DAY) == pytest.approx(0.5**4)


def test_a_flight_gives_each_day_its_part_of_what_is_left():
    flown = campaign(end="1970-01-07")
    # On the third of seven days, 800 is left for five.
    assert pace(flown, 2.75 * DAY, 350 * NANOS, 150 * NANOS, 2 * DAY) == pytest.approx(0.5**4)


@pytest.mark.parametrize("keys", [{}, {"daily_budget": 100, "pacing": False}])
def test_without_a_deadline_or_pacing_the_value_stands(keys):
    assert pace(campaign(**keys), 60, 99 * NANOS, 99 * NANOS, 0) == 1


@given(
    st.sampled_from([{"daily_budget": 0}, {"daily_budget": 50}, {"start": "1970-01-02", "end": "1970-01-03T06:00"}]),
    st.floats(0, 4 * DAY), st.floats(0, 4 * DAY), *[st.integers(0, 1200 * NANOS)] * 3,
)  # fmt: skip
def test_the_pace_is_a_share_that_never_rises_with_spending(keys, now, started, before, today, more):
    less, further = (pace(campaign(**keys), now, before + spent, spent, started) for spent in (today, today + more))
    assert 0 < further <= less <= 1


@pytest.mark.parametrize("traffic", ["day and night", "morning peak", "bursts"])
def test_pacing_spends_the_budget_and_earns_more_than_spending_at_once_or_throttling(traffic):
    market = Market(TRAFFIC[traffic], seed=7)
    for tightness in (0.1, 0.5):
        budget = tightness * market.play().spent
        paced = market.paced(budget)
        assert 0.98 * budget <= paced.spent <= budget * (1 + 1e-9)
        assert paced.surplus > 1.2 * max(market.play(budget).surplus, market.throttled(budget).surplus)
