"""Plays a script against a running service, round by round."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

import httpx
import numpy as np

from bidshade.auction.money import NANOS, to_units
from bidshade.errors import InputError
from bidshade.evaluation.demo.exchange import Books, Exchange
from bidshade.evaluation.demo.script import CLICK_RATES, Script

_POLL_SECONDS = 0.25


@dataclass
class _Round:
    number: int
    model_version: int
    books: Books

    def figures(self, status: dict[str, Any]) -> dict[str, Any]:
        books = self.books
        pot = next((pot for pot in status["exploration"] if pot["round"] == self.number), {"budget": 0, "spent": 0})
        p50, p99 = np.percentile(books.seconds or [0], [50, 99]) * 1000
        return {
            "round": self.number,
            "model_version": self.model_version,
            "auctions": books.auctions,
            "surplus_pct": books.surplus_pct,
            "win_pct": 100 * books.wins / max(books.auctions, 1),
            "exploration_spent": pot["spent"],
            "exploration_budget": pot["budget"],
            "p50_ms": float(p50),
            "p99_ms": float(p99),
        }


def _call(api: httpx.Client, method: str, path: str, body: Any = None) -> Any:
    try:
        response = api.request(method, path, json=body)
    except httpx.HTTPError as error:
        raise InputError(f"cannot reach the service: {error!r}") from None
    if response.is_error:
        raise InputError(f"{method} {path} answered {response.status_code}: {response.text}")
    return response.json() if response.content else None


def _spend(api: httpx.Client, script: Script) -> int:
    return sum(round(_call(api, "GET", f"/v1/campaigns/{c['id']}")["spent"] * NANOS) for c in script.campaigns)


def play(
    script: Script,
    api: httpx.Client,
    key: str | None,
    seconds: float,
    seed: int,
    show: Callable[[dict[str, Any]], None],
) -> dict[str, Any]:
    """Spread the auctions over `seconds`, or longer for a log. `show` gets each finished round."""
    for campaign in script.campaigns:
        _call(api, "PUT", f"/v1/campaigns/{campaign['id']}", campaign)
    spent_before, whole, second_half, shown = _spend(api, script), Books(), Books(), []
    status = _call(api, "GET", "/v1/status")
    rounds = [_Round(status["round"], status["model_version"], Books())]

    most_seconds = inf if script.is_real else seconds + 10

    def finish(count: int) -> None:
        for finished in rounds[:count]:
            shown.append(finished.figures(status))
            show(shown[-1])
        del rounds[:count]

    try:
        with closing(Exchange(str(api.base_url), key, seed)) as exchange:
            started = polled = time.monotonic()
            for number, lot in enumerate(script.lots):
                now = time.monotonic()
                if now > started + most_seconds:
                    break
                if (ahead := started + seconds * number / len(script.lots) - now) > 0.01:
                    time.sleep(ahead)
                if now > polled + _POLL_SECONDS:
                    status, polled = _call(api, "GET", "/v1/status"), now
                    finish(len(rounds) - 1)  # One poll after its end, when its spending is all reported.
                    if status["round"] != rounds[-1].number:
                        rounds.append(_Round(status["round"], status["model_version"], Books()))
                is_late = 2 * number >= len(script.lots) or 2 * (now - started) >= most_seconds
                exchange.sell(lot, rounds[-1].books, whole, *[second_half] * is_late)
        time.sleep(2 * _POLL_SECONDS)
        status, ledger = _call(api, "GET", "/v1/status"), _spend(api, script) - spent_before
        finish(len(rounds))
    finally:
        for campaign in script.campaigns:
            _call(api, "DELETE", f"/v1/campaigns/{campaign['id']}")
    better = max(CLICK_RATES, key=CLICK_RATES.__getitem__)
    return {
        "market": script.title,
        "auctions": whole.auctions,
        "surplus_pct": whole.surplus_pct,
        "second_half_surplus_pct": second_half.surplus_pct,
        "rounds_over_budget": sum(each["exploration_spent"] > each["exploration_budget"] for each in shown),
        "exchange_spend": to_units(whole.spend),
        "ledger_spend": to_units(ledger),
        "better_creative_pct": 100 * second_half.shown[better] / total
        if (total := second_half.shown.total())
        else None,
        "rounds": shown,
    }
