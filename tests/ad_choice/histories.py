"""Ads with a history of clicks, and the choices that follow from it."""

import random
from collections import Counter

import numpy as np

from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import AdEvents, ClickTable, page_key
from bidshade.ad_choice.strategies import Constants
from bidshade.campaigns.campaign import Campaign, list_ads
from bidshade.config import AdChoice


def campaign(name, creatives=1, link=True, **value):
    """Worth 1 a click at a prior of 2% unless `value_cpm` is given."""
    if "value_cpm" not in value:
        value = {"value_cpc": 1, "prior_ctr": 0.02, "max_bid_cpm": 500} | value
    each = {"adm": "${CLICK_URL}" if link else "<p>", "w": 300, "h": 250, "landing_page": "https://shop.example/"}
    listed = [{"id": f"k{number}"} | each for number in range(creatives)]
    return Campaign(id=name, budget=100, adomain="shop.example", creatives=listed, **value)


def ads_of(*campaigns):
    return list_ads(campaigns)


def events(*rows, arm=0, arm_probability=1.0):
    """Rows of (page, ad, shown, clicked)."""
    return AdEvents(
        np.array([page_key(row[0]) for row in rows], np.uint32),
        np.array([row[1].key for row in rows], np.uint64),
        np.array([row[1].campaign_key for row in rows], np.uint64),
        np.array([row[2] for row in rows], np.uint32),
        np.array([row[3] for row in rows], np.uint32),
        np.full(len(rows), arm, np.uint8),
        np.full(len(rows), arm_probability, np.float32),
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
    return {index: count / len(choices) for index, count in Counter(choice.index for choice in choices).items()}


def stated(choices):
    return {choice.index: choice.probability for choice in choices}


def fill(chooser, eligible, seed, slots, page="news", floor=0):
    chosen = []
    while eligible and len(chosen) < slots and (choice := chooser.choose(eligible, page, floor, seed, len(chosen))):
        chosen.append(choice)
        eligible &= ~(1 << choice.index)
    return chosen
