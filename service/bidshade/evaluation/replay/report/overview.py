"""The part of the report about the runs that were asked for."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from matplotlib.lines import Line2D

from bidshade.auction.money import MICROS, to_units
from bidshade.config import PriceStrategy
from bidshade.evaluation.page import COLOURS, Page
from bidshade.evaluation.replay.results import Run
from bidshade.evaluation.replay.study import TITLES, Study, Trial

COLOUR = dict(zip(("default", "cebe", "ec", "ll", "random", "entropy", "bs"), (*COLOURS[:6], COLOURS[7]), strict=True))
STRATEGIES: tuple[PriceStrategy, ...] = (*get_args(PriceStrategy)[1:], "default")
_FEWEST_BIDS = 20
"""A bin of the calibration plot with fewer is noise."""


def _named(trials: Sequence[Trial]) -> list[tuple[Trial, dict[str, Any]]]:
    """A colour for each trial, and a label that holds what sets it apart."""
    parts = [(t.run.learning.strategy, t.run.learning.model, t.run.start, t.run.feedback) for t in trials]
    differs = [len(set(column)) > 1 for column in zip(*parts, strict=True)]
    looks = []
    for index, (strategy, *rest) in enumerate(parts):
        label = ", ".join([strategy, *(part for part, shown in zip(rest, differs[1:], strict=True) if shown)])
        colour = COLOURS[index % len(COLOURS)] if any(differs[1:]) else COLOUR[strategy]
        looks.append({"label": label, "color": colour, "linestyle": ("-", "--", ":")[index // len(COLOURS) % 3]})
    return list(zip(trials, looks, strict=True))


def _headline(page: Page, study: Study, first: Trial) -> None:
    surplus, optimum, spend = (to_units(first.mean(name)) for name in ("surplus", "optimal_surplus", "spend"))
    lead = first.mean("surplus_pct") - max(study.constant.total.surplus_pct, study.factor.total.surplus_pct)
    page.text(
        f"The strategy {first.run.learning.strategy} earned {first.mean('surplus_pct'):.1f}% of the optimal surplus: "
        f"{surplus:,.2f} of {optimum:,.2f}, for a spend of {spend:,.2f}. That is {abs(lead):.1f} points "
        f"{'more' if lead >= 0 else 'less'} than the better of two tuned bidders that use no model."
    )


def _by_round(page: Page, study: Study, trials: Sequence[Trial]) -> None:
    page.heading("Surplus by round")
    caption = (
        "Left: each round's share of its optimal surplus; bands span the seeds. Right: exploration's expected cost."
    )
    with page.figure(caption) as figure:
        surplus, cost = figure.subplots(1, 2, width_ratios=(3, 2))
        for trial, look in _named(trials):
            figures = [[(r.surplus_pct, r.expected_cost, r.budget) for r in result.rounds] for result in trial.results]
            share, spent, budget = np.moveaxis(np.array(figures), 2, 0)
            rounds = np.arange(1, share.shape[1] + 1)
            surplus.plot(rounds, share.mean(0), marker=".", **look)
            surplus.fill_between(rounds, share.min(0), share.max(0), color=look["color"], alpha=0.15, linewidth=0)
            cost.plot(rounds, 100 * spent.sum(0) / np.maximum(budget.sum(0), 1), marker=".", **look | {"label": ""})
        for name, bidder, dashes in (("constant", study.constant, "--"), ("factor", study.factor, ":")):
            surplus.axhline(bidder.total.surplus_pct, color="#888", linestyle=dashes, label=f"tuned {name}, all rounds")
        surplus.set(xlabel="Round", ylabel="% of optimal surplus")
        cost.set(xlabel="Round", ylabel="% of the round's budget", ylim=(-3, 103))
        for axes in (surplus, cost):
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        figure.legend(loc="outside upper center", ncols=5)


def _calibration(page: Page, trials: Sequence[Trial]) -> None:
    page.heading("Calibration")
    caption = (
        "Bids grouped by the win rate predicted for them. On the diagonal, the model was right. "
        f"A point's area grows with its bids; groups of fewer than {_FEWEST_BIDS} are left out."
    )
    with page.figure(caption) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        for trial, look in _named(trials):
            counts = [(r.calibration.bids, r.calibration.predicted_wins, r.calibration.wins) for r in trial.results]
            mean = np.mean(counts, 0)
            bids, predicted, wins = mean[:, mean[0] >= _FEWEST_BIDS]
            axes.plot(predicted / bids, wins / bids, linewidth=1, **look)
            axes.scatter(predicted / bids, wins / bids, 500 * bids / bids.sum(), color=look["color"], alpha=0.6)
        axes.set(xlabel="Predicted win rate", ylabel="Actual win rate", aspect="equal")
        axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), ncols=1 + len(trials) // 15)


def _curves(page: Page, first: Trial) -> None:
    page.heading("Sample win curves")
    if not (curves := first.results[0].curves):
        page.text("No bid was made in the last round.")
        return
    caption = (
        f"The last model of the {first.run.learning.strategy} run, on requests from the lowest shaded bids to the "
        "highest. Each curve covers the prices that the model chooses from."
    )
    marks = {
        "Win probability": Line2D([], [], color=COLOURS[0]),
        "Expected surplus, as a share of the value": Line2D([], [], color=COLOURS[2]),
        "Shaded bid": Line2D([], [], color=COLOURS[1]),
        "Actual price to beat": Line2D([], [], color="#555", linestyle=":"),
    }
    with page.figure(caption, 4.8) as figure:
        for place, curve in enumerate(curves):
            axes = figure.add_subplot(2, 3, place + 1)
            prices, value = curve.prices / MICROS, curve.value / MICROS
            axes.plot(prices, curve.win, color=COLOURS[0], drawstyle="steps-post")
            axes.plot(prices, curve.win * (1 - prices / value), color=COLOURS[2])
            axes.axvline(curve.shaded_price / MICROS, color=COLOURS[1], linewidth=1)
            axes.axvline(curve.to_beat / MICROS, color="#555", linestyle=":")
            title = f"Value {value:.4g}, floor {curve.floor / MICROS:.4g}, bid {curve.shaded_price / MICROS:.4g}"
            axes.set(title=title, xlim=(0, value), ylim=(0, 1.02), xlabel="Bid, CPM")
        figure.legend(list(marks.values()), list(marks), loc="outside upper center", ncols=4)


def write(page: Page, study: Study, runs: Sequence[Run]) -> None:
    trials = [study.trial(run) for run in runs]
    _headline(page, study, trials[0])
    page.table(TITLES, study.table(runs), marked=[0])
    page.text(
        "%surplus, %imps and %V compare value less price, impressions won and value won with a bidder that knows "
        f"every price. %exploration is the share of requests bid on to learn. {study.legend()}"
    )
    page.text("\n".join(study.notes))
    _by_round(page, study, trials)
    _calibration(page, trials)
    _curves(page, trials[0])
