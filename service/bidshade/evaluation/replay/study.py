"""Several replays of one log, each over several seeds, beside the bidders that use no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from statistics import fmean, stdev
from typing import Any, Self, get_args

from pydantic import ValidationError

from bidshade.auction.money import MAX_CPM, to_cpm, to_micros, to_units
from bidshade.config import Learning, describe
from bidshade.errors import InputError
from bidshade.evaluation.market import Market, simulate
from bidshade.evaluation.replay import engine
from bidshade.evaluation.replay.baselines import Baseline, tuned_constant, tuned_factor
from bidshade.evaluation.replay.results import Feedback, Planning, Result, Run, Start
from bidshade.logs import LogOptions, read_auctions
from bidshade.logs.log import Source
from bidshade.logs.table import BadRows
from bidshade.shading.rows import Auctions

METRICS = {"surplus_pct": "%surplus", "imps_pct": "%imps", "value_pct": "%V", "exploration_pct": "%exploration"}
TITLES = ("Bidder", "Model", "Start", "Feedback", *METRICS.values())
SIMULATED_AUCTIONS = 24_000
_SIMULATED_STEP = 100


def learning(**settings: object) -> Learning:
    """The service's defaults for every setting that is None."""
    try:
        return Learning.model_validate({name: value for name, value in settings.items() if value is not None})
    except ValidationError as error:
        raise InputError(describe(error)) from None


def step_micros(step_cpm: float) -> int:
    if not to_cpm(1) <= step_cpm <= MAX_CPM:
        raise InputError(f"the price step must be from 0.000001 to {MAX_CPM:,} CPM, not {step_cpm:g}")
    return to_micros(step_cpm)


def _one_of(name: str, given: str, choices: object) -> Any:
    if given.lower() not in get_args(choices):
        raise InputError(f"{name}: {given!r} is not one of {', '.join(get_args(choices))}")
    return given.lower()


def runs_of(
    models: Sequence[str],
    strategies: Sequence[str],
    starts: Sequence[str],
    feedbacks: Sequence[str],
    *,
    pretrained: bool,
    rounds: int,
    plan: str,
    **settings: object,
) -> list[Run]:
    """Every combination. What is left out is the service's default, and `default` is compared with `bs`."""
    runs = [
        Run(
            learning(model=model.lower(), strategy=strategy.lower(), **settings),
            _one_of("start", start, Start),
            _one_of("feedback", feedback, Feedback),
            rounds=rounds,
            plan=_one_of("plan", plan, Planning),
        )
        for model, start, feedback, strategy in product(
            models or [Learning().model],
            starts or ["uniform" if pretrained else "cold"],
            feedbacks or ["binary"],
            strategies or ["default", "bs"],
        )
    ]
    if not pretrained and (warm := next((run.start for run in runs if run.start != "cold"), None)):
        raise InputError(f"the start {warm} needs a log to pretrain on, or a split of the log to evaluate")
    return list(dict.fromkeys(runs))


@dataclass(frozen=True)
class Trial:
    """One run's results, a seed each."""

    run: Run
    results: list[Result]

    def _each(self, figure: str) -> list[float]:
        return [getattr(result.total, figure) for result in self.results]

    def mean(self, figure: str) -> float:
        return fmean(self._each(figure))

    def spread(self, figure: str) -> float | None:
        """The standard deviation over seeds; one seed has none."""
        return stdev(self._each(figure)) if len(self.results) > 1 else None

    def cells(self) -> list[str]:
        """Under `METRICS`."""
        spreads = (self.spread(name) for name in METRICS)
        return [
            f"{self.mean(name):.2f}" + ("" if spread is None else f" ± {spread:.2f}")
            for name, spread in zip(METRICS, spreads, strict=True)
        ]


@dataclass
class Study:
    pretrain: Auctions | None
    evaluate: Auctions
    step_micros: int
    seeds: int
    notes: list[str]
    """Where the auctions came from and what was made of them."""
    bad: BadRows = field(default_factory=BadRows)
    simulated: bool = False
    on_round: Callable[[Run], object] = lambda run: None
    _trials: dict[Run, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise InputError("seeds: at least 1")
        if not (self.evaluate.value > self.evaluate.to_beat).any():
            raise InputError("no auction is worth more than its price to beat. Are values and prices both in CPM?")

    @classmethod
    def of_logs(
        cls,
        pretrain: Sequence[Source],
        evaluate: Sequence[Source],
        options: LogOptions,
        seeds: int,
        split: float | None,
        step_cpm: float | None,
    ) -> Self:
        if split is not None and (pretrain or not 0 < split < 1):
            raise InputError("split must be between 0 and 1, and cannot be given with a log to pretrain on")
        step = None if step_cpm is None else step_micros(step_cpm)
        early = read_auctions(pretrain, options) if pretrain else None
        late = read_auctions(evaluate, options)
        before, after = early and early.auctions, late.auctions
        if split is not None:
            cut = round(split * len(after))
            if not 0 < cut < len(after):
                raise InputError(f"split: {split:g} of {len(after)} auctions leaves one part empty")
            before, after = after.take(slice(cut)), after.take(slice(cut, None))
        step = step or min(late.step_micros, (early or late).step_micros)
        notes = [f"Pretraining on {len(before):,} auctions."] if before else []
        notes += [f"Evaluating on {len(after):,} auctions, with bids in steps of {to_cpm(step):g} CPM."]
        reading = early.reading + late.reading if early else late.reading
        return cls(before or None, after, step, seeds, notes + reading.notes(), reading.bad)

    @classmethod
    def of_simulation(cls, seeds: int, step_cpm: float | None) -> Self:
        auctions, half = simulate(Market(), SIMULATED_AUCTIONS).auctions, SIMULATED_AUCTIONS // 2
        step = _SIMULATED_STEP if step_cpm is None else step_micros(step_cpm)
        note = f"A simulated market, not real data: {half:,} auctions to pretrain on and {half:,} to evaluate."
        return cls(auctions.take(slice(half)), auctions.take(slice(half, None)), step, seeds, [note], simulated=True)

    def on(self, pretrain: Auctions | None, evaluate: Auctions) -> Self:
        """The same study of other auctions."""
        return replace(self, pretrain=pretrain, evaluate=evaluate, _trials={})

    def rounds_left(self, runs: Sequence[Run]) -> int:
        return self.seeds * sum(run.rounds for run in set(runs) - self._trials.keys())

    def trial(self, run: Run) -> Trial:
        if run not in self._trials:
            seeded = (replace(run, seed=seed, step_micros=self.step_micros) for seed in range(self.seeds))
            results = [engine.replay(self.pretrain, self.evaluate, one, lambda: self.on_round(run)) for one in seeded]
            self._trials[run] = Trial(run, results)
        return self._trials[run]

    @cached_property
    def constant(self) -> Baseline:
        return tuned_constant(self.pretrain or self.evaluate, self.evaluate, self.step_micros)

    @cached_property
    def factor(self) -> Baseline:
        return tuned_factor(self.pretrain or self.evaluate, self.evaluate, self.step_micros)

    def table(self, runs: Sequence[Run]) -> list[list[str]]:
        """Under `TITLES`: the runs, then the two tuned bidders."""
        rows = [
            [run.learning.strategy, run.learning.model, run.start, run.feedback, *self.trial(run).cells()]
            for run in runs
        ]
        tuned = {f"constant {to_cpm(round(self.constant.setting)):g}": self.constant}
        tuned[f"{self.factor.setting:.2g} × value"] = self.factor
        return rows + [
            [name, "", "", "", *(f"{getattr(bidder.total, metric):.2f}" for metric in METRICS)]
            for name, bidder in tuned.items()
        ]

    def legend(self) -> str:
        """How to read `table`."""
        spread = f"Mean ± standard deviation over {self.seeds} seeds." if self.seeds > 1 else "One seed."
        prices = "every pretraining price" if self.pretrain else "the very prices that they are scored on"
        return f"{'Simulated market. ' * self.simulated}{spread} The last two bidders are tuned knowing {prices}."

    def summary(self, run: Run) -> dict[str, Any]:
        """Means over seeds, with prices in CPM and amounts in currency units."""
        trial = self.trial(run)
        amounts = ("surplus", "optimal_surplus", "spend", "budget", "expected_cost", "realized_cost")
        by_round = zip(*(result.rounds for result in trial.results), strict=True)
        return {
            "model": run.learning.model,
            "strategy": run.learning.strategy,
            "start": run.start,
            "feedback": run.feedback,
            **{name: trial.mean(name) for name in METRICS},
            **{f"{name}_sd": trial.spread(name) for name in METRICS},
            "surplus_pct_by_round": [fmean(figures.surplus_pct for figures in seeds) for seeds in by_round],
            **{name: to_units(trial.mean(name)) for name in amounts},
            "rejected_models": fmean(result.rejected_models for result in trial.results),
            "tuned_constant": to_cpm(round(self.constant.setting)),
            "tuned_constant_surplus_pct": self.constant.total.surplus_pct,
            "tuned_factor": self.factor.setting,
            "tuned_factor_surplus_pct": self.factor.total.surplus_pct,
            "tuned_on": "pretrain" if self.pretrain else "evaluate",
            "plan": run.plan,
            "rounds": run.rounds,
            "seeds": self.seeds,
            "auctions": len(self.evaluate),
            "simulated": self.simulated,
        }
