"""Spreading a budget over its day, by scaling the value before it is shaded.

Under a budget, the best first-price bids are those of a bidder whose values are all scaled by one factor, the inverse
of one plus the budget's Lagrange multiplier. `pace` finds that factor from the ledger and the clock alone, so every
process agrees on it and a restart loses nothing.
"""

import math
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from bidshade.auction.money import to_nanos
from bidshade.campaigns.campaign import Campaign

STIFFNESS = 4
LEAD = 1.5
"""Spending may run ahead of the clock. On an even schedule, a budget is left over whenever traffic falls off."""
LEAST_PACE = 0.001
_EPOCH = date(1970, 1, 1)


def budget_day(campaign: Campaign, now: float) -> tuple[int, float, float]:
    """The day's number since 1970 in the campaign's time zone, and the timestamps of its start and end."""
    zone = ZoneInfo(campaign.timezone)
    today = datetime.fromtimestamp(now, zone).date()
    start, end = (datetime.combine(day, time(), zone).timestamp() for day in (today, today + timedelta(1)))
    return (today - _EPOCH).days, start, end


def pace(campaign: Campaign, now: float, spent_nanos: int, spent_today_nanos: int, started_today: float) -> float:
    """The factor in (0, 1] for the campaign's values. `started_today` is when it first took a lease that day."""
    flight_start, flight_end = campaign.flight()
    if not campaign.pacing or (campaign.daily_budget is None and flight_end == math.inf):
        return 1.0
    _, day_start, day_end = budget_day(campaign, now)
    start, end = min(max(day_start, flight_start, started_today), now), min(day_end, flight_end)
    if now >= end:
        return 1.0
    allowance = float(to_nanos(campaign.budget) - (spent_nanos - spent_today_nanos))
    if flight_end < math.inf:
        # Today's part of what was left this morning. What a day leaves unspent passes to the others.
        allowance *= (end - start) / (flight_end - start)
    if campaign.daily_budget is not None:
        allowance = min(allowance, to_nanos(campaign.daily_budget))
    if allowance <= spent_today_nanos:
        return LEAST_PACE
    budget_left, time_left = 1 - spent_today_nanos / allowance, (end - now) / (end - start)
    return max(min(1.0, budget_left / math.pow(time_left, LEAD)) ** STIFFNESS, LEAST_PACE)
