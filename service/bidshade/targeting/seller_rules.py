"""The seller's lists of the seats, categories, advertisers, apps and languages that it allows or blocks."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from bidshade.campaigns.ad_sets import AdSet, all_ads, without
from bidshade.campaigns.campaign import Ad, Campaign, CampaignAds
from bidshade.config import Settings
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.places import host_of, spellings, with_parents
from bidshade.openrtb.request import DEFAULT_TAXONOMY, BidRequest, Words, words
from bidshade.targeting.eligibility import Eligibility, Exclusion, memoize_rules
from bidshade.targeting.index import index_ads, index_campaigns, optional_key

# OpenRTB's code for a creative without words, which suits every language.
_NO_LANGUAGE = "xx"


class SellerLists(Struct, frozen=True, gc=False):
    """All that these rules read from a request."""

    exchange: str
    allowed_seats: Words
    blocked_seats: Words
    taxonomy: int
    allowed_categories: Words
    blocked_categories: Words
    blocked_advertisers: Words
    blocked_bundles: Words
    allowed_languages: Words


class SellerRules:
    def __init__(self, settings: Settings, ads: Sequence[Ad], campaigns: Sequence[CampaignAds]) -> None:
        self._all_ads = all_ads(len(ads))
        self._seats = {name: (exchange.seat or "").lower() for name, exchange in settings.exchanges.items()}
        self._taxonomies = index_campaigns(campaigns, _taxonomy_keys)
        self._categories = index_campaigns(campaigns, _category_keys)
        self._categories_and_parents = index_campaigns(campaigns, _category_and_parent_keys)
        self._advertisers = index_campaigns(campaigns, _advertiser_keys)
        self._bundles = index_campaigns(campaigns, _bundle_keys)
        self._languages = index_ads(optional_key(ad.creative.language) for ad in ads)
        self._eligibility = memoize_rules(self._all_ads, self._exclusions)
        self._unrestricted = Eligibility(ads=self._all_ads, exclusions=[])

    def check(self, request: BidRequest, exchange: str) -> Eligibility:
        has_lists = (
            request.bcat
            or request.badv
            or request.bapp
            or request.acat
            or request.wlang
            or request.wlangb
            or request.wseat
            or request.bseat
        )
        if not has_lists:
            return self._unrestricted
        lists = SellerLists(
            exchange=exchange,
            allowed_seats=request.wseat,
            blocked_seats=request.bseat,
            taxonomy=request.cattax,
            allowed_categories=request.acat,
            blocked_categories=request.bcat,
            blocked_advertisers=request.badv,
            blocked_bundles=request.bapp,
            allowed_languages=request.wlang + request.wlangb,
        )
        return self._eligibility[lists]

    def admits_our_seat(self, exchange: str, *, allowed: Words, blocked: Words = ()) -> bool:
        seat = self._seats[exchange]
        if seat in _seat_ids(blocked):
            return False
        allowed_ids = _seat_ids(allowed)
        return not allowed_ids or seat in allowed_ids

    def advertised_by(self, domains: Words) -> AdSet:
        """The ads of these domains and their subdomains."""
        return self._advertisers.any_of(host_of(domain) for domain in words(domains))

    def _exclusions(self, lists: SellerLists) -> Iterator[Exclusion]:
        if not self.admits_our_seat(lists.exchange, allowed=lists.allowed_seats, blocked=lists.blocked_seats):
            yield Exclusion(NoBid.SEAT, self._all_ads)
        yield from self._category_exclusions(lists)
        yield Exclusion(NoBid.ADVERTISER, self.advertised_by(lists.blocked_advertisers))
        yield Exclusion(NoBid.BUNDLE, self._bundles.any_of(words(lists.blocked_bundles)))
        languages = {_primary_language(tag) for tag in words(lists.allowed_languages)}
        if languages:
            understood = self._languages.any_of(languages | {_NO_LANGUAGE})
            yield Exclusion(NoBid.LANGUAGE, without(self._all_ads, understood))

    def _category_exclusions(self, lists: SellerLists) -> Iterator[Exclusion]:
        allowed = words(lists.allowed_categories)
        blocked = words(lists.blocked_categories)
        if allowed or blocked:
            # Categories of two taxonomies cannot be compared, so ours might be among the blocked ones.
            other_taxonomy = self._taxonomies.none_of([lists.taxonomy or DEFAULT_TAXONOMY])
            yield Exclusion(NoBid.CATEGORY, other_taxonomy | self._categories_and_parents.any_of(blocked))
        if allowed:
            not_allowed = self._categories.where(lambda category: allowed.isdisjoint(_with_parent_category(category)))
            uncategorized = without(self._all_ads, self._categories.ads_with_keys)
            yield Exclusion(NoBid.CATEGORY, not_allowed | uncategorized)


def _taxonomy_keys(campaign: Campaign) -> list[int]:
    return [campaign.cattax] if campaign.categories else []


def _category_keys(campaign: Campaign) -> list[str]:
    return [category.lower() for category in campaign.categories]


def _category_and_parent_keys(campaign: Campaign) -> set[str]:
    return {name for category in _category_keys(campaign) for name in _with_parent_category(category)}


def _advertiser_keys(campaign: Campaign) -> list[str]:
    return [domain for spelling in spellings(campaign.adomain) for domain in with_parents(spelling)]


def _bundle_keys(campaign: Campaign) -> list[str]:
    return [campaign.bundle.lower()] if campaign.bundle else []


def _with_parent_category(category: str) -> set[str]:
    """IAB7-39 is also IAB7."""
    return {category, category.partition("-")[0]}


def _primary_language(tag: str) -> str:
    """`en` from `en-us` or `en_us`."""
    return tag.replace("_", "-").partition("-")[0]


def _seat_ids(seats: Words) -> set[str]:
    """A seat's id may hold spaces, so each entry counts both whole and split into words."""
    whole_entries = {seat.strip().lower() for seat in seats} - {""}
    return whole_entries | words(seats)
