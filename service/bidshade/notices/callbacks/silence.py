"""The worker's side of the callback rule: which of the joined bids' silence cannot be believed."""

from collections.abc import Sequence

import polars as pl

from bidshade.auction.money import ONE_IMPRESSION
from bidshade.budget import ledger
from bidshade.campaigns.campaign import stable_key
from bidshade.notices.callbacks import health
from bidshade.notices.callbacks.health import SILENT_SECONDS, SILENT_WINS, CallbackHealth
from bidshade.openrtb.tokens import BIDS_A_LEASE
from bidshade.store.connection import Store

_IS_SILENT = pl.col("is_ours") & pl.col("verdict").is_null()


def _by_kind(kinds: Sequence[CallbackHealth], field: str) -> pl.Expr:
    values = {kind.name: float(getattr(kind, field)) for kind in kinds}
    return pl.col("kind").replace_strict(values, default=0.0, return_dtype=pl.Float64)


def _is_unanswered(kinds: Sequence[CallbackHealth]) -> pl.Expr:
    """No notice of the bid's kind of traffic has come since it was made."""
    return _IS_SILENT & (pl.col("time") > _by_kind(kinds, "heard"))


def _is_suspect(kinds: Sequence[CallbackHealth]) -> pl.Expr:
    return _is_unanswered(kinds) & (_by_kind(kinds, "suspect") > 0)


def mark_unheard(decisions: pl.DataFrame, kinds: Sequence[CallbackHealth]) -> pl.DataFrame:
    """Adds `unheard`: the bid was made in a callback outage."""
    answered_before = (pl.col("is_ours") & pl.col("verdict").is_not_null()).cum_sum().over("kind")
    run = ("kind", "answered_before")
    time = pl.when(_IS_SILENT).then("time")
    expected_wins = pl.when(_IS_SILENT).then("win_probability").sum().over(run)
    is_long = (expected_wins >= SILENT_WINS) & ((time.max() - time.min()).over(run) >= SILENT_SECONDS)
    # Probes that are answered vouch for the silence between them, and most went to other partitions.
    in_short_outage = _IS_SILENT & is_long & (_by_kind(kinds, "probing") == 0)
    before_resuming = pl.col("is_ours") & (pl.col("time") < _by_kind(kinds, "resumed"))
    return decisions.with_columns(answered_before=answered_before).with_columns(
        unheard=_is_suspect(kinds) | before_resuming | in_short_outage
    )


async def watch(store: Store, partition: int, decisions: pl.DataFrame) -> list[CallbackHealth]:
    """Report unanswered bids, and keep the reservations of those that are suspect."""
    kinds, _ = health.read(await store.one(health.look()))
    unanswered = (
        decisions.filter(_is_unanswered(kinds))
        .group_by("kind", "closes")
        .agg(pl.col("win_probability").sum(), first=pl.col("time").min(), last=pl.col("time").max())
    )
    if unanswered.is_empty():
        return kinds
    kinds, _ = health.read(await store.one(health.tally(partition, unanswered.sort("closes").rows())))
    held = (
        decisions.filter(_is_suspect(kinds))
        .group_by("campaign", pl.col("id") // BIDS_A_LEASE, "kind", pl.lit(partition), "closes")
        .agg((pl.col("price_micros") * (pl.col("quantity") / ONE_IMPRESSION)).ceil().sum(), pl.col("time").max())
    )
    await store.run([ledger.keep(stable_key(name), *rest) for name, *rest in held.sort("closes").rows()])
    return kinds
