"""Joined decisions as Parquet, partitioned by day, with a second table of outcomes that came late.

A file is staged first and moves into the archive once Redis has recorded the join that made it,
so a row is archived once whatever stops in between.
"""

import io
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from datetime import date
from pathlib import Path

import polars as pl

from bidshade.errors import InputError
from bidshade.store.files import sync, write_durably

VERSION = 2
_ADDED_COLUMNS = {"decisions": {"decision_id": pl.UInt64}, "corrections": {}}
"""Since version 1. They are null in older rows."""
DECISIONS, CORRECTIONS = "decisions", "corrections"
DECISION_FILES = f"{DECISIONS}/date=*/*.parquet"
CORRECTABLE = ("silent", "outbid", "unreported")
"""The outcomes that a late one replaces. Labelling the late wins of an outage, say, would skew the sample."""


class Archive:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "archive"
        self._staging = data_dir / "staging"
        self._staging.mkdir(parents=True, exist_ok=True)

    def stage(self, name: str, table: str, frame: pl.DataFrame) -> None:
        frame = frame.with_columns(format_version=pl.lit(VERSION, pl.Int16))
        for (day,), rows in frame.group_by(pl.col("time").dt.date().alias("date")):
            buffer = io.BytesIO()
            rows.write_parquet(buffer, compression_level=1)
            write_durably(self._staging / f"{name}.{table}.{day}", buffer.getvalue(), 0o640)

    def staged(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in self._staging.glob("[!.]*"):
            files[file.name.partition(".")[0]].append(file)
        return files

    def admit(self, file: Path) -> None:
        name, table, day = file.name.split(".")
        folder = self._folder / table / f"date={day}"
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # Another worker on this disk came first.
            file.rename(folder / f"{name}.parquet")
        sync(folder)

    def discard_abandoned(self) -> None:
        """Call it once all committed files are admitted. What is left belongs to a join that was done again."""
        for file in self._staging.iterdir():
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < time.time() - 86400:
                    file.unlink()

    def delete_before(self, first_kept: date) -> None:
        for folder in self._folder.glob("*/date=*"):
            if folder.name < f"date={first_kept}":
                shutil.rmtree(folder, ignore_errors=True)


def _scan(folder: Path, table: str) -> pl.LazyFrame | None:
    files = sorted(folder.glob(f"{table}/date=*/*.parquet"))
    if not files:
        return None
    schema = pl.read_parquet_schema(files[0]) | _ADDED_COLUMNS[table]
    frame = pl.scan_parquet(
        files, schema=schema, missing_columns="insert", extra_columns="ignore", hive_partitioning=False, glob=False
    )
    newest = frame.select(pl.col("format_version").max()).collect().item()
    if newest > VERSION:
        raise InputError(f"{folder} has format version {newest}, and this bidshade reads {VERSION}; upgrade it")
    return frame


def scan(folder: Path) -> pl.LazyFrame:
    """Every decision in `<data-dir>/archive`, with its late outcome applied."""
    decisions = _scan(folder, DECISIONS)
    corrections = _scan(folder, CORRECTIONS)
    if decisions is None:
        raise InputError(f"{folder} holds no archived decisions")
    if corrections is None:
        return decisions
    by_id = corrections.sort("time").group_by("id")
    labels = ("outcome", "price_micros", "low_micros", "high_micros")
    late = by_id.agg(
        pl.col(*labels, "won", "paid_micros").first().name.prefix("late_"),
        late_bill=pl.col("paid_micros").filter("billed_late").first(),
    )
    applies = pl.col("late_outcome").is_not_null() & pl.col("outcome").is_in(CORRECTABLE)
    return (
        decisions.join(late, on="id", how="left", maintain_order="left")
        .with_columns(
            **{name: pl.when(applies).then(f"late_{name}").otherwise(name) for name in labels},
            won=pl.col("won") | pl.col("late_won").fill_null(False),
            paid_micros=pl.coalesce("late_bill", "paid_micros", "late_paid_micros"),
        )
        .drop(pl.selectors.starts_with("late_"))
    )
