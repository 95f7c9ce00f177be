"""Each campaign's money: leases out, notices in. The rules are in `lua/lease.lua` and `lua/post.lua`.

Redis tracks reservations by lease, not by bid, so a silent loss costs it nothing.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from bidshade.openrtb.tokens import BIDS_A_LEASE, SEQUENCE_BITS
from bidshade.store import keys
from bidshade.store.connection import Command, Script, Store
from bidshade.store.events import Posting

_LEASE, _POST, _KEEP = (Script(__package__, "ledger", name) for name in ("lease", "post", "keep"))


class Posted(IntEnum):
    REPEATED, FIRST, UNCOUNTED = range(3)


class Balance(NamedTuple):
    spent: int = 0
    reserved: int = 0
    """For open bids, and in leases."""
    wins: int = 0
    late: int = 0
    refunded: int = 0
    spent_today: int = 0
    started_today: int = 0
    idle: int = 0
    """The part of `reserved` that no bid holds; only `inspect` gives it."""


class Releasable(NamedTuple):
    """What may be freed: windows that closed by `until`, and kept reservations of the kinds `heard` since."""

    until: float
    heard: Mapping[str, float]


class Fill(NamedTuple):
    lease: int
    wanted_nanos: int
    """The lease's total, not the increase."""
    least_nanos: int
    deadline: float
    budget_nanos: str
    daily_budget_nanos: str | bool
    now: int


class Close(NamedTuple):
    lease: int
    used_nanos: int
    deadline: float


def _keys(campaign: int) -> list[str]:
    return [keys.ledger(campaign, part) for part in ("totals", "leases", "deadlines", "kept", "unbilled")]


def _named(step: Fill | Close | None) -> Any:
    return step and (f"{step.lease:x}", *step[1:])


def lease(
    campaign: int, day: int, releasable: Releasable, fill: Fill | None = None, close: Close | None = None
) -> Command:
    """With neither `fill` nor `close`, this only frees what is due and reads the balance."""
    until, heard = releasable
    return _LEASE(_keys(campaign), day=day, settled=until, heard=heard, fill=_named(fill), close=_named(close))


def inspect(campaign: int, day: int, releasable: Releasable, used: Mapping[int, int]) -> Command:
    """A balance with `idle`, given what the caller's own leases have used."""
    own = {f"{lease_id:x}": nanos for lease_id, nanos in used.items()}
    return _LEASE(_keys(campaign), day=day, settled=releasable.until, heard=releasable.heard, used=own)


def read_lease(reply: list[Any]) -> tuple[int, Balance]:
    """The lease's total grant, and the campaign's balance."""
    granted, idle, totals = reply
    return granted, Balance(*(int(field or 0) for field in (*totals, idle)))


async def peek(store: Store, days: Mapping[int, int]) -> dict[int, Balance]:
    """The balances of these campaigns on these days. It frees nothing, and writes nothing."""
    commands = [
        ("HMGET", _keys(key)[0], "spent", "reserved", "wins", "late", "refunded", f"spent:{day}", f"started:{day}")
        for key, day in days.items()
    ]
    replies = await store.run(commands)
    return {key: Balance(*(int(field or 0) for field in reply)) for key, reply in zip(days, replies, strict=True)}


def keep(campaign: int, lease: int, kind: str, partition: int, closes: int, amount_nanos: int, since: float) -> Command:
    """For the lease's bids of one kind whose window closed in one second. Call it in the order of those seconds."""
    source = f"{partition}:{kind}"
    return _KEEP(
        _keys(campaign), lease=f"{lease:x}", kind=kind, source=source, closes=closes, amount=amount_nanos, since=since
    )


async def post(store: Store, postings: Sequence[Posting], now: float) -> list[int]:
    """Apply notices, each at most once however often it is sent. Returns a `Posted` for each."""
    places: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, posting in enumerate(postings):
        places[posting.campaign][posting.bid_id >> SEQUENCE_BITS].append(place)
    commands = []
    for campaign, leases in places.items():
        names, groups = _keys(campaign), []
        for lease_id, group in leases.items():
            names += [keys.ledger(campaign, f"{part}:{lease_id:x}") for part in ("marks", "amounts")]
            first = postings[group[0]]
            entries = [
                (p.kind, p.bid_id % BIDS_A_LEASE, p.reserved_nanos, p.amount_nanos, p.late, p.bill_by)
                for p in map(postings.__getitem__, group)
            ]
            groups.append((f"{lease_id:x}", first.day, int(first.forget_at - now), entries))
        commands.append(_POST(names, groups=groups))
    results = [0] * len(postings)
    for leases, reply in zip(places.values(), await store.run(commands), strict=True):
        for place, result in zip((place for group in leases.values() for place in group), reply, strict=True):
            results[place] = result
    return results
