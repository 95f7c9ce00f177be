"""The figures by which buckets are compared, as means over several seeds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidshade.ad_choice.strategies import STRATEGIES
from bidshade.config import AdStrategy
from bidshade.evaluation.ads.simulation import Bucket, RunFigures


@dataclass(frozen=True)
class Summary:
    """The fields are the keys of the JSON output. Early and final figures cover the first and last tenth of the run."""

    strategy: str
    setting: str
    expected_ctr: float
    early_expected_ctr: float
    final_expected_ctr: float
    oracle_ctr: float
    reach: float
    early_reach: float
    regret: float
    """The expected clicks short of an oracle that knows every rate."""
    regret_pct: float
    regret_pct_sd: float | None
    """The standard deviation between seeds, if there are several."""
    seeds: int


@dataclass(frozen=True)
class Result:
    bucket: Bucket
    runs: list[RunFigures]
    """One for each seed."""

    @property
    def strategy(self) -> AdStrategy:
        return self.bucket.settings.strategy

    @property
    def setting(self) -> str:
        """The constants that matter to this strategy, in the paper's letters."""
        return " ".join(STRATEGIES[self.strategy].describe(self.bucket.settings, self.bucket.constants))

    @cached_property
    def mean(self) -> RunFigures:
        """Each round's figures, averaged over the seeds."""
        return RunFigures(
            impressions=np.mean([run.impressions for run in self.runs], axis=0),
            clicks=np.mean([run.clicks for run in self.runs], axis=0),
            oracle_clicks=np.mean([run.oracle_clicks for run in self.runs], axis=0),
            reach=np.mean([run.reach for run in self.runs], axis=0),
        )

    def summary(self) -> Summary:
        mean = self.mean
        tenth = max(1, len(mean.clicks) // 10)
        regrets_pct = [100 * _ratio(_regret(run), run.oracle_clicks.sum()) for run in self.runs]
        return Summary(
            strategy=self.strategy,
            setting=self.setting,
            expected_ctr=_ratio(mean.clicks.sum(), mean.impressions.sum()),
            early_expected_ctr=_ratio(mean.clicks[:tenth].sum(), mean.impressions[:tenth].sum()),
            final_expected_ctr=_ratio(mean.clicks[-tenth:].sum(), mean.impressions[-tenth:].sum()),
            oracle_ctr=_ratio(mean.oracle_clicks.sum(), mean.impressions.sum()),
            reach=float(mean.reach[-1]),
            early_reach=float(mean.reach[tenth - 1]),
            regret=_regret(mean),
            regret_pct=float(np.mean(regrets_pct)),
            regret_pct_sd=float(np.std(regrets_pct, ddof=1)) if len(self.runs) > 1 else None,
            seeds=len(self.runs),
        )


def _regret(run: RunFigures) -> float:
    return float((run.oracle_clicks - run.clicks).sum())


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
