"""Which of an imp's deals we may bid on, and with which ads."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bidshade.campaigns.ad_sets import AdSet
from bidshade.campaigns.campaign import CampaignAds
from bidshade.openrtb.request import Deal, words
from bidshade.targeting.index import index_campaigns
from bidshade.targeting.seller_rules import SellerRules


class Deals:
    def __init__(self, campaigns: Sequence[CampaignAds], seller_rules: SellerRules) -> None:
        self._ads_by_deal_id = index_campaigns(campaigns, lambda campaign: campaign.deals).ads_by_key
        self._seller_rules = seller_rules

    def open_to(self, ads: AdSet, deals: Sequence[Deal], exchange: str) -> Iterator[tuple[Deal, AdSet]]:
        """Each deal that a campaign names and our seat may bid on, with those of `ads` that it admits."""
        our_deals = [deal for deal in deals if deal.id in self._ads_by_deal_id]
        if len(our_deals) > 1:
            our_deals = _without_repeated_ids(our_deals)
        for deal in our_deals:
            if deal.wseat and not self._seller_rules.admits_our_seat(exchange, allowed=deal.wseat):
                continue
            admitted = ads & self._ads_by_deal_id[deal.id]
            if deal.wadomain and words(deal.wadomain):
                admitted &= self._seller_rules.advertised_by(deal.wadomain)
            yield deal, admitted


def _without_repeated_ids(deals: list[Deal]) -> list[Deal]:
    """If two deals have one id, the seller could hold our bid to the terms of either."""
    id_counts = Counter(deal.id for deal in deals)
    return [deal for deal in deals if id_counts[deal.id] == 1]
