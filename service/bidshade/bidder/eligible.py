"""Stage 1: which ads may bid on each imp, and on what terms."""

from collections.abc import Sequence

from msgspec import Struct

from bidshade.bidder.auction import Auction, CampaignFunds, Refusal
from bidshade.bidder.snapshot import Snapshot
from bidshade.campaigns.ad_sets import NO_ADS, AdSet
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import Imp
from bidshade.targeting.offer import Offer


class EligibleImp(Struct, gc=False):
    auction: Auction
    imp: Imp
    offers: list[Offer]
    """Deals come first."""
    ads: AdSet
    """The offers' ads that are running and have money."""


def find_eligible(
    auctions: Sequence[Auction], snapshot: Snapshot, funds: CampaignFunds, monotonic: float, refusals: list[Refusal]
) -> list[EligibleImp]:
    if snapshot.ledger_lost:
        refusals += [Refusal(auction, imp, NoBid.LEDGER_LOST) for auction in auctions for imp in auction.request.imp]
        return []
    catalog = snapshot.ads.catalog
    running = NO_ADS if snapshot.paused else snapshot.running
    eligible = []
    for auction in auctions:
        request, seller = auction.request, auction.seller
        if monotonic >= auction.deadline:
            refusals += [Refusal(auction, imp, NoBid.TOO_LATE) for imp in request.imp]
            continue
        able = running if snapshot.settings.shadow else running & funds.funded_ads(seller.window_seconds)
        for imp, offers in zip(request.imp, catalog.offers(request, seller.name), strict=True):
            if not isinstance(offers, list):
                refusals.append(Refusal(auction, imp, reason=offers))
                continue
            offered = NO_ADS
            for offer in offers:
                offered |= offer.ads
            if offered & able:
                eligible.append(EligibleImp(auction, imp, offers, offered & able))
            else:
                refusals.append(Refusal(auction, imp, why_unable(offered, snapshot, funds)))
    return eligible


def why_unable(ads: AdSet, snapshot: Snapshot, funds: CampaignFunds) -> NoBid:
    """For ads that suit the imp, none of which may bid: what stopped the last of them."""
    if snapshot.paused or not ads & snapshot.ads.catalog.unpaused_ads:
        return NoBid.PAUSED
    if not ads & snapshot.running:
        return NoBid.OUT_OF_FLIGHT
    return funds.shortage
