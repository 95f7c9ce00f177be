import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.deployment import API_TOKEN, bid_request, campaign_toml, run, wait_for


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("round_second = 5", "round_second: unknown key"),
        (campaign_toml(budget=-1), "campaigns[0].budget: Input should be greater than or equal to 0"),
        ("round_seconds = true", "round_seconds: must be a number, not true or false"),
        ("partitions = true", "partitions: must be a number, not true or false"),
        ("currency = ", "Invalid value"),
        ('[exchanges.x]\nkey = "too short"', "exchanges.x.key"),
    ],
)
def test_bad_configuration_is_refused_with_file_key_and_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    result = run("serve", "--config", "bad.toml", cwd=tmp_path)
    assert result.returncode == 2
    assert f"bad.toml: {cause}" in result.stderr
    assert "too short" not in result.stderr


def test_off_loopback_needs_exchange_keys(tmp_path):
    result = run("serve", "--host", "0.0.0.0", cwd=tmp_path)
    assert result.returncode == 2
    assert "exchanges.default needs a key" in result.stderr


def test_missing_redis_server_names_the_command_that_installs_it(tmp_path):
    result = run("serve", "--port", 0, cwd=tmp_path, env=os.environ | {"PATH": ""})
    assert result.returncode == 2
    assert "install -c conda-forge redis-server" in result.stderr


def test_init_writes_a_configuration_that_bids_and_never_overwrites(deployment):
    assert run("init", deployment.config).returncode == 0
    assert "nothing was written" in run("init", deployment.config).stderr
    service = deployment.serve(None, "--no-worker", env={"BIDSHADE_API_TOKEN": ""})
    assert service.bid()["cid"] == "example"
    token = deployment.data_dir / "api-token"
    assert token.stat().st_mode & 0o077 == 0
    assert service.http.get("/v1/status", headers={"authorization": f"Bearer {token.read_text()}"}).status_code == 200
    assert token.read_text() not in service.log.read_text()


def test_api_edits_survive_a_restart_until_the_file_changes_that_key(deployment):
    deep = deployment.folder / ("too-long-for-a-socket" * 6)
    service = deployment.serve(campaign_toml() + campaign_toml("other"), "--no-worker", data_dir=deep)
    service.api.patch("/v1/campaigns/house", json={"budget": 7, "paused": True})
    service.api.patch("/v1/campaigns/house/creatives/mrec", json={"paused": True})
    deployment.config.write_text(deployment.config.read_text().replace(">ad<", ">new<"))
    service.restart()
    house = service.campaign()
    (creative,) = house["creatives"]
    assert (house["budget"], house["paused"], creative["paused"]) == (7, True, True)
    assert ">new<" in creative["adm"]
    assert "campaign house: the file changed creatives.mrec.adm" in service.log.read_text()
    assert "kept the API's edit of budget, creatives.mrec.paused, paused" in service.log.read_text()
    deployment.config.write_text(campaign_toml(budget=9))
    service.restart()
    assert [(c["id"], c["budget"]) for c in service.api.get("/v1/campaigns").json()] == [("house", 9)]
    assert service.terminate() == 0
    deployment.config.write_text('currency = "EUR"')
    assert (
        "Redis holds money in USD"
        in run("serve", "--config", deployment.config, "--data-dir", deep, "--port", 0).stderr
    )


def test_crashed_child_does_not_bring_back_the_file_that_its_parent_read(deployment):
    options = ("--no-worker", "--redis-url", deployment.redis().url)
    old = deployment.serve(campaign_toml(budget=1000), *options)
    new = deployment.serve(campaign_toml(budget=500), *options, data_dir=deployment.folder / "new")
    os.kill(old.children()["bidder-0"], signal.SIGKILL)
    wait_for(lambda: "a later file has replaced them" in old.log.read_text())
    assert new.campaign()["budget"] == 500


def test_killed_children_come_back_and_counters_span_them(deployment):
    service = deployment.serve(campaign_toml(), "--no-worker", "--workers", 2)
    wait_for(lambda: service.status()["bidders"] == 2)

    def bid_on_new_connections():
        with ThreadPoolExecutor(8) as pool, httpx.Client(trust_env=False, headers={"connection": "close"}) as http:
            list(pool.map(lambda _: http.post(f"{service.url}/bid", json=bid_request()), range(40)))

    bid_on_new_connections()
    before = service.children()
    for pid in (*before.values(), int((deployment.data_dir / "redis/pid").read_text())):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: service.children()["bidder-1"] != before["bidder-1"] and service.status().get("round") == 0)
    bid_on_new_connections()
    assert service.metric("bidshade_requests_total", route="bid") == 80
    lines = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert any("Redis stopped" in line["message"] for line in lines)
    assert API_TOKEN not in service.log.read_text()
