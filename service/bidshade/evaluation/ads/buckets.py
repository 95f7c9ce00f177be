"""The constants with which each strategy runs: the paper's, or the best that tuning finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from bidshade.ad_choice.strategies import STRATEGIES, Constants
from bidshade.config import AdChoice, AdStrategy
from bidshade.evaluation.ads.simulation import Bucket, PageViews, RunFigures


@dataclass(frozen=True)
class Parameters:
    """What a comparison can vary. The defaults are the paper's setting; `Constants` explains most of the fields."""

    epsilon: float | None = None
    reserved_slots: int = 1
    retrieved_ads: int = Constants.retrieved_ads
    steps_per_run: int = 100
    """How many steps of ε-decreasing fit in the run."""
    promotion_scale: float = Constants.promotion_scale


_RETRIEVED_ADS = (25, 10, 100)
_TUNING_GRIDS: dict[AdStrategy, dict[str, Sequence[Any]]] = {
    "greedy": {
        "epsilon": (0.05, 0.02, 0.1, 0.2),
        "retrieved_ads": _RETRIEVED_ADS,
    },
    "decreasing": {
        "steps_per_run": (40, 12, 120),
        "retrieved_ads": _RETRIEVED_ADS,
        "epsilon": (0.25, 0.1, 0.5),
    },
    "greedy-eg": {
        "reserved_slots": (2, 1, 0),
        "retrieved_ads": _RETRIEVED_ADS,
    },
    "confidence": {
        "epsilon": (0.1, 0.04, 0.25, 0.5),
        "promotion_scale": (1000, 300, 3000, 10_000),
        "retrieved_ads": _RETRIEVED_ADS,
    },
}
"""The values that tuning tries for fields of `Parameters`, in this order. It starts from the first value of each."""


def make_bucket(strategy: AdStrategy, traffic: PageViews, parameters: Parameters) -> Bucket:
    impressions = traffic.page_views * traffic.slots
    constants = Constants(
        # At least one slot must be free to explore.
        reserved_slots=min(parameters.reserved_slots, traffic.slots - 1),
        retrieved_ads=parameters.retrieved_ads,
        step_impressions=max(1, impressions // parameters.steps_per_run),
        # The limit keeps the paper's ratio to the scale.
        promotion_limit=parameters.promotion_scale * Constants.promotion_limit / Constants.promotion_scale,
        promotion_scale=parameters.promotion_scale,
    )
    return Bucket(settings=AdChoice(strategy=strategy, epsilon=parameters.epsilon), constants=constants)


def paper_buckets(strategy: AdStrategy, traffic: PageViews, epsilons: Sequence[float] = ()) -> list[Bucket]:
    """The paper's setting: once for each ε if some are given and the strategy takes one, and otherwise once."""
    takes_epsilon = STRATEGIES[strategy].default_epsilon is not None
    if epsilons and takes_epsilon:
        return [make_bucket(strategy, traffic, Parameters(epsilon=epsilon)) for epsilon in epsilons]
    return [make_bucket(strategy, traffic, Parameters())]


def tuned_bucket(strategy: AdStrategy, traffic: PageViews, run: Callable[[Bucket], RunFigures]) -> Bucket:
    """Set one parameter after another to the value that earns the most clicks."""
    grid = _TUNING_GRIDS.get(strategy, {})

    @cache
    def clicks_of(bucket: Bucket) -> float:
        return float(run(bucket).clicks.sum())

    first_values = {name: values[0] for name, values in grid.items()}
    best = replace(Parameters(reserved_slots=0), **first_values)
    for name, values in grid.items():
        trials = [replace(best, **{name: value}) for value in values]
        best = max(trials, key=lambda trial: clicks_of(make_bucket(strategy, traffic, trial)))
    return make_bucket(strategy, traffic, best)


def tuning_run_count(strategy: AdStrategy) -> int:
    """The most runs that tuning takes: one for the starting point, and one for each other value."""
    grid = _TUNING_GRIDS.get(strategy)
    if grid is None:
        return 0
    return 1 + sum(len(values) - 1 for values in grid.values())
