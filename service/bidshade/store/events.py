"""What bidding processes tell the worker, and its form in Redis and in the spool."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import zstandard
from msgspec import Struct, msgpack

from bidshade.auction.money import ONE_IMPRESSION
from bidshade.errors import InputError
from bidshade.openrtb.tokens import Click
from bidshade.store.ledger import Posting

VERSION = 1


class Mode(IntEnum):
    """How a price was chosen."""

    SHADE, EXPLORE, VALUE, FIXED, PROBE, SHADOW = range(6)


class Verdict(IntEnum):
    """What a notice says. Where a bid's notices disagree, the highest holds."""

    CLICK, OUTBID, VOID, WON, BILLED = range(5)


class Record(Struct, array_like=True, gc=False):
    """A decision, as it was made. It holds no address, user id or device id."""

    id: int
    time: float
    features: bytes
    value_micros: int
    paced_value_micros: int
    floor_micros: int
    price_micros: int
    win_probability: float
    mode: int
    shaded_price_micros: int
    shaded_win_probability: float
    model_version: int
    request_id: str
    # The rest is known only for OpenRTB.
    imp_id: str = ""
    exchange: str = ""
    flags: int = 0
    quantity: int = ONE_IMPRESSION
    page: str = ""
    campaign: str = ""
    creative: str = ""
    choice_probability: float = 1.0
    arm: int = 0
    arm_probability: float = 1.0


class Outcome(Struct, array_like=True, gc=False):
    id: int
    verdict: int
    bid_micros: int
    """The bid that was really made."""
    to_beat_micros: int
    paid_micros: int
    """This and `to_beat_micros` are negative when the notice did not say."""
    late: bool
    first: bool = True
    """False for a repeat. It is set only for a late outcome, whose bid may have been joined."""
    campaign: int = 0
    click: Click | None = None


class Notice(Struct, array_like=True, gc=False):
    received: float
    partition: int
    closes: int
    outcome: Outcome
    posting: Posting | None = None


def pack(events: Sequence[Struct]) -> bytes:
    body = msgpack.encode(events)
    # Setting up a compressor costs more than it saves on a few events.
    compress = len(body) > 2000
    return bytes((VERSION, compress)) + (zstandard.compress(body, 1) if compress else body)


def unpack(data: bytes, as_type: Any = Any) -> Any:
    if data[0] != VERSION:
        raise InputError(f"events have format version {data[0]}, and this bidshade reads {VERSION}; upgrade it")
    return msgpack.decode(zstandard.decompress(data[2:]) if data[1] else data[2:], type=as_type)
