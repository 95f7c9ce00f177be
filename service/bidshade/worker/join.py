"""Match bids with their outcomes, and label them. No I/O."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from bidshade.auction.labels import UNBOUNDED, UNKNOWN, intervals
from bidshade.openrtb import tokens
from bidshade.store import events
from bidshade.store.events import Mode, Outcome, Record, Verdict
from bidshade.store.streams import Batch
from bidshade.store.traffic import SILENT_SECONDS, SILENT_WINS, Kind

_TYPES: dict[Any, Any] = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}
_KINDS = {code: tokens.traffic_kind("", code) for code in range(4 * len(tokens.CHANNELS))}

IS_OURS = (pl.col("campaign") != "") & (pl.col("mode") != Mode.SHADOW) & (pl.col("flags") & tokens.TEST == 0)
"""A real bid of a campaign: it reserved money, and silence means that it lost."""
IS_LABELLED = (pl.col("low_micros") > 0) | pl.col("high_micros").is_not_null()


class Matched(NamedTuple):
    decisions: pl.DataFrame
    """Each record, with what its notices said; `verdict` is null where none came."""
    strays: list[Outcome]
    """Outcomes whose record is already archived, or was lost."""


def _frame(items: Sequence[Any], struct: Any) -> pl.DataFrame:
    plain = [field for field in structs.fields(struct) if field.type in _TYPES]
    return pl.DataFrame([pl.Series(f.name, list(map(attrgetter(f.name), items)), _TYPES[f.type]) for f in plain])


def _features(records: Sequence[Record]) -> pl.Series:
    packed = [record.features for record in records]
    width = max(map(len, packed), default=4)
    ids = np.frombuffer(b"".join([row.ljust(width, b"\0") for row in packed]), "<u4")
    return pl.Series("features", ids.reshape(len(packed), width // 4))


def summarize(outcomes: Sequence[Outcome]) -> pl.DataFrame:
    """One row a bid. The order and the repeats of its notices make no difference."""
    verdict, won = pl.col("verdict"), pl.col("verdict") >= Verdict.WON
    frame = _frame(outcomes, Outcome).with_columns(
        pl.col("to_beat_micros", "paid_micros").replace(UNKNOWN, None),
        verdict=pl.when(verdict != Verdict.CLICK).then(verdict),
        clicked=verdict == Verdict.CLICK,
        shown=won & ~pl.col("late"),
    )
    per_bid = frame.group_by("id").agg(
        verdict.max(),
        pl.col("clicked", "shown").any(),
        pl.col("first").filter(verdict.is_not_null()).any(),
        pl.col("bid_micros").last(),
        to_beat_won=pl.when(won).then("to_beat_micros").max(),
        to_beat_lost=pl.when(~won).then("to_beat_micros").max(),
        billed=pl.when(verdict == Verdict.BILLED).then("paid_micros").first(ignore_nulls=True),
        announced=pl.when(verdict == Verdict.WON).then("paid_micros").first(ignore_nulls=True),
    )
    return per_bid.select(
        "id", "verdict", "clicked", "shown", "first", "bid_micros",
        billed=pl.col("billed").is_not_null(),
        to_beat_micros=pl.when(won).then("to_beat_won").otherwise("to_beat_lost"),
        cleared_micros=pl.coalesce("billed", "announced"),
    )  # fmt: skip


def match(batches: Sequence[Batch]) -> Matched:
    records: list[Record] = []
    outcomes: list[Outcome] = []
    closes, counts = [], []
    for batch in batches:
        if batch.kind == b"bids":
            records += (found := events.unpack(batch.data, list[Record]))
            closes.append(batch.closes)
            counts.append(len(found))
        else:
            outcomes += events.unpack(batch.data, list[Outcome])
    decisions = _frame(records, Record).with_columns(
        _features(records),
        pl.Series("closes", np.repeat(np.array(closes, np.int64), counts)),
        kind=pl.col("exchange") + (pl.col("flags") & 15).replace_strict(_KINDS, return_dtype=pl.String),
    )
    known = set(decisions["id"].to_list()) if outcomes else set()
    return Matched(
        decisions.join(summarize(outcomes), on="id", how="left", maintain_order="left").sort("time"),
        [outcome for outcome in outcomes if outcome.id not in known],
    )


def _by_kind(kinds: Sequence[Kind], field: str) -> pl.Expr:
    values = {kind.name: float(getattr(kind, field)) for kind in kinds}
    return pl.col("kind").replace_strict(values, default=0.0, return_dtype=pl.Float64)


def is_unanswered(kinds: Sequence[Kind]) -> pl.Expr:
    """No notice of the bid's kind of traffic has come since it was made."""
    return IS_OURS & pl.col("verdict").is_null() & (pl.col("time") > _by_kind(kinds, "heard"))


def is_suspect(kinds: Sequence[Kind]) -> pl.Expr:
    return is_unanswered(kinds) & (_by_kind(kinds, "suspect") > 0)


def _is_in_a_hush(kinds: Sequence[Kind]) -> pl.Expr:
    """A break in the callbacks that was over before its first window closed: many bids in a row with no notice."""
    quiet = pl.col("verdict").is_null()
    run, time = ("kind", "answered_before"), pl.when(IS_OURS & quiet).then("time")
    expected_wins = pl.when(IS_OURS & quiet).then("win_probability").sum().over(run)
    is_long = (expected_wins >= SILENT_WINS) & ((time.max() - time.min()).over(run) >= SILENT_SECONDS)
    # Probes that are answered vouch for the silence between them, and most went to other partitions.
    return quiet & is_long & (_by_kind(kinds, "probing") == 0)


def with_intervals(frame: pl.DataFrame) -> pl.DataFrame:
    """From `outcome`, `price_micros` and `to_beat_micros`. The high end is null where there is none."""
    outcome = frame["outcome"]
    low, high = intervals(
        frame["price_micros"].to_numpy(),
        (outcome == "won").to_numpy(),
        outcome.is_in(["outbid", "silent"]).to_numpy(),
        frame["to_beat_micros"].fill_null(UNKNOWN).to_numpy(),
    )
    return frame.with_columns(low_micros=low, high_micros=pl.Series(high).replace(UNBOUNDED, None))


def _told() -> Any:
    """The outcome where a notice gave one; more branches can follow."""
    verdict = pl.col("verdict")
    return (
        pl.when(verdict >= Verdict.WON).then(pl.lit("won"))
        .when(verdict == Verdict.OUTBID).then(pl.lit("outbid"))
        .when(verdict == Verdict.VOID).then(pl.lit("void"))
    )  # fmt: skip


def _winnings() -> dict[str, pl.Expr]:
    won = (pl.col("verdict") >= Verdict.WON).fill_null(False)
    return {"won": won, "paid_micros": pl.when(won).then(pl.coalesce("cleared_micros", "bid_micros"))}


def label(decisions: pl.DataFrame, kinds: Sequence[Kind], gaps: Sequence[tuple[float, float]]) -> pl.DataFrame:
    first, last = decisions["time"].to_numpy().min(initial=np.inf), decisions["closes"].to_numpy().max(initial=0)
    overlaps = [
        (pl.col("time") < end) & (pl.col("closes") > start) for start, end in gaps if first < end and last > start
    ]
    in_outage = IS_OURS & pl.any_horizontal(False, *overlaps)
    unheard = IS_OURS & (is_suspect(kinds) | (pl.col("time") < _by_kind(kinds, "resumed")) | _is_in_a_hush(kinds))
    inferred = (
        _told()
        .when(~IS_OURS).then(pl.lit("unreported"))
        .when(in_outage).then(pl.lit("outage"))
        .when(unheard).then(pl.lit("unheard"))
        .otherwise(pl.lit("silent"))
    )  # fmt: skip
    is_test = pl.col("flags") & tokens.TEST != 0
    second_price = (pl.col("mode") == Mode.VALUE) & (pl.col("verdict") >= Verdict.WON)
    answered = (IS_OURS & pl.col("verdict").is_not_null()).cum_sum().over("kind")
    labelled = decisions.with_columns(answered_before=answered).with_columns(
        **_winnings(),
        outcome=pl.when(is_test | (pl.col("mode") == Mode.FIXED)).then(pl.lit("void")).otherwise(inferred),
        in_outage=in_outage | unheard,
        test=is_test,
        decided_price_micros="price_micros",
        price_micros=pl.coalesce("bid_micros", "price_micros"),
        to_beat_micros=pl.coalesce("to_beat_micros", pl.when(second_price).then("cleared_micros")),
        clicked=pl.col("clicked").fill_null(False),
    )
    return with_intervals(labelled)


def correct(strays: Sequence[Outcome]) -> pl.DataFrame:
    """News of archived decisions: late wins and bills, and whatever `/v1/outcomes` reports late.

    Repeats are kept, because the first delivery may have reached the ledger and no further.
    """
    frame = summarize([o for o in strays if o.verdict >= Verdict.WON or not o.campaign])
    frame = frame.with_columns(**_winnings(), outcome=_told(), price_micros="bid_micros")
    relabels = pl.col("first") | (pl.col("verdict") != Verdict.BILLED)
    columns = ("id", "outcome", "won", "price_micros", "paid_micros", "low_micros", "high_micros")
    return with_intervals(frame).select(*columns, billed_late="billed", relabels=relabels)
