"""The private Redis's append-only file, after a power cut or a fault of the disk."""

import pytest
from redis import Redis

from bidshade.cli.append_only_file import last_file
from bidshade.cli.private_redis import private_redis
from bidshade.errors import InputError
from tests.deployment import campaign_toml, wait_for

SPEND = b"*3\r\n$3\r\nSET\r\n$5\r\nspent\r\n$1\r\n9\r\n"


@pytest.fixture
def file(tmp_path):
    """Its Redis has stopped, and holds `spent` = 7."""
    with private_redis(tmp_path) as server, Redis.from_url(server.url) as client:
        client.set("spent", 7)
    return last_file(tmp_path / "redis")


def copies(data_dir):
    return [copy.read_bytes() for copy in data_dir.glob("redis/*.cut-*")]


def test_serve_starts_after_a_power_cut_and_remembers_spend(deployment):
    service = deployment.serve(campaign_toml(), "--no-worker")
    assert service.win(wait_for(service.bid)) == 204
    assert service.terminate() == 0
    with last_file(deployment.data_dir / "redis").open("ab") as file:
        file.write(bytes(4096))
    service.restart()
    assert service.campaign()["wins"] == 1
    assert copies(deployment.data_dir) == [bytes(4096)]
    assert "cut a damaged tail of 4096 bytes" in service.log.read_text()


@pytest.mark.parametrize(
    "tail",
    [SPEND[:-4], SPEND[:-3] + bytes(100), b"*1\r\n$5\r\nMULTI\r\n" + SPEND + bytes(100)],
    ids=["torn", "torn and zeros", "unfinished transaction"],
)
def test_a_damaged_tail_is_cut_and_kept(tmp_path, file, tail):
    file.write_bytes(file.read_bytes() + tail)
    with private_redis(tmp_path) as server, Redis.from_url(server.url) as client:
        assert client.get("spent") == b"7"
    assert copies(tmp_path) == [tail]


@pytest.mark.parametrize("damage", [bytes(100), SPEND.replace(b"$5", b"$500")], ids=["zeros", "length past the end"])
def test_damage_in_the_middle_is_refused_and_nothing_is_changed(tmp_path, file, damage):
    sound = file.read_bytes()
    file.write_bytes(sound + damage + SPEND)
    with pytest.raises(InputError, match=f"damaged at byte {len(sound)} "), private_redis(tmp_path):
        pass
    assert file.read_bytes() == sound + damage + SPEND
    assert copies(tmp_path) == []
