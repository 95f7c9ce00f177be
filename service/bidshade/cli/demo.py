"""`bidshade demo`."""

import json
import os
import signal
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import httpx
import typer

from bidshade.cli.demo_service import api_client, temporary_service
from bidshade.errors import InputError

if TYPE_CHECKING:
    from bidshade.evaluation.demo.scenario import Scenario
    from bidshade.evaluation.demo.scoreboard import DemoSummary, RoundSummary

_AUCTIONS_PER_SECOND = 500
_MAX_AUCTIONS = 300_000
_HEADING = "round  model  auctions  surplus  win rate  exploration cost of budget   p50 ms  p99 ms"
_ROW = (
    "{round:5}  {model_version:5}  {auctions:8}  {surplus_pct:6.1f}%  {win_pct:7.1f}%  "
    "{exploration_spent:11.5f} of {exploration_budget:11.5f}  {p50_ms:7.2f} {p99_ms:7.2f}"
)


def demo(
    # An option takes one value, so in `--log a b c` the later files arrive as arguments.
    more_logs: Annotated[list[Path] | None, typer.Argument(hidden=True)] = None,
    logs: Annotated[list[Path] | None, typer.Option("--log", metavar="FILE...", help="iPinYou logs to play.")] = None,
    seconds: Annotated[float, typer.Option(min=1, help="How long to spread the auctions over.")] = 50,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The service's port; by default any free one.")] = 0,
    url: Annotated[
        str | None,
        typer.Option(help="Play against this running test service, with BIDSHADE_API_TOKEN and BIDSHADE_EXCHANGE_KEY."),
    ] = None,
    seed: int = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Start the whole service, and play an exchange against it over HTTP."""
    # The demo's modules import Polars, which `--help` should not wait for.
    from bidshade.evaluation.demo.operator_api import OperatorApi
    from bidshade.evaluation.demo.play import play

    def show(text: str) -> None:
        """With `--json`, standard output holds the result alone."""
        typer.echo(text, err=as_json)

    def show_round(summary: "RoundSummary") -> None:
        show(_ROW.format(**asdict(summary)))

    # SIGTERM then stops the service and deletes its folder, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    files = [*(logs or ()), *(more_logs or ())]
    scenario = _log_scenario(files) if files else _simulated_scenario(seconds, seed)
    show(f"Playing {scenario.title} from a cold start, with won or lost as the only feedback.")

    service: AbstractContextManager[httpx.Client]
    if url:
        service = api_client(url, token=os.environ.get("BIDSHADE_API_TOKEN", "none"))
        exchange_key = os.environ.get("BIDSHADE_EXCHANGE_KEY")
    else:
        service = temporary_service(port=port, step_micros=scenario.log_step_micros)
        exchange_key = None
    with service as client:
        show(_HEADING)
        api = OperatorApi(client)
        summary = play(scenario, api, exchange_key=exchange_key, seconds=seconds, seed=seed, on_round=show_round)

    if as_json:
        typer.echo(json.dumps(asdict(summary)))
    else:
        _print_summary(summary)


def _log_scenario(files: list[Path]) -> "Scenario":
    from bidshade.evaluation.demo.scenario import from_ipinyou
    from bidshade.logs import read_auctions

    log = read_auctions(files, frame=True)
    if len(log.auctions) > _MAX_AUCTIONS:
        raise InputError(f"--log: the demo plays at most {_MAX_AUCTIONS:,} auctions; `bidshade replay` takes more")
    return from_ipinyou(log)


def _simulated_scenario(seconds: float, seed: int) -> "Scenario":
    from bidshade.evaluation.demo.scenario import from_market

    count = min(int(seconds * _AUCTIONS_PER_SECOND), _MAX_AUCTIONS)
    return from_market(count, seed)


def _print_summary(summary: "DemoSummary") -> None:
    typer.echo(
        f"\nSurplus was {summary.surplus_pct:.1f}% of the optimum over all {summary.auctions:,} auctions, "
        f"and {summary.second_half_surplus_pct:.1f}% over the second half."
    )
    if summary.rounds_over_budget:
        typer.echo(f"Exploration passed its budget in {summary.rounds_over_budget} rounds.")
    else:
        typer.echo("Exploration kept to its budget in every round.")
    typer.echo(f"The exchange billed {summary.exchange_spend:.9f}, and Redis holds {summary.ledger_spend:.9f}.")
    share_pct = summary.better_creative_pct
    if share_pct is not None:
        typer.echo(f"The per-click campaign's better creative had {share_pct:.0f}% of its wins in the second half.")
