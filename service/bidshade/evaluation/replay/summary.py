"""A study's results as a table for people, and as records for programs."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from bidshade.auction.money import to_cpm, to_units
from bidshade.evaluation.replay.baselines import Baseline
from bidshade.evaluation.replay.results import Run
from bidshade.evaluation.replay.study import Study, Trial

METRICS = {"surplus_pct": "%surplus", "imps_pct": "%imps", "value_pct": "%V", "exploration_pct": "%exploration"}
"""The title of each figure that tables show."""
TEXT_TITLES = ("Bidder", "Model", "Start", "Feedback")
TITLES = (*TEXT_TITLES, *METRICS.values())
_AMOUNTS = ("surplus", "optimal_surplus", "spend", "budget", "expected_cost", "realized_cost")


def metric_cells(trial: Trial) -> list[str]:
    """One cell for each of `METRICS`."""
    cells = []
    for metric in METRICS:
        cell = f"{trial.mean(metric):.2f}"
        deviation = trial.deviation(metric)
        if deviation is not None:
            cell += f" ± {deviation:.2f}"
        cells.append(cell)
    return cells


def table_rows(study: Study, runs: Sequence[Run]) -> list[list[str]]:
    """The rows under `TITLES`: the runs, then the two tuned bidders."""
    rows = [
        [run.learning.strategy, run.learning.model, run.start, run.feedback, *metric_cells(study.trial(run))]
        for run in runs
    ]
    rows.append(_baseline_row(f"constant {_tuned_constant_cpm(study):g}", study.tuned_constant))
    rows.append(_baseline_row(f"{study.tuned_factor.setting:.2g} × value", study.tuned_factor))
    return rows


def _baseline_row(name: str, baseline: Baseline) -> list[str]:
    cells = [f"{getattr(baseline.total, metric):.2f}" for metric in METRICS]
    return [name, "", "", "", *cells]


def _tuned_constant_cpm(study: Study) -> float:
    return to_cpm(round(study.tuned_constant.setting))


def legend(study: Study) -> str:
    """How to read the table."""
    sentences = []
    if study.simulated:
        sentences.append("Simulated market.")
    if study.seeds > 1:
        sentences.append(f"Mean ± standard deviation over {study.seeds} seeds.")
    else:
        sentences.append("One seed.")
    prices = "every pretraining price" if study.pretrain else "the very prices that they are scored on"
    sentences.append(f"The last two bidders are tuned knowing {prices}.")
    return " ".join(sentences)


def record(study: Study, run: Run) -> dict[str, Any]:
    """One object of `bidshade replay --json`: means over seeds, with prices in CPM and amounts in currency units."""
    trial = study.trial(run)
    surplus_pct_by_round = [
        fmean(result.rounds[number].surplus_pct for result in trial.results) for number in range(run.rounds)
    ]
    return {
        "model": run.learning.model,
        "strategy": run.learning.strategy,
        "start": run.start,
        "feedback": run.feedback,
        **{metric: trial.mean(metric) for metric in METRICS},
        **{f"{metric}_sd": trial.deviation(metric) for metric in METRICS},
        "surplus_pct_by_round": surplus_pct_by_round,
        **{amount: to_units(trial.mean(amount)) for amount in _AMOUNTS},
        "rejected_models": fmean(result.rejected_models for result in trial.results),
        "tuned_constant": _tuned_constant_cpm(study),
        "tuned_constant_surplus_pct": study.tuned_constant.total.surplus_pct,
        "tuned_factor": study.tuned_factor.setting,
        "tuned_factor_surplus_pct": study.tuned_factor.total.surplus_pct,
        "tuned_on": "pretrain" if study.pretrain else "evaluate",
        "plan": run.plan,
        "label_delay": run.label_delay,
        "rounds": run.rounds,
        "seeds": study.seeds,
        "auctions": len(study.evaluate),
        "simulated": study.simulated,
    }
