"""Stage 2: one ad for each imp, with its value. No ad is chosen twice for a request."""

from collections.abc import Sequence

from msgspec import Struct

from bidshade.ad_choice.chance import Choice
from bidshade.auction.money import cost_nanos
from bidshade.bidder.auction import Auction, Refusal
from bidshade.bidder.eligible import EligibleImp
from bidshade.bidder.snapshot import Listing, Snapshot
from bidshade.campaigns.ad_sets import NO_ADS, AdSet, single, without
from bidshade.notices.callbacks.probes import Probes
from bidshade.openrtb import tokens
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import Imp
from bidshade.targeting.offer import Offer


class ChosenAd(Struct, gc=False):
    auction: Auction
    imp: Imp
    place: int
    """How many ads were chosen for the request before this one."""
    page: str
    offer: Offer
    choice: Choice
    listing: Listing
    value_micros: int
    """After pacing."""
    limit_micros: int
    """The lower of the value and the cap."""
    flags: int
    """For its token."""


def choose_ads(
    eligible: Sequence[EligibleImp], snapshot: Snapshot, probes: Probes, refusals: list[Refusal]
) -> list[ChosenAd]:
    chosen = []
    auction = None
    taken = NO_ADS
    for entry in eligible:
        if entry.auction is not auction:
            auction = entry.auction
            taken = NO_ADS
        ads = without(entry.ads, taken) if taken else entry.ads
        ad = _choose(entry, ads, taken.bit_count(), snapshot)
        if ad is None:
            refusals.append(Refusal(auction, entry.imp, NoBid.FLOOR if ads else NoBid.NO_CAMPAIGN))
            continue
        taken |= single(ad.choice.ad_index)
        if probes.kinds and not _passes_callback_rule(ad, probes):
            refusals.append(Refusal(auction, entry.imp, NoBid.SILENT_TRAFFIC))
            continue
        chosen.append(ad)
    return chosen


def _choose(entry: EligibleImp, ads: AdSet, place: int, snapshot: Snapshot) -> ChosenAd | None:
    """From the first offer that has an ad whose paced value and cap both reach the floor."""
    auction = entry.auction
    request = auction.request
    page = request.page
    for offer in entry.offers:
        candidates = ads & offer.ads
        while candidates:
            choice = snapshot.chooser.choose(candidates, page, offer.floor_micros, auction.decision_id, place)
            if choice is None:
                break
            listing = snapshot.ads.listings[choice.ad_index]
            if listing.cap_micros < offer.floor_micros:
                candidates = without(candidates, snapshot.ads.catalog.campaign_sets[listing.campaign_key])
                continue
            value_micros = int(choice.value_micros * snapshot.pace.get(listing.campaign_key, 1))
            flags = tokens.TRAFFIC_CODES[request.channel, listing.media]
            if request.test:
                flags |= tokens.TEST
            return ChosenAd(
                auction=auction,
                imp=entry.imp,
                place=place,
                page=page,
                offer=offer,
                choice=choice,
                listing=listing,
                value_micros=value_micros,
                limit_micros=min(value_micros, listing.cap_micros),
                flags=flags,
            )
    return None


def _passes_callback_rule(ad: ChosenAd, probes: Probes) -> bool:
    """Make the bid a probe if one is due. Traffic whose notices have stopped gets no other bids."""
    if ad.flags & tokens.TEST:
        return True
    kind = tokens.traffic_kind(ad.auction.seller.name, ad.flags)
    if probes.take(kind, cost_nanos(ad.limit_micros, ad.offer.quantity)):
        ad.flags |= tokens.PROBE
        return True
    return kind not in probes.silent_kinds
