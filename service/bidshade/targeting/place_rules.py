"""The campaigns' lists of sites and apps to run on, and to stay off."""

from collections.abc import Iterable, Iterator, Sequence

from bidshade.campaigns.ad_sets import AdSet
from bidshade.campaigns.campaign import CampaignAds
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.places import host_of, spellings, with_parents
from bidshade.openrtb.request import BidRequest
from bidshade.targeting.eligibility import Eligibility, Exclusion, memoize_rules
from bidshade.targeting.index import index_campaigns

ListedNames = tuple[str, ...] | None
"""The names of a place that are on some campaign's list, or None if the request does not say where it is."""


class PlaceRules:
    def __init__(self, all_ads: AdSet, campaigns: Sequence[CampaignAds]) -> None:
        self._allowed = index_campaigns(
            campaigns, lambda campaign: _place_keys(campaign.targeting.domains, campaign.targeting.apps)
        )
        self._blocked = index_campaigns(
            campaigns, lambda campaign: _place_keys(campaign.targeting.blocked_domains, campaign.targeting.blocked_apps)
        )
        self.in_use = bool(self._allowed.ads_with_keys or self._blocked.ads_with_keys)
        # There are two caches so that the many sites that are on no list share one eligibility.
        self._listed_names = Memo(self._find_listed_names)
        self._eligibility = memoize_rules(all_ads, self._exclusions)

    def check(self, request: BidRequest) -> Eligibility:
        place = request.place
        domain = place.domain or host_of(place.page)
        return self._eligibility[self._listed_names[domain, place.bundle]]

    def _find_listed_names(self, key: tuple[str, str]) -> ListedNames:
        domain, bundle = key
        host = host_of(domain)
        bundle = bundle.strip()
        if not host and not bundle:
            return None
        names = [*with_parents(host), _app_key(bundle)]
        return tuple(name for name in names if self._allowed.having(name) or self._blocked.having(name))

    def _exclusions(self, names: ListedNames) -> Iterator[Exclusion]:
        if names is None:
            # An unknown place is on no campaign's list, but could be one that a campaign blocks.
            yield Exclusion(NoBid.PLACE, self._allowed.ads_with_keys | self._blocked.ads_with_keys)
        else:
            yield Exclusion(NoBid.PLACE, self._allowed.none_of(names) | self._blocked.any_of(names))


def _place_keys(domains: Iterable[str], bundles: Iterable[str]) -> list[str]:
    site_keys = [spelling for domain in domains for spelling in spellings(domain)]
    app_keys = [_app_key(bundle) for bundle in bundles]
    return site_keys + app_keys


def _app_key(bundle: str) -> str:
    """The prefix keeps a bundle apart from a domain that looks the same."""
    return f"app:{bundle.lower()}"
