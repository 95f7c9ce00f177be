"""What a bidding process counts of its decisions."""

from itertools import product

from bidshade.config import Settings
from bidshade.openrtb.nobid import NoBid
from bidshade.store.events import MODE_NAMES
from bidshade.telemetry import Counter, Meter


class BidCounters:
    def __init__(self, meter: Meter, settings: Settings) -> None:
        self.bids = Counter(
            meter,
            "bidshade_bids",
            "Prices decided. The exchange is empty for /v1/shade.",
            labels=["exchange", "mode"],
            values=product([*settings.exchanges, ""], MODE_NAMES),
        )
        self.no_bids = Counter(meter, "bidshade_no_bids", "Impressions not bid on.", labels=["reason"], values=NoBid)
        self.load_failures = Counter(
            meter,
            "bidshade_release_load_failures",
            "Published rounds that a process could not load.",
            labels=[],
            values=[()],
        )
