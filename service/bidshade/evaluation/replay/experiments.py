"""The replays that repeat the experiments of CeBE (Wang et al., WSDM 2024) on the user's auctions."""

from dataclasses import dataclass, replace
from math import ceil
from typing import get_args

from bidshade.config import ModelFamily, PriceStrategy
from bidshade.evaluation.replay.results import Feedback, Run, Start
from bidshade.evaluation.replay.study import OnRound, Study, Trial

MAX_AUCTIONS = 100_000
"""A longer log is thinned evenly, since the experiments take some twenty more replays a seed."""
MODELS: tuple[ModelFamily, ...] = get_args(ModelFamily)
_PAPER_STRATEGIES = [strategy for strategy in get_args(PriceStrategy) if strategy != "default"]
STRATEGIES: tuple[PriceStrategy, ...] = (*_PAPER_STRATEGIES, "default")
BUDGET_STRATEGIES: tuple[PriceStrategy, ...] = ("cebe", "default")
BUDGET_SHARES = (0.001, 0.01, 0.05, 0.1)
"""In the proportions of Table 4's budgets."""


@dataclass(frozen=True, slots=True)
class TrainingLog:
    """One way in which the log that a model learns from may have been bid."""

    title: str
    start: Start
    feedback: Feedback


TRAINING_LOGS = (
    TrainingLog(title="Bids of 0.15 × value", start="low", feedback="binary"),
    TrainingLog(title="Bids of 0.7 × value", start="high", feedback="binary"),
    TrainingLog(title="Random bids", start="uniform", feedback="binary"),
    TrainingLog(title="Prices known", start="uniform", feedback="price"),
)


class Experiments:
    """Three experiments, each of which varies `base`. Call `replay` before asking for their trials.

    They compare the logs that a model is trained on (Figure 1), the strategies (Table 3 and Figures 3 to 5),
    and the sizes of the exploration budget (Table 4).
    """

    def __init__(self, study: Study, base: Run) -> None:
        self.stride = ceil(len(study.evaluate) / MAX_AUCTIONS)
        """One auction in this many is used."""
        if self.stride > 1:
            study = _thinned(study, self.stride)
            budget = base.learning.exploration_budget
            if budget:
                base = _with_learning(base, exploration_budget=budget / self.stride)
        self.base = base
        self.has_pretraining_log = bool(study.pretrain)
        self._study = study
        # Comparing training logs takes auctions to train on, even where the user gave none.
        self._training_log_study = study if self.has_pretraining_log else _halved(study)

    def rounds_left(self) -> int:
        training_log_rounds = self._training_log_study.rounds_left(self._training_log_runs())
        return training_log_rounds + self._study.rounds_left(self._strategy_and_budget_runs())

    def replay(self, on_round: OnRound) -> None:
        self._training_log_study.replay(self._training_log_runs(), on_round)
        self._study.replay(self._strategy_and_budget_runs(), on_round)

    def training_log_trial(self, model: ModelFamily, log: TrainingLog) -> Trial:
        return self._training_log_study.trial(self._training_log_run(model, log))

    def strategy_trial(self, model: ModelFamily, strategy: PriceStrategy) -> Trial:
        return self._study.trial(self._strategy_run(model, strategy))

    def budget_trial(self, strategy: PriceStrategy, share: float) -> Trial:
        return self._study.trial(self._budget_run(strategy, share))

    def _training_log_runs(self) -> list[Run]:
        return [self._training_log_run(model, log) for model in MODELS for log in TRAINING_LOGS]

    def _strategy_and_budget_runs(self) -> list[Run]:
        strategy_runs = [self._strategy_run(model, strategy) for model in MODELS for strategy in STRATEGIES]
        budget_runs = [self._budget_run(strategy, share) for strategy in BUDGET_STRATEGIES for share in BUDGET_SHARES]
        return strategy_runs + budget_runs

    def _training_log_run(self, model: ModelFamily, log: TrainingLog) -> Run:
        """A single round without exploration, so that the model knows only what the log taught it."""
        shading_only = _with_learning(self.base, model=model, strategy="bs")
        return replace(shading_only, start=log.start, feedback=log.feedback, rounds=1)

    def _strategy_run(self, model: ModelFamily, strategy: PriceStrategy) -> Run:
        return _with_learning(self.base, model=model, strategy=strategy)

    def _budget_run(self, strategy: PriceStrategy, share: float) -> Run:
        return _with_learning(self.base, strategy=strategy, exploration_share=share, exploration_budget=None)


def _with_learning(run: Run, **settings: object) -> Run:
    return replace(run, learning=run.learning.model_copy(update=settings))


def _thinned(study: Study, stride: int) -> Study:
    kept = slice(None, None, stride)
    pretrain = study.pretrain.take(kept) if study.pretrain else None
    return study.with_auctions(pretrain=pretrain, evaluate=study.evaluate.take(kept))


def _halved(study: Study) -> Study:
    """Pretrain on the first half of the auctions, and evaluate on the second. A single auction serves as both."""
    half = len(study.evaluate) // 2
    first_half = study.evaluate.take(slice(max(half, 1)))
    second_half = study.evaluate.take(slice(half, None))
    return study.with_auctions(pretrain=first_half, evaluate=second_half)
