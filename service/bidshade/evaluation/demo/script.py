"""Auctions as OpenRTB requests, and the campaigns that give them their values.

A seller's request never sets the value. So each level of value is a campaign with a private deal,
and an auction is offered on the deal of its level.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bidshade.auction.labels import Micros
from bidshade.auction.money import to_cpm
from bidshade.errors import InputError
from bidshade.evaluation.market import Market, simulate
from bidshade.logs import AuctionLog
from bidshade.shading.rows import Auctions

CLICK_CAMPAIGN = "demo-clicks"
CLICK_RATES = {"plain": 0.02, "catchy": 0.08}
"""The simulated truth, which the service has to find."""
_CLICK_AUCTIONS = 5  # One in this many.
_LEVELS = 16
_IPINYOU = {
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


class Lot(NamedTuple):
    request: dict[str, Any]
    value_micros: int
    """0 for the per-click campaign, whose surplus is not scored."""
    to_beat_micros: int


@dataclass
class Script:
    title: str
    step_micros: int | None
    """The unit of the exchange's prices, where it has one."""
    lots: list[Lot]
    campaigns: list[dict[str, Any]]

    @property
    def is_real(self) -> bool:
        return self.step_micros is not None


def _levels(value: Micros) -> Micros:
    """Each value rounded down to one of a few."""
    levels = np.unique(value)
    if len(levels) > _LEVELS:
        levels = np.unique(np.quantile(value, np.arange(_LEVELS) / _LEVELS, method="lower"))
    return levels[np.searchsorted(levels, value, side="right") - 1]


def _campaign(name: str, creatives: dict[str, tuple[int, int]], **value: float) -> dict[str, Any]:
    ad = {"landing_page": "https://example.com/", "adm": '<a href="${CLICK_URL}">A demo</a>'}
    listed = [{"id": creative, "w": w, "h": h, **ad} for creative, (w, h) in creatives.items()]
    return {"id": name, "adomain": "example.com", "budget": 1e8, "deals": [name], "creatives": listed, **value}


def _request(
    number: int, deal: str, floor_micros: int, slot: str, banner: dict[str, Any], **rest: Any
) -> dict[str, Any]:
    pmp = {"private_auction": 1, "deals": [{"id": deal}]}
    imp = {"id": "1", "tagid": slot, "bidfloor": to_cpm(floor_micros), "banner": banner, "pmp": pmp}
    return {"id": str(number), "at": 1, "imp": [imp], **rest}


def _script(title: str, step: int | None, auctions: Auctions, descriptions: Iterator[dict[str, Any]]) -> Script:
    columns = (_levels(auctions.value).tolist(), auctions.floor.tolist(), auctions.to_beat.tolist(), descriptions)
    lots = [
        Lot(_request(number, f"demo-{value}", floor, **description), value, to_beat)
        for number, (value, floor, to_beat, description) in enumerate(zip(*columns, strict=True))
        if value
    ]
    sizes = {(banner["w"], banner["h"]) for banner in (lot.request["imp"][0]["banner"] for lot in lots)}
    creatives = {f"{w}x{h}": (w, h) for w, h in sorted(sizes) if w and h}
    values = sorted({lot.value_micros for lot in lots})
    return Script(title, step, lots, [_campaign(f"demo-{v}", creatives, value_cpm=to_cpm(v)) for v in values])


def from_market(count: int, seed: int) -> Script:
    market = Market(seed=seed)
    simulated = simulate(market, count)

    def describe(named: dict[str, str]) -> dict[str, Any]:
        w, h = map(int, named["size"].split("x"))
        device = {"devicetype": int(named["device"]), "geo": {"country": named["country"]}}
        return {
            "slot": named["slot"],
            "banner": {"w": w, "h": h},
            "site": {"domain": named["domain"]},
            "device": device,
        }

    script = _script("a simulated market", None, simulated.auctions, map(describe, map(simulated.named, range(count))))
    for number in range(0, len(script.lots), _CLICK_AUCTIONS):
        lot = script.lots[number]
        lot.request["imp"][0] |= {
            "banner": {"w": 300, "h": 250},
            "pmp": {"private_auction": 1, "deals": [{"id": CLICK_CAMPAIGN}]},
        }
        script.lots[number] = lot._replace(value_micros=0)
    terms = {"value_cpc": market.scale_cpm / 15, "prior_ctr": 0.04, "max_bid_cpm": 4 * market.scale_cpm}
    script.campaigns.append(_campaign(CLICK_CAMPAIGN, dict.fromkeys(CLICK_RATES, (300, 250)), **terms))
    return script


def from_ipinyou(log: AuctionLog) -> Script:
    if log.frame is None or not set(log.frame.columns) >= _IPINYOU:
        raise InputError("--log plays iPinYou logs; `bidshade replay` takes other tables")
    places: dict[str, int] = {}

    def describe(row: dict[str, Any]) -> dict[str, Any]:
        text = {name: str(row[name] or "") for name in _IPINYOU}
        position = places.setdefault(text["slotvisibility"], len(places))
        return {
            "slot": text["slotid"],
            "banner": {"w": int(text["slotwidth"] or 0), "h": int(text["slotheight"] or 0), "pos": position},
            "site": {"domain": text["domain"], "publisher": {"id": text["adexchange"]}},
            "device": {"ua": text["useragent"], "geo": {"region": text["region"], "city": text["city"]}},
        }

    return _script("an iPinYou log", log.step_micros, log.auctions, map(describe, log.frame.iter_rows(named=True)))
