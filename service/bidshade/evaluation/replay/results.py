"""What a replay is asked to do, and what it found. Money is in nanos and prices in micros."""

from dataclasses import dataclass, field
from typing import Literal

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.auction.money import MICROS
from bidshade.config import Learning

Start = Literal["uniform", "high", "low", "cold"]
Feedback = Literal["binary", "price"]
Planning = Literal["live", "batch"]
BINS = 20
"""Predicted win rates are counted in this many equal bins from 0 to 1."""


@dataclass(frozen=True, slots=True)
class Run:
    learning: Learning = field(default_factory=Learning)
    """The model, the strategy and the budget."""
    start: Start = "uniform"
    feedback: Feedback = "binary"
    seed: int = 0
    rounds: int = 12
    plan: Planning = "live"
    step_micros: int = MICROS


@dataclass(frozen=True, slots=True)
class Figures:
    """Sums over one round, or over several."""

    requests: int = 0
    wins: int = 0
    surplus: float = 0
    value: float = 0
    spend: float = 0
    optimal_wins: int = 0
    optimal_surplus: float = 0
    optimal_value: float = 0
    explored: int = 0
    explored_outliers: int = 0
    """Explored requests with no neighbour (Eq. 7) in a sample of their round: the paper's Figure 5."""
    budget: float = 0
    expected_cost: float = 0
    """Eq. 12."""
    realized_cost: float = 0
    """Eq. 11."""

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def surplus_pct(self) -> float:
        return _percent(self.surplus, self.optimal_surplus)

    @property
    def imps_pct(self) -> float:
        return _percent(self.wins, self.optimal_wins)

    @property
    def value_pct(self) -> float:
        return _percent(self.value, self.optimal_value)

    @property
    def exploration_pct(self) -> float:
        return _percent(self.explored, self.requests)


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


@dataclass(frozen=True, slots=True)
class Calibration:
    """The bids made, in BINS bins of predicted win rate. `bids` alone is the paper's Figure 3."""

    bids: Floats
    predicted_wins: Floats
    wins: Floats


@dataclass(frozen=True, slots=True)
class SampleCurve:
    """The last model's curve for one request of the last round, from its floor to its value."""

    value: int
    floor: int
    to_beat: int
    shaded_price: int
    prices: Micros
    win: Floats


@dataclass(frozen=True, slots=True)
class Result:
    run: Run
    rounds: list[Figures]
    calibration: Calibration
    curves: list[SampleCurve]
    rejected_models: int

    @property
    def total(self) -> Figures:
        return sum(self.rounds, Figures())
