"""What one join hands to the round's learner, through Redis, so that any worker can lead."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import msgpack

from bidshade.ad_choice.clicks import AdEvents, page_key
from bidshade.auction.labels import UNBOUNDED, Micros
from bidshade.campaigns.campaign import stable_key
from bidshade.errors import InputError
from bidshade.shading.rows import Rows
from bidshade.store.archive import CORRECTABLE
from bidshade.store.events import Outcome
from bidshade.worker.join import IS_LABELLED, IS_OURS

VERSION = 1
ROWS_A_ROUND = 1_000_000
"""A larger round is learned from a weighted sample of about this size."""

_AD_KEYS = {"page": pl.UInt32, "ad": pl.UInt64, "campaign": pl.UInt64, "arm": pl.UInt8, "arm_probability": pl.Float32}
_AD_EVENTS = pl.Schema({**_AD_KEYS, "shown": pl.UInt32, "clicked": pl.UInt32})
_FINAL = pl.lit(1 << 63, pl.UInt64)  # Makes an id that no correction names.
_HIGH = pl.col("high_micros").fill_null(UNBOUNDED)


class Lessons(NamedTuple):
    rows: Rows
    corrections: tuple["np.typing.NDArray[np.uint64]", Micros, Micros]
    ads: AdEvents


def _sample(decisions: pl.DataFrame, most: int) -> pl.DataFrame:
    """Labelled and unlabelled rows are sampled apart, so that scarce labels are all kept."""
    # In an outage the wins are known and the losses are not, which would skew the sample.
    usable = decisions.filter(~pl.col("test")).with_columns(labelled=IS_LABELLED & ~pl.col("in_outage"))
    correctable = pl.col("outcome").is_in(CORRECTABLE) & ~pl.col("in_outage")
    chance = (most / pl.len().over("labelled")).clip(upper_bound=1)
    return (
        usable.with_columns(weight=(1 / chance).cast(pl.Float32))
        .filter(pl.col("id").hash() / 2**64 * pl.col("weight") <= 1)
        .select(
            pl.col("id").cast(pl.UInt64) + pl.when(correctable).then(0).otherwise(_FINAL),
            "features", "paced_value_micros", "floor_micros", "price_micros",
            pl.when("labelled").then("low_micros").otherwise(0).alias("low_micros"),
            pl.when("labelled").then(_HIGH).otherwise(UNBOUNDED),
            "weight", "time",
        )
    )  # fmt: skip


def ad_events(decisions: pl.DataFrame, strays: Sequence[Outcome]) -> pl.DataFrame:
    """Impressions whose win came in time, with their clicks, and clicks that came later."""
    counted = (
        decisions.filter(IS_OURS & pl.col("shown"))
        .group_by("page", "campaign", "creative", "arm", "arm_probability")
        .agg(shown=pl.len(), clicked=pl.col("clicked").sum())
    )
    pages = {page: page_key(page) for page in counted["page"].unique()}
    ads = {pair: (stable_key(*pair), stable_key(pair[0])) for pair in counted["campaign", "creative"].unique().rows()}
    rows = [(pages[page], *ads[campaign, creative], *rest) for page, campaign, creative, *rest in counted.iter_rows()]
    rows += [
        (click.page, click.ad, stray.campaign, click.arm, click.arm_probability, 0, 1)
        for stray in strays
        if (click := stray.click) and stray.late and stray.first and stray.campaign
    ]
    return pl.DataFrame(rows, _AD_EVENTS, orient="row")


def write(decisions: pl.DataFrame, corrections: pl.DataFrame, ads: pl.DataFrame, most_rows: int) -> bytes:
    relabelled = corrections.filter("relabels").select(pl.col("id").cast(pl.UInt64), "low_micros", _HIGH)
    frames = (_sample(decisions, most_rows), relabelled, ads)
    return msgpack.encode([VERSION, *(frame.write_ipc_stream(None, compression="zstd").getvalue() for frame in frames)])


def read(lessons: Sequence[bytes]) -> Lessons | None:
    if not lessons:
        return None
    parts = []
    for lesson in lessons:
        version, *frames = msgpack.decode(lesson)
        if version != VERSION:
            raise InputError(f"a lesson has format version {version}, and this bidshade reads {VERSION}; upgrade it")
        parts.append([pl.read_ipc_stream(io.BytesIO(frame)) for frame in frames])
    samples, corrections, ads = zip(*parts, strict=True)
    corrected = pl.concat(corrections).unique("id", keep="last")
    samples = tuple(sample.update(corrected, on="id") for sample in samples)  # The learner corrects earlier rounds'.
    rows = Rows.concat([Rows(*(column.to_numpy() for column in sample.drop("time"))) for sample in samples])
    order = np.argsort(np.concatenate([sample["time"].to_numpy() for sample in samples]), kind="stable")
    ids, low, high = (column.to_numpy() for column in corrected)
    return Lessons(rows.take(order), (ids, low, high), AdEvents(**{c.name: c.to_numpy() for c in pl.concat(ads)}))
