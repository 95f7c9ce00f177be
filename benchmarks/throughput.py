"""Requests a second on one core, through each interface. Cases take turns, and each figure is a median of three."""

import random
import statistics
import sys
import time

import httpx

from benchmarks import traffic
from benchmarks.stage import ONE_CAMPAIGN, SERVER_CORE, SIGNING_KEY, Stage, megabytes, trickle, wrk
from bidshade.cli.options import with_store
from bidshade.config import Settings
from bidshade.openrtb.tokens import Signer
from bidshade.shading.model_file import as_one_file
from bidshade.store import releases
from tests.deployment import Process, free_port, wait_for


def win_notices(service, count=150_000):
    """Each for a bid of its own, as from leases of 10,000 bids."""
    signer, paths = Signer([SIGNING_KEY]), []
    token = signer.verify(wait_for(service.bid)["id"])
    token.closes += 15
    first = random.getrandbits(40)
    for number in range(count):
        token.id = (first + number // 10_000) << 16 | number % 10_000
        paths.append(traffic.get(f"/win?t={signer.sign(token)}&p=0.5&m="))
    return paths


def live_model(stage, service):
    release = with_store(service.redis.url, Settings(), releases.read)
    file = stage.folder / "model.onnx"
    file.write_bytes(as_one_file(release.model.arrays).SerializeToString())
    return file


def plain_bidder(stage, service):
    port = free_port()
    command = [*SERVER_CORE, sys.executable, "-m", "uvicorn", "benchmarks.plain:app", "--port", port, "--no-access-log"]
    env = {"MODEL": str(live_model(stage, service)), "REDIS_URL": service.redis.url, "PYTHONPATH": sys.path[0]}
    stage.enter_context(Process(command, stage.folder / "plain.log", env))
    wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/", trust_env=False))
    return f"http://127.0.0.1:{port}"


def measure(service, requests, **options):
    with trickle(service):
        return wrk(service.url, requests, **options)


def take_turns(cases):
    """Each case's median figure, and its median ratio to the first case of the same turn."""
    turns = [{name: case() for name, case in cases.items()} for _ in range(3)]
    first = next(iter(cases))
    for name in cases:
        figure = statistics.median(turn[name] for turn in turns)
        print(f"{name:46} {figure:10,.0f}  {statistics.median(turn[name] / turn[first] for turn in turns):6.2f} x")


def interfaces():
    with Stage() as stage:
        service = stage.bidshade([*ONE_CAMPAIGN, traffic.campaign("wide", [(320, 50)] * 10, value_cpm=5)])
        plain, usual = plain_bidder(stage, service), traffic.bids()

        def rate(requests, each=1, **options):
            return lambda: each * measure(service, requests, **options).per_second

        take_turns({"plain bidder, bids/s": lambda: wrk(plain, usual).per_second, "bidshade, bids/s": rate(usual)})
        take_turns(
            {
                "plain bidder, one connection, p50 in µs": lambda: wrk(plain, usual, 1, 2).p50_us,
                "bidshade, one connection, p50 in µs": lambda: measure(service, usual, connections=1, seconds=2).p50_us,
            }
        )
        take_turns(
            {
                "1 KB requests/s": rate(usual),
                "20 KB requests/s": rate(traffic.bids(2000, kilobytes=20)),
                "gzip both ways, requests/s": rate(traffic.bids(zipped=True)),
                "sloppy requests/s": rate(traffic.bids(floor="bidFloor")),
                "10 imps, bids/s": rate(traffic.bids(5000, imps=10, size=(320, 50)), each=10),
                "no bid, requests/s": rate(traffic.bids(size=(1, 1)), status=204),
                "win notices/s": lambda: wrk(service.url, win_notices(service), status=204).per_second,
                "/v1/shade, alone, decisions/s": rate(traffic.shade_lists(1, 20_000)),
                "/v1/shade, lists of 100, decisions/s": rate(traffic.shade_lists(100), each=100, connections=4),
            }
        )
        print(f"bidding process: {megabytes(service.children()['bidder-0']):.0f} MB")
        service.terminate()
        started = time.monotonic()
        service.start()
        service.wait_until_ready()
        print(f"`serve` ready in {time.monotonic() - started:.2f} s")


def campaigns():
    per_click = [
        traffic.campaign(f"c{n}", [(300, 250)] * 10, value_cpc=0.4 + n / 100, prior_ctr=0.01, max_bid_cpm=9)
        for n in range(10)
    ]
    lists = {
        "1 campaign, 1 eligible ad, bids/s": ONE_CAMPAIGN,
        "100 eligible per-click ads": per_click,
        "1,000 campaigns, 10,000 creatives": traffic.many_campaigns(),
    }
    with Stage() as stage:
        services, usual = {name: stage.bidshade(listed) for name, listed in lists.items()}, traffic.bids()
        for service in services.values():
            service.worker.kill()  # Three would crowd the load off its core.
        take_turns({name: lambda s=service: measure(s, usual).per_second for name, service in services.items()})
        *_, largest = services.values()
        print(f"bidding process with 10,000 creatives: {megabytes(largest.children()['bidder-0']):.0f} MB")
