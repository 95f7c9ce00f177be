"""Several replays of one log, each over several seeds, beside the bidders that use no model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import fmean, stdev
from typing import Self

from bidshade.auction.money import to_cpm
from bidshade.errors import InputError
from bidshade.evaluation.market import Market, simulate
from bidshade.evaluation.replay import baselines, engine
from bidshade.evaluation.replay.results import ReplayResult, Run
from bidshade.evaluation.replay.runs import parse_step_micros
from bidshade.logs import LogOptions, read_auctions
from bidshade.logs.log import Source
from bidshade.logs.table import BadRows
from bidshade.shading.rows import Auctions

SIMULATED_AUCTIONS = 24_000
_SIMULATED_STEP_MICROS = 100

OnRound = Callable[[Run], object]
"""Called after each round, with the run that it belongs to."""


@dataclass(frozen=True)
class Trial:
    """One run's results, one for each seed. A `figure` is the name of an attribute of `Figures`."""

    run: Run
    results: list[ReplayResult]

    def mean(self, figure: str) -> float:
        return fmean(self._by_seed(figure))

    def deviation(self, figure: str) -> float | None:
        """The standard deviation over seeds; one seed has none."""
        return stdev(self._by_seed(figure)) if len(self.results) > 1 else None

    def _by_seed(self, figure: str) -> list[float]:
        return [getattr(result.total, figure) for result in self.results]


@dataclass(kw_only=True)
class Study:
    """The auctions to replay, and the trials made on them so far. Each run is replayed only once."""

    pretrain: Auctions | None
    evaluate: Auctions
    step_micros: int
    seeds: int
    notes: list[str]
    """Where the auctions came from and what was made of them."""
    bad_rows: BadRows = field(default_factory=BadRows)
    simulated: bool = False
    _trials: dict[Run, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise InputError("seeds: at least 1")
        if not (self.evaluate.value > self.evaluate.to_beat).any():
            raise InputError("no auction is worth more than its price to beat. Are values and prices both in CPM?")

    @classmethod
    def of_logs(
        cls,
        *,
        pretrain: Sequence[Source],
        evaluate: Sequence[Source],
        options: LogOptions,
        seeds: int,
        split: float | None,
        step_cpm: float | None,
    ) -> Self:
        """`split` is the share of `evaluate` to pretrain on instead. The step defaults to that of the logs' prices."""
        if split is not None and (pretrain or not 0 < split < 1):
            raise InputError("split must be between 0 and 1, and cannot be given with a log to pretrain on")
        given_step_micros = None if step_cpm is None else parse_step_micros(step_cpm)

        pretrain_log = read_auctions(pretrain, options) if pretrain else None
        evaluate_log = read_auctions(evaluate, options)

        earlier = None
        later = evaluate_log.auctions
        reading = evaluate_log.reading
        log_step_micros = evaluate_log.step_micros
        if pretrain_log is not None:
            earlier = pretrain_log.auctions
            reading = pretrain_log.reading + reading
            log_step_micros = min(log_step_micros, pretrain_log.step_micros)
        elif split is not None:
            earlier, later = _split(later, split)
        step_micros = given_step_micros or log_step_micros

        notes = []
        if earlier:
            notes.append(f"Pretraining on {len(earlier):,} auctions.")
        notes.append(f"Evaluating on {len(later):,} auctions, with bids in steps of {to_cpm(step_micros):g} CPM.")
        return cls(
            pretrain=earlier or None,
            evaluate=later,
            step_micros=step_micros,
            seeds=seeds,
            notes=notes + reading.notes(),
            bad_rows=reading.bad,
        )

    @classmethod
    def of_simulation(cls, *, seeds: int, step_cpm: float | None) -> Self:
        earlier, later = _split(simulate(Market(), SIMULATED_AUCTIONS).auctions, 0.5)
        sizes = f"{len(earlier):,} auctions to pretrain on and {len(later):,} to evaluate"
        return cls(
            pretrain=earlier,
            evaluate=later,
            step_micros=_SIMULATED_STEP_MICROS if step_cpm is None else parse_step_micros(step_cpm),
            seeds=seeds,
            notes=[f"A simulated market, not real data: {sizes}."],
            simulated=True,
        )

    def with_auctions(self, *, pretrain: Auctions | None, evaluate: Auctions) -> Self:
        """The same study of other auctions, with no trial made yet."""
        return replace(self, pretrain=pretrain, evaluate=evaluate, _trials={})

    def rounds_left(self, runs: Iterable[Run]) -> int:
        """How many rounds `replay` would play for these runs."""
        new_runs = set(runs) - self._trials.keys()
        return self.seeds * sum(run.rounds for run in new_runs)

    def replay(self, runs: Iterable[Run], on_round: OnRound = lambda run: None) -> None:
        """Make a trial of each run that has none yet."""
        for run in runs:
            if run in self._trials:
                continue
            results = []
            for seed in range(self.seeds):
                seeded = replace(run, seed=seed, step_micros=self.step_micros)
                results.append(engine.replay(self.pretrain, self.evaluate, seeded, partial(on_round, run)))
            self._trials[run] = Trial(run=run, results=results)

    def trial(self, run: Run) -> Trial:
        """The trial that `replay` made of this run."""
        return self._trials[run]

    @cached_property
    def tuned_constant(self) -> baselines.Baseline:
        return baselines.tuned_constant(self.pretrain or self.evaluate, self.evaluate, self.step_micros)

    @cached_property
    def tuned_factor(self) -> baselines.Baseline:
        return baselines.tuned_factor(self.pretrain or self.evaluate, self.evaluate, self.step_micros)


def _split(auctions: Auctions, first_share: float) -> tuple[Auctions, Auctions]:
    cut = round(first_share * len(auctions))
    if not 0 < cut < len(auctions):
        raise InputError(f"split: {first_share:g} of {len(auctions)} auctions leaves one part empty")
    return auctions.take(slice(cut)), auctions.take(slice(cut, None))
