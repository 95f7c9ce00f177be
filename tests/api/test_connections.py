"""Clients that are idle, slow or too many, against a service with default settings."""

import json
import re
import select
import signal
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from bidshade.api.connections import ANSWERING, IDLE, UNUSED, Connection, Connections, raise_file_limit
from bidshade.telemetry import CELLS, Meter
from tests.deployment import API_TOKEN, campaign_toml, notice_path, wait_for

PROBE = b"GET /healthz HTTP/1.1\r\n\r\n"
HALF_A_HEAD = b"GET /healthz HTTP/1.1\r\nX-Slow: "
HALF_A_BODY = b"POST /bid HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n{"


def file_limit(option, files):
    return ["sh", "-c", f'ulimit {option} {files} && exec "$@"', "sh"]


@pytest.fixture(scope="module")
def service(shared):
    """Its soft limit on open files is 1,024."""
    return shared.serve(campaign_toml(), "--no-worker", prefix=file_limit("-Sn", 1024))


@pytest.fixture(scope="module")
def cramped(shared):
    """Its hard limit on open files is 1,024."""
    redis = shared.redis()
    arguments = ("--no-worker", "--redis-url", redis.url)
    started = shared.serve(campaign_toml(), *arguments, prefix=file_limit("-n", 1024), data_dir=shared.folder / "other")
    started.redis = redis
    return started


@pytest.fixture
def connect():
    raise_file_limit()
    with ExitStack() as stack:

        def open_one(service, first_bytes=b""):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", service.port), timeout=20))
            with suppress(ConnectionError):  # It may be refused before all is sent.
                client.sendall(first_bytes)
            return client

        yield open_one


def status(client):
    return int(client.recv(65536).split()[1])


def probe(client):
    client.sendall(PROBE)
    return status(client)


def has_answer(client):
    poll = select.poll()
    poll.register(client, select.POLLIN)
    return bool(poll.poll(0))


def closed(service, reason):
    return service.metric("bidshade_connections_closed_total", reason=reason)


def test_2048_keep_alive_connections_fit_under_a_low_soft_limit(service, connect):
    clients = [connect(service, PROBE) for _ in range(2048)]
    assert {status(client) for client in clients} == {200}
    assert {probe(client) for client in clients} == {200}


# A bid request that has waited through a slow burst is shed with 204, before its body is awaited.
HALF_A_SHADING_BODY = HALF_A_BODY.replace(
    b"/bid HTTP/1.1", f"/v1/shade HTTP/1.1\r\nAuthorization: Bearer {API_TOKEN}".encode()
)


@pytest.mark.parametrize("first_bytes", [b"", HALF_A_HEAD, HALF_A_SHADING_BODY])
def test_a_flood_displaces_neither_a_notice_nor_an_exchange(cramped, connect, first_bytes):
    bid = wait_for(cramped.bid)
    exchange = connect(cramped)
    assert probe(exchange) == 200
    cramped.signal(signal.SIGSTOP)  # So that the notice lies in the middle of one burst.
    flood = [connect(cramped, first_bytes) for _ in range(1100)]
    notice = connect(cramped, f"GET {notice_path(bid['nurl'], PRICE=bid['price'])} HTTP/1.1\r\n\r\n".encode())
    flood += [connect(cramped, first_bytes) for _ in range(900)]
    cramped.signal(signal.SIGCONT)
    assert status(notice) == 204
    assert status(connect(cramped, PROBE)) == 200
    assert probe(exchange) == 200
    assert status(flood[0]) == 503
    assert closed(cramped, "connection_limit") >= 2000 - 768


def test_at_the_limit_the_longest_idle_go_and_files_remain_for_the_spool_and_redis(cramped, connect):
    bid = wait_for(cramped.bid)
    wins = cramped.campaign()["wins"]
    clients = []
    for _ in range(1100):
        clients.append(connect(cramped))
        assert probe(clients[-1]) == 200
    assert clients[0].recv(1) == b""
    assert probe(clients[-700]) == 200
    cramped.redis.kill()
    assert cramped.win(bid) == 204
    cramped.redis.start()
    wait_for(lambda: cramped.campaign().get("wins") == wins + 1)


@pytest.mark.parametrize(
    "head",
    [
        HALF_A_HEAD + b"x" * 40_000,
        HALF_A_HEAD + b"x" * 40_000 + b"\r\n\r\n",
        b"GET /" + b"x" * 40_000,
        b"GET /healthz HTTP/1.1\r\n" + b"a: b\r\n" * 101 + b"\r\n",
        b"POST /bid HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + b"a: b\r\n" * 200,
    ],
    ids=["unfinished", "whole", "url", "fields", "trailers"],
)
def test_a_large_head_is_refused(service, connect, head):
    before = closed(service, "large_headers")
    assert status(connect(service, head)) == 431
    assert closed(service, "large_headers") == before + 1


def test_a_long_pipeline_of_heads_within_the_limit_is_answered(service, connect):
    large = HALF_A_HEAD + b"x" * 30_000 + b"\r\n\r\n"
    client = connect(service, (large + PROBE * 10) * 30 + b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
    with client.makefile("rb") as answers:
        assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"200"] * 331


def test_unfinished_bodies_share_a_bounded_memory(service, connect):
    def megabytes():
        text = Path(f"/proc/{service.children()['bidder-0']}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", text)[1]) / 1024

    before = megabytes()
    hoarders = [connect(service, HALF_A_BODY + b" " * 999_000) for _ in range(400)]
    wait_for(lambda: closed(service, "memory_limit") >= 400 - 135)
    assert status(hoarders[0]) == 503
    assert megabytes() - before < 250
    assert wait_for(service.bid)


def test_slow_clients_are_closed_and_an_idle_one_is_kept(service, connect):
    idle = connect(service)
    assert probe(idle) == 200
    connect(service, b"GET /openapi.json HTTP/1.1\r\n\r\n" * 600)  # It never reads.
    pause = json.dumps({"paused": True})
    cut_short = f"PUT /v1/pause HTTP/1.1\r\nAuthorization: Bearer {API_TOKEN}\r\nContent-Length: 99\r\n\r\n{pause}"
    stalled = connect(service, cut_short.encode())
    dripping = [connect(service, HALF_A_HEAD), connect(service, HALF_A_BODY)]

    def drip():
        waiting = [client for client in dripping if not has_answer(client)]
        for client in waiting:
            client.send(b" ")
        return not waiting

    wait_for(drip)
    assert [status(client) for client in (stalled, *dripping)] == [408, 408, 408]
    wait_for(lambda: closed(service, "unread_response") == 1)
    assert closed(service, "slow_request") == 3
    assert probe(idle) == 200
    assert not service.status()["paused"]
    assert "Traceback" not in service.log.read_text()


@pytest.mark.parametrize(("phase", "closed_at"), [(UNUSED, [31]), (IDLE, [621]), (ANSWERING, [])])
def test_long_time_outs(phase, closed_at):
    times = []
    connections = Connections(10, Meter(bytearray(8 * CELLS), 0))
    connections.admit(Connection(close=lambda _: times.append(now), since=0, phase=phase))
    for now in range(1000):
        connections.sweep(now)
    assert times == closed_at
