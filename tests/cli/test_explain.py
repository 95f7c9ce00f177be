import json

from bidshade.store import archive
from tests.deployment import bid_request, campaign_toml, run, wait_for


def test_explain_shows_the_ads_the_curve_and_the_reason(tmp_path):
    house = campaign_toml(creatives=["mrec", "resting"]) + "paused = true\n"
    (tmp_path / "bidshade.toml").write_text(house + campaign_toml("blocked", adomain="rival.example"))
    request = bid_request({"bidfloor": 0.5}, badv=["rival.example"])
    request["imp"].append({"id": "tall", "banner": {"w": 160, "h": 600}})
    shown = run("explain", "-", input=json.dumps(request), cwd=tmp_path).stdout
    assert "eligible: house/mrec" in shown
    assert "refused (advertiser): blocked/mrec" in shown
    assert "refused (paused): house/resting" in shown
    assert "no bid: size" in shown
    rows = [line.split() for line in shown.splitlines() if "%" in line]
    best = max(rows, key=lambda row: float(row[2]))
    assert best[-1] == "bid"
    assert f"bid {float(best[0]):g} USD: the best expected surplus" in shown
    assert [path.name for path in tmp_path.iterdir()] == ["bidshade.toml"]


def explain(deployment, config, *arguments, request=None):
    (deployment.folder / "other.toml").write_text(config)
    where = ("--config", deployment.folder / "other.toml", "--data-dir", deployment.data_dir)
    return run("explain", "-", *where, *arguments, input=json.dumps(request or bid_request())).stdout


def test_explain_writes_nothing_to_redis(deployment):
    redis = deployment.redis()
    service = deployment.serve(campaign_toml(), "--no-worker", "--redis-url", redis.url)
    service.win(service.bid())
    service.terminate()
    with redis.client() as client:
        before = client.info()["rdb_changes_since_last_save"]
        assert "  bid " in explain(deployment, "partitions = 64\n", "--redis-url", redis.url)
        assert client.info()["rdb_changes_since_last_save"] == before


def test_explain_makes_no_bid_in_shadow_mode(deployment):
    shown = explain(deployment, "shadow = true\n" + campaign_toml())
    assert "no bid: shadow" in shown
    assert "would bid" in shown
    assert "\n  bid " not in shown


def test_explain_tells_an_ended_flight_from_a_pause(deployment):
    assert "no bid: out_of_flight" in explain(deployment, campaign_toml(end="2020-01-01"))
    assert "no bid: paused" in explain(deployment, campaign_toml(paused=True))


def test_archived_decision_is_replayed_from_its_id(deployment):
    config = "notice_window_seconds = 0.5\n" + campaign_toml(creatives=[f"ad{number}" for number in range(30)])
    service = deployment.serve(config)
    for _ in range(3):
        service.bid()
    wait_for(lambda: service.status()["archived"] == 3 and not list(deployment.data_dir.glob("staging/*")))
    for row in archive.scan(deployment.data_dir / "archive").collect().to_dicts():
        assert f"chosen: house/{row['creative']} " in explain(deployment, config, "--decision-id", row["decision_id"])
