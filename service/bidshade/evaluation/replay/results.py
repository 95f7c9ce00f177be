"""What a replay is asked to do, and what it found. Money is in nanos and prices in micros."""

from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.auction.money import MICROS
from bidshade.config import Learning

Start = Literal["uniform", "high", "low", "cold"]
"""How the pretraining log was bid: a random, a high or a low share of the value. `cold` does not pretrain."""
Feedback = Literal["binary", "price"]
"""What the bidder is told of an auction: only whether it won, or the price to beat."""
Planning = Literal["live", "batch"]
"""Whether exploration is planned from the last round, as in the service, or from the coming one, as in the paper."""

CALIBRATION_BINS = 20
"""Predicted win rates are counted in this many equal bins from 0 to 1."""


@dataclass(frozen=True, slots=True)
class Run:
    """The settings of one replay."""

    learning: Learning = field(default_factory=Learning)
    """The model, the strategy and the budget."""
    start: Start = "uniform"
    feedback: Feedback = "binary"
    seed: int = 0
    rounds: int = 12
    plan: Planning = "live"
    step_micros: int = MICROS
    label_delay: int = 0
    """How many more rounds are bid before a round's outcomes are learned. The service waits for its notices."""


@dataclass(frozen=True, slots=True)
class Figures:
    """Sums over one round, or over several. Equations are those of CeBE (Wang et al., WSDM 2024)."""

    requests: int = 0
    wins: int = 0
    surplus: float = 0
    value: float = 0
    """Of the impressions won."""
    spend: float = 0
    optimal_wins: int = 0
    """The optimal bidder knows every price to beat, and pays just that wherever the value is higher."""
    optimal_surplus: float = 0
    optimal_value: float = 0
    explored: int = 0
    explored_outliers: int = 0
    """Explored requests with no neighbour (Eq. 7) in a sample of their round: the paper's Figure 5."""
    budget: float = 0
    """For exploration."""
    expected_cost: float = 0
    """What exploring bids were debited from the budget (Eq. 12)."""
    realized_cost: float = 0
    """The surplus that exploring bids really gave up (Eq. 11)."""

    def __add__(self, other: "Figures") -> "Figures":
        names = [figure.name for figure in fields(self)]
        return Figures(**{name: getattr(self, name) + getattr(other, name) for name in names})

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
    """The bids made, in CALIBRATION_BINS bins of predicted win rate. `bids` alone is the paper's Figure 3."""

    bids: Floats
    predicted_wins: Floats
    wins: Floats

    @staticmethod
    def empty() -> "Calibration":
        zeros = np.zeros(CALIBRATION_BINS)
        return Calibration(bids=zeros, predicted_wins=zeros, wins=zeros)

    def __add__(self, other: "Calibration") -> "Calibration":
        return Calibration(
            bids=self.bids + other.bids,
            predicted_wins=self.predicted_wins + other.predicted_wins,
            wins=self.wins + other.wins,
        )


@dataclass(frozen=True, slots=True)
class SampleCurve:
    """The last model's curve for one request of the last round, from its floor to its value."""

    value: int
    floor: int
    to_beat: int
    shaded_price: int
    prices: Micros
    win: Floats
    """The win probability at each of `prices`."""


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """What one replay found."""

    run: Run
    rounds: list[Figures]
    calibration: Calibration
    curves: list[SampleCurve]
    rejected_models: int

    @property
    def total(self) -> Figures:
        return sum(self.rounds, Figures())
