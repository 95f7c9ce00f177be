"""What one join hands to the round's learner, through Redis, so that any worker can lead."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import msgpack
from numpy.typing import NDArray

from bidshade.ad_choice.clicks import AdEvents, page_key
from bidshade.auction.labels import UNBOUNDED, Micros
from bidshade.campaigns.campaign import stable_key
from bidshade.errors import InputError
from bidshade.shading.rows import Rows
from bidshade.store.archive import CORRECTABLE
from bidshade.store.events import Outcome
from bidshade.worker.labels import IS_LABELLED

VERSION = 1
ROWS_A_ROUND = 1_000_000
"""A larger round is learned from a weighted sample of about this size."""

_AD_EVENTS = pl.Schema(
    {
        "page": pl.UInt32,
        "ad": pl.UInt64,
        "campaign": pl.UInt64,
        "arm": pl.UInt8,
        "arm_probability": pl.Float32,
        "shown": pl.UInt32,
        "clicked": pl.UInt32,
    }
)
_FINAL = pl.lit(1 << 63, pl.UInt64)
"""Added to an id, it makes one that no correction names."""
_HIGH = pl.col("high_micros").fill_null(UNBOUNDED)


class Corrections(NamedTuple):
    """New labels for rows of earlier rounds."""

    ids: NDArray[np.uint64]
    low: Micros
    high: Micros


class TrainingBatch(NamedTuple):
    rows: Rows
    corrections: Corrections
    ad_events: AdEvents


def ad_events(decisions: pl.DataFrame, strays: Sequence[Outcome]) -> pl.DataFrame:
    """Impressions whose win came in time, with their clicks, and clicks that came later."""
    counted = (
        decisions.filter(pl.col("is_ours") & pl.col("shown"))
        .group_by("page", "campaign", "creative", "arm", "arm_probability", maintain_order=True)
        .agg(shown=pl.len(), clicked=pl.col("clicked").sum())
    )
    page_keys = {page: page_key(page) for page in set(counted["page"])}
    ad_keys = {ad: stable_key(*ad) for ad in set(counted["campaign", "creative"].rows())}
    campaign_keys = {campaign: stable_key(campaign) for campaign, _ in ad_keys}
    rows = [
        (page_keys[page], ad_keys[campaign, creative], campaign_keys[campaign], arm, arm_probability, shown, clicked)
        for page, campaign, creative, arm, arm_probability, shown, clicked in counted.iter_rows()
    ]
    for stray in strays:
        click = stray.click
        if click and stray.late and stray.first and stray.campaign:
            rows.append((click.page, click.ad, stray.campaign, click.arm, click.arm_probability, 0, 1))
    return pl.DataFrame(rows, _AD_EVENTS, orient="row")


def _sample(decisions: pl.DataFrame, most_rows: int) -> pl.DataFrame:
    """Labelled and unlabelled rows are sampled apart, so that scarce labels are all kept."""
    # In an outage the wins are known and the losses are not, which would skew the sample.
    is_trusted = ~pl.col("in_outage")
    is_correctable = pl.col("outcome").is_in(CORRECTABLE) & is_trusted
    chance = (most_rows / pl.len().over("labelled")).clip(upper_bound=1)
    draw = pl.col("id").hash() / 2**64
    return (
        decisions.lazy()
        .filter(~pl.col("test"))
        .with_columns(labelled=IS_LABELLED & is_trusted)
        .with_columns(weight=(1 / chance).cast(pl.Float32))
        .filter(draw * pl.col("weight") <= 1)
        .select(
            pl.col("id").cast(pl.UInt64) + pl.when(is_correctable).then(0).otherwise(_FINAL),
            pl.col("features", "paced_value_micros", "floor_micros", "price_micros"),
            pl.when("labelled").then("low_micros").otherwise(0),
            pl.when("labelled").then(_HIGH).otherwise(UNBOUNDED),
            pl.col("weight", "time"),
        )
        .collect()
    )


def write(decisions: pl.DataFrame, corrections: pl.DataFrame, ads: pl.DataFrame, most_rows: int) -> bytes:
    relabelled = corrections.filter("relabels").select(pl.col("id").cast(pl.UInt64), "low_micros", _HIGH)
    frames = (_sample(decisions, most_rows), relabelled, ads)
    return msgpack.encode([VERSION, *(frame.write_ipc_stream(None, compression="zstd").getvalue() for frame in frames)])


def _frames(batch: bytes) -> list[pl.DataFrame]:
    version, *frames = msgpack.decode(batch)
    if version != VERSION:
        raise InputError(
            f"a training batch has format version {version}, and this bidshade reads {VERSION}; upgrade it"
        )
    return [pl.read_ipc_stream(io.BytesIO(frame)) for frame in frames]


def _rows(sample: pl.DataFrame) -> Rows:
    return Rows(
        ids=sample["id"].to_numpy(),
        features=sample["features"].to_numpy(),
        value=sample["paced_value_micros"].to_numpy(),
        floor=sample["floor_micros"].to_numpy(),
        price=sample["price_micros"].to_numpy(),
        low=sample["low_micros"].to_numpy(),
        high=sample["high_micros"].to_numpy(),
        weight=sample["weight"].to_numpy(),
    )


def read(batches: Sequence[bytes]) -> TrainingBatch:
    """One or more batches as one, with its rows in time order."""
    samples, corrections, ads = zip(*map(_frames, batches), strict=True)
    corrected = pl.concat(corrections).unique("id", keep="last", maintain_order=True)
    if len(corrected):
        samples = tuple(sample.update(corrected, on="id") for sample in samples)
    times = np.concatenate([sample["time"].to_numpy() for sample in samples])
    return TrainingBatch(
        rows=Rows.concat([_rows(sample) for sample in samples]).take(np.argsort(times, kind="stable")),
        corrections=Corrections(*(column.to_numpy() for column in corrected)),
        ad_events=AdEvents(**{column.name: column.to_numpy() for column in pl.concat(ads)}),
    )
