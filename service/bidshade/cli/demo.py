"""`bidshade demo`."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import httpx
import typer

from bidshade.auction.money import to_cpm
from bidshade.cli.private_redis import find_server
from bidshade.errors import InputError

if TYPE_CHECKING:
    from bidshade.evaluation.demo.script import Script

_AUCTIONS_A_SECOND, _MOST_AUCTIONS = 500, 300_000
_START_SECONDS = 60
_HEADING = "round  model  auctions  surplus  win rate  exploration cost of budget   p50 ms  p99 ms"
_ROW = (
    "{round:5}  {model_version:5}  {auctions:8}  {surplus_pct:6.1f}%  {win_pct:7.1f}%  "
    "{exploration_spent:11.5f} of {exploration_budget:11.5f}  {p50_ms:7.2f} {p99_ms:7.2f}"
)


def _client(url: str, token: str) -> httpx.Client:
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30)


@contextmanager
def _own_service(script: "Script", port: int) -> Iterator[httpx.Client]:
    """`bidshade serve`, with its worker and its private Redis, in a folder that is then deleted."""
    find_server()
    with tempfile.TemporaryDirectory(prefix="bidshade-demo-") as name, ExitStack() as stack:
        config, log, token = Path(name, "demo.toml"), Path(name, "log"), secrets.token_urlsafe()
        step = f"price_step_cpm = {to_cpm(script.step_micros)}\n" if script.step_micros else ""
        config.write_text(f"round_seconds = 2\nnotice_window_seconds = 0.5\n{step}")
        # None of the user's own settings, above all their Redis, may reach the demo.
        env = {key: value for key, value in os.environ.items() if not key.startswith("BIDSHADE_")}
        serve = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "bidshade.cli",
                "serve",
                "--config",
                config,
                "--data-dir",
                name,
                "--port",
                str(port),
            ],
            env=env | {"BIDSHADE_API_TOKEN": token},
            stderr=stack.enter_context(log.open("w")),
        )
        stack.callback(serve.wait)
        stack.callback(serve.terminate)
        api, deadline = None, time.monotonic() + _START_SECONDS
        while serve.poll() is None and time.monotonic() < deadline:
            if address := re.search(r"listening on ([^;]+)", log.read_text()):
                api = api or stack.enter_context(_client(address[1], token))
                with suppress(httpx.HTTPError):
                    if api.get("/readyz").is_success and api.get("/v1/status").json().get("workers"):
                        break
            time.sleep(0.1)
        else:
            raise InputError(f"the service did not start: {log.read_text()[-2000:].strip()}")
        yield api


def _summarize(result: dict[str, Any]) -> None:
    over = result["rounds_over_budget"]
    lines = [
        f"\nSurplus was {result['surplus_pct']:.1f}% of the optimum over all {result['auctions']:,} auctions, "
        f"and {result['second_half_surplus_pct']:.1f}% over the second half.",
        f"Exploration passed its budget in {over} rounds."
        if over
        else "Exploration kept to its budget in every round.",
        f"The exchange billed {result['exchange_spend']:.9f}, and Redis holds {result['ledger_spend']:.9f}.",
    ]
    if (share := result["better_creative_pct"]) is not None:
        lines.append(f"The per-click campaign's better creative had {share:.0f}% of its wins in the second half.")
    typer.echo("\n".join(lines))


def demo(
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
    from bidshade.evaluation.demo.play import play
    from bidshade.evaluation.demo.script import from_ipinyou, from_market
    from bidshade.logs import read_auctions

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    if files := [*(logs or ()), *(more_logs or ())]:
        log = read_auctions(files, frame=True)
        if len(log.auctions) > _MOST_AUCTIONS:
            raise InputError(f"--log: the demo plays at most {_MOST_AUCTIONS:,} auctions; `bidshade replay` takes more")
        script = from_ipinyou(log)
    else:
        script = from_market(min(int(seconds * _AUCTIONS_A_SECOND), _MOST_AUCTIONS), seed)
    typer.echo(f"Playing {script.title} from a cold start, with won or lost as the only feedback.", err=as_json)
    key = os.environ.get("BIDSHADE_EXCHANGE_KEY") if url else None
    with _client(url, os.environ.get("BIDSHADE_API_TOKEN", "none")) if url else _own_service(script, port) as api:
        typer.echo(_HEADING, err=as_json)
        result = play(script, api, key, seconds, seed, lambda row: typer.echo(_ROW.format(**row), err=as_json))
    if as_json:
        typer.echo(json.dumps(result))
    else:
        _summarize(result)
