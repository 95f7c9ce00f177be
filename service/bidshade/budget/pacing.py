"""Spreading a budget over its day, by scaling the value before it is shaded.

Under a budget, the best first-price bids are those of a bidder whose values are all scaled by one factor, the inverse
of one plus the budget's Lagrange multiplier. `pace` finds that factor from the ledger and the clock alone, so every
process agrees on it and a restart loses nothing.
"""

import math
from collections.abc import Mapping

from bidshade.auction.money import to_nanos
from bidshade.budget.days import calendar_day
from bidshade.budget.ledger import Balance
from bidshade.campaigns.campaign import Campaign

STIFFNESS = 4
LEAD = 1.5
"""Spending may run ahead of the clock. On an even schedule, a budget is left over whenever traffic falls off."""
LEAST_PACE = 0.001


def pace(campaign: Campaign, now: float, spent_nanos: int, spent_today_nanos: int, started_today: float) -> float:
    """The factor in (0, 1] for the campaign's values. `started_today` is when it first took a lease that day."""
    flight_start, flight_end = campaign.flight()
    if not campaign.pacing or (campaign.daily_budget is None and flight_end == math.inf):
        return 1.0
    day = calendar_day(campaign, now)
    start = min(max(day.start, flight_start, started_today), now)
    end = min(day.end, flight_end)
    if now >= end:
        return 1.0

    spent_before_today = spent_nanos - spent_today_nanos
    todays_budget = float(to_nanos(campaign.budget) - spent_before_today)
    if flight_end < math.inf:
        # Today's part of what was left this morning. What a day leaves unspent passes to the others.
        todays_budget *= (end - start) / (flight_end - start)
    if campaign.daily_budget is not None:
        todays_budget = min(todays_budget, to_nanos(campaign.daily_budget))
    if todays_budget <= spent_today_nanos:
        return LEAST_PACE

    budget_left = 1 - spent_today_nanos / todays_budget
    time_left = (end - now) / (end - start)
    on_schedule = min(1.0, budget_left / math.pow(time_left, LEAD))
    return max(on_schedule**STIFFNESS, LEAST_PACE)


def paces(campaigns: Mapping[int, Campaign], balances: Mapping[int, Balance], now: float) -> dict[int, float]:
    """By campaign key, for those of `balances` that must slow down."""
    slowed = {}
    for key, balance in balances.items():
        factor = pace(campaigns[key], now, balance.owed, balance.owed_today, balance.started_today or now)
        # Two digits are enough, and a pace that stays the same keeps the chooser's caches.
        rounded = float(f"{factor:.2g}")
        if rounded < 1:
            slowed[key] = rounded
    return slowed
