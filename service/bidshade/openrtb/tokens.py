"""Signed tokens: all that is needed to charge a notice, even if the bid's record was lost.

A token is 48 bytes, so that its 64 characters fit Google's feedback payload. It never holds the value.
"""

import binascii
import struct
from collections.abc import Sequence
from hashlib import blake2b
from hmac import compare_digest
from zlib import crc32

from msgspec import Struct

VERSION = 1
TEST, BILLS, PROBE = 0x10, 0x20, 0x40
"""Flags. The low four bits beside them hold the channel and the media type."""
CHANNELS = ("site", "app", "other")
MEDIA = ("banner", "video", "audio", "native")
SEQUENCE_BITS = 16
"""A bid's id is its lease's id followed by its number within the lease."""

_BID = struct.Struct("<BBIHQQIQH")
_CLICK = struct.Struct("<QIBf")
_MAC_BYTES = 10
_MAX_CHARACTERS = 128
_TO_URL = bytes.maketrans(b"+/", b"-_")
_FROM_URL = bytes.maketrans(b"-_+/=", b"+/!!!")


class Click(Struct, array_like=True, gc=False):
    """What learning from a click needs to know about the choice of ad."""

    ad: int
    page: int
    arm: int
    arm_probability: float


class Token(Struct, gc=False):
    flags: int
    closes: int
    """When the notice window ends, in Unix seconds."""
    horizon_minutes: int
    """How long after that the token is still charged."""
    id: int
    price_micros: int
    """In the account's currency."""
    day: int
    partition: int
    quantity: int
    campaign: int
    """0 when no money of ours is at stake: `/v1/shade` and shadow mode."""
    exchange: int
    currency: int
    click: Click | None = None

    @property
    def expires(self) -> int:
        return self.closes + 60 * self.horizon_minutes


def exchange_code(name: str) -> int:
    return crc32(name.encode()) & 0xFFFF


def currency_code(currency: str) -> int:
    return int(currency, 36)


def traffic_code(channel: str, media: str) -> int:
    return CHANNELS.index(channel) << 2 | MEDIA.index(media)


def traffic_kind(exchange: str, flags: int) -> str:
    """The unit in which broken callbacks are noticed, such as `default/site/banner`."""
    return f"{exchange}/{CHANNELS[flags >> 2 & 3]}/{MEDIA[flags & 3]}"


class Signer:
    """Signs with the first key and accepts all of them, so that keys can rotate."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._macs = [blake2b(key=blake2b(key.encode()).digest(), digest_size=_MAC_BYTES) for key in keys]

    def sign(self, t: Token) -> str:
        body = _BID.pack(
            VERSION,
            t.flags,
            t.closes,
            t.horizon_minutes,
            t.id,
            t.price_micros << 24 | t.day << 8 | t.partition,
            t.quantity,
            t.campaign << 16 | t.exchange,
            t.currency,
        )
        if click := t.click:
            body += _CLICK.pack(click.ad, click.page, click.arm, click.arm_probability) + b"\0"  # No base64 padding.
        mac = self._macs[0].copy()
        mac.update(body)
        return binascii.b2a_base64(body + mac.digest(), newline=False).translate(_TO_URL).decode()

    def verify(self, text: str) -> Token | None:
        """None for anything that we did not sign."""
        if len(text) > _MAX_CHARACTERS:
            return None
        try:
            raw = binascii.a2b_base64(text.encode().translate(_FROM_URL), strict_mode=True)
        except ValueError:
            return None
        body, given = raw[:-_MAC_BYTES], raw[-_MAC_BYTES:]
        for keyed in self._macs:
            mac = keyed.copy()
            mac.update(body)
            if compare_digest(mac.digest(), given):
                return _unpack(body) if body[0] == VERSION else None
        return None


def _unpack(body: bytes) -> Token:
    _, flags, closes, horizon, bid_id, priced, quantity, owners, currency = _BID.unpack_from(body)
    click = Click(*_CLICK.unpack_from(body, _BID.size)) if len(body) > _BID.size else None
    price, day, partition = priced >> 24, priced >> 8 & 0xFFFF, priced & 0xFF
    campaign, exchange = owners >> 16, owners & 0xFFFF
    return Token(flags, closes, horizon, bid_id, price, day, partition, quantity, campaign, exchange, currency, click)
