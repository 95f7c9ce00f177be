"""Redis loses what it had acknowledged, under real processes."""

import json
import shutil
from pathlib import Path

import pytest

from tests.deployment import Serve, bid_request, campaign_toml, click_path, run, wait_for

CONFIG = campaign_toml()
FIRST_RELEASE = Path(__file__).parents[1] / "upgrade/fixtures"


def ledger(deployment, *arguments, data_dir=None):
    result = run("ledger", *arguments, "--config", deployment.config, "--data-dir", data_dir or deployment.data_dir)
    assert result.returncode == 0, result.stderr
    return result.stdout


def won_bid(service):
    bid = wait_for(service.bid)
    assert service.win(bid) == 204
    return bid


def wait_until_stopped(service):
    wait_for(lambda: "bidshade ledger restore" in service.http.get("/readyz").text)
    assert service.http.get("/readyz").status_code == 503
    assert service.bid() is None


def assert_charged_once(service, bids):
    service.wait_until_ready()
    wait_for(lambda: not service.metric("bidshade_spool_files"))
    assert [service.win(bid) for bid in bids] == [204] * len(bids)
    campaign = service.campaign()
    assert campaign["wins"] == len(bids)
    assert campaign["spent"] == campaign["spent_today"] == pytest.approx(sum(bid["price"] for bid in bids) / 1000)


def test_flush_under_a_running_service_stops_it_until_the_restore(deployment):
    redis = deployment.redis()
    url = ("--redis-url", redis.url)
    service = deployment.serve(CONFIG, "--no-worker", *url)
    charged, still_open = won_bid(service), service.bid()
    removed, request = service.add_campaign(value_cpm=9.0, creatives=["removed"])
    on_a_screen = wait_for(lambda: service.bid(request()))
    service.api.delete(f"/v1/campaigns/{removed}").raise_for_status()
    service.api.patch("/v1/campaigns/house", json={"budget": 77}).raise_for_status()
    service.api.put("/v1/pause", json={"paused": True}).raise_for_status()
    with redis.client() as client:
        client.flushall()

    wait_until_stopped(service)
    assert service.http.get("/healthz").is_success
    assert service.http.get("/readyz?exclude=ledger").is_success
    assert service.metric("bidshade_ledger_lost") == service.metric("bidshade_no_bids_total", reason="ledger_lost") == 1
    assert "ledger restore" in service.campaign()["error"]
    assert service.win(charged) == service.win(still_open) == 204
    (file := deployment.folder / "request.json").write_text(json.dumps(bid_request()))
    explained = run("explain", file, "--config", deployment.config, "--data-dir", deployment.data_dir, *url)
    assert "no bid: ledger_lost" in explained.stdout

    report = ledger(deployment, "restore", *url)
    assert "house: spent" in report
    assert "bidshade train" in report
    assert_charged_once(service, [charged, still_open])
    assert service.status()["paused"]
    assert [(each["id"], each["budget"]) for each in service.api.get("/v1/campaigns").json()] == [("house", 77)]
    assert service.http.get(click_path(on_a_screen)).headers["location"] == "https://example.com/removed"
    assert service.log.read_text().count("ledger restore") == 1
    service.api.put("/v1/pause", json={"paused": False})
    wait_for(service.bid)


def test_redis_without_an_append_only_file_restarts_from_an_older_copy_and_every_host_stops(deployment):
    redis = deployment.redis("--appendonly", "no")
    url = ("--redis-url", redis.url)
    service = deployment.serve(CONFIG, "--no-worker", *url)
    bids = [won_bid(service)]
    with redis.client() as client:
        client.save()
    bids.append(won_bid(service))
    service.kill()
    redis.kill()
    redis.start()

    newcomer = deployment.serve(None, "--no-worker", *url, data_dir=deployment.folder / "newcomer")
    bids.append(won_bid(newcomer))
    service.start()
    wait_until_stopped(service)
    wait_until_stopped(newcomer)
    assert newcomer.win(bids[1]) == 204
    assert "waits for the same command" in ledger(deployment, "restore", *url, data_dir=newcomer.data_dir)
    ledger(deployment, "restore", *url)
    assert_charged_once(newcomer, bids)
    wait_for(service.bid)


def test_deleted_redis_folder_is_restored_while_stopped_or_given_up_on_purpose(deployment):
    service = deployment.serve(CONFIG, "--no-worker")
    bid = won_bid(service)
    assert service.terminate() == 0
    shutil.rmtree(deployment.data_dir / "redis")
    ledger(deployment, "restore")
    service.start()
    assert_charged_once(service, [bid])

    assert service.terminate() == 0
    shutil.rmtree(deployment.data_dir / "redis")
    service.start()
    wait_until_stopped(service)
    ledger(deployment, "reset", "--yes")
    wait_for(service.bid)
    assert service.campaign()["wins"] == 0


def test_folder_of_the_first_release_is_restored_from_its_archive(deployment):
    shutil.copytree(FIRST_RELEASE / "data", deployment.data_dir, ignore=shutil.ignore_patterns("spool"))
    deployment.config.write_text((FIRST_RELEASE / "config.toml").read_text())
    service = deployment.enter_context(Serve(deployment.config, deployment.data_dir, "--no-worker"))
    wait_until_stopped(service)
    assert "from its archive" in ledger(deployment, "restore")
    campaign = service.wait_until_ready().campaign()
    archived_win = json.loads((FIRST_RELEASE / "reported.json").read_text())["expired_bid"]
    assert (campaign["spent"], campaign["wins"]) == (pytest.approx(archived_win["price"] / 1000), 1)
    assert (deployment.data_dir / "signing-key").read_text() == (FIRST_RELEASE / "data/signing-key").read_text()
