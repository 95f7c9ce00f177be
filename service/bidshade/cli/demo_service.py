"""The service that `bidshade demo` starts for itself."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from bidshade.auction.money import to_cpm
from bidshade.cli.private_redis import find_server
from bidshade.errors import InputError

_START_SECONDS = 60
_POLL_SECONDS = 0.1
_QUOTED_LOG_CHARACTERS = 2000
_LISTENING = re.compile(r"listening on (?P<url>[^;]+)")


def api_client(url: str, token: str) -> httpx.Client:
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30)


@contextmanager
def temporary_service(*, port: int, step_micros: int | None) -> Iterator[httpx.Client]:
    """A client of `bidshade serve`, with its worker and its private Redis, in a folder that is then deleted."""
    # Say at once if Redis is not installed, and not through the log of a service that failed to start.
    find_server()
    token = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory(prefix="bidshade-demo-") as folder:
        data_dir = Path(folder)
        log = data_dir / "log"
        config = data_dir / "demo.toml"
        config.write_text(_configuration(step_micros))
        with _serve(config=config, data_dir=data_dir, log=log, port=port, token=token) as process:
            url = _wait_until_ready(process, log, token)
            with api_client(url, token) as client:
                yield client


def _configuration(step_micros: int | None) -> str:
    """Rounds are short, so that the learning shows within a minute."""
    lines = ["round_seconds = 2", "notice_window_seconds = 0.5"]
    if step_micros:
        lines.append(f"price_step_cpm = {to_cpm(step_micros)}")
    return "\n".join(lines) + "\n"


@contextmanager
def _serve(*, config: Path, data_dir: Path, log: Path, port: int, token: str) -> Iterator[subprocess.Popen[bytes]]:
    # None of the user's own settings, above all their Redis, may reach the demo.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BIDSHADE_")}
    environment["BIDSHADE_API_TOKEN"] = token
    command = [sys.executable, "-m", "bidshade.cli", "serve"]
    options = ["--config", str(config), "--data-dir", str(data_dir), "--port", str(port)]
    with log.open("w") as stderr:
        process = subprocess.Popen([*command, *options], env=environment, stderr=stderr)
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def _wait_until_ready(process: subprocess.Popen[bytes], log: Path, token: str) -> str:
    """The service's URL. It may have chosen its own port, so the address is read from its log."""
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        listening = _LISTENING.search(log.read_text())
        if listening and _is_ready(listening["url"], token):
            return listening["url"]
        time.sleep(_POLL_SECONDS)
    end_of_log = log.read_text()[-_QUOTED_LOG_CHARACTERS:].strip()
    raise InputError(f"the service did not start: {end_of_log}")


def _is_ready(url: str, token: str) -> bool:
    """Whether it can bid, and has a worker to learn from the bids."""
    try:
        with api_client(url, token) as client:
            return client.get("/readyz").is_success and bool(client.get("/v1/status").json().get("workers"))
    except httpx.HTTPError:
        return False
