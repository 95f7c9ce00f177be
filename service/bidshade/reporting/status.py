"""The state of the whole deployment, as Redis has it. `/v1/status` and `/metrics` both show it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from bidshade.auction.money import to_nanos, to_units
from bidshade.bidder.process import BidderProcess
from bidshade.bidder.snapshot import Snapshot
from bidshade.budget.exploration import RoundBudget, read_round_budgets
from bidshade.budget.ledger import Balance
from bidshade.campaigns.ad_sets import members
from bidshade.notices.callbacks import health
from bidshade.notices.callbacks.health import CallbackHealth
from bidshade.store import fleet, keys, releases, streams
from bidshade.store.connection import numbers
from bidshade.store.fleet import Fleet
from bidshade.store.releases import Header


class DroppedAd(NamedTuple):
    exchange: str
    campaign: str
    creative: str


@dataclass(kw_only=True)
class Status:
    now: float
    fleet: Fleet
    header: Header
    totals: Counter[str]
    round_budgets: dict[int, RoundBudget]
    callbacks: list[CallbackHealth]
    dropped_ads: list[DroppedAd]
    clock_skew_seconds: float
    """How far this process's clock is ahead of Redis's."""

    @property
    def round_budget(self) -> RoundBudget:
        return self.round_budgets.get(self.header.round, RoundBudget())

    @property
    def join_lag_seconds(self) -> float:
        return max(0.0, self.now - self.fleet.joined_through)


def _dropped_ads(snapshot: Snapshot) -> list[DroppedAd]:
    dropped = []
    for exchange, held_back in snapshot.held_back.items():
        for ad_index in members(held_back.dropped):
            listing = snapshot.ads.listings[ad_index]
            dropped.append(DroppedAd(exchange, listing.campaign_id, listing.creative_id))
    return sorted(dropped)


async def read_status(process: BidderProcess) -> Status:
    store = process.store
    now = process.clock.time()
    commands = [fleet.heartbeat(now, process.settings.partitions), ("HGETALL", keys.STATE), *health.LOOK]
    fleet_reply, state, *health_replies = await store.run(commands)
    the_fleet = fleet.read(fleet_reply)
    totals = await streams.read_totals(store, the_fleet.partitions)
    totals.update(numbers(state))
    return Status(
        now=now,
        fleet=the_fleet,
        header=await releases.read_header(store),
        totals=totals,
        round_budgets=await read_round_budgets(store),
        callbacks=list(health.from_replies(health_replies, process.settings, now).values()),
        dropped_ads=_dropped_ads(process.snapshot),
        clock_skew_seconds=now - the_fleet.redis_time,
    )


def _describe_round(round_budget: RoundBudget) -> dict[str, float]:
    return {
        "budget": to_units(round_budget.budget),
        "spent": to_units(round_budget.spent),
        "left": to_units(round_budget.budget - round_budget.spent),
    }


def _describe_traffic(known: CallbackHealth) -> dict[str, Any]:
    return {
        "kind": known.kind,
        "wait_seconds": round(known.wait_seconds, 1),
        "measured": known.is_measured,
        "bills_decide": known.bills_decide,
        "lost_share": round(known.lost_notices.share, 3),
    }


async def describe(process: BidderProcess) -> dict[str, Any]:
    status = await read_status(process)
    return {
        "round": status.header.round,
        "model_version": status.header.model_version,
        "model_pinned": status.header.pinned,
        "loaded_model_version": process.snapshot.model_version,
        "labelled": int(status.totals["labelled"]),
        "archived": int(status.totals["decisions"]),
        "lost_records": int(status.totals["lost_records"]),
        "plan": process.snapshot.policy.plan.summary(),
        "budget_left": _describe_round(status.round_budget)["left"],
        "exploration": [{"round": number, **_describe_round(each)} for number, each in status.round_budgets.items()],
        "currency": process.settings.currency,
        "paused": status.fleet.paused,
        "ledger_lost": process.snapshot.ledger_lost,
        "shadow": process.settings.shadow,
        "bidders": status.fleet.bidders,
        "workers": len(status.fleet.workers),
        "join_lag_seconds": round(status.join_lag_seconds, 1),
        "silent_traffic": [known.kind for known in status.callbacks if known.in_outage],
        "traffic": [_describe_traffic(known) for known in status.callbacks],
        "dropped_ads": [ad._asdict() for ad in status.dropped_ads],
    }


def describe_balance(budget: float, balance: Balance) -> dict[str, Any]:
    """A campaign's money in currency units, and its wins."""
    amounts = {
        "spent": balance.spent,
        "reserved": balance.reserved - balance.idle,
        "leased": balance.idle,
        "unseen": balance.unseen,
        "spent_today": balance.spent_today,
        "late_charges": balance.late,
        "refunded": balance.refunded,
        "overspent": max(0, balance.spent - to_nanos(budget)),
    }
    return {name: to_units(nanos) for name, nanos in amounts.items()} | {"wins": balance.wins}
