"""Ads with a history of clicks, and the choices that follow from it."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np

from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import AdEvents, ClickTable, page_key
from bidshade.ad_choice.strategies import Constants
from bidshade.campaigns.campaign import Ad, Campaign, list_ads
from bidshade.config import AdChoice


class Row(NamedTuple):
    page: str
    ad: Ad
    shown: int
    clicked: int


def campaign(name, creatives=1, link=True, **value):
    """Worth 1 a click at a prior of 2% unless `value_cpm` is given."""
    if "value_cpm" not in value:
        value = {"value_cpc": 1, "prior_ctr": 0.02, "max_bid_cpm": 500} | value
    markup = "${CLICK_URL}" if link else "<p>"
    banner = {"adm": markup, "w": 300, "h": 250, "landing_page": "https://shop.example/"}
    banners = [{"id": f"k{number}"} | banner for number in range(creatives)]
    return Campaign(id=name, budget=100, adomain="shop.example", creatives=banners, **value)


def ads_of(*campaigns):
    return list_ads(campaigns)


def events(*rows, arm=0, arm_probability=1.0):
    """Each row is a `Row`, or a plain tuple of its fields."""
    rows = [Row(*row) for row in rows]
    return AdEvents(
        page=np.array([page_key(row.page) for row in rows], np.uint32),
        ad=np.array([row.ad.key for row in rows], np.uint64),
        campaign=np.array([row.ad.campaign_key for row in rows], np.uint64),
        shown=np.array([row.shown for row in rows], np.uint32),
        clicked=np.array([row.clicked for row in rows], np.uint32),
        arm=np.full(len(rows), arm, np.uint8),
        arm_probability=np.full(len(rows), arm_probability, np.float32),
    )


def table_of(*rows, **settings):
    table = ClickTable(AdChoice(**settings))
    table.update(events(*rows), 0)
    return table


def chooser_of(ads, *rows, constants=None, **settings):
    return Chooser(ads, table_of(*rows, **settings), AdChoice(**settings), constants or Constants())


def seeds(count):
    rng = random.Random(1)
    return [rng.getrandbits(64) for _ in range(count)]


def draws(chooser, eligible, page="news", floor=0, count=2000):
    return [chooser.choose(eligible, page, floor, seed) for seed in seeds(count)]


def shares(choices):
    """How often each ad was chosen."""
    counts = Counter(choice.ad_index for choice in choices)
    return {ad_index: count / len(choices) for ad_index, count in counts.items()}


def stated(choices):
    """The probability that the chooser stated for each ad."""
    return {choice.ad_index: choice.probability for choice in choices}


def fill(chooser, eligible, seed, slots, page="news", floor=0):
    """The choices for the slots of one request."""
    chosen = []
    for slot in range(slots):
        choice = chooser.choose(eligible, page, floor, seed, slot)
        if choice is None:
            break
        chosen.append(choice)
        eligible &= ~(1 << choice.ad_index)
    return chosen
