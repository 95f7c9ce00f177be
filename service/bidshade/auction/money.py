"""Money is an integer.

A price is a CPM in millionths of the currency (`_micros`). An amount is in billionths (`_nanos`),
so one impression at a price of p micros costs exactly p nanos.
"""

from decimal import Decimal

MICROS = 1_000_000
NANOS = 1_000_000_000
ONE_IMPRESSION = 10_000
"""Quantities (`imp.qty.multiplier`) count ten-thousandths of an impression."""

MAX_CPM = 1_000_000
MAX_QUANTITY = 100_000 * ONE_IMPRESSION
MAX_BUDGET = 9_000_000_000
"""In currency units; its nanos fit a signed 64-bit counter."""


def to_micros(cpm: float) -> int:
    return round(cpm * MICROS)


def to_cpm(price_micros: int) -> float:
    return price_micros / MICROS


def to_nanos(amount: float) -> int:
    # Large budgets have more nanos than a float has digits.
    return int(Decimal(str(amount)) * NANOS)


def to_units(amount_nanos: float) -> float:
    return amount_nanos / NANOS


def divide_up(dividend: int, divisor: int) -> int:
    """The quotient rounded up, without the error of a float."""
    return -(-dividend // divisor)


def cost_nanos(price_micros: int, quantity: int = ONE_IMPRESSION) -> int:
    """What `quantity` costs at this price, rounded up."""
    return divide_up(price_micros * quantity, ONE_IMPRESSION)


def round_up(number: float, scale: int) -> int:
    """The sender's decimal times `scale`, rounded up. `ceil(0.07 * 1e6)` would be one too many."""
    nearest = round(number * scale)
    if nearest / scale < number:
        return nearest + 1
    return nearest
