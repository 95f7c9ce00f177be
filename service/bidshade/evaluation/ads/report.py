"""A comparison as a table, and as a page with plots."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bidshade.evaluation.ads.comparison import Result
from bidshade.evaluation.ads.simulation import REACHED

TITLES = ("Strategy", "Setting", "Expected CTR", "Last tenth", "Reach", "Regret")
LEGEND = (
    f"Reach counts the pairs of page and ad that were shown {REACHED} times. "
    "Regret is the share of an oracle's expected clicks that a strategy missed."
)


def rows(results: Sequence[Result]) -> list[list[str]]:
    table = []
    for figures in map(Result.summary, results):
        spread = "" if figures["regret_pct_sd"] is None else f" ±{figures['regret_pct_sd']:.1f}"
        rates = (f"{figures[name]:.2%}" for name in ("expected_ctr", "final_expected_ctr"))
        regret = f"{figures['regret_pct']:.1f}%{spread}"
        table.append([figures["strategy"], figures["setting"], *rates, f"{figures['reach']:,.0f}", regret])
    return table


def save(results: Sequence[Result], about: str, path: Path) -> None:
    from bidshade.evaluation.page import Page

    page = Page("Ad choice")
    page.text(f"{about}\n{LEGEND}")
    page.table(TITLES, rows(results), [row for row, result in enumerate(results) if result.strategy == "default"])
    impressions, oracle = results[0].by_round("impressions").clip(1), results[0].by_round("oracle_clicks")
    rounds = np.arange(1, len(oracle) + 1)
    plots = (
        ("Average expected CTR", "percent", [100 * result.by_round("clicks") / impressions for result in results]),
        ("Ad reach", "pairs", [result.by_round("reach") for result in results]),
        ("Regret so far", "expected clicks", [(oracle - result.by_round("clicks")).cumsum() for result in results]),
    )
    for title, unit, lines in plots:
        page.heading(title)
        with page.figure(f"{title}, by round; the mean over seeds.") as figure:
            axes = figure.subplots()
            for result, line in zip(results, lines, strict=True):
                axes.plot(rounds, line, label=f"{result.strategy} {result.setting}")
            if unit == "percent":
                axes.plot(rounds, 100 * oracle / impressions, "k:", label="oracle")
            axes.set(xlabel="round", ylabel=unit)
            figure.legend(loc="outside right upper")
    page.save(path)
