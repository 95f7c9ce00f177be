"""A bidding process's side of the callback rule: it reports its bids and notices, and follows the conclusions."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from bidshade.auction.money import to_nanos
from bidshade.budget.ledger import Posted
from bidshade.config import Settings
from bidshade.notices.callbacks import health, history
from bidshade.notices.callbacks.delays import bucket_of
from bidshade.notices.callbacks.health import CallbackHealth
from bidshade.notices.callbacks.history import NoticeHistory
from bidshade.notices.callbacks.probes import Probes
from bidshade.notices.callbacks.tally import Tally, Traffic, TrafficByKind
from bidshade.notices.callbacks.upgrade import upgrade_from_format_1
from bidshade.store.connection import Store
from bidshade.store.events import Notice, NoticeKind, Verdict
from bidshade.store.fleet import NoticeGap

_log = logging.getLogger(__name__)
ALARMING_LOST_SHARE = 0.05
_ALARMING_SECONDS = 300
"""As the alert does. Ads that are dropped look like lost notices until they are suspected."""
_KINDS_A_REPORT = 32
_EMPTY = Tally()


class CallbackMonitor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._probe_budget = None if settings.probe_budget is None else to_nanos(settings.probe_budget)
        self._unreported: dict[str, Tally] = {}
        self._lossy_since: dict[str, float] = {}
        self._logged_as_lossy: set[str] = set()
        self._has_upgraded = False
        self.traffic: TrafficByKind = defaultdict(Traffic)
        self.probes = Probes()
        self.health: dict[str, CallbackHealth] = {}
        self.last_gap = NoticeGap(0, 0)

    def hear(self, notice: Notice, result: int) -> None:
        """`result` is what the ledger made of it."""
        posting = notice.posting
        assert posting
        tally = self.traffic[posting.traffic].tally
        tally.heard = max(tally.heard, notice.received)
        if result == Posted.REPEATED:
            return

        bucket = self._delay_bucket(posting.traffic, notice)
        if posting.kind == NoticeKind.LOSS:
            tally.second(notice.closes).losses += 1
            if bucket is not None and notice.outcome.verdict == Verdict.OUTBID:
                tally.loss_delays[bucket] += 1
            return
        if result == Posted.FIRST:
            tally.won_through = max(tally.won_through, notice.closes)
            if not notice.is_for_probe:
                tally.won_without_probe_through = max(tally.won_without_probe_through, notice.closes)
            if bucket is not None:
                tally.charge_delays[bucket] += 1
                tally.second(notice.closes).wins += 1
        if bucket is None:
            return
        if posting.kind == NoticeKind.WIN:
            tally.win_delays[bucket] += 1
            return
        tally.bill_delays[bucket] += 1
        # Only some creatives call the billing address themselves, so theirs say nothing about the exchange.
        if not notice.is_from_markup:
            tally.second(notice.closes).bills += 1

    def _delay_bucket(self, kind: str, notice: Notice) -> int | None:
        """None for a bid from before the kind was watched."""
        window = health.window_of(kind, self._settings)
        bid_time = notice.closes - window
        known = self.health.get(kind)
        if known and bid_time < known.notices.first_bid - window - 5:
            return None
        # While nobody listened, the exchange could only try again. That is not its delay.
        gap = self.last_gap
        in_gap = min(gap.end, notice.received) - max(gap.start, bid_time)
        return bucket_of(notice.received - bid_time - max(0, in_gap))

    async def report(self, store: Store, now: float) -> None:
        """A tally that could not be added is kept for the next report."""
        if not self._has_upgraded:
            await upgrade_from_format_1(store)
            self._has_upgraded = True
        for kind, cost_nanos in self.probes.wanted.items():
            self.traffic[kind].tally.probe_cost_nanos = cost_nanos
        self.probes.wanted = {}
        for kind, traffic in self.traffic.items():
            if kind not in self._unreported and traffic.tally != _EMPTY:
                self._unreported[kind] = traffic.tally
                traffic.tally = Tally()

        permits = {}

        def add(kind: str, notices: NoticeHistory) -> None:
            tally = self._unreported[kind]
            deadline_seconds = health.exchange_of(kind, self._settings).billing_deadline_seconds
            notices.add(tally, now, health.window_of(kind, self._settings), deadline_seconds)
            cost = tally.probe_cost_nanos
            if cost and notices.probes.grant(cost, self._probe_budget, self._silent_seconds(kind, now), now):
                permits[kind] = cost

        longest_waiting = list(islice(self._unreported, _KINDS_A_REPORT))
        for kind in await history.update(store, NoticeHistory, longest_waiting, add):
            del self._unreported[kind]
            if kind in permits:
                self.probes.permits[kind] = permits[kind]

    def _silent_seconds(self, kind: str, now: float) -> float:
        known = self.health.get(kind)
        if known is None:
            return 0  # Redis has lost its history since the probe was asked for.
        silent_since = known.joins.since_win.after(known.notices.won_through).first
        return now - silent_since if silent_since else 0

    def follow(self, replies: Sequence[Any], now: float) -> None:
        """The replies are those to `health.LOOK`."""
        self.health = health.from_replies(replies, self._settings, now)
        for kind, known in self.health.items():
            traffic = self.traffic[kind]
            traffic.overdue_before = min(now, traffic.overdue_from(now)) if traffic.horizon_minutes else 0
            traffic.grace_seconds = known.grace_seconds
            traffic.may_bill = known.may_bill
            traffic.horizon_minutes = health.horizon_minutes(max(known.wait_seconds, known.notices.bills.wait_seconds))
            self._warn_of_lost_notices(known)
        self._follow_outages()

    def _follow_outages(self) -> None:
        probes = self.probes
        silent = {kind for kind, known in self.health.items() if known.gets_only_probes}
        for kind in silent - probes.silent_kinds:
            _log.error("no wins arrive for %s, so only probes are bid; check public_url and the exchange", kind)
        probes.silent_kinds = silent
        probes.kinds = {kind for kind, known in self.health.items() if known.gets_probes}
        probes.permits = {kind: cost for kind, cost in probes.permits.items() if kind in probes.kinds}

    def _warn_of_lost_notices(self, known: CallbackHealth) -> None:
        kind, share = known.kind, known.lost_notices.share
        if share < ALARMING_LOST_SHARE / 2:
            self._logged_as_lossy.discard(kind)
        if share < ALARMING_LOST_SHARE:
            self._lossy_since.pop(kind, None)
            return
        has_lasted = known.now - self._lossy_since.setdefault(kind, known.now) >= _ALARMING_SECONDS
        if has_lasted and kind not in self._logged_as_lossy:
            self._logged_as_lossy.add(kind)
            _log.error("about %.0f%% of the notices for %s are lost; money is held for them", 100 * share, kind)
