"""The ads that an exchange drops, or may be dropping, in the form in which a choice of ad needs them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bidshade.ad_choice.backoff import Backoff
from bidshade.campaigns.ad_sets import NO_ADS, AdSet, single


@dataclass(slots=True)
class HeldBack:
    """On one exchange."""

    by_ad_index: dict[int, Backoff] = field(default_factory=dict)
    ads: AdSet = NO_ADS
    dropped: AdSet = NO_ADS


def held_back_by_exchange(backoffs: Iterable[Backoff], ad_indexes: Mapping[int, int]) -> dict[str, HeldBack]:
    """`ad_indexes` are by ad key. An ad that no longer exists is left out."""
    by_exchange: dict[str, HeldBack] = {}
    for backoff in backoffs:
        ad_index = ad_indexes.get(backoff.ad_key)
        if ad_index is None:
            continue
        held_back = by_exchange.setdefault(backoff.exchange, HeldBack())
        held_back.by_ad_index[ad_index] = backoff
        held_back.ads |= single(ad_index)
        if backoff.is_dropped:
            held_back.dropped |= single(ad_index)
    return by_exchange
