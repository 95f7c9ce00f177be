"""Plays a scenario against a running service, at an even pace."""

import time
from collections.abc import Callable
from contextlib import closing
from math import inf

from bidshade.evaluation.demo.exchange import DemoExchange
from bidshade.evaluation.demo.operator_api import OperatorApi
from bidshade.evaluation.demo.scenario import Scenario
from bidshade.evaluation.demo.scoreboard import DemoSummary, RoundSummary, Scoreboard

_POLL_SECONDS = 0.25
_SHORTEST_SLEEP_SECONDS = 0.01
_MAX_OVERRUN_SECONDS = 10
"""On a slow machine a simulated market is cut short after this. A log is always played to its end."""


def play(
    scenario: Scenario,
    api: OperatorApi,
    *,
    exchange_key: str | None,
    seconds: float,
    seed: int,
    on_round: Callable[[RoundSummary], None],
) -> DemoSummary:
    """Create the campaigns, spread the auctions over `seconds`, and delete the campaigns again."""
    api.put_campaigns(scenario.campaigns)
    # A service that has run a demo before still has its spend under the same campaign ids.
    earlier_spend_nanos = api.spend_nanos(scenario.campaigns)
    scoreboard = Scoreboard(api.status(), on_round)
    try:
        with closing(DemoExchange(api.url, exchange_key, seed)) as exchange:
            _hold_auctions(scenario, exchange, api, scoreboard, seconds)
        # The bidders need a moment to report their last spending.
        time.sleep(2 * _POLL_SECONDS)
        status = api.status()
        ledger_spend_nanos = api.spend_nanos(scenario.campaigns) - earlier_spend_nanos
        return scoreboard.finish(status, title=scenario.title, ledger_spend_nanos=ledger_spend_nanos)
    finally:
        api.delete_campaigns(scenario.campaigns)


def _hold_auctions(
    scenario: Scenario, exchange: DemoExchange, api: OperatorApi, scoreboard: Scoreboard, seconds: float
) -> None:
    limit_seconds = inf if scenario.is_from_log else seconds + _MAX_OVERRUN_SECONDS
    started = time.monotonic()
    last_poll_seconds = 0.0
    for number, auction in enumerate(scenario.auctions):
        elapsed_seconds = time.monotonic() - started
        if elapsed_seconds > limit_seconds:
            break

        share_played = number / len(scenario.auctions)
        ahead_seconds = seconds * share_played - elapsed_seconds
        if ahead_seconds > _SHORTEST_SLEEP_SECONDS:
            time.sleep(ahead_seconds)

        if elapsed_seconds > last_poll_seconds + _POLL_SECONDS:
            scoreboard.follow(api.status())
            last_poll_seconds = elapsed_seconds

        # Time counts too, so that a demo that is cut short still has a second half.
        in_second_half = share_played >= 0.5 or elapsed_seconds >= limit_seconds / 2
        scoreboard.add(exchange.hold(auction), in_second_half=in_second_half)
