"""What a bidding process counts of its notices."""

from bidshade.notices.robots import Robot
from bidshade.telemetry import Counter, Meter

_KINDS = ("win", "bill", "loss", "click", "feedback", "outcome")
_ANOMALIES = (
    "forged",
    "expired",
    "late",
    "repeated",
    "audit",
    "no_price",
    "above_bid",
    "below_bid",
    "click_without_win",
    "spooled",
    "not_stored",
)


class NoticeCounters:
    def __init__(self, meter: Meter) -> None:
        self.notices = Counter(meter, "bidshade_notices", "Notices with a valid token.", labels=["kind"], values=_KINDS)
        self.anomalies = Counter(
            meter,
            "bidshade_notice_anomalies",
            "Notices that were unusual.",
            labels=["kind"],
            values=(*_ANOMALIES, *Robot),
        )
