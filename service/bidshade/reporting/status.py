"""The state of the whole deployment, as Redis has it. `/v1/status` and `/metrics` both show it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from bidshade.auction.money import to_nanos, to_units
from bidshade.bidder.process import BidderProcess
from bidshade.budget.exploration import RoundBudget, read_round_budgets
from bidshade.budget.ledger import Balance
from bidshade.notices.callbacks import health
from bidshade.notices.callbacks.health import CallbackHealth
from bidshade.store import fleet, keys, releases, streams
from bidshade.store.connection import numbers
from bidshade.store.fleet import Fleet
from bidshade.store.releases import Header


@dataclass(kw_only=True)
class Status:
    now: float
    fleet: Fleet
    header: Header
    totals: Counter[str]
    round_budgets: dict[int, RoundBudget]
    callbacks: list[CallbackHealth]

    @property
    def round_budget(self) -> RoundBudget:
        return self.round_budgets.get(self.header.round, RoundBudget())

    @property
    def join_lag_seconds(self) -> float:
        return max(0.0, self.now - self.fleet.joined_through)


async def read_status(process: BidderProcess) -> Status:
    store = process.store
    now = process.clock.time()
    commands = [fleet.heartbeat(now, process.settings.partitions), health.look(), ("HGETALL", keys.STATE)]
    fleet_reply, health_reply, state = await store.run(commands)
    the_fleet = fleet.read(fleet_reply)
    totals = await streams.read_totals(store, the_fleet.partitions)
    totals.update(numbers(state))
    return Status(
        now=now,
        fleet=the_fleet,
        header=await releases.read_header(store),
        totals=totals,
        round_budgets=await read_round_budgets(store),
        callbacks=health.read(health_reply)[0],
    )


def _describe_round(round_budget: RoundBudget) -> dict[str, float]:
    return {
        "budget": to_units(round_budget.budget),
        "spent": to_units(round_budget.spent),
        "left": to_units(round_budget.budget - round_budget.spent),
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
        "shadow": process.settings.shadow,
        "bidders": status.fleet.bidders,
        "workers": len(status.fleet.workers),
        "join_lag_seconds": round(status.join_lag_seconds, 1),
        "silent_traffic": sorted(kind.name for kind in status.callbacks if kind.suspect),
    }


def describe_balance(budget: float, balance: Balance) -> dict[str, Any]:
    """A campaign's money in currency units, and its wins."""
    amounts = {
        "spent": balance.spent,
        "reserved": balance.reserved - balance.idle,
        "leased": balance.idle,
        "spent_today": balance.spent_today,
        "late_charges": balance.late,
        "refunded": balance.refunded,
        "overspent": max(0, balance.spent - to_nanos(budget)),
    }
    return {name: to_units(nanos) for name, nanos in amounts.items()} | {"wins": balance.wins}
