"""The analyses of CeBE (Wang et al., WSDM 2024), repeated on the user's auctions."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from bidshade.config import ModelFamily, PriceStrategy
from bidshade.evaluation.page import COLOURS, Page
from bidshade.evaluation.replay.report.overview import COLOUR, STRATEGIES
from bidshade.evaluation.replay.results import CALIBRATION_BINS, Feedback, Run, Start
from bidshade.evaluation.replay.study import METRICS, Study, Trial

MAX_AUCTIONS = 100_000
"""A longer log is thinned evenly for these analyses, which take some twenty more replays a seed."""
SHARES = (0.001, 0.01, 0.05, 0.1)
"""In the proportions of Table 4's budgets."""
MODELS: tuple[ModelFamily, ...] = get_args(ModelFamily)
_SWEPT: tuple[PriceStrategy, ...] = ("cebe", "default")
_TEACHERS: dict[str, tuple[Start, Feedback]] = {
    "Bids of 0.15 × value": ("low", "binary"),
    "Bids of 0.7 × value": ("high", "binary"),
    "Random bids": ("uniform", "binary"),
    "Prices known": ("uniform", "price"),
}


def _with(run: Run, **settings: object) -> Run:
    return replace(run, learning=run.learning.model_copy(update=settings))


def _best(trials: list[Trial]) -> list[int]:
    return [int(np.argmax([trial.mean("surplus_pct") for trial in trials]))]


class Analyses:
    def __init__(self, study: Study, base: Run) -> None:
        self._base = base
        self._stride = -(-len(study.evaluate) // MAX_AUCTIONS)
        if self._stride > 1:
            thin = slice(None, None, self._stride)
            study = study.on(study.pretrain and study.pretrain.take(thin), study.evaluate.take(thin))
            if budget := base.learning.exploration_budget:
                base = _with(base, exploration_budget=budget / self._stride)
        self._study = self._taught = study
        if not study.pretrain:
            half = len(study.evaluate) // 2
            self._taught = study.on(study.evaluate.take(slice(max(half, 1))), study.evaluate.take(slice(half, None)))
        self._frozen = {
            (model, name): replace(_with(base, model=model, strategy="bs"), start=start, feedback=feedback, rounds=1)
            for model, (name, (start, feedback)) in product(MODELS, _TEACHERS.items())
        }
        self._grid = {key: _with(base, model=key[0], strategy=key[1]) for key in product(MODELS, STRATEGIES)}
        self._sweep = {
            key: _with(base, strategy=key[0], exploration_share=key[1], exploration_budget=None)
            for key in product(_SWEPT, SHARES)
        }

    def rounds_left(self) -> int:
        replayed = [*self._grid.values(), *self._sweep.values()]
        return self._study.rounds_left(replayed) + self._taught.rounds_left(list(self._frozen.values()))

    def write(self, page: Page, on_round: Callable[[Run], object]) -> None:
        self._study.on_round = self._taught.on_round = on_round
        base = self._base
        page.heading("The analyses of CeBE, on these auctions")
        page.text(
            "What follows repeats the experiments of Wang et al., Cost-Effective Active Learning for Bid Exploration "
            f"in Online Advertising (WSDM 2024). Unless stated: the model {base.learning.model}, the start "
            f"{base.start}, {base.feedback} feedback, {base.plan} planning and {base.rounds} rounds."
            + f" The log is long, so they use one auction in {self._stride}."
            * (self._stride > 1)
        )
        self._figure_1(page)
        self._table_3(page)
        trials = {name: self._study.trial(self._grid[base.learning.model, name]) for name in STRATEGIES}
        _figure_3(page, trials)
        _figure_4(page, trials)
        _figure_5(page, trials)
        self._table_4(page)

    def _figure_1(self, page: Page) -> None:
        page.heading("Figure 1: what the training bids cost later")
        log = "the pretraining log" if self._taught is self._study else "the first half of the log"
        caption = (
            f"Each model learns once from {log}, then shades the rest without exploring or updating. The paper's "
            "biased bids came from a shading system; here they are a fixed share of the value."
        )
        with page.figure(caption, 2.8) as figure:
            for axes, model in zip(figure.subplots(1, len(MODELS), sharex=True, sharey=True), MODELS, strict=True):
                shares = [self._taught.trial(self._frozen[model, name]).mean("surplus_pct") for name in _TEACHERS]
                bars = axes.barh(list(_TEACHERS), shares, 0.6, color=[COLOURS[5]] * 2 + [COLOURS[0], COLOURS[2]])
                axes.bar_label(bars, fmt="%.1f", padding=3)
                axes.set(title=model, xlabel="% of optimal surplus", xlim=(0, 100), ylim=(len(shares) - 0.5, -0.5))
                axes.grid(False, axis="y")

    def _table_3(self, page: Page) -> None:
        page.heading("Table 3: every strategy under one budget")
        rows: list[list[str]] = []
        marked = []
        for model in MODELS:
            trials = [self._study.trial(self._grid[model, name]) for name in STRATEGIES]
            marked.append(len(rows) + _best(trials)[0])
            rows += [[trial.run.learning.strategy, model, *trial.cells()] for trial in trials]
        page.table(["Strategy", "Model", *METRICS.values()], rows, marked)
        page.text("Each model's highest mean surplus is marked. The strategy default is bidshade's own.")

    def _table_4(self, page: Page) -> None:
        page.heading("Table 4: the size of the budget")
        rows: list[list[str]] = []
        marked = []
        for name in _SWEPT:
            trials = [self._study.trial(self._sweep[name, share]) for share in SHARES]
            marked.append(len(rows) + _best(trials)[0])
            rows += [[name, f"{100 * share:g}%", *trial.cells()] for share, trial in zip(SHARES, trials, strict=True)]
        page.table(["Strategy", "Budget", *METRICS.values()], rows, marked)
        page.text("Budgets are shares of a round's expected surplus. Each strategy's highest mean surplus is marked.")


def _figure_3(page: Page, trials: dict[PriceStrategy, Trial]) -> None:
    page.heading("Figure 3: predicted win rates of the training data")
    caption = "The share of each strategy's bids at each predicted win rate. The outline is bs, which never explores."
    bids = {name: sum(result.calibration.bids for result in trial.results) for name, trial in trials.items()}
    shares = {name: 100 * counts / max(np.sum(counts), 1) for name, counts in bids.items()}
    edges, plain = np.linspace(0, 1, CALIBRATION_BINS + 1), shares.pop("bs")
    with page.figure(caption, 4.2) as figure:
        for axes, name in zip(figure.subplots(2, 3, sharex=True, sharey=True).flat, shares, strict=True):
            axes.stairs(shares[name], edges, fill=True, color=COLOUR[name], alpha=0.75)
            axes.stairs(plain, edges, color=COLOUR["bs"])
            axes.set_title(name)
        figure.supxlabel("Predicted win rate", fontsize="medium")
        figure.supylabel("% of bids", fontsize="medium")


def _figure_4(page: Page, trials: dict[PriceStrategy, Trial]) -> None:
    page.heading("Figure 4: what exploring cost, and what it brought")
    caption = (
        "Expected cost is what the budget was debited (Eq. 12); realized cost is the surplus that exploring bids "
        "really gave up (Eq. 11). The increase is what shaded bids would have earned above bs with the model that "
        "exploring taught. The net gain is the increase less the realized cost."
    )
    exploring, plain = [trial for name, trial in trials.items() if name != "bs"], trials["bs"]
    names = ("expected_cost", "realized_cost", "surplus")
    expected, realized, surplus = (np.array([trial.mean(name) for trial in exploring]) for name in names)
    net = surplus - plain.mean("surplus")
    series = {"Expected cost": expected, "Realized cost": realized, "Surplus increase": net + realized, "Net gain": net}
    with page.figure(caption) as figure:
        axes, places = figure.subplots(), np.arange(len(exploring))
        for index, (label, amounts) in enumerate(series.items()):
            points = 100 * amounts / max(plain.mean("optimal_surplus"), 1)
            bars = axes.bar(
                places + 0.22 * (index - 1.5), points, 0.21, label=label, color=COLOURS[(4, 1, 5, 0)[index]]
            )
            axes.bar_label(bars, fmt="%.2f", fontsize=7.5, padding=2)
        axes.axhline(0, color="#333", linewidth=0.8)
        axes.set_xticks(places, [trial.run.learning.strategy for trial in exploring])
        axes.set(ylabel="Points of optimal surplus", ymargin=0.12)
        axes.grid(False, axis="x")
        figure.legend(loc="outside upper center", ncols=4)


def _figure_5(page: Page, trials: dict[PriceStrategy, Trial]) -> None:
    page.heading("Figure 5: outliers among the explored requests")
    caption = "An outlier has no neighbour in its round (Eq. 7). cebe is ec with a density term that should avoid them."
    names: list[PriceStrategy] = ["ec", "cebe", "default"]
    counts = [trials[name].mean("explored_outliers") for name in names]
    labels = [
        f"{count:,.0f} of {trials[name].mean('explored'):,.0f}" for name, count in zip(names, counts, strict=True)
    ]
    with page.figure(caption, 2) as figure:
        axes = figure.subplots()
        axes.bar_label(axes.barh(names, counts, 0.6, color=[COLOUR[name] for name in names]), labels, padding=4)
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Outliers explored", xlim=(0, 1.2 * max(*counts, 1)), ylim=(len(names) - 0.5, -0.5))
        axes.grid(False, axis="y")
