"""`/metrics`. Figures from Redis are the same on every replica: take their `max`, not their `sum`."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from shutil import disk_usage
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bidshade.api.campaigns import balances
from bidshade.api.service import Service
from bidshade.api.status import Snapshot, take_snapshot
from bidshade.auction.money import NANOS
from bidshade.campaigns.campaign import Campaign
from bidshade.store.connection import UNAVAILABLE
from bidshade.store.ledger import Balance
from bidshade.store.spool import Spool

_TOTALS = {
    "decisions": ("archived_decisions", 1, "Decisions joined and archived."),
    "labelled": ("labelled_decisions", 1, "Decisions whose outcome says something about price."),
    "predicted": ("judged_bids", 1, "Labelled decisions that were bid at our price."),
    "wins": ("judged_wins", 1, "Judged bids that won."),
    "expected_wins": ("predicted_wins", 1, "The model's win probability, summed over judged bids."),
    "surplus": ("surplus", NANOS, "Value less price of the wins, in currency units."),
    "savings": ("savings", NANOS, "What first-price wins cost less than bidding the value, in currency units."),
    "clicks": ("clicks", 1, "Clicks learned from."),
    "corrections": ("late_outcomes", 1, "Outcomes that arrived after their decision was archived."),
    "unmatched": ("unmatched_outcomes", 1, "Timely outcomes whose bid record was lost."),
    "lost_records": ("lost_records", 1, "Bid records dropped by a full queue or held by a killed process."),
    "exploration_budget": ("exploration_budget", NANOS, "Exploration budget of all rounds, in currency units."),
    "exploration_spent": ("exploration_cost", NANOS, "Expected cost of exploring bids, in currency units."),
}


def _deployment(snapshot: Snapshot) -> Iterator[Metric]:
    header, totals, fleet, now = snapshot.header, snapshot.totals, snapshot.fleet, snapshot.now
    for field, (name, unit, meaning) in _TOTALS.items():
        yield CounterMetricFamily(f"bidshade_{name}", meaning, totals[field] / unit)
    yield CounterMetricFamily("bidshade_rounds", "Rounds published.", header.round)
    yield CounterMetricFamily("bidshade_rejected_models", "New models that were worse.", header.rejected_models)
    gauges = {
        "exploration_realized_cost": (totals["realized_cost"] / NANOS, "Surplus given up by exploring; it can fall."),
        "round_exploration_budget": (snapshot.pot.budget / NANOS, "This round's budget so far, in currency units."),
        "round_exploration_cost": (snapshot.pot.spent / NANOS, "This round's expected cost, in currency units."),
        "model_version": (header.model_version, "The live model; 0 until one is trained."),
        "model_age_seconds": (now - (header.model_published or totals["started"]), "Since the live model changed."),
        "plan_age_seconds": (now - (header.published or totals["started"]), "Since the last round was published."),
        "join_lag_seconds": (snapshot.join_lag_seconds, "How long closed windows have waited to be joined."),
        "backlog_bytes": (totals["backlog_bytes"], "Events in Redis that are not yet joined."),
        "bidders": (fleet.bidders, "Bidding processes."),
        "workers": (len(fleet.workers), "Live workers."),
        "paused": (fleet.paused, "1 during a global pause."),
    }
    for name, (value, meaning) in gauges.items():
        yield GaugeMetricFamily(f"bidshade_{name}", meaning, value)
    silent = GaugeMetricFamily(
        "bidshade_traffic_silent", "1 while a kind of traffic yields no notices.", labels=["kind"]
    )
    for kind in snapshot.kinds:
        silent.add_metric([kind.name], kind.suspect)
    yield silent


def _money(campaigns: list[Campaign], found: list[Balance]) -> Iterator[Metric]:
    # Gauges, because billing can lower a charge, and a refund takes back a win.
    columns: dict[str, tuple[str, Iterable[float]]] = {
        "budget": ("The total budget, in currency units.", (campaign.budget for campaign in campaigns)),
        "spent": ("Charged, in currency units.", (balance.spent / NANOS for balance in found)),
        "reserved": ("Held for open bids and leases, in currency units.", (b.reserved / NANOS for b in found)),
        "late_charges": ("Charged after the reservation ended, in currency units.", (b.late / NANOS for b in found)),
        "wins": ("Impressions charged.", (balance.wins for balance in found)),
    }
    for name, (meaning, values) in columns.items():
        family = GaugeMetricFamily(f"bidshade_campaign_{name}", meaning, labels=["campaign"])
        for campaign, value in zip(campaigns, values, strict=True):
            family.add_metric([campaign.id], value)
        yield family


async def scrape(service: Service) -> list[Metric]:
    """Without Redis, the processes' own counters are still given."""
    settings, shared = service.settings, []
    spooled = await asyncio.to_thread(Spool.count_files, service.data_dir / "spool")
    with suppress(*UNAVAILABLE):
        campaigns = service.playbook.campaigns
        shared = [*_deployment(await take_snapshot(service)), *_money(campaigns, await balances(service, campaigns))]
    return [
        *service.counters.meter.collect(),
        GaugeMetricFamily("bidshade_redis_up", "1 if this scrape could read Redis.", bool(shared)),
        GaugeMetricFamily("bidshade_round_length_seconds", "The configured length of a round.", settings.round_seconds),
        GaugeMetricFamily("bidshade_backlog_limit_bytes", "The configured limit.", settings.max_backlog_mb * 2**20),
        GaugeMetricFamily("bidshade_spool_files", "Files of notices that wait for Redis.", spooled),
        GaugeMetricFamily(
            "bidshade_data_free_bytes", "Free space in the data folder.", disk_usage(service.data_dir).free
        ),
        *shared,
    ]


def render(metrics: list[Metric]) -> bytes:
    return generate_latest(SimpleNamespace(collect=lambda: metrics))
