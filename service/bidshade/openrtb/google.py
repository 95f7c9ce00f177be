"""Google Authorized Buyers: bid feedback inside later requests, and encrypted prices."""

import base64
import hmac
import re

from msgspec import Struct

from bidshade.auction.money import MAX_CPM
from bidshade.errors import InputError
from bidshade.openrtb import losses

_LOSS_CODES = {1: losses.WON, 79: losses.HIGHER_BID_WON, 80: losses.UNDER_FLOOR, 195: losses.DEAL_WON}
_ENCRYPTED_PRICE = re.compile(r"([A-Za-z0-9_-]{38})(?:==|\.\.)?")
_KEY = re.compile(r"([A-Za-z0-9_+/-]{43})=?")


class EventToken(Struct, frozen=True, gc=False):
    payload: str = ""


class BidExtension(Struct, frozen=True, gc=False):
    event_notification_token: EventToken


class BidFeedback(Struct, frozen=True, gc=False):
    creative_status_code: int = 0
    minimum_bid_to_win: float | None = None
    event_notification_token: EventToken | None = None

    @property
    def token(self) -> str:
        return self.event_notification_token.payload if self.event_notification_token else ""

    @property
    def loss_code(self) -> int:
        return _LOSS_CODES.get(self.creative_status_code, losses.FILTERED)

    @property
    def won(self) -> bool:
        return self.loss_code == losses.WON

    @property
    def min_to_win(self) -> float | None:
        """A CPM in the account's currency."""
        price = self.minimum_bid_to_win
        return price if price is not None and 0 <= price <= MAX_CPM else None


def _read_key(name: str, text: str) -> bytes:
    if not (match := _KEY.fullmatch(text.strip())):
        raise InputError(f"{name}: must be 32 bytes in base64 (44 characters), as Google gives it")
    return base64.urlsafe_b64decode(match[1] + "=")


class PriceKeys:
    def __init__(self, encryption_key: str, integrity_key: str) -> None:
        self._encryption_key = _read_key("price_encryption_key", encryption_key)
        self._integrity_key = _read_key("price_integrity_key", integrity_key)

    def decrypt(self, text: str) -> int | None:
        """The CPM in micros, or None unless Google signed it."""
        if not (match := _ENCRYPTED_PRICE.fullmatch(text)):
            return None
        message = base64.urlsafe_b64decode(match[1] + "==")
        vector, cipher, signature = message[:16], message[16:24], message[24:]
        pad = hmac.digest(self._encryption_key, vector, "sha1")[:8]
        impression_micros = int.from_bytes(cipher) ^ int.from_bytes(pad)
        expected = hmac.digest(self._integrity_key, impression_micros.to_bytes(8) + vector, "sha1")[:4]
        return impression_micros * 1000 if hmac.compare_digest(signature, expected) else None
