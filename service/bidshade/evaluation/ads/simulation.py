"""One bucket: a strategy serves a marketplace through the service's own `Chooser` and `ClickTable`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import AdEvents, ClickTable, page_key
from bidshade.ad_choice.rates import Indexes
from bidshade.ad_choice.strategies import Constants, Floats
from bidshade.config import AdChoice
from bidshade.evaluation.ads.marketplace import Marketplace

REACHED = 100
"""The impressions at which the paper counts a pair as reached."""
_SECONDS = 3 * 86400
_BATCH = 100
_FEWEST_DECISIONS = 20_000


@dataclass(frozen=True)
class Traffic:
    page_views: int
    rounds: int
    """The table is updated after each."""
    slots: int = 3

    @property
    def batch(self) -> int:
        """One decision serves this many views of its page, which makes long runs affordable."""
        return min(_BATCH, math.ceil(self.page_views / _FEWEST_DECISIONS))


@dataclass(frozen=True)
class Bucket:
    settings: AdChoice
    constants: Constants


@dataclass(frozen=True)
class Course:
    """By round. Clicks are expected clicks: the sum of the true rates of what was shown."""

    impressions: Floats
    clicks: Floats
    oracle_clicks: Floats
    reach: Floats


def _oracle(market: Marketplace, rates: Floats, slots: int) -> Floats:
    """The clicks that an oracle expects from one view of each page."""
    page = market.pair_page
    shown = np.arange(len(page)) - market.page_start[page] < slots
    best_first = rates[(page - rates / 2).argsort()]
    return np.bincount(page, best_first * shown, len(market.pages)).astype(np.float64)


def _serve(chooser: Chooser, market: Marketplace, running: int, views: Indexes, seeds: list[int], slots: int) -> Floats:
    """A row for each decision and slot: page, ad, candidate of Algorithm 2, and its probability."""
    rows: list[float] = []
    for page, seed in zip(views.tolist(), seeds, strict=True):
        eligible, name = market.matches[page] & running, market.pages[page]
        for slot in range(slots):
            if not eligible or not (choice := chooser.choose(eligible, name, 0, seed, slot)):
                break
            eligible ^= 1 << choice.index
            rows += page, choice.index, choice.arm, choice.arm_probability
    return np.array(rows, np.float64).reshape(-1, 4)


def run(
    market: Marketplace, bucket: Bucket, traffic: Traffic, seed: int, on_round: Callable[[], object] = tuple
) -> Course:
    """Buckets with one seed see the same page views."""
    events, clicks = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
    page_keys = np.array([page_key(page) for page in market.pages], np.uint32)
    ad_keys, campaign_keys = np.array([(ad.key, ad.campaign_key) for ad in market.ads], np.uint64).T
    pair_codes = market.pair_page * len(market.ads) + market.pair_ad
    shown = np.zeros(len(pair_codes))
    batch, decisions = traffic.batch, math.ceil(traffic.page_views / traffic.batch / traffic.rounds)
    table = ClickTable(bucket.settings)
    figures = []
    for number in range(traffic.rounds):
        start, end = number / traffic.rounds, (number + 1) / traffic.rounds
        running, rates = market.rates(start, end)
        oracle = _oracle(market, rates, traffic.slots)
        views = events.choice(len(market.pages), decisions, p=market.traffic)
        seeds = events.integers(2**64, size=decisions, dtype=np.uint64).tolist()
        chooser = Chooser(market.ads, table, bucket.settings, bucket.constants)
        rows = _serve(chooser, market, running, views, seeds, traffic.slots)

        page, ad, arm = rows[:, :3].T.astype(np.intp)
        pair = pair_codes.searchsorted(page * len(market.ads) + ad)
        counts = np.full(len(pair), batch), clicks.binomial(batch, rates[pair])
        arms = arm.astype(np.uint8), rows[:, 3].astype(np.float32)
        table.update(AdEvents(page_keys[page], ad_keys[ad], campaign_keys[ad], *counts, *arms), end * _SECONDS)
        shown += batch * np.bincount(pair, minlength=len(shown))
        reach = np.count_nonzero(shown >= REACHED)
        figures.append((batch * len(pair), batch * rates[pair].sum(), batch * oracle[views].sum(), reach))
        on_round()
    return Course(*np.array(figures).T)
