"""`bidshade replay`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from bidshade.cli.log_options import Columns, FeatureColumns, Value, log_options
from bidshade.cli.long_runs import check_report, print_table, progress
from bidshade.config import Distribution, Learning, ModelFamily, PriceStrategy
from bidshade.errors import InputError
from bidshade.evaluation.replay.results import Feedback, Planning, Run, Start

if TYPE_CHECKING:
    from bidshade.evaluation.replay.study import Study

_DEFAULT = Learning()


def _choice(flag: str, choices: object, text: str) -> Any:
    return typer.Option(flag, metavar="NAME", help=f"{', '.join(get_args(choices))}. {text}")


@contextmanager
def _progress(title: str, rounds: int) -> Iterator[Callable[[Run], None]]:
    with progress(rounds) as advance:
        yield lambda run: advance(f"{title}: {run.learning.strategy}, {run.learning.model}, from {run.start}")


def _print_table(study: "Study", runs: list[Run]) -> None:
    from bidshade.evaluation.replay.study import METRICS, TITLES

    print_table(TITLES, study.table(runs), len(TITLES) - len(METRICS))
    typer.echo(study.legend())


def replay(
    evaluate: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A log with the price to beat, to bid on. Repeats.")
    ] = None,
    pretrain: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An earlier log to learn from first. Repeats.")
    ] = None,
    split: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Pretrain on this first share of --evaluate.")
    ] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Use a simulated market in place of logs.")] = False,
    strategy: Annotated[
        list[str] | None, _choice("--strategy", PriceStrategy, "Repeats; default and bs unless given.")
    ] = None,
    model: Annotated[
        list[str] | None, _choice("--model", ModelFamily, f"Repeats; {_DEFAULT.model} unless given.")
    ] = None,
    distribution: Annotated[str, _choice("--distribution", Distribution, "For pdm.")] = _DEFAULT.distribution,
    start: Annotated[
        list[str] | None,
        _choice("--start", Start, "How the pretraining log was bid. Repeats; uniform, or cold without one."),
    ] = None,
    feedback: Annotated[
        list[str] | None,
        _choice("--feedback", Feedback, "Won or lost only, or the price to beat. Repeats; binary unless given."),
    ] = None,
    plan: Annotated[
        str, _choice("--plan", Planning, "From the last round, or looking ahead as in the paper.")
    ] = "live",
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="The model is updated after each.")] = Run().rounds,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="How many times each run is repeated.")] = 3,
    exploration_share: Annotated[
        float, typer.Option(metavar="SHARE", help="A round's budget, as a share of its expected surplus.")
    ] = _DEFAULT.exploration_share,
    exploration_budget: Annotated[
        float | None, typer.Option(metavar="AMOUNT", help="A round's budget in money, in place of the share.")
    ] = None,
    price_step: Annotated[
        float | None, typer.Option(metavar="CPM", help="The unit of a bid. By default that of the log's prices.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with one object a run.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots. Its analyses take more replays.")
    ] = None,
    columns: Columns = None,
    value: Value = None,
    features: FeatureColumns = None,
) -> None:
    """Show what bidshade would have earned on past auctions."""
    if simulate and (evaluate or pretrain or split or columns or value or features):
        raise InputError("--simulate takes no logs, and none of the options that describe them")
    if not simulate and not evaluate:
        raise InputError("give a log with --evaluate FILE, or try a simulated market with --simulate")
    if report:
        check_report(report)
    from bidshade.evaluation.replay.study import Study, runs_of

    runs = runs_of(
        *(model or (), strategy or (), start or (), feedback or ()),
        pretrained=bool(pretrain or simulate) or split is not None,
        rounds=rounds,
        plan=plan,
        distribution=distribution.lower(),
        exploration_share=exploration_share,
        exploration_budget=exploration_budget,
    )
    if evaluate:
        typer.echo("Reading the logs.", err=True)
        study = Study.of_logs(pretrain or (), evaluate, log_options(columns, value, features), seeds, split, price_step)
        for path in {path.resolve() for path in evaluate}.intersection(path.resolve() for path in pretrain or ()):
            study.notes.append(f"{path.name} is both learned from and bid on, which flatters every figure.")
    else:
        study = Study.of_simulation(seeds, price_step)
    typer.echo("\n".join(study.notes), err=True)

    with _progress("Replay", study.rounds_left(runs)) as study.on_round:
        summaries = [study.summary(run) for run in runs]
    if as_json:
        typer.echo(json.dumps(summaries, indent=2))
    else:
        _print_table(study, runs)
    if report:
        from bidshade.evaluation.replay.report import Report

        pages = Report(study, runs)
        with _progress("Report", pages.rounds_left()) as on_round:
            pages.build(on_round).save(report)
        typer.echo(f"Wrote {report}", err=True)
