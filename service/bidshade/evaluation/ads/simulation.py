"""One run: a strategy serves a marketplace through the service's own `Chooser` and `ClickTable`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidshade.ad_choice.arrays import Floats, Indexes, sum_by_group
from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import AdEvents, ClickTable, page_key
from bidshade.ad_choice.strategies import Constants
from bidshade.config import AdChoice
from bidshade.evaluation.ads.marketplace import Marketplace

REACH_IMPRESSIONS = 100
"""The impressions at which the paper counts a pair as reached."""
_RUN_SECONDS = 3 * 86400
_MAX_VIEWS_PER_DECISION = 100
_TARGET_DECISIONS = 20_000


@dataclass(frozen=True)
class PageViews:
    page_views: int
    rounds: int
    """The table is updated after each."""
    slots: int = 3

    @property
    def views_per_decision(self) -> int:
        """One decision serves several views of its page, which makes long runs affordable."""
        return min(_MAX_VIEWS_PER_DECISION, math.ceil(self.page_views / _TARGET_DECISIONS))

    @property
    def decisions_per_round(self) -> int:
        return math.ceil(self.page_views / self.views_per_decision / self.rounds)


@dataclass(frozen=True)
class Bucket:
    """A strategy with its constants. The word is the paper's, for one side of a comparison."""

    settings: AdChoice
    constants: Constants


@dataclass(frozen=True)
class RunFigures:
    """By round. Clicks are expected clicks: the sum of the true rates of what was shown."""

    impressions: Floats
    clicks: Floats
    oracle_clicks: Floats
    """What always showing the best ads would have earned."""
    reach: Floats
    """The pairs reached so far."""


class _FilledSlots(NamedTuple):
    """A row for each slot of each decision that got an ad."""

    page: Indexes
    ad: Indexes
    arm: NDArray[np.uint8]
    arm_probability: NDArray[np.float32]


def simulate(
    market: Marketplace, bucket: Bucket, traffic: PageViews, seed: int, on_round: Callable[[], object] | None = None
) -> RunFigures:
    """Buckets that are given the same seed see the same page views."""
    # Clicks have a generator of their own, so that what a bucket shows cannot change the later page views.
    view_rng = np.random.default_rng([seed, 1])
    click_rng = np.random.default_rng([seed, 2])
    page_keys = np.array([page_key(page) for page in market.pages], np.uint32)
    ad_keys = np.array([ad.key for ad in market.ads], np.uint64)
    campaign_keys = np.array([ad.campaign_key for ad in market.ads], np.uint64)
    views = traffic.views_per_decision

    table = ClickTable(bucket.settings)
    pair_impressions = np.zeros(market.pair_count)
    figures = RunFigures(
        impressions=np.zeros(traffic.rounds),
        clicks=np.zeros(traffic.rounds),
        oracle_clicks=np.zeros(traffic.rounds),
        reach=np.zeros(traffic.rounds),
    )
    for round_index in range(traffic.rounds):
        end = (round_index + 1) / traffic.rounds
        period = market.period(start=round_index / traffic.rounds, end=end)
        viewed_pages = view_rng.choice(len(market.pages), traffic.decisions_per_round, p=market.view_shares)
        seeds = view_rng.integers(2**64, size=len(viewed_pages), dtype=np.uint64).tolist()

        chooser = Chooser(market.ads, table, bucket.settings, bucket.constants)
        filled = _fill_slots(chooser, market, period.running_ads, viewed_pages, seeds, traffic.slots)
        pairs = market.find_pairs(filled.page, filled.ad)
        events = AdEvents(
            page=page_keys[filled.page],
            ad=ad_keys[filled.ad],
            campaign=campaign_keys[filled.ad],
            shown=np.full(len(pairs), views),
            clicked=click_rng.binomial(views, period.ctr[pairs]),
            arm=filled.arm,
            arm_probability=filled.arm_probability,
        )
        table.update(events, now=end * _RUN_SECONDS)

        pair_impressions += views * np.bincount(pairs, minlength=market.pair_count)
        oracle_clicks = _oracle_clicks_per_view(market, period.ctr, traffic.slots)
        figures.impressions[round_index] = views * len(pairs)
        figures.clicks[round_index] = views * period.ctr[pairs].sum()
        figures.oracle_clicks[round_index] = views * oracle_clicks[viewed_pages].sum()
        figures.reach[round_index] = np.count_nonzero(pair_impressions >= REACH_IMPRESSIONS)
        if on_round is not None:
            on_round()
    return figures


def _fill_slots(
    chooser: Chooser, market: Marketplace, running_ads: int, viewed_pages: Indexes, seeds: list[int], slots: int
) -> _FilledSlots:
    pages = []
    choices = []
    for page, seed in zip(viewed_pages.tolist(), seeds, strict=True):
        eligible = market.matches[page] & running_ads
        for slot in range(slots):
            choice = chooser.choose(eligible, market.pages[page], floor_micros=0, seed=seed, slot=slot)
            if choice is None:
                break
            eligible &= ~(1 << choice.ad_index)
            pages.append(page)
            choices.append(choice)
    return _FilledSlots(
        page=np.array(pages, np.intp),
        ad=np.array([choice.ad_index for choice in choices], np.intp),
        arm=np.array([choice.arm for choice in choices], np.uint8),
        arm_probability=np.array([choice.arm_probability for choice in choices], np.float32),
    )


def _oracle_clicks_per_view(market: Marketplace, ctr: Floats, slots: int) -> Floats:
    """By page: the sum of its best click rates, one for each slot."""
    page = market.page_of_pair
    # Half a rate is less than 1, so this one key sorts by page, and within a page by falling rate.
    best_first = ctr[(page - ctr / 2).argsort()]
    rank_on_page = np.arange(market.pair_count) - market.page_start[page]
    return sum_by_group(page, np.where(rank_on_page < slots, best_first, 0.0), len(market.pages))
