"""A demo's figures: for each of the service's rounds, and for the whole. Their names are those of `--json`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bidshade.auction.money import to_units
from bidshade.evaluation.demo.exchange import AuctionResult, AuctionTotals
from bidshade.evaluation.demo.scenario import CLICK_RATES, Json


@dataclass(frozen=True, slots=True)
class RoundSummary:
    round: int
    model_version: int
    auctions: int
    surplus_pct: float
    win_pct: float
    exploration_spent: float
    exploration_budget: float
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True, slots=True)
class DemoSummary:
    """Amounts are in currency units."""

    market: str
    auctions: int
    surplus_pct: float
    second_half_surplus_pct: float
    rounds_over_budget: int
    exchange_spend: float
    ledger_spend: float
    better_creative_pct: float | None
    """The better creative's share of the per-click campaign's wins in the second half; None if it had no wins."""
    rounds: list[RoundSummary]


@dataclass
class _OpenRound:
    number: int
    model_version: int
    totals: AuctionTotals = field(default_factory=AuctionTotals)


class Scoreboard:
    """Adds up auctions, and follows the service's rounds through the answers of `GET /v1/status`."""

    def __init__(self, status: Json, on_round: Callable[[RoundSummary], None]) -> None:
        self._on_round = on_round
        self._current = _round_of(status)
        self._previous: _OpenRound | None = None
        self._closed: list[RoundSummary] = []
        self._whole = AuctionTotals()
        self._second_half = AuctionTotals()

    def add(self, result: AuctionResult, *, in_second_half: bool) -> None:
        self._current.totals.add(result)
        self._whole.add(result)
        if in_second_half:
            self._second_half.add(result)

    def follow(self, status: Json) -> None:
        # A round is closed one poll after its end, when the bidders have reported all that they spent in it.
        if self._previous is not None:
            self._close(self._previous, status)
            self._previous = None
        if status["round"] != self._current.number:
            self._previous = self._current
            self._current = _round_of(status)

    def finish(self, status: Json, *, title: str, ledger_spend_nanos: int) -> DemoSummary:
        if self._previous is not None:
            self._close(self._previous, status)
        self._close(self._current, status)
        over_budget = [each for each in self._closed if each.exploration_spent > each.exploration_budget]
        return DemoSummary(
            market=title,
            auctions=self._whole.auctions,
            surplus_pct=self._whole.surplus_pct,
            second_half_surplus_pct=self._second_half.surplus_pct,
            rounds_over_budget=len(over_budget),
            exchange_spend=to_units(self._whole.spend_nanos),
            ledger_spend=to_units(ledger_spend_nanos),
            better_creative_pct=_better_creative_pct(self._second_half),
            rounds=self._closed,
        )

    def _close(self, ended: _OpenRound, status: Json) -> None:
        totals = ended.totals
        exploration_by_round = {entry["round"]: entry for entry in status["exploration"]}
        exploration = exploration_by_round.get(ended.number, {"budget": 0, "spent": 0})
        p50_ms, p99_ms = np.percentile(totals.latencies_seconds or [0], [50, 99]) * 1000
        summary = RoundSummary(
            round=ended.number,
            model_version=ended.model_version,
            auctions=totals.auctions,
            surplus_pct=totals.surplus_pct,
            win_pct=100 * totals.wins / max(totals.auctions, 1),
            exploration_spent=exploration["spent"],
            exploration_budget=exploration["budget"],
            p50_ms=float(p50_ms),
            p99_ms=float(p99_ms),
        )
        self._closed.append(summary)
        self._on_round(summary)


def _round_of(status: Json) -> _OpenRound:
    return _OpenRound(number=status["round"], model_version=status["model_version"])


def _better_creative_pct(totals: AuctionTotals) -> float | None:
    wins = totals.click_campaign_wins
    if not wins:
        return None
    better_creative = max(CLICK_RATES, key=lambda creative: CLICK_RATES[creative])
    return 100 * wins[better_creative] / wins.total()
