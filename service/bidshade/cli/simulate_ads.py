"""`bidshade simulate-ads`."""

import json
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from bidshade.cli.long_runs import check_report, print_table, progress
from bidshade.config import AdStrategy
from bidshade.errors import InputError

_STRATEGIES: tuple[AdStrategy, ...] = get_args(AdStrategy)
_VIEWS_A_PAIR = 230
_VIEWS = (20_000, 15_000_000)


class Market(StrEnum):
    static = "static"
    changing = "changing"
    misfit = "misfit"


def simulate_ads(
    strategy: Annotated[
        list[str] | None, typer.Option(metavar="S", help=f"Repeats. By default all: {', '.join(_STRATEGIES)}.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Figures are means over this many runs.")] = 1,
    market: Annotated[
        Market | None,
        typer.Option(help="By default changing: ads arrive and expire. In misfit, rates defy the estimator too."),
    ] = None,
    pages: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="By default 1,000. There are ten times as many ads.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own table of page, ad and click, as the marketplace.")
    ] = None,
    page_views: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="By default 230 a pair of page and ad, up to 15 million.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=100_000, help="Clicks are learned after each.")] = 100,
    slots: Annotated[int, typer.Option(min=1, max=10, help="Ads shown in each page view.")] = 3,
    epsilon: Annotated[
        list[float] | None, typer.Option(help="For greedy, decreasing and confidence. Repeats: one bucket each.")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Tune the paper's strategies on the first seed.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Compare strategies of ad choice on the same page views, in a simulated marketplace or one from your log."""

    from bidshade.ad_choice.strategies import DEFAULT_EPSILON
    from bidshade.evaluation.ads import comparison, marketplace, simulation
    from bidshade.evaluation.ads.report import LEGEND, TITLES, rows, save

    strategies = _strategies(strategy)
    if log and (market or pages):
        raise InputError("--market and --pages shape a simulated marketplace; leave them out with --log")
    if epsilon and tune:
        raise InputError("give --epsilon or --tune, not both")
    if not all(0 <= value <= 1 for value in epsilon or ()):
        raise InputError("--epsilon: must be from 0 to 1")
    if report:
        check_report(report)

    kind, logged = (market or Market.changing).value, None
    if log:
        from bidshade.evaluation.ads.click_log import from_log

        logged, bad = from_log(log)
        if bad.count:
            typer.echo(bad, err=True)
    market_of = lru_cache(1)(lambda seed: logged or marketplace.simulated(kind, seed, pages or 1000))
    first = market_of(0)
    views = page_views or min(max(_VIEWS_A_PAIR * len(first.pair_ad), _VIEWS[0]), _VIEWS[1])
    traffic = simulation.Traffic(views, min(rounds, views), slots)
    about = (
        f"{f'Simulated from {log}' if log else f'Simulated {kind} marketplace'}: {len(first.pages):,} pages, "
        f"{len(first.ads):,} ads, {len(first.pair_ad):,} pairs. {views:,} page views of {slots} slot{'s' * (slots > 1)}"
        f" in {traffic.rounds:,} rounds; {seeds} seed{'s' * (seeds > 1)}."
    )
    buckets = [
        comparison.bucket(name, traffic, value)
        for name in strategies
        for value in (epsilon if epsilon and name in DEFAULT_EPSILON else [None])
    ]

    runs = len(buckets) * seeds + tune * sum(map(comparison.tuning_runs, strategies))
    with progress(runs * traffic.rounds) as advance:

        def play(bucket: simulation.Bucket, seed: int | None = None) -> simulation.Course:
            doing = f"{bucket.settings.strategy}, {'tuning' if seed is None else f'seed {seed + 1} of {seeds}'}"
            return simulation.run(market_of(seed or 0), bucket, traffic, seed or 0, lambda: advance(doing))

        if tune:
            buckets = [comparison.tune(name, traffic, play) for name in strategies]
        by_seed = [[play(bucket, seed) for bucket in buckets] for seed in range(seeds)]

    results = [comparison.Result(bucket, list(courses)) for bucket, *courses in zip(buckets, *by_seed, strict=True)]
    if as_json:
        typer.echo(json.dumps([result.summary() for result in results], indent=2))
    else:
        typer.echo(about)
        print_table(TITLES, rows(results), 2)
        typer.echo(LEGEND)
    if report:
        save(results, about, report)


def _strategies(names: list[str] | None) -> list[AdStrategy]:
    chosen: list[Any] = list(dict.fromkeys(name.lower() for name in names or _STRATEGIES))
    for name in chosen:
        if name not in _STRATEGIES:
            raise InputError(f"--strategy {name}: must be one of {', '.join(_STRATEGIES)}")
    return chosen
