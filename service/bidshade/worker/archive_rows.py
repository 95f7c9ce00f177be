"""Joined decisions and corrections, in the archive's columns."""

import polars as pl

from bidshade.auction.money import ONE_IMPRESSION
from bidshade.store.events import MODE_NAMES

_ID = pl.col("id").cast(pl.UInt64)


def _timestamp(unix_seconds: pl.Expr) -> pl.Expr:
    return (unix_seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")).alias("time")


_DECISION_COLUMNS = (
    _ID,
    _timestamp(pl.col("time")),
    pl.col("request_id", "imp_id", "exchange", "page", "campaign", "creative", "choice_probability", "model_version"),
    pl.col("mode").replace_strict(dict(enumerate(MODE_NAMES)), return_dtype=pl.String),
    pl.col("test"),
    pl.col("quantity") / ONE_IMPRESSION,
    pl.col("value_micros", "paced_value_micros", "floor_micros", "decided_price_micros", "win_probability"),
    pl.col("price_micros", "outcome", "won", "clicked", "paid_micros", "low_micros", "high_micros", "in_outage"),
    pl.col("features").arr.to_list(),
    pl.col("decision_id").replace(0, None).cast(pl.UInt64),
)


def of_decisions(decisions: pl.DataFrame) -> pl.DataFrame:
    return decisions.select(_DECISION_COLUMNS)


def of_corrections(corrections: pl.DataFrame, now: float) -> pl.DataFrame:
    return corrections.select(
        _ID,
        _timestamp(pl.repeat(now, pl.len())),
        pl.col("price_micros", "outcome", "won", "paid_micros", "low_micros", "high_micros", "billed_late"),
    )
