"""The terms on which a set of ads may bid for an imp."""

from enum import StrEnum, auto

from msgspec import Struct

from bidshade.auction.currency import Rate


class Pricing(StrEnum):
    SHADE = auto()
    VALUE = auto()
    """A second-price auction."""
    FIXED = auto()
    """A deal whose floor is the agreed price."""


_FIXED = Pricing.FIXED


class Offer(Struct, gc=False):
    ads: int
    floor_micros: int
    """In the account's currency, rounded up. A bid at this price is never under the seller's floor."""
    rate: Rate
    """The currency to bid in."""
    deal: str | None
    pricing: Pricing
    quantity: int
    least_bid_micros: int
    """The floor in the currency of the bid."""


def bid_price(offer: Offer, price_micros: int, limit_micros: int) -> tuple[int, int] | None:
    """The bid nearest to a price that is neither under the floor nor above the limit, or None if there is none.

    The price and limit are in the account's currency. Gives the bid in its own currency, then in the account's.
    """
    rate = offer.rate
    if offer.pricing is _FIXED:
        bid = offer.least_bid_micros
    elif rate.numerator == rate.denominator and offer.floor_micros < price_micros <= limit_micros:
        return price_micros, price_micros
    else:
        bid = max(rate.from_account(min(price_micros, limit_micros)), offer.least_bid_micros, 1)
    reserved = rate.to_account(bid)
    return (bid, reserved) if reserved <= limit_micros else None
