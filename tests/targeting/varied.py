"""A bidder without a model or a ledger: it bids every ad that the catalog offers."""

import json
from pathlib import Path

from bidshade.auction.money import to_micros
from bidshade.campaigns.campaign import Configuration
from bidshade.campaigns.markup import Renderer
from bidshade.config import load
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.parse import parse_request
from bidshade.shading.request_features import request_features
from bidshade.targeting.catalog import Catalog
from bidshade.targeting.offer import bid_price

CONFIGURATION = load(Path(__file__).with_name("varied.toml"), Configuration)
CATALOG = Catalog(CONFIGURATION, CONFIGURATION.campaigns)
RENDERER = Renderer(CONFIGURATION, CATALOG.ads, CONFIGURATION.public_url)
TOKEN, CLICK_TOKEN = "t-" * 32, "c_" * 32
CASES = {
    f"{path.stem}: {name}": case
    for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
    for name, case in json.loads(path.read_text()).items()
}


def parse(request):
    return parse_request(json.dumps(request).encode())


def members(ads):
    return [i for i in range(ads.bit_length()) if ads >> i & 1]


def answer(request, exchange="default", price_micros=0):
    """The response, or None, and the features of each bid. By default each bid is as low as it may be."""
    parsed, bids, features = parse(request), [], []
    for imp, offers in zip(parsed.imp, CATALOG.offers(parsed, exchange), strict=True):
        for offer in [] if isinstance(offers, NoBid) else offers:
            for i in members(offer.ads):
                campaign, creative, *_ = CATALOG.ads[i]
                if prices := bid_price(offer, price_micros, to_micros(campaign.value_cpm)):
                    currency = offer.rate.code
                    bids.append(RENDERER.bid(i, imp, offer.deal, exchange, prices[0], TOKEN, CLICK_TOKEN))
                    features.append(request_features(parsed, imp, exchange, offer.deal, creative.media, "", 0))
    return json.loads(RENDERER.response(parsed, exchange, currency, bids)) if bids else None, features
