"""The routes that carry the traffic: bids, notices and the shading API. They run ahead of FastAPI's middleware."""

import zlib
from collections.abc import Awaitable, Callable, Sized
from functools import partial
from hmac import compare_digest
from math import inf
from time import monotonic, time
from urllib.parse import unquote

from msgspec import json
from starlette.types import Receive, Scope, Send

from bidshade.api import shading
from bidshade.api.batcher import Batcher
from bidshade.api.bidder import Auction, Bidder
from bidshade.api.http import (
    MAX_API_BODY_BYTES,
    MAX_BODY_BYTES,
    Headers,
    Refusal,
    accepts_gzip,
    bears,
    came_through_proxy,
    read_body,
    require_token,
)
from bidshade.api.queueing import Queueing
from bidshade.api.sellers import sellers_by_code
from bidshade.api.service import Service
from bidshade.config import DEFAULT_EXCHANGE
from bidshade.errors import InputError
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.parse import parse_request
from bidshade.store.ledger import NoticeKind

Reply = tuple[int, bytes]
"""A status, with a JSON body or the address to redirect to."""
Handler = Callable[[Scope, Receive, Headers], Awaitable[Reply]]

NOTICE_PATHS = {f"/{kind.name.lower()}": kind for kind in NoticeKind}
_NO_CONTENT = (204, b"")
_JSON = (b"content-type", b"application/json")
_SMALLEST_GZIP = 256
_LONGEST_QUERY = 4096
_LONGEST_QUEUE_SECONDS = 0.25
"""A request that has waited longer is not even read, whatever its `tmax`."""


def _query(scope: Scope) -> dict[str, str]:
    if len(text := scope["query_string"]) > _LONGEST_QUERY:
        raise Refusal(400, f"the query is longer than the limit of {_LONGEST_QUERY} bytes")
    query = {}
    for pair in text.decode("latin-1").split("&"):
        name, _, value = pair.partition("=")
        # A URL that was escaped for HTML and never unescaped still means the same.
        query[name.removeprefix("amp;")] = unquote(value) if "%" in value else value
    return query


def _names_key(scope: Scope, key: bytes) -> bool:
    # In a query, + may be itself or a space.
    return compare_digest(_query(scope).get("key", "").encode().replace(b"+", b" "), key.replace(b"+", b" "))


class HotRoutes:
    def __init__(self, service: Service, in_progress: Sized) -> None:
        self._service = service
        self._bidder = Bidder(service)
        self._bids = Batcher(self._bidder.answer_all, in_progress)
        self._prices = Batcher(partial(shading.answer_all, service), in_progress)
        self._counters, self._queueing = service.counters, Queueing()
        self._allowance_ms = service.settings.network_allowance_ms
        self._sellers = {f"/bid/{seller.name}": seller for seller in sellers_by_code(service.settings).values()}
        if DEFAULT_EXCHANGE in service.settings.exchanges:
            self._sellers["/bid"] = self._sellers["/bid/"] = self._sellers[f"/bid/{DEFAULT_EXCHANGE}"]
        post = ("POST",)
        self.routes: dict[str, tuple[str, tuple[str, ...], Handler]] = {
            **dict.fromkeys(["/bid", *self._sellers], ("bid", post, self._bid)),
            **dict.fromkeys(NOTICE_PATHS, ("notice", ("GET", "POST"), self._notice)),
            "/v1/shade": ("shade", post, self._shade),
            "/v1/outcomes": ("outcomes", post, self._outcomes),
        }

    async def serve(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        """`path` is one of `routes`."""
        started, headers = monotonic(), dict(scope["headers"])
        route, methods, handler = self.routes[path]
        try:
            if scope["method"] not in methods:
                raise Refusal(405, f"use {' or '.join(methods)}")
            status, body = await handler(scope, receive, headers)
        except (Refusal, InputError) as error:
            status, body = getattr(error, "status", 400), json.encode({"error": str(error)})
        except Exception:
            self._counters.requests.add((route, 500))
            raise
        fields = []
        if status == 302:
            fields, body = [(b"location", body), (b"cache-control", b"no-store"), (b"content-length", b"0")], b""
        elif body:
            if (
                b"accept-encoding" in headers
                and len(body) >= _SMALLEST_GZIP
                and accepts_gzip(headers[b"accept-encoding"])
            ):
                # A small window is much quicker to set up, and a response is small.
                packer = zlib.compressobj(1, zlib.DEFLATED, 16 + 11, 3)
                fields, body = [(b"content-encoding", b"gzip")], packer.compress(body) + packer.flush()
            fields += (_JSON, (b"content-length", b"%d" % len(body)))
        self._counters.requests.add((route, status))
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})
        self._counters.latency.observe(route, monotonic() - started)

    async def _bid(self, scope: Scope, receive: Receive, headers: Headers) -> Reply:
        started = monotonic()
        try:
            seller = self._sellers[scope["path"]]
        except KeyError:
            raise Refusal(404, "no such exchange is configured; post to /bid/{exchange}") from None
        if key := seller.key:
            if not (bears(headers, key) or _names_key(scope, key)):
                raise Refusal(401, "send the exchange's key as `Authorization: Bearer` or as `?key=`")
        elif came_through_proxy(headers):
            raise Refusal(403, f"a request through a proxy needs a key: set exchanges.{seller.name}.key")
        queued = self._queueing.seconds(started, scope["state"]["socket"])
        if queued > _LONGEST_QUEUE_SECONDS:
            self._counters.no_bids.add(NoBid.OVERLOADED)
            return _NO_CONTENT
        request = parse_request(await read_body(receive, headers, MAX_BODY_BYTES))
        if request.ext and seller.settings.google and (notices := self._bidder.feedback(request)):
            self._service.postbox.post(notices)  # No bid waits for Redis.
        deadline = started - queued + (request.tmax - self._allowance_ms) / 1000 if request.tmax else inf
        body = await self._bids.ask(Auction(request, seller, deadline))
        return (200, body) if body else _NO_CONTENT

    async def _notice(self, scope: Scope, receive: Receive, headers: Headers) -> Reply:
        service, kind, query, now = self._service, NOTICE_PATHS[scope["path"]], _query(scope), time()
        if "t" not in query:
            raise Refusal(400, "t: the token is missing")
        token = service.reader.verify(query["t"])
        # People see click tokens, so those are good for nothing else.
        if token is None or (token.click is None) == (kind == NoticeKind.CLICK):
            raise Refusal(403, "t: the token is not one of ours")
        self._counters.notices.add(scope["path"][1:])
        expired = service.reader.has_expired(token, now)
        if token.click:
            if not expired:
                await service.postbox.post([service.reader.click(token, now)])
            # The person gets to the page even if the click could not be counted.
            if page := service.playbook.landing_pages.get(token.click.ad):
                return 302, page.encode()
            raise Refusal(404, "the ad no longer has a landing page")
        if expired:
            raise Refusal(410, "t: the token has expired, so the notice is counted but not charged")
        notice = service.reader.from_url(kind, token, query, now)
        if notice and not await service.postbox.post([notice]):
            raise Refusal(503, "the notice could not be stored; send it again")
        return _NO_CONTENT

    async def _shade(self, scope: Scope, receive: Receive, headers: Headers) -> Reply:
        require_token(headers, self._service.secrets.api_token)
        return 200, await shading.shade(self._prices, await read_body(receive, headers, MAX_API_BODY_BYTES))

    async def _outcomes(self, scope: Scope, receive: Receive, headers: Headers) -> Reply:
        require_token(headers, self._service.secrets.api_token)
        return 200, await shading.report(self._service, await read_body(receive, headers, MAX_API_BODY_BYTES))
