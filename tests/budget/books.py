"""One campaign's ledger on a real Redis, as one process uses it."""

import itertools
import math
import time

from bidshade.budget import ledger
from bidshade.budget.days import CalendarDay
from bidshade.budget.ledger import Close, Fill
from bidshade.budget.release import KindRule, ReleaseRules
from bidshade.store.connection import all_succeeded
from bidshade.store.events import NoticeKind, Posting

LEASE, BID, CLOSES = 5, 1000, 50
SITE, APP = "x/site/banner", "x/app/video"
WIN, BILL, LOSS = NoticeKind.WIN, NoticeKind.BILL, NoticeKind.LOSS
CAMPAIGNS = itertools.count(1)
FORGET_AT = int(time.time()) + 3600


def day(number=20_000, hours_east=0):
    start = 86400 * number - 3600 * hours_east
    return CalendarDay(number, start, start + 86400)


TODAY = day()


class Books:
    def __init__(self, store, witness, budget=10**9, daily=None, campaign=None):
        self.store, self.witness, self.budget, self.daily = store, witness, budget, daily
        self.campaign = campaign or next(CAMPAIGNS)

    def visit(self, fill=None, close=None, until=0, kinds=None, on=TODAY):
        rules = ReleaseRules.of(until, kinds or {}, until)
        call = ledger.lease(self.campaign, self.witness.claim(self.campaign), on, rules, fill, close)
        (grant,) = all_succeeded(self.store(lambda store: ledger.visit(store, self.witness, [call])))
        return grant

    def take(self, wanted, lease=LEASE, on=TODAY):
        fill = Fill(
            lease=ledger.lease_name(lease),
            wanted_nanos=wanted,
            least_nanos=wanted,
            deadline=100,
            budget_nanos=str(self.budget),
            daily_budget_nanos=self.daily,
            now=1,
        )
        return self.visit(fill, on=on).nanos

    def close(self, used):
        return self.visit(close=Close(lease=ledger.lease_name(LEASE), used_nanos=used, last_closes=CLOSES)).balance

    def post(self, *notices, bill_by=0, late=False):
        postings = [
            Posting(
                kind=kind,
                campaign=self.campaign,
                bid_id=LEASE << 16 | number,
                day=TODAY.number,
                reserved_nanos=BID,
                amount_nanos=amount,
                late=late,
                bill_by=bill_by,
                forget_at=FORGET_AT,
                traffic=SITE,
                closes=CLOSES,
            )
            for kind, number, amount in notices
        ]
        self.store(lambda store: ledger.post(store, self.witness, postings, time.time()))

    def balance(self, **rules):
        return self.visit(**rules).balance


def bills_decide(**more):
    return {SITE: KindRule(through=0, billed_through=math.inf, **more)}
