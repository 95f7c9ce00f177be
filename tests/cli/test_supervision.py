import json
import os
import re
import signal
from datetime import datetime
from pathlib import Path

from bidshade.cli.supervision import RestartDelay
from tests.deployment import campaign_toml, wait_for


def test_delays_double_to_a_limit_and_a_healthy_run_resets_them():
    backoff = RestartDelay()
    assert [backoff.delay_after(run_seconds=1) for _ in range(9)] == [0, 0.5, 1, 2, 4, 8, 16, 30, 30]
    assert [backoff.delay_after(run_seconds) for run_seconds in (30, 1, 1)] == [0, 0.5, 1]


def test_a_bidder_and_a_redis_that_keep_dying_wait_longer_each_time(deployment):
    service = deployment.serve(campaign_toml(), "--no-worker")

    def kill_anew(read_pid, killed):
        pid = wait_for(lambda: read_pid() not in killed and read_pid())
        os.kill(pid, signal.SIGKILL)
        killed.append(pid)

    bidders, servers = [], []
    for _ in range(3):
        kill_anew(lambda: service.children()["bidder-0"], bidders)
        kill_anew(lambda: int(Path(deployment.data_dir, "redis/pid").read_text() or 0), servers)
    wait_for(lambda: service.children()["bidder-0"] not in bidders and service.log.read_text().count("in 1 s") == 2)

    log = service.log.read_text()
    for name in ("bidder-0", "Redis"):
        assert re.findall(rf"{name} stopped with code -9 and is started again in (\S+) s", log) == ["0", "0.5", "1"]
    *_, stopped, started = (
        datetime.fromisoformat(line["time"])
        for line in map(json.loads, log.splitlines())
        if line["message"].startswith("bidder-0")
    )
    assert (started - stopped).total_seconds() >= 0.9
