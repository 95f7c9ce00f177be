"""Carries over what format 1 knew about each kind of traffic."""

from msgspec import Struct, msgpack

from bidshade.notices.callbacks.history import KEYS, OUTAGE_SECONDS, JoinHistory, NoticeHistory, SilentRun
from bidshade.notices.callbacks.probes import ProbeRation
from bidshade.store import hashes, keys
from bidshade.store.connection import Store


class _Format1(Struct):
    heard: float = 0
    resumed: float = 0
    expected: float = 0
    since: float = 0
    silent: bool = False
    day: int = 0
    probe_spent: int = 0
    next_probe: float = 0


def _converted(old: _Format1) -> tuple[NoticeHistory, JoinHistory]:
    notices = NoticeHistory(
        heard=old.heard,
        won_through=int(old.heard),
        won_without_probe_through=int(old.heard),
        expected_since_win=old.expected,
        probes=ProbeRation(day=old.day, spent_nanos=old.probe_spent, next_probe=old.next_probe),
    )
    run = SilentRun(old.expected, first=old.since, last=old.since + (OUTAGE_SECONDS if old.silent else 0))
    return notices, JoinHistory(since_notice=run, since_win=run, since_win_without_probe=run, resumed=old.resumed)


async def upgrade_from_format_1(store: Store) -> None:
    """Safe to repeat."""
    for field, packed in (await store.one(("HGETALL", keys.TRAFFIC_OF_FORMAT_1))).items():
        kind = field.decode()
        for history in _converted(msgpack.decode(packed, type=_Format1)):
            await hashes.set_fields(store, KEYS[type(history)], {kind: msgpack.encode(history)}, expected={kind: b""})
        await store.one(("HDEL", keys.TRAFFIC_OF_FORMAT_1, kind))
