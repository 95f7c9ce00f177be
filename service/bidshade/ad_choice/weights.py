"""An ad has two weights: one in the draw that exploits, and one in the draw that explores."""

from msgspec import Struct

from bidshade.ad_choice.arrays import Floats, Indexes

EXPLOIT_POWER = 32
"""An exploiting weight is a CPM to this power: near ties share the traffic; an ad worth 20% less gets a thousandth."""


class Weights(Struct, gc=False):
    """Weights leave out the page's factor, which is the same for all ads valued per click."""

    exploit: Floats
    explore: Floats

    def take(self, indexes: Indexes) -> "Weights":
        return Weights(exploit=self.exploit[indexes], explore=self.explore[indexes])

    def times(self, factors: "Weights") -> "Weights":
        return Weights(exploit=self.exploit * factors.exploit, explore=self.explore * factors.explore)
