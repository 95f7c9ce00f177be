"""`bidshade explain`: the service's own steps for one request, with nothing bid, reserved or recorded."""

from collections import defaultdict
from dataclasses import dataclass, field
from time import time
from typing import Annotated

import numpy as np
import typer

from bidshade.ad_choice.clicks import ClickTable
from bidshade.auction.money import to_cpm, to_micros, to_nanos
from bidshade.bidder.pricing import post_prices, shade_slots, slot_requests
from bidshade.bidder.selection import Selector, Slot
from bidshade.budget.pacing import budget_day, pace
from bidshade.campaigns.campaign import Campaign, Configuration, stable_key
from bidshade.cli import options
from bidshade.cli.options import DEFAULT_DATA_DIR, Config, DataDir, RedisUrl
from bidshade.cli.private_redis import redis_for
from bidshade.config import DEFAULT_EXCHANGE
from bidshade.errors import InputError
from bidshade.openrtb import tokens
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.parse import parse_request
from bidshade.openrtb.request import BidRequest
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.policy import Policy
from bidshade.store import campaigns, ledger, presence, releases, traffic
from bidshade.store.connection import Store
from bidshade.store.ledger import Balance, Settled
from bidshade.store.releases import Release
from bidshade.targeting.offer import Pricing, bid_price

_ADS_NAMED, _PRICES_SHOWN, _BAR = 8, 14, 30


@dataclass
class _State:
    campaigns: list[Campaign]
    release: Release | None = None
    balances: dict[str, Balance] = field(default_factory=dict)
    paused: bool = False
    silent: set[str] = field(default_factory=set)


async def _read_state(store: Store, settings: Configuration) -> _State:
    now, listed = time(), await campaigns.read_all(store) or list(settings.campaigns)
    reads = [ledger.lease(stable_key(c.id), budget_day(c, now)[0], Settled(0, {})) for c in listed]
    fleet, kinds, *balances = await store.run([presence.look(now, settings.partitions), traffic.look(), *reads])
    release = await releases.read(store)
    return _State(
        listed,
        release if release.header.round else None,
        {campaign.id: ledger.read_lease(reply)[1] for campaign, reply in zip(listed, balances, strict=True)},
        presence.read_fleet(fleet).paused,
        {kind.name for kind in traffic.read(kinds)[0] if kind.silent},
    )


def _select(
    settings: Configuration, state: _State, request: BidRequest, exchange: str
) -> tuple[Selector, list[Slot | NoBid]]:
    now, release = time(), state.release
    clicks = ClickTable.load(release.clicks, settings.ads) if release else ClickTable(settings.ads)
    selector, paces, funded = Selector(settings, state.campaigns, clicks), {}, 0
    for campaign in state.campaigns:
        key, balance = stable_key(campaign.id), state.balances.get(campaign.id, Balance())
        paces[key] = pace(campaign, now, balance.spent, balance.spent_today, balance.started_today or now)
        daily = campaign.budget if campaign.daily_budget is None else campaign.daily_budget
        if balance.spent < to_nanos(campaign.budget) and balance.spent_today < to_nanos(daily):
            funded |= selector.catalog.campaign_sets[key]
    selector.set_pace(paces)
    running = 0 if state.paused else selector.catalog.running(now)
    return selector, selector.select(
        request, exchange, request.page, running, running & funded, 1, int(now // 3600 % 24)
    )


def _show_ads(selector: Selector, reasons: list[NoBid | None]) -> None:
    groups = defaultdict(list)
    for listing, reason in zip(selector.listings, reasons, strict=True):
        groups[f"refused ({reason})" if reason else "eligible"].append(f"{listing.campaign}/{listing.creative}")
    for title, names in sorted(groups.items()):
        more = f" and {len(names) - _ADS_NAMED} more" * (len(names) > _ADS_NAMED)
        typer.echo(f"  {title}: {', '.join(names[:_ADS_NAMED])}{more}")


def _show_price(slot: Slot, policy: Policy, step: int) -> None:
    offer, value, requests = slot.offer, slot.value_micros, slot_requests([slot], [1])
    deal = f", deal {offer.deal!r}" if offer.deal else ""
    typer.echo(
        f"  chosen: {slot.listing.campaign}/{slot.listing.creative} with probability {slot.choice.probability:.2f}; "
        f"value {to_cpm(slot.choice.value_micros):g}, paced {to_cpm(value):g}, "
        f"floor {to_cpm(offer.floor_micros):g}{deal}"
    )
    if offer.pricing is Pricing.SHADE:
        decisions, why = shade_slots([slot], requests, policy, Allowance(), step), "the best expected surplus"
    else:
        decisions = post_prices([slot], requests, policy, step)
        why = "the deal's agreed price" if offer.pricing is Pricing.FIXED else "the value, in a second-price auction"
    best = int(decisions.price[0])
    prices = np.linspace(offer.floor_micros, value, _PRICES_SHOWN + 1).astype(np.int64)[1:] // step * step
    prices = np.unique(np.append(prices, best))
    win = policy.win_probability(requests.take(np.zeros(len(prices), int)), prices, step)
    surplus = (value - prices) * win
    typer.echo("       price  win rate     surplus")
    for price, chance, gain in zip(prices[prices > 0], win[prices > 0], surplus[prices > 0], strict=True):
        bar = "#" * round(_BAR * gain / max(surplus.max(), 1))
        typer.echo(
            f"  {to_cpm(price):10.4f}  {chance:8.1%}  {to_cpm(gain):10.4f}  {bar}{' <- bid' * bool(price == best)}"
        )
    if placed := best and bid_price(offer, best, slot.limit_micros):
        capped = ", held to max_bid_cpm" * (best + step > slot.limit_micros < value)
        typer.echo(f"  bid {to_cpm(placed[0]):g} {offer.rate.code}: {why}{capped}")
    else:
        typer.echo(f"  no bid: {NoBid.NO_SURPLUS}")


def explain(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="REQUEST.json", help="An OpenRTB request, or -.")],
    exchange: Annotated[str, typer.Option(help="The exchange that sends it.")] = DEFAULT_EXCHANGE,
    config: Config = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    redis_url: RedisUrl = None,
) -> None:
    """Show a request's eligible ads, win curve and surplus by price, and why it gets a bid or none."""
    settings = options.load_configuration(config)
    if exchange not in settings.exchanges:
        raise InputError(f"--exchange {exchange}: the configuration has {', '.join(settings.exchanges)}")
    try:
        request = parse_request(file.read())
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    state = _State(list(settings.campaigns))
    if redis_url or options.has_private_redis(data_dir):
        with redis_for(data_dir, redis_url) as url:
            state = options.with_store(url, settings, lambda store: _read_state(store, settings))
    release = state.release
    policy = Policy.load(release.model, release.plan) if release else Policy.initial(settings.learning)
    version = release.header.model_version if release else 0
    typer.echo(f"Model {version or 'not trained yet'}; prices are CPM in {settings.currency}; exploration is left out.")
    selector, slots = _select(settings, state, request, exchange)
    for imp, reasons, slot in zip(request.imp, selector.catalog.explain(request, exchange), slots, strict=True):
        typer.echo(f"\nImp {imp.id!r}")
        _show_ads(selector, reasons)
        if not isinstance(slot, Slot):
            typer.echo(f"  no bid: {slot}")
        elif 0 < request.tmax <= settings.network_allowance_ms:
            typer.echo(f"  no bid: {NoBid.TOO_LATE}")
        elif tokens.traffic_kind(exchange, tokens.traffic_code(request.channel, slot.listing.media)) in state.silent:
            typer.echo(f"  no bid: {NoBid.SILENT_TRAFFIC}")
        else:
            _show_price(slot, policy, to_micros(settings.price_step_cpm))
