"""The configured exchanges, as bids and notices need them."""

from typing import NamedTuple

from bidshade.config import Exchange, Settings
from bidshade.errors import InputError
from bidshade.openrtb import tokens
from bidshade.openrtb.google import PriceKeys


class Seller(NamedTuple):
    name: str
    code: int
    window: float
    flags: int
    key: bytes
    price_keys: PriceKeys | None
    settings: Exchange


FORMER = Seller("", 0, 0, 0, b"", None, Exchange())
"""Stands in for an exchange that was removed while its notices are still arriving."""


def _seller(name: str, settings: Settings) -> Seller:
    exchange, price_keys = settings.exchanges[name], None
    try:
        key = (exchange.secret() or "").encode()
        if (encryption := exchange.price_encryption_key) and (integrity := exchange.price_integrity_key):
            price_keys = PriceKeys(encryption.get_secret_value(), integrity.get_secret_value())
    except InputError as error:
        raise InputError(f"exchanges.{name}: {error}") from None
    flags = tokens.BILLS if exchange.billing == "bill" else 0
    return Seller(name, tokens.exchange_code(name), settings.window(name), flags, key, price_keys, exchange)


def sellers_by_code(settings: Settings) -> dict[int, Seller]:
    sellers: dict[int, Seller] = {}
    for name in settings.exchanges:
        seller = _seller(name, settings)
        if (other := sellers.setdefault(seller.code, seller)) is not seller:
            raise InputError(f"exchanges: {other.name} and {name} would share a code in notice tokens; rename one")
    return sellers
