"""The terms on which a set of ads may bid for an imp."""

from enum import StrEnum, auto

from msgspec import Struct

from bidshade.auction.currency import Rate
from bidshade.campaigns.ad_sets import AdSet


class Pricing(StrEnum):
    SHADE = auto()
    """A first-price auction."""
    VALUE = auto()
    """A second-price auction."""
    FIXED = auto()
    """A deal whose floor is the agreed price."""


# Reading a member from its enum takes 0.1 microseconds in Python 3.11, and every bid reads this one.
_FIXED = Pricing.FIXED


class Offer(Struct, gc=False):
    ads: AdSet
    floor_micros: int
    """In the account's currency, rounded up. A bid at this price is never under the seller's floor."""
    rate: Rate
    """The currency to bid in."""
    deal: str | None
    pricing: Pricing
    quantity: int
    """The impressions that a win buys, in units of `money.ONE_IMPRESSION`."""
    least_bid_micros: int
    """The floor in the currency of the bid."""


def bid_price(offer: Offer, price_micros: int, limit_micros: int) -> tuple[int, int] | None:
    """The bid nearest to a price that is neither under the floor nor above the limit, or None if there is none.

    The price and limit are in the account's currency. Gives the bid in its own currency, then in the account's.
    """
    rate = offer.rate
    if offer.pricing is _FIXED:
        bid_micros = offer.least_bid_micros
    elif rate.numerator == rate.denominator and offer.floor_micros < price_micros <= limit_micros:
        # Most bids need neither converting nor moving.
        return price_micros, price_micros
    else:
        wanted_micros = rate.from_account(min(price_micros, limit_micros))
        # A price of 0 is not a bid, even where there is no floor.
        bid_micros = max(wanted_micros, offer.least_bid_micros, 1)
    account_micros = rate.to_account(bid_micros)
    if account_micros > limit_micros:
        return None
    return bid_micros, account_micros
