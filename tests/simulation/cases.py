"""Exchanges as they really behave. Each case plays one or two scenarios and returns figures, with their bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tests.deployment import campaign_toml
from tests.simulation.actions import change_exchange, note_status
from tests.simulation.scenario import HOUR, MINUTE, PROMPT, Event, Notices, Rivals, Scenario, fixed, long_tailed


class Figure(NamedTuple):
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def holds(self):
        return self.least <= self.value <= self.most


@dataclass(frozen=True)
class Case:
    name: str
    judge: Callable[[Callable], list[Figure]]
    """It takes a function that plays a scenario."""


def budget_holds(play, *, budget, hours, most=102, **scenario):
    books = play(Scenario(hours=hours, config=campaign_toml(value_cpm=4.0, budget=budget), **scenario))
    return [Figure("owed, % of the budget", 100 * books.owed() / budget, 95, most)]


def surplus_holds(play, *, hours, win_delay):
    prompt = Scenario(hours=4, auctions_a_second=1)
    late = replace(prompt, hours=hours, notices=Notices(win_delay=win_delay))
    share = play(late).surplus(since=HOUR) / play(prompt).surplus(since=HOUR, until=hours * HOUR)
    return [Figure("surplus after an hour, % of that with prompt notices", 100 * share, least=97)]


def dropped_ad_backs_off(play, *, config, dropped, usual_share):
    (field, name), accepted = next(iter(dropped.items())), 20 * MINUTE
    events = (Event(10 * MINUTE, note_status("dropped")), Event(accepted, change_exchange(filtered=frozenset())))
    books = play(Scenario(hours=0.75, config=config, filtered=frozenset([name]), events=events))
    healthy = play(Scenario(hours=accepted / HOUR, config=config))
    settled = {"since": 10 * MINUTE, "until": accepted}
    return [
        Figure("% of the bids after 10 rounds", 100 * books.share_of_bids(**settled, **dropped), most=5),
        Figure("named in the status", [ad[field] for ad in books.notes["dropped"]["dropped_ads"]] == [name], least=1),
        Figure(
            "surplus, % of that with no ad dropped", 100 * books.surplus(**settled) / healthy.surplus(**settled), 85
        ),
        Figure(
            "% of its usual share, 20 minutes after it is accepted",
            100 * books.share_of_bids(since=accepted + 20 * MINUTE, **dropped) / usual_share,
            least=85,
        ),
    ]


def rare_wins_are_no_filter(play):
    config = campaign_toml("first", value_cpm=4.2, creatives=("a", "b")) + campaign_toml("second", value_cpm=4.0)
    rivals = Rivals(median=110, spread=1.5, slot_spread=0.1)
    books = play(Scenario(hours=0.5, config=config, auctions_a_second=10, rivals=rivals))
    late = {"since": 15 * MINUTE}
    return [
        Figure("% of the bids that win", 100 * books.share_of_bids(**late, shown=True), 0.1, 1),
        Figure("% of the auctions that get a bid", 100 * len(books.bids(**late)) / (books.auctions / 2), least=95),
        Figure("% of the bids for the higher campaign", 100 * books.share_of_bids(**late, campaign="first"), least=90),
        Figure("ads named as dropped", len(books.status["dropped_ads"]), most=0),
    ]


def _rounded_down(price):
    return f"{math.floor(price):.2f}"


def _prompt_or_very_late(random):
    return random.choice((0, 25 * MINUTE))


WRONG_PRICE = partial(budget_holds, budget=0.3, hours=0.25, most=100)
LATE = partial(budget_holds, budget=1.0)
LOST = partial(budget_holds, budget=5.0, hours=0.5, auctions_a_second=10)
TWO_CREATIVES = campaign_toml(value_cpm=4.0, creatives=("a", "b"))
TWO_CAMPAIGNS = campaign_toml("first", value_cpm=4.2) + campaign_toml("second", value_cpm=4.0)
DELAYS = {
    "5-minutes": fixed(5 * MINUTE),
    "5-minutes-long-tailed": long_tailed(5 * MINUTE),
    "30-minutes": fixed(30 * MINUTE),
    "30-minutes-long-tailed": long_tailed(30 * MINUTE),
}
_HOURS_TO_SPEND = dict(zip(DELAYS, (0.75, 3, 4, 16), strict=True))
_HOURS_TO_EARN = dict(zip(DELAYS, (2, 2, 4, 4), strict=True))


OUTAGE = partial(budget_holds, budget=2.0, hours=0.5, auctions_a_second=3)


def slowing_down(delay):
    return (Event(5 * MINUTE, change_exchange(notices=Notices(win_delay=delay))),)


def for_a_time(start, seconds, notices, *, usual):
    """The arguments of a scenario whose exchange sends `notices` for the bids of that time."""
    events = (Event(start, change_exchange(notices=notices)), Event(start + seconds, change_exchange(notices=usual)))
    return {"notices": usual, "events": events}


WITH_BILLS = Notices(bill_delay=fixed(5))
WITH_LOSSES = Notices(loss_delay=PROMPT)
LONG_TAILED_WINS_AND_BILLS = Notices(win_delay=long_tailed(2 * MINUTE), bill_delay=long_tailed(2 * MINUTE))
OUTAGES = {
    "of-wins": Notices(win_delay=None, loss_delay=PROMPT),
    "of-wins-and-losses": Notices(win_delay=None),
    "sent-again": Notices(win_delay=fixed(10 * MINUTE), loss_delay=fixed(10 * MINUTE)),
}

CASES = [
    Case("price-zero", partial(WRONG_PRICE, notices=Notices(told_price=lambda _: "0.00"))),
    Case("price-rounded", partial(WRONG_PRICE, notices=Notices(bill_delay=fixed(5), told_price=_rounded_down))),
    *(
        Case(f"late-{name}", partial(LATE, hours=_HOURS_TO_SPEND[name], notices=Notices(win_delay=delay)))
        for name, delay in DELAYS.items()
    ),
    Case("late-with-losses", partial(LATE, hours=0.3, notices=Notices(win_delay=fixed(300), loss_delay=PROMPT))),
    Case("late-by-half", partial(LATE, hours=3, imp={"exp": 1800}, notices=Notices(win_delay=_prompt_or_very_late))),
    Case("late-midway", partial(LATE, hours=0.75, events=slowing_down(fixed(5 * MINUTE)))),
    Case("late-midway-long-tailed", partial(LATE, hours=2, events=slowing_down(long_tailed(5 * MINUTE)))),
    Case("unbilled", partial(budget_holds, budget=0.5, hours=4, rendered_share=0.7, notices=WITH_BILLS)),
    Case(
        "break-in-bills",
        partial(budget_holds, budget=0.5, hours=1.25, **for_a_time(MINUTE, 30, Notices(), usual=WITH_BILLS)),
    ),
    Case("lost-wins-and-bills", partial(LOST, hours=1.5, notices=Notices(bill_delay=fixed(5), lost_share=0.3))),
    Case("long-tailed-wins-and-bills", partial(LATE, hours=3, notices=LONG_TAILED_WINS_AND_BILLS)),
    Case("lost-wins-and-losses", partial(LOST, notices=Notices(loss_delay=PROMPT, lost_share=0.3))),
    *(
        Case(f"outage-{name}", partial(OUTAGE, **for_a_time(3 * MINUTE, 5 * MINUTE, notices, usual=WITH_LOSSES)))
        for name, notices in OUTAGES.items()
    ),
    *(
        Case(f"surplus-{name}", partial(surplus_holds, hours=_HOURS_TO_EARN[name], win_delay=delay))
        for name, delay in DELAYS.items()
    ),
    Case(
        "dropped-creative",
        partial(dropped_ad_backs_off, config=TWO_CREATIVES, dropped={"creative": "b"}, usual_share=0.5),
    ),
    Case(
        "dropped-campaign",
        partial(dropped_ad_backs_off, config=TWO_CAMPAIGNS, dropped={"campaign": "first"}, usual_share=1),
    ),
    Case("rare-wins", rare_wins_are_no_filter),
]
