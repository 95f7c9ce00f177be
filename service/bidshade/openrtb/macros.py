"""The values that an exchange writes over `${AUCTION_...}`. Empty, unreplaced or garbled is unknown, never zero."""

import re
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Decimal

from bidshade.auction.money import MAX_QUANTITY, MICROS, ONE_IMPRESSION
from bidshade.openrtb.google import PriceKeys

# A price may be in any currency, so this is far above money.MAX_CPM.
_MAX_PRICE_MICROS = 10**9 * MICROS
_MAX_LOSS_CODE = 2**31 - 1
_NUMBER = re.compile(r"\s{0,8}\+?(\d{1,20}(\.\d{0,60})?|\.\d{1,60})([eE][-+]?\d{1,2})?\s{0,8}", re.ASCII)


def is_audit(text: str) -> bool:
    """Whether the ad was rendered for a quality check, which neither spends nor trains."""
    return text.strip().upper() == "AUDIT"


def _scaled(text: str, scale: int, rounding: str) -> int | None:
    if not _NUMBER.fullmatch(text):
        return None
    return int((Decimal(text) * scale).to_integral_value(rounding))


def read_price(text: str, keys: PriceKeys | None) -> int | None:
    """A CPM, to the nearest micro. With keys, only an encrypted price that is rightly signed counts."""
    micros = keys.decrypt(text.strip()) if keys else _scaled(text, MICROS, ROUND_HALF_EVEN)
    return micros if micros is not None and micros <= _MAX_PRICE_MICROS else None


def read_quantity(text: str) -> int | None:
    """`${AUCTION_MULTIPLIER}` in units of `money.ONE_IMPRESSION`, rounded up as the offered quantity is."""
    quantity = _scaled(text, ONE_IMPRESSION, ROUND_CEILING)
    return quantity if quantity is not None and quantity <= MAX_QUANTITY else None


def read_loss_code(text: str) -> int | None:
    if not _NUMBER.fullmatch(text):
        return None
    code = Decimal(text)
    return int(code) if code == int(code) and code <= _MAX_LOSS_CODE else None
