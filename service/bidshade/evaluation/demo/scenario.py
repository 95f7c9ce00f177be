"""Auctions as OpenRTB requests, and the campaigns that give them their values.

A seller's request never sets the value. So each level of value is a campaign with a private deal,
and an auction is offered on the deal of its level.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidshade.auction.labels import Micros
from bidshade.auction.money import to_cpm
from bidshade.errors import InputError
from bidshade.evaluation.market import Market, simulate
from bidshade.logs import AuctionLog
from bidshade.shading.rows import Auctions

Json = dict[str, Any]

CLICK_CAMPAIGN = "demo-clicks"
CLICK_RATES = {"plain": 0.02, "catchy": 0.08}
"""The true click rate of each of that campaign's creatives, which the service has to find."""
_CLICK_AUCTION_STRIDE = 5
"""One simulated auction in this many is offered to the per-click campaign."""
_CLICK_BANNER = {"w": 300, "h": 250}
_MAX_VALUE_LEVELS = 16
_IPINYOU_COLUMNS = {
    "domain",
    "slotid",
    "slotwidth",
    "slotheight",
    "slotvisibility",
    "region",
    "city",
    "useragent",
    "adexchange",
}


@dataclass(slots=True)
class DemoAuction:
    """A bid request, and what the exchange needs to settle and score it."""

    request: Json
    value_micros: int
    """0 for the per-click campaign, whose surplus is not scored."""
    to_beat_micros: int

    @property
    def imp(self) -> Json:
        imp: Json = self.request["imp"][0]
        return imp


@dataclass(frozen=True, slots=True)
class Scenario:
    """All that a demo plays."""

    title: str
    log_step_micros: int | None
    """The unit of the log's prices. A simulated market has none."""
    auctions: list[DemoAuction]
    campaigns: list[Json]

    @property
    def is_from_log(self) -> bool:
        return self.log_step_micros is not None


@dataclass(frozen=True, slots=True)
class _Context:
    """The parts of a bid request that say where the ad would be shown, and to whom."""

    tagid: str
    banner: Json
    site: Json
    device: Json


def from_market(count: int, seed: int) -> Scenario:
    market = Market(seed=seed)
    simulated = simulate(market, count)
    contexts = (_simulated_context(simulated.named(row)) for row in range(count))
    auctions = _demo_auctions(simulated.auctions, contexts)
    campaigns = _value_campaigns(auctions)

    for auction in auctions[::_CLICK_AUCTION_STRIDE]:
        auction.imp["banner"] = _CLICK_BANNER
        auction.imp["pmp"] = _private_deal(CLICK_CAMPAIGN)
        auction.value_micros = 0
    campaigns.append(_click_campaign(market))
    return Scenario(title="a simulated market", log_step_micros=None, auctions=auctions, campaigns=campaigns)


def from_ipinyou(log: AuctionLog) -> Scenario:
    if log.frame is None or not _IPINYOU_COLUMNS.issubset(log.frame.columns):
        raise InputError("--log plays iPinYou logs; `bidshade replay` takes other tables")
    positions: dict[str, int] = {}
    contexts = (_ipinyou_context(row, positions) for row in log.frame.iter_rows(named=True))
    auctions = _demo_auctions(log.auctions, contexts)
    return Scenario(
        title="an iPinYou log",
        log_step_micros=log.step_micros,
        auctions=auctions,
        campaigns=_value_campaigns(auctions),
    )


def _simulated_context(features: Mapping[str, str]) -> _Context:
    width, height = features["size"].split("x")
    return _Context(
        tagid=features["slot"],
        banner={"w": int(width), "h": int(height)},
        site={"domain": features["domain"]},
        device={"devicetype": int(features["device"]), "geo": {"country": features["country"]}},
    )


def _ipinyou_context(row: Mapping[str, Any], positions: dict[str, int]) -> _Context:
    """OpenRTB's `pos` is a number, so `positions` numbers the log's slot visibilities as they first appear."""
    text = {name: str(row[name] or "") for name in _IPINYOU_COLUMNS}
    position = positions.setdefault(text["slotvisibility"], len(positions))
    return _Context(
        tagid=text["slotid"],
        banner={"w": int(text["slotwidth"] or 0), "h": int(text["slotheight"] or 0), "pos": position},
        site={"domain": text["domain"], "publisher": {"id": text["adexchange"]}},
        device={"ua": text["useragent"], "geo": {"region": text["region"], "city": text["city"]}},
    )


def _demo_auctions(log: Auctions, contexts: Iterable[_Context]) -> list[DemoAuction]:
    """Auctions that are worth nothing are left out, since no campaign can have that value."""
    values = _round_down_to_levels(log.value)
    auctions = []
    for row, context in enumerate(contexts):
        value_micros = int(values[row])
        if value_micros == 0:
            continue
        imp = {
            "id": "1",
            "tagid": context.tagid,
            "bidfloor": to_cpm(int(log.floor[row])),
            "banner": context.banner,
            "pmp": _private_deal(_value_campaign_id(value_micros)),
        }
        request = {"id": str(row), "at": 1, "imp": [imp], "site": context.site, "device": context.device}
        auctions.append(DemoAuction(request=request, value_micros=value_micros, to_beat_micros=int(log.to_beat[row])))
    return auctions


def _round_down_to_levels(values: Micros) -> Micros:
    levels = np.unique(values)
    if len(levels) > _MAX_VALUE_LEVELS:
        quantiles = np.arange(_MAX_VALUE_LEVELS) / _MAX_VALUE_LEVELS
        levels = np.unique(np.quantile(values, quantiles, method="lower"))
    return levels[np.searchsorted(levels, values, side="right") - 1]


def _private_deal(deal_id: str) -> Json:
    return {"private_auction": 1, "deals": [{"id": deal_id}]}


def _value_campaign_id(value_micros: int) -> str:
    return f"demo-{value_micros}"


def _value_campaigns(auctions: list[DemoAuction]) -> list[Json]:
    """A campaign for each level of value, with a creative for every size of slot."""
    banners = (auction.imp["banner"] for auction in auctions)
    sizes = sorted({(banner["w"], banner["h"]) for banner in banners})
    creatives = [_creative(f"{width}x{height}", width, height) for width, height in sizes if width and height]
    values = sorted({auction.value_micros for auction in auctions})
    return [_campaign(_value_campaign_id(value), creatives, value_cpm=to_cpm(value)) for value in values]


def _click_campaign(market: Market) -> Json:
    creatives = [_creative(name, _CLICK_BANNER["w"], _CLICK_BANNER["h"]) for name in CLICK_RATES]
    # At the prior click rate an impression is worth 2.7 times the median price, about as much as to the others.
    return _campaign(
        CLICK_CAMPAIGN,
        creatives,
        value_cpc=market.scale_cpm / 15,
        prior_ctr=0.04,
        max_bid_cpm=4 * market.scale_cpm,
    )


def _creative(creative_id: str, width: int, height: int) -> Json:
    return {
        "id": creative_id,
        "w": width,
        "h": height,
        "landing_page": "https://example.com/",
        "adm": '<a href="${CLICK_URL}">A demo</a>',
    }


def _campaign(campaign_id: str, creatives: list[Json], **pricing: float) -> Json:
    """It bids only on the deal that has its id, and never runs out of budget."""
    return {
        "id": campaign_id,
        "adomain": "example.com",
        "budget": 1e8,
        "deals": [campaign_id],
        "creatives": creatives,
        **pricing,
    }
