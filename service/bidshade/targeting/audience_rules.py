"""The campaigns' targeting of exchanges, countries and devices."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from bidshade.campaigns.ad_sets import AdSet
from bidshade.campaigns.campaign import CampaignAds
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.places import country_code
from bidshade.openrtb.request import BidRequest
from bidshade.targeting.eligibility import Eligibility, Exclusion, memoize_rules
from bidshade.targeting.index import index_campaigns, optional_key


class Audience(Struct, frozen=True, gc=False):
    """All that these rules read from a request."""

    exchange: str
    country: str
    device_type: int | None


class AudienceRules:
    def __init__(self, all_ads: AdSet, campaigns: Sequence[CampaignAds]) -> None:
        self._exchanges = index_campaigns(campaigns, lambda campaign: campaign.targeting.exchanges)
        self._countries = index_campaigns(campaigns, lambda campaign: campaign.targeting.countries)
        self._blocked_countries = index_campaigns(campaigns, lambda campaign: campaign.targeting.blocked_countries)
        self._device_types = index_campaigns(campaigns, lambda campaign: campaign.targeting.device_types())
        self._eligibility = memoize_rules(all_ads, self._exclusions)

    def check(self, request: BidRequest, exchange: str) -> Eligibility:
        device = request.device
        audience = Audience(
            exchange=exchange,
            country=device.geo.country if device and device.geo else "",
            device_type=device.devicetype if device else None,
        )
        return self._eligibility[audience]

    def _exclusions(self, audience: Audience) -> Iterator[Exclusion]:
        yield Exclusion(NoBid.EXCHANGE, self._exchanges.none_of([audience.exchange]))
        yield from self._country_exclusions(audience.country)
        yield Exclusion(NoBid.DEVICE, self._device_types.none_of(optional_key(audience.device_type)))

    def _country_exclusions(self, country: str) -> Iterator[Exclusion]:
        code = country_code(country)
        yield Exclusion(NoBid.COUNTRY, self._countries.none_of(optional_key(code)))
        if code is None:
            # An unknown country could be one that a campaign blocks.
            yield Exclusion(NoBid.COUNTRY, self._blocked_countries.ads_with_keys)
        else:
            yield Exclusion(NoBid.COUNTRY, self._blocked_countries.having(code))
