"""What the bidding processes count for themselves."""

from itertools import product

from bidshade.config import Settings
from bidshade.openrtb.nobid import NoBid
from bidshade.store.events import Mode
from bidshade.telemetry import Counter, Histogram, Meter

MODES = [mode.name.lower() for mode in Mode]
_ROUTES = ("bid", "shade", "outcomes", "notice")
_STATUSES = (200, 204, 302, 400, 401, 403, 404, 405, 410, 413, 415, 500, 503)
_NOTICES = ("win", "bill", "loss", "click", "feedback", "outcome")
_ANOMALIES = ("forged", "expired", "late", "repeated", "audit", "no_price", "above_bid", "spooled", "not_stored")
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Counters:
    def __init__(self, meter: Meter, settings: Settings) -> None:
        self.meter = meter
        self.requests = Counter(
            meter, "bidshade_requests", "Requests answered.", ["route", "status"], product(_ROUTES, _STATUSES)
        )
        self.latency = Histogram(
            meter, "bidshade_request_duration_seconds", "Time to answer a request.", "route", _ROUTES, _SECONDS
        )
        self.bids = Counter(
            meter,
            "bidshade_bids",
            "Prices decided. The exchange is empty for /v1/shade.",
            ["exchange", "mode"],
            product([*settings.exchanges, ""], MODES),
        )
        self.no_bids = Counter(meter, "bidshade_no_bids", "Impressions not bid on.", ["reason"], NoBid)
        self.notices = Counter(meter, "bidshade_notices", "Notices with a valid token.", ["kind"], _NOTICES)
        self.anomalies = Counter(meter, "bidshade_notice_anomalies", "Notices that were unusual.", ["kind"], _ANOMALIES)
        self.load_failures = Counter(
            meter, "bidshade_release_load_failures", "Published rounds that a process could not load.", [], [()]
        )
