"""`bidshade simulate-ads`.

The simulation's modules load numpy and polars. They are imported inside the functions, so that `--help` stays quick.
"""

import json
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from bidshade.cli.long_runs import check_report, print_table, progress
from bidshade.config import AdStrategy
from bidshade.errors import InputError

if TYPE_CHECKING:
    from bidshade.evaluation.ads.comparison import Result
    from bidshade.evaluation.ads.marketplace import Marketplace
    from bidshade.evaluation.ads.simulation import PageViews

_STRATEGIES: tuple[AdStrategy, ...] = get_args(AdStrategy)
_DEFAULT_VIEWS_PER_PAIR = 230
_MIN_DEFAULT_VIEWS = 20_000
_MAX_DEFAULT_VIEWS = 15_000_000

_MarketOfSeed = Callable[[int], "Marketplace"]


class MarketKind(StrEnum):
    static = "static"
    changing = "changing"
    misfit = "misfit"


def simulate_ads(
    strategy: Annotated[
        list[str] | None, typer.Option(metavar="S", help=f"Repeats. By default all: {', '.join(_STRATEGIES)}.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Figures are means over this many runs.")] = 1,
    market: Annotated[
        MarketKind | None,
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
    from bidshade.evaluation.ads.report import LEGEND, TITLES, save_page, table_rows
    from bidshade.evaluation.ads.simulation import PageViews

    strategies = _parse_strategies(strategy)
    epsilons = epsilon or []
    if log and (market or pages):
        raise InputError("--market and --pages shape a simulated marketplace; leave them out with --log")
    if epsilons and tune:
        raise InputError("give --epsilon or --tune, not both")
    if not all(0 <= value <= 1 for value in epsilons):
        raise InputError("--epsilon: must be from 0 to 1")
    if report:
        check_report(report)

    if log:
        market_of_seed = _logged_market(log)
        origin = f"Simulated from {log}"
    else:
        kind = market or MarketKind.changing
        market_of_seed = _synthetic_markets(kind, pages)
        origin = f"Simulated {kind.value} marketplace"
    first_market = market_of_seed(0)
    page_views = page_views or _default_page_views(first_market)
    traffic = PageViews(page_views=page_views, rounds=min(rounds, page_views), slots=slots)

    results = _compare(strategies, market_of_seed, traffic, seed_count=seeds, epsilons=epsilons, tune=tune)

    description = _describe(origin, first_market, traffic, seed_count=seeds)
    if as_json:
        typer.echo(json.dumps([asdict(result.summary()) for result in results], indent=2))
    else:
        typer.echo(description)
        print_table(TITLES, table_rows(results), text_columns=2)
        typer.echo(LEGEND)
    if report:
        save_page(results, description, report)


def _parse_strategies(names: list[str] | None) -> list[AdStrategy]:
    """In the order given, each once."""
    if not names:
        return list(_STRATEGIES)
    distinct_names = list(dict.fromkeys(name.lower() for name in names))
    for name in distinct_names:
        if name not in _STRATEGIES:
            raise InputError(f"--strategy {name}: must be one of {', '.join(_STRATEGIES)}")
    return cast(list[AdStrategy], distinct_names)


def _logged_market(log: Path) -> _MarketOfSeed:
    """A log gives the same marketplace for every seed."""
    from bidshade.evaluation.ads.click_log import marketplace_from_log

    market, bad_rows = marketplace_from_log(log)
    if bad_rows.count:
        typer.echo(bad_rows, err=True)
    return lambda seed: market


def _synthetic_markets(kind: MarketKind, page_count: int | None) -> _MarketOfSeed:
    from bidshade.evaluation.ads.synthetic import PAPER_PAGE_COUNT, synthetic_marketplace

    # All buckets run on one seed before the next seed starts, so only the latest marketplace is worth keeping.
    @lru_cache(maxsize=1)
    def market_of_seed(seed: int) -> "Marketplace":
        return synthetic_marketplace(kind.value, seed, page_count or PAPER_PAGE_COUNT)

    return market_of_seed


def _default_page_views(market: "Marketplace") -> int:
    page_views = _DEFAULT_VIEWS_PER_PAIR * market.pair_count
    return min(max(page_views, _MIN_DEFAULT_VIEWS), _MAX_DEFAULT_VIEWS)


def _compare(
    strategies: list[AdStrategy],
    market_of_seed: _MarketOfSeed,
    traffic: "PageViews",
    *,
    seed_count: int,
    epsilons: list[float],
    tune: bool,
) -> list["Result"]:
    """Run every bucket on every seed, and show the progress."""
    from bidshade.evaluation.ads.buckets import paper_buckets, tuned_bucket, tuning_run_count
    from bidshade.evaluation.ads.comparison import Result
    from bidshade.evaluation.ads.simulation import Bucket, RunFigures, simulate

    buckets = [bucket for strategy in strategies for bucket in paper_buckets(strategy, traffic, epsilons)]
    run_count = len(buckets) * seed_count
    if tune:
        run_count += sum(tuning_run_count(strategy) for strategy in strategies)

    with progress(run_count * traffic.rounds) as advance:

        def run(bucket: Bucket, seed: int, stage: str) -> RunFigures:
            label = f"{bucket.settings.strategy}, {stage}"
            return simulate(market_of_seed(seed), bucket, traffic, seed, on_round=lambda: advance(label))

        def run_trial(bucket: Bucket) -> RunFigures:
            return run(bucket, seed=0, stage="tuning")

        if tune:
            buckets = [tuned_bucket(strategy, traffic, run_trial) for strategy in strategies]

        runs_by_bucket: list[list[RunFigures]] = [[] for _ in buckets]
        for seed in range(seed_count):
            for bucket, runs in zip(buckets, runs_by_bucket, strict=True):
                runs.append(run(bucket, seed, stage=f"seed {seed + 1} of {seed_count}"))

    return [Result(bucket, runs) for bucket, runs in zip(buckets, runs_by_bucket, strict=True)]


def _describe(origin: str, market: "Marketplace", traffic: "PageViews", seed_count: int) -> str:
    return (
        f"{origin}: {len(market.pages):,} pages, {len(market.ads):,} ads, {market.pair_count:,} pairs. "
        f"{traffic.page_views:,} page views of {_counted(traffic.slots, 'slot')} in {traffic.rounds:,} rounds; "
        f"{_counted(seed_count, 'seed')}."
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
