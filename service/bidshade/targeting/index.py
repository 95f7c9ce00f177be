"""Sets of ads, looked up by what they have in common."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Generic, TypeVar

from bidshade.campaigns.ad_sets import NO_ADS, AdSet, single, union, without
from bidshade.campaigns.campaign import Campaign, CampaignAds

Key = TypeVar("Key")


class Index(Generic[Key]):
    """Ads by key, such as the countries that they target. An ad may have any number of keys."""

    def __init__(self) -> None:
        self.ads_by_key: dict[Key, AdSet] = {}
        self.ads_with_keys = NO_ADS

    def add(self, ads: AdSet, keys: Collection[Key]) -> None:
        if not keys:
            return
        self.ads_with_keys |= ads
        # Keys with the same ads share one integer, or a long list of domains would hold a copy for each.
        enlarged = {NO_ADS: ads}
        for key in keys:
            before = self.ads_by_key.get(key, NO_ADS)
            if before not in enlarged:
                enlarged[before] = before | ads
            self.ads_by_key[key] = enlarged[before]

    def having(self, key: Key) -> AdSet:
        return self.ads_by_key.get(key, NO_ADS)

    def any_of(self, keys: Iterable[Key]) -> AdSet:
        """The ads that have at least one of these keys."""
        return union(self.ads_by_key[key] for key in self.ads_by_key.keys() & keys)

    def none_of(self, keys: Iterable[Key]) -> AdSet:
        """The ads that have keys, but none of these. An ad without keys is unrestricted, and is never among them."""
        return without(self.ads_with_keys, self.any_of(keys))

    def where(self, test: Callable[[Key], bool]) -> AdSet:
        """The ads with at least one key that passes the test."""
        return union(ads for key, ads in self.ads_by_key.items() if test(key))


def index_campaigns(campaigns: Iterable[CampaignAds], keys_of: Callable[[Campaign], Collection[Key]]) -> Index[Key]:
    """Each ad has the keys of its campaign."""
    index: Index[Key] = Index()
    for campaign, ads in campaigns:
        index.add(ads, keys_of(campaign))
    return index


def index_ads(keys_of_each_ad: Iterable[Iterable[Key]]) -> Index[Key]:
    """Takes the keys of every ad, in the order of `list_ads`."""
    # Many ads have the same keys, and adding them together is quicker.
    groups: dict[tuple[Key, ...], AdSet] = defaultdict(int)
    for ad_index, keys in enumerate(keys_of_each_ad):
        groups[tuple(keys)] |= single(ad_index)
    index: Index[Key] = Index()
    for shared_keys, ads in groups.items():
        index.add(ads, shared_keys)
    return index


def optional_key(key: Key | None) -> list[Key]:
    return [key] if key else []
