"""Has the first release (commit 5912237) write `fixtures/`: `python tests/upgrade/write_fixtures.py CHECKOUT`.

The fixtures stand for what users have stored. When a test fails on them, mend the code and leave them alone.

They must work on any later date, so the release runs under a clock that is set to January 2025. All of its windows,
leases and deadlines are then over when the tests run. Its tokens would have expired too, so those that the tests need
are signed again by the release's own `Signer`, with a window that ends in 2100 and nothing else changed. The release
derives the life of a spooled notice from its token, and the tests load the duplicate marks without expiry times.
Outcomes that come with such a token are charged, but wait until 2100 to be joined.

Apart from that signing, the release is driven only through its command line, HTTP and public Python API.
"""

import importlib
import json
import lzma
import os
import random
import re
import shutil
import sys
import tempfile
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
WRITTEN_AT = datetime(2025, 1, 15, 12, tzinfo=UTC).timestamp()
TOKENS_CLOSE_AT = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp())
# These stand in for the generated secrets, so that nobody takes them for real ones.
SECRETS = {"api-token": "api-token-of-the-upgrade-fixtures", "signing-key": "signing-key-of-the-upgrade-fixtures"}

WINDOW_SECONDS = 2
SETTINGS = f"""\
round_seconds = 3600
notice_window_seconds = {WINDOW_SECONDS}
partitions = 2

[exchanges.default]

[exchanges.second]
auction = "second"

[exchanges.slow]
notice_window_seconds = 600

[exchanges.billing]
notice_window_seconds = 600
billing = "bill"

"""
# Each campaign bids only on the deal of its own name, so that one test cannot move another's figures.
CAMPAIGNS = {
    "house": {"daily_budget": 100.0, "timezone": "Europe/Berlin", "pacing": False},
    "per-click": {"value_cpm": None, "value_cpc": 0.2, "prior_ctr": 0.01, "max_bid_cpm": 500.0},
    **{name: {} for name in ("edited", "removed", "repeated", "unbilled", "spooled", "silent")},
    "unused": {"daily_budget": 100.0, "pacing": False},
}
PRICE_TO_BEAT = {"cheap.example": 0.5, "dear.example": 3.0, "unlearned.example": 6.0}
SHADED_VALUE = 10.0


def dump_redis(client):
    """Typed keys and values, which any Redis or Valkey can load. Each byte is the character of the same number."""

    def read(key, kind):
        match kind:
            case b"string":
                return client.get(key)
            case b"hash":
                return sorted(client.hgetall(key).items())
            case b"set":
                return sorted(client.smembers(key))
            case b"zset":
                return client.zrange(key, 0, -1, withscores=True)
            case b"stream":
                entries = [(entry_id, list(fields.items())) for entry_id, fields in client.xrange(key)]
                return {"entries": entries, "last_id": client.xinfo_stream(key)["last-generated-id"]}
        raise ValueError(f"{key} has the type {kind}")

    types = {key: client.type(key) for key in sorted(client.scan_iter())}
    keys = [{"key": key, "type": kind, "value": read(key, kind)} for key, kind in types.items()]
    return lzma.compress(json.dumps(keys, default=lambda data: data.decode("latin-1")).encode())


class Release:
    """One deployment of the release. `reported` gathers what it answered, for the tests to compare with."""

    def __init__(self, tools, deployment):
        self.tools, self.deployment = tools, deployment
        self.signer = importlib.import_module("bidshade.protocol.tokens").Signer([SECRETS["signing-key"]])
        self.random = random.Random(0)
        self.reported = {}

        deployment.data_dir.mkdir()
        for name, secret in SECRETS.items():
            (deployment.data_dir / name).write_text(secret)
        campaigns = [tools.campaign_toml(name, deals=[name], **keys) for name, keys in CAMPAIGNS.items()]
        deployment.config.write_text(SETTINGS + "\n".join(campaigns))
        self.redis = deployment.redis()
        self.service = self.serve()
        self.worker = deployment.worker(self.redis.url)

    def serve(self):
        return self.deployment.serve(None, "--no-worker", "--redis-url", self.redis.url)

    def command(self, *arguments):
        result = self.tools.run(*arguments, "--data-dir", self.deployment.data_dir)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def model_command(self, *arguments):
        return self.command("model", *arguments, "--config", self.deployment.config, "--redis-url", self.redis.url)

    def api(self, method, path, body=None):
        return self.service.api.request(method, path, json=body).raise_for_status()

    def request(self, campaign, **fields):
        return self.tools.bid_request({"pmp": {"private_auction": 1, "deals": [{"id": campaign}]}}, **fields)

    def bid(self, campaign, exchange="default", **fields):
        request = self.request(campaign, **fields)
        return self.tools.wait_for(lambda: self.service.bid(request, f"/bid/{exchange}"))

    def notify(self, path):
        status = self.service.http.get(path).status_code
        assert status in (204, 302), status

    def paths(self, bid):
        """A bid's price, and the notices that its exchange could send."""
        return {
            "price": bid["price"],
            "win": self.tools.notice_path(bid["nurl"], PRICE=bid["price"]),
            "bill": self.tools.notice_path(bid["burl"], PRICE=bid["price"]),
            "loss": self.tools.notice_path(bid["lurl"], LOSS=102),
            "click": self.tools.click_path(bid),
        }

    def lasting_token(self, text):
        token = self.signer.verify(text)
        token.closes = TOKENS_CLOSE_AT
        return self.signer.sign(token)

    def lasting_paths(self, bid):
        text = json.dumps(self.paths(bid))
        return json.loads(re.sub(r"(?<=\?t=)[\w-]+", lambda token: self.lasting_token(token[0]), text))

    def shade(self, domain, count=1, **fields):
        request = {"value": SHADED_VALUE, "features": {"domain": domain}} | fields
        return self.api("POST", "/v1/shade", [request] * count).json()

    def teach(self, domain, count):
        outcomes = []
        for answer in self.shade(domain, count):
            to_beat = round(PRICE_TO_BEAT[domain] * self.random.lognormvariate(0, 0.15), 2)
            outcomes.append({"token": answer["token"], "won": answer["price"] > to_beat, "min_to_win": to_beat})
        self.api("POST", "/v1/outcomes", outcomes)

    def wait_until_joined(self):
        def is_joined():
            return self.service.metric("bidshade_backlog_bytes") == 0

        time.sleep(WINDOW_SECONDS + 1)
        self.tools.wait_for(is_joined)

    def publish_round(self):
        """Rounds are an hour long, so one is published only when a command asks for it."""
        self.wait_until_joined()
        self.model_command("unpin")
        self.tools.wait_for(
            lambda: (status := self.service.status())["loaded_model_version"] == status["model_version"]
        )

    def go_silent(self):
        """Traffic from an app, for which no notice comes."""
        request = self.request("silent", site=None, app={"bundle": "com.example.app"})
        bid = self.tools.wait_for(lambda: self.service.bid(request))
        for _ in range(250):
            self.service.bid(request)
            time.sleep(0.01)
        self.wait_until_joined()
        assert self.service.status()["silent_traffic"] == ["default/app/banner"]
        self.reported["silent_bid"] = self.lasting_paths(bid)

    def train_models_and_count_clicks(self):
        for number in range(20):
            paths = self.paths(self.bid("per-click"))
            self.notify(paths["win"])
            if number % 4 == 0:
                self.notify(paths["click"])
        for _ in range(2):
            self.teach("cheap.example", 80)
            self.teach("dear.example", 80)
            self.publish_round()

    def leave_batches_unlearned(self):
        self.teach("unlearned.example", 80)
        self.wait_until_joined()

    def correct_the_archive(self):
        late = self.paths(self.bid("house", id="won-late"))
        self.wait_until_joined()
        self.notify(late["win"])
        self.wait_until_joined()
        self.reported["expired_bid"] = late

    def record_the_archive(self):
        """Stops the worker, so that all later events stay in Redis."""
        self.worker.terminate()
        self.command("export", FIXTURES / "export.parquet", "--force")
        self.reported["model_list"] = self.model_command("list")
        self.reported["clicks"] = self.service.metric("bidshade_clicks_total")

    def record_prices(self):
        def shaded(domain):
            return next((answer for answer in self.shade(domain) if answer["mode"] == "shade"), None)

        self.reported["shaded"] = []
        for domain in PRICE_TO_BEAT:
            answer = self.tools.wait_for(lambda domain=domain: shaded(domain))
            request = {"value": SHADED_VALUE, "features": {"domain": domain}}
            self.reported["shaded"].append({"request": request} | {k: answer[k] for k in ("price", "win_probability")})
        # At second price the bid is the value, which shows the click rate.
        self.reported["per_click_value"] = self.bid("per-click", "second", at=2)["price"]

    def leave_events_unjoined(self):
        won, lost = (self.paths(self.bid("house", id=name)) for name in ("unjoined-win", "unjoined-loss"))
        self.notify(won["win"])
        self.notify(lost["loss"])
        self.reported["unjoined_win_price"] = won["price"]

    def leave_bids_open(self):
        repeated = self.reported["repeated_bid"] = self.lasting_paths(self.bid("repeated", "slow"))
        self.notify(repeated["win"])

        billed, unbilled = (self.lasting_paths(self.bid("unbilled", "billing")) for _ in range(2))
        for path in (billed["win"], billed["bill"], unbilled["win"]):
            self.notify(path)
        self.reported["unbilled_bid"] = unbilled

        self.reported["unused_bids"] = [self.lasting_paths(self.bid("unused", "slow")) for _ in range(2)]
        self.reported["unused_shade_token"] = self.lasting_token(self.shade("dear.example")[0]["token"])
        self.reported["spooled_bids"] = [self.lasting_paths(self.bid("spooled", "slow")) for _ in range(2)]
        self.spooled_outcome = {"token": self.shade("dear.example", id="spooled-outcome")[0]["token"], "won": True}
        self.bid("edited", "slow")

    def kill_the_bidder(self):
        """Its leases stay open. Another takes its place."""
        time.sleep(0.5)  # For its records to leave.
        self.reported["decisions"] = int(self.service.metric("bidshade_bids_total"))
        self.service.kill()
        self.service = self.serve()

    def edit_and_pause(self):
        added = tomllib.loads(self.tools.campaign_toml("added", deals=["added"], value_cpm=7.5))["campaigns"][0]
        self.api("PUT", "/v1/campaigns/added", added)
        self.api("PATCH", "/v1/campaigns/edited", {"paused": True, "budget": 77.0})
        self.api("DELETE", "/v1/campaigns/removed")
        self.api("PUT", "/v1/pause", {"paused": True})

    def spool_notices_and_die(self):
        charged, uncharged = self.reported["spooled_bids"]
        self.notify(charged["win"])
        time.sleep(5)  # For the pause to take hold, and the short windows to end.
        names = [campaign["id"] for campaign in self.api("GET", "/v1/campaigns").json()]
        self.reported["campaigns"] = {name: self.service.campaign(name) for name in names}
        self.reported["status"] = self.service.status()

        self.redis.kill()
        for path in (charged["win"], uncharged["win"], uncharged["bill"], uncharged["click"]):
            self.notify(path)
        self.api("POST", "/v1/outcomes", [self.spooled_outcome])
        self.service.kill()

    def save(self):
        self.redis.start()
        with self.redis.client() as client:
            self.tools.wait_for(client.dbsize)
            (FIXTURES / "redis.json.xz").write_bytes(dump_redis(client))
        shutil.copytree(self.deployment.data_dir, FIXTURES / "data")
        shutil.copy(self.deployment.config, FIXTURES / "config.toml")


def save_library_model(bidshade):
    """Its column names are its own, so that the file must remember them."""
    generator = random.Random(0)
    segments = [generator.choice(["cheap", "dear"]) for _ in range(400)]
    to_beat = [{"cheap": 1, "dear": 3}[segment] * generator.lognormvariate(0, 0.3) for segment in segments]
    log = {"segment": segments, "ecpm": [6.0] * len(segments), "min_to_win": to_beat}
    model = bidshade.fit(log, columns={"value": "ecpm"}, features=["segment"], price_step=0.01)
    model.save(FIXTURES / "model.onnx")
    requests = {"segment": ["cheap", "dear", "unseen"], "ecpm": [6.0, 6.0, 4.0], "floor": [0.0, 0.5, 1.0]}
    bids = model.shade(requests).to_dict(as_series=False)
    return {"features": list(model.features), "requests": requests, "bids": bids}


def use_release(checkout, folder):
    """This process imports the release. Its children do too, and their clock starts at `WRITTEN_AT`."""
    shift = WRITTEN_AT - time.time()
    (folder / "sitecustomize.py").write_text(f"import time\nreal = time.time\ntime.time = lambda: real() + {shift}\n")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), str(checkout / "service")])
    sys.path[:0] = [str(checkout), str(checkout / "service")]
    modules = [importlib.import_module(name) for name in ("bidshade", "tests.deployment")]
    assert all(Path(module.__file__).is_relative_to(checkout) for module in modules), f"{checkout} is not a checkout"
    return modules


def main(checkout):
    with tempfile.TemporaryDirectory() as folder:
        bidshade, tools = use_release(checkout, Path(folder))
        shutil.rmtree(FIXTURES, ignore_errors=True)
        FIXTURES.mkdir()
        with tools.Deployment(Path(folder)) as deployment:
            release = Release(tools, deployment)
            release.go_silent()
            release.train_models_and_count_clicks()
            release.leave_batches_unlearned()
            release.correct_the_archive()
            release.record_the_archive()
            release.record_prices()
            release.leave_events_unjoined()
            release.leave_bids_open()
            release.kill_the_bidder()
            release.edit_and_pause()
            release.spool_notices_and_die()
            release.save()
    reported = release.reported | {"library_model": save_library_model(bidshade)}
    (FIXTURES / "reported.json").write_text(json.dumps(reported, indent=2) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
