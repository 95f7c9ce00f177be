"""Buckets side by side over several seeds, and the tuning of the paper's strategies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bidshade.ad_choice.strategies import DEFAULT_EPSILON, Constants, Floats
from bidshade.config import AdChoice, AdStrategy
from bidshade.evaluation.ads.simulation import Bucket, Course, Traffic

_RETRIEVED = (25, 10, 100)
_CHOICES: dict[str, dict[str, Sequence[float]]] = {
    "greedy": {"epsilon": (0.05, 0.02, 0.1, 0.2), "retrieved": _RETRIEVED},
    "decreasing": {"steps": (40, 12, 120), "retrieved": _RETRIEVED, "epsilon": (0.25, 0.1, 0.5)},
    "greedy-eg": {"reserved": (2, 1, 0), "retrieved": _RETRIEVED},
    "confidence": {"epsilon": (0.1, 0.04, 0.25, 0.5), "scale": (1000, 300, 3000, 10_000), "retrieved": _RETRIEVED},
}
"""What tuning tries, starting from the first of each."""


def bucket(strategy: AdStrategy, traffic: Traffic, epsilon: float | None = None, **changes: Any) -> Bucket:
    """The paper's setting, with changes. `steps` is how many steps of ε-decreasing fit in the run."""
    step = max(1, traffic.page_views * traffic.slots // changes.pop("steps", 100))
    constants = replace(Constants(reserved=1, step=step), **changes)
    limit = constants.scale * Constants.limit / Constants.scale
    constants = replace(constants, reserved=min(constants.reserved, traffic.slots - 1), limit=limit)
    return Bucket(AdChoice(strategy=strategy, epsilon=epsilon), constants)


def tuning_runs(strategy: AdStrategy) -> int:
    choices = _CHOICES.get(strategy)
    return 1 + sum(len(values) - 1 for values in choices.values()) if choices else 0


def tune(strategy: AdStrategy, traffic: Traffic, play: Callable[[Bucket], Course]) -> Bucket:
    """Set one constant after another to the value that earns the most clicks."""
    choices = _CHOICES.get(strategy, {})
    best: dict[str, Any] = {"reserved": 0} | {name: values[0] for name, values in choices.items()}
    clicks = cache(lambda trial: float(play(trial).clicks.sum()))
    for name, values in choices.items():
        trials = [best | {name: value} for value in values]
        best = max(trials, key=lambda trial: clicks(bucket(strategy, traffic, **trial)))
    return bucket(strategy, traffic, **best)


@dataclass(frozen=True)
class Result:
    bucket: Bucket
    courses: list[Course]
    """One a seed."""

    @property
    def strategy(self) -> str:
        return self.bucket.settings.strategy

    @property
    def setting(self) -> str:
        """The constants that matter to this strategy, in the paper's letters."""
        settings, constants = self.bucket.settings, self.bucket.constants
        if self.strategy in ("default", "exploit"):
            return ""
        parts = [f"r={constants.reserved}", f"n={constants.retrieved}"]
        if self.strategy in DEFAULT_EPSILON:
            parts.insert(0, f"ε={DEFAULT_EPSILON[self.strategy] if settings.epsilon is None else settings.epsilon:g}")
        if self.strategy == "decreasing":
            parts.append(f"step={constants.step}")
        if self.strategy == "confidence":
            parts.append(f"b={constants.scale:g}")
        return " ".join(parts)

    def by_round(self, figure: str) -> Floats:
        mean: Floats = np.mean([getattr(course, figure) for course in self.courses], axis=0)
        return mean

    def summary(self) -> dict[str, Any]:
        """Means over the seeds. Regret is the expected clicks short of an oracle that knows every rate."""
        clicks, impressions, oracle = map(self.by_round, ("clicks", "impressions", "oracle_clicks"))
        tenth = max(1, len(clicks) // 10)
        regrets = [100 * _share((c.oracle_clicks - c.clicks).sum(), c.oracle_clicks.sum()) for c in self.courses]
        reach = self.by_round("reach")
        return {
            "strategy": self.strategy,
            "setting": self.setting,
            "expected_ctr": _share(clicks.sum(), impressions.sum()),
            "early_expected_ctr": _share(clicks[:tenth].sum(), impressions[:tenth].sum()),
            "final_expected_ctr": _share(clicks[-tenth:].sum(), impressions[-tenth:].sum()),
            "oracle_ctr": _share(oracle.sum(), impressions.sum()),
            "reach": float(reach[-1]),
            "early_reach": float(reach[tenth - 1]),
            "regret": float((oracle - clicks).sum()),
            "regret_pct": float(np.mean(regrets)),
            "regret_pct_sd": float(np.std(regrets, ddof=1)) if len(regrets) > 1 else None,
            "seeds": len(self.courses),
        }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
