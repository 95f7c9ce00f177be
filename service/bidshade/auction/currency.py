"""Exact conversion between the account's currency and a seller's."""

from fractions import Fraction
from typing import NamedTuple

from bidshade.auction.money import divide_up


class Rate(NamedTuple):
    """One unit of `code` is worth `numerator / denominator` units of the account's currency."""

    code: str
    numerator: int
    denominator: int

    def to_account(self, micros: int) -> int:
        """Rounds up, so that neither a floor nor a charge is understated."""
        return divide_up(micros * self.numerator, self.denominator)

    def from_account(self, micros: int) -> int:
        """Rounds down, so that a bid never passes the value."""
        return micros * self.denominator // self.numerator


def rate_table(currency: str, rates: dict[str, float]) -> dict[str, Rate]:
    """Every currency that we can bid in, the account's first."""
    table = {}
    for code, rate in {currency: 1, **rates}.items():
        # The decimal that was configured is exact, and its float is not.
        exact = Fraction(str(rate))
        table[code] = Rate(code=code, numerator=exact.numerator, denominator=exact.denominator)
    return table
