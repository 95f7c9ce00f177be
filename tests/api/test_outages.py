import os
import resource
import signal
import threading
import time

import httpx

from tests.deployment import bid_request, campaign_toml, wait_for

CONFIG = "notice_window_seconds = 2\n" + campaign_toml()


def test_notices_outlive_redis_and_then_their_process(deployment):
    redis = deployment.redis()
    service = deployment.serve(CONFIG, "--no-worker", "--redis-url", redis.url)
    bids = [service.bid()]
    redis.kill()
    bids.append(service.bid())  # From the lease.
    assert service.win(bids[0]) == 204
    service.kill()
    service.start()
    assert wait_for(lambda: service.win(bids[1])) == 204
    assert service.bid() is None
    redis.start()
    wait_for(lambda: service.campaign().get("wins") == 2)
    assert round(service.campaign()["spent"] * 1000, 6) == round(sum(bid["price"] for bid in bids), 6)
    wait_for(service.bid)
    wait_for(lambda: service.status()["lost_records"] >= 1)


def test_stalled_redis_stops_bids_when_the_lease_ends_and_they_resume_by_themselves(deployment):
    redis = deployment.redis()
    service = deployment.serve(CONFIG, "--no-worker", "--redis-url", redis.url)
    redis.signal(signal.SIGSTOP)
    bid = service.bid()
    assert service.win(bid) == service.win(bid) == 204
    wait_for(lambda: service.bid() is None, seconds=15)
    assert service.metric("bidshade_no_bids_total", reason="no_lease") >= 1
    assert service.http.get("/readyz").json() == {"status": "ready", "redis": "down"}
    redis.signal(signal.SIGCONT)
    wait_for(service.bid)
    wait_for(lambda: not list(service.data_dir.glob("spool/*/*.notices")))
    assert service.campaign()["wins"] == 1


def test_notice_that_cannot_be_stored_gets_503(deployment):
    redis = deployment.redis()
    service = deployment.serve(CONFIG, "--no-worker", "--redis-url", redis.url)
    bid = service.bid()
    redis.kill()
    resource.prlimit(service.children()["bidder-0"], resource.RLIMIT_FSIZE, (0, 0))
    assert service.win(bid) == 503


def test_sigterm_drops_no_request_and_leaves_nothing_behind(deployment):
    redis = deployment.redis()
    service = deployment.serve(
        "notice_window_seconds = 60\n" + campaign_toml(), "--no-worker", "--redis-url", redis.url
    )
    prices, endings = [], []

    def send():
        with httpx.Client(base_url=service.url, trust_env=False) as http:
            try:
                while True:
                    prices.append(http.post("/bid", json=bid_request()).json()["seatbid"][0]["bid"][0]["price"])
            except httpx.TransportError as error:
                endings.append(type(error))

    sender = threading.Thread(target=send)
    sender.start()
    time.sleep(0.3)
    assert service.terminate() == 0
    sender.join()
    assert endings == [httpx.ConnectError]
    assert not list(service.data_dir.glob("spool/*"))
    with redis.client() as client:
        (totals,) = client.keys("bidshade:{c*}:totals")
        assert int(client.hget(totals, "reserved")) == round(sum(prices) * 1e6)


def test_request_that_waited_past_its_time_gets_a_quick_no_bid(deployment):
    service = deployment.serve(CONFIG, "--no-worker")
    for stall, tmax in ((0.2, 40), (1, 5000)):
        os.kill(bidder := service.children()["bidder-0"], signal.SIGSTOP)
        threading.Timer(stall, os.kill, (bidder, signal.SIGCONT)).start()
        assert service.bid(bid_request(tmax=tmax)) is None
    assert service.metric("bidshade_no_bids_total", reason="overloaded") >= 1
    assert service.bid(bid_request(tmax=5000))


def test_backlog_is_bounded_and_what_it_drops_is_counted(deployment):
    service = deployment.serve("max_backlog_mb = 0.05\n", "--no-worker")
    for _ in range(5):
        service.api.post("/v1/shade", json=[{"id": str(number), "value": 1 + number} for number in range(2000)])
    wait_for(lambda: service.status()["lost_records"] >= 4000)
    assert service.metric("bidshade_backlog_bytes") <= 0.05 * 2**20


def test_full_redis_still_charges_and_pauses_and_lets_the_join_free_it(deployment):
    redis = deployment.redis()
    service = deployment.serve(CONFIG, "--no-worker", "--redis-url", redis.url)
    for _ in range(10):
        service.api.post("/v1/shade", json=[{"id": os.urandom(64).hex(), "value": 2} for _ in range(3000)])
    wait_for(lambda: service.metric("bidshade_backlog_bytes") > 2_000_000)
    with redis.client() as client:
        client.config_set("maxmemory", client.info()["used_memory"] - 1_000_000)
    assert service.win(wait_for(service.bid)) == 204
    assert service.campaign()["wins"] == 1
    assert service.api.put("/v1/pause", json={"paused": True}).json() == {"paused": True}
    deployment.worker(redis.url)
    wait_for(lambda: service.metric("bidshade_backlog_bytes") == 0)
    assert service.status()["archived"] >= 20_000


def test_signing_keys_rotate_without_losing_notices(deployment):
    new = "the new signing key"
    service = deployment.serve(CONFIG, "--no-worker")
    before = service.bid()
    service.env["BIDSHADE_SIGNING_KEYS"] = f"{new},generated"
    service.restart()
    during = service.bid()
    assert service.win(before) == 204
    service.env["BIDSHADE_SIGNING_KEYS"] = new
    service.restart()
    assert (service.win(during), service.win(during), service.win(before)) == (204, 204, 403)
    assert service.campaign()["wins"] == 2
