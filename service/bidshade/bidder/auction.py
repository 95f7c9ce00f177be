"""What goes into the pipeline: requests, and the money that may be bid on them."""

from dataclasses import dataclass
from math import inf
from typing import Protocol

from msgspec import Struct

from bidshade.budget.bid_ids import UnleasedIds
from bidshade.budget.leases import Reservation
from bidshade.notices.callbacks.probes import Probes
from bidshade.notices.callbacks.tally import TrafficByKind
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import BidRequest, Imp
from bidshade.openrtb.sellers import Seller
from bidshade.shading.exploration.allowance import Allowance


class Auction(Struct, gc=False, eq=False):
    request: BidRequest
    seller: Seller
    deadline: float = inf
    """When an answer would be too late, on the monotonic clock."""
    decision_id: int = 0
    """All that is random about the bids is drawn from this. The pipeline sets it, unless a decision is replayed."""


class Refusal(Struct, gc=False):
    auction: Auction
    imp: Imp
    reason: NoBid


class CampaignFunds(Protocol):
    @property
    def shortage(self) -> NoBid:
        """Why a campaign has no money in hand."""

    def funded_ads(self, window_seconds: float) -> int:
        """The set of ads whose campaign has money in hand."""

    def reserve(
        self, campaign_key: int, window_seconds: float, kind: str, cost_nanos: int, closes: int
    ) -> Reservation | None:
        """Hold the cost of a bid, if the campaign can pay it."""


@dataclass(slots=True)
class Budgets:
    """All that the pipeline changes."""

    campaigns: CampaignFunds
    exploration: Allowance
    probes: Probes
    traffic: TrafficByKind
    unleased_ids: UnleasedIds


def answer_deadline(request: BidRequest, arrived: float, network_allowance_ms: float) -> float:
    if not request.tmax:
        return inf
    return arrived + (request.tmax - network_allowance_ms) / 1000
