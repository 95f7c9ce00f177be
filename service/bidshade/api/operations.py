"""Probes, metrics, the status and the global pause."""

from ipaddress import ip_address
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from msgspec.json import Decoder
from prometheus_client import CONTENT_TYPE_LATEST

from bidshade.api.http import (
    MAX_BODY_BYTES,
    HttpError,
    Process,
    authorize,
    bears,
    came_through_proxy,
    headers_of,
    read_json,
)
from bidshade.reporting import metrics, status
from bidshade.store import edits

public = APIRouter()
private = APIRouter()


class Pause(Struct, forbid_unknown_fields=True):
    paused: bool


@public.get("/healthz")
async def healthz(process: Process) -> dict[str, str]:
    """Fails only if a restart would help."""
    if process.dead_job:
        raise HttpError(503, "a background job stopped")
    return {"status": "ok"}


@public.get("/readyz")
async def readyz(process: Process, exclude: Literal["ledger"] | None = None) -> dict[str, str]:
    """Stays ready without Redis, because notices must still reach the spool.

    A lost ledger fails it. A load balancer that also carries the notices asks with `exclude=ledger`.
    """
    if reason := process.why_not_ready(needs_ledger=exclude is None):
        raise HttpError(503, reason)
    return {"status": "ready", "redis": "up" if process.leases.reaches_redis else "down"}


async def require_ledger(request: Request, process: Process) -> None:
    """A lost ledger would show spend as zero, and an edit of an older campaign would outrank the lost ones."""
    if request.method != "GET":
        await process.watch.check_edits()
    process.witness.require_trust()


def _is_local(request: Request) -> bool:
    if request.client is None or came_through_proxy(headers_of(request)):
        return False
    return ip_address(request.client.host).is_loopback


@public.get("/metrics", response_class=Response)
async def get_metrics(request: Request, process: Process) -> Response:
    """Spend and surplus would tell a seller the value, so only this machine may read them without a token."""
    metrics_token = process.secrets.metrics_token
    has_metrics_token = metrics_token and bears(headers_of(request), metrics_token.encode())
    if not (_is_local(request) or has_metrics_token):
        await authorize(request, process)
    return Response(await metrics.scrape(process), media_type=CONTENT_TYPE_LATEST)


@private.get("/v1/status")
async def get_status(process: Process) -> dict[str, Any]:
    return await status.describe(process)


@private.put("/v1/pause")
async def put_pause(request: Request, process: Process) -> dict[str, bool]:
    pause = await read_json(request, Decoder(Pause), MAX_BODY_BYTES)
    await edits.set_paused(process.store, pause.paused)
    await process.refresh()
    return {"paused": pause.paused}
