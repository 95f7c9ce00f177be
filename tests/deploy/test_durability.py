"""A Redis that could lose the ledger."""

import pytest

from tests.deploy.cluster import Cluster, ask
from tests.deployment import campaign_toml, run, wait_for


@pytest.mark.parametrize(
    ("command", "policy"), [(["serve", "--port", 0], "allkeys-lru"), (["worker"], "volatile-ttl")], ids=str
)
def test_a_redis_that_may_evict_is_refused_even_without_config(deployment, command, policy):
    server = deployment.redis("--maxmemory-policy", policy, "--rename-command", "CONFIG", "")
    result = run(*command, "--redis-url", server.url, cwd=deployment.folder)
    assert result.returncode == 2
    assert f"maxmemory-policy {policy}" in result.stderr


def test_every_primary_of_a_cluster_is_checked(deployment):
    cluster = Cluster(deployment, replicas=False)
    careless = cluster.primaries[-1]
    ask(careless, "CONFIG SET", "maxmemory-policy", "volatile-lru")
    result = run("serve", "--port", 0, "--redis-url", cluster.url, cwd=deployment.folder)
    assert result.returncode == 2
    assert f":{careless.port} has maxmemory-policy volatile-lru" in result.stderr


def test_a_redis_that_comes_up_late_or_changes_is_not_used_while_it_may_evict(deployment):
    server = deployment.redis()
    service = deployment.serve(campaign_toml(), "--no-worker", "--redis-url", server.url)
    bid = wait_for(service.bid)
    assert "append-only" not in service.log.read_text()
    service.kill()
    server.kill()
    service.start()
    wait_for(lambda: service.http.get("/healthz"))
    server.command += ["--maxmemory-policy", "allkeys-lru"]
    server.start()
    wait_for(lambda: "maxmemory-policy allkeys-lru" in service.log.read_text())
    assert service.bid() is None
    assert service.win(bid) == 204
    assert service.metric("bidshade_spool_files") == 1

    ask(server, "CONFIG SET", "maxmemory-policy", "noeviction", "appendonly", "no")
    wait_for(lambda: service.campaign().get("wins") == 1)
    wait_for(service.bid)
    assert service.log.read_text().count("set appendonly to yes") == 1

    ask(server, "CONFIG SET", "maxmemory-policy", "volatile-lru")
    wait_for(lambda: service.metric("bidshade_redis_up") == 0)
