"""Finding the ads that an exchange drops in silence, and holding them back there. No I/O.

An ad that wins far less than the model expects is only doubted, because the model may be wrong. A share of its turns
then goes to a stand-in, at random. If the stand-ins win and the ad does not, the exchange is dropping it.

Both tests sum log odds, as in Page's CUSUM. A bid counts as answered if it won or was outbid, since either shows that
it took part in the auction.
"""

import math
from dataclasses import dataclass

from msgspec import Struct

STAND_IN_SHARE = 0.2
_RETRY_SHARE = 0.02
_MOST_RETRY_SHARE = 0.5
_DROPPED_RATE = 0.05
"""The tests weigh "it wins as it should" against "it wins this share of that"."""

_DOUBT_LOG_ODDS = 10
_MOST_LOG_ODDS = 14
"""This bounds how many wins it takes to come back."""
_TRIAL_LOST_LOG_ODDS = 8
_TRIAL_WON_LOG_ODDS = -4
_STAND_IN_SHARE_IF_DROPPED = STAND_IN_SHARE / (STAND_IN_SHARE + (1 - STAND_IN_SHARE) * _DROPPED_RATE)
_PER_STAND_IN_ANSWER = math.log(_STAND_IN_SHARE_IF_DROPPED / STAND_IN_SHARE)
_PER_OWN_ANSWER = math.log((1 - _STAND_IN_SHARE_IF_DROPPED) / (1 - STAND_IN_SHARE))

_HOPELESS_BIDS = 2000
_HOPELESS_ROUNDS = 10
"""An ad without stand-ins is dropped if it has had this long to find a price that wins, and this many bids."""


@dataclass(slots=True, kw_only=True)
class JoinedBids:
    """What one join shows about one ad on one exchange."""

    first_time: float
    bids: int = 0
    """Probes apart."""
    answers: int = 0
    expected_wins: float = 0
    others_answers: int = 0
    others_expected_wins: float = 0
    """These two are of the exchange's other ads."""
    stand_in_answers: int = 0


class Backoff(Struct, frozen=True):
    """What bidders need to know of an ad that is doubted or dropped."""

    exchange: str
    ad_key: int
    is_dropped: bool
    kept_share: float
    """Of its turns."""


class AdHistory(Struct, omit_defaults=True):
    log_odds: float = 0
    """That it is dropped, going by the model."""
    doubted_at: float = 0
    trial_log_odds: float = 0
    """The same, going by its stand-ins."""
    unanswered_bids: int = 0
    """Since it was doubted or last answered."""
    is_dropped: bool = False
    updated: float = 0

    def after(self, joined: JoinedBids, now: float, round_seconds: float) -> "AdHistory | None":
        """None for an ad against which nothing speaks."""
        # Where the other ads fall short of the model as well, the fault is the model's.
        others_rate = min(1, (joined.others_answers + 1) / (joined.others_expected_wins + 1))
        against = (1 - _DROPPED_RATE) * joined.expected_wins * others_rate
        self.log_odds = min(_MOST_LOG_ODDS, self.log_odds + against + joined.answers * math.log(_DROPPED_RATE))
        self.updated = now
        if self.log_odds <= 0:
            return None
        if self.is_dropped:
            return self
        if not self.doubted_at:
            self.doubted_at = now if self.log_odds >= _DOUBT_LOG_ODDS else 0
            return self
        return self._after_trial(joined, round_seconds)

    def _after_trial(self, joined: JoinedBids, round_seconds: float) -> "AdHistory | None":
        self.trial_log_odds += joined.stand_in_answers * _PER_STAND_IN_ANSWER
        if joined.first_time > self.doubted_at or joined.stand_in_answers:
            self.trial_log_odds += joined.answers * _PER_OWN_ANSWER
        if self.trial_log_odds <= _TRIAL_WON_LOG_ODDS:
            return None

        self.unanswered_bids = 0 if joined.answers else self.unanswered_bids + joined.bids
        # Traffic that gets only probes has a callback outage, which is not the ad's fault.
        has_had_time = joined.bids > 0 and joined.first_time > self.doubted_at + _HOPELESS_ROUNDS * round_seconds
        is_hopeless = has_had_time and self.unanswered_bids >= _HOPELESS_BIDS and joined.others_answers > 0
        if is_hopeless or self.trial_log_odds >= _TRIAL_LOST_LOG_ODDS:
            self.is_dropped = True
            self.log_odds = _MOST_LOG_ODDS
        return self

    def withheld_until(self, round_seconds: float) -> float:
        """A doubted ad's bids before this time teach nothing, where another ad could have taken their place.

        If the stand-ins lose as well, the market is dear, and the model must learn that.
        """
        if not self.doubted_at:
            return 0
        return math.inf if self.trial_log_odds > 0 else self.doubted_at + round_seconds

    def backoff(self, exchange: str, ad_key: int) -> Backoff | None:
        if self.is_dropped:
            # Each win multiplies the retries, so an ad that is accepted again is soon back.
            share = _RETRY_SHARE * 2 ** int(_MOST_LOG_ODDS - self.log_odds)
            return Backoff(exchange, ad_key, is_dropped=True, kept_share=min(share, _MOST_RETRY_SHARE))
        if self.doubted_at:
            return Backoff(exchange, ad_key, is_dropped=False, kept_share=1 - STAND_IN_SHARE)
        return None
