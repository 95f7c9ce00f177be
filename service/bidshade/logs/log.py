"""Whole logs: several files as one, in time order, with each id once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidshade.auction.labels import UNBOUNDED, UNKNOWN, is_labelled
from bidshade.auction.money import MICROS
from bidshade.errors import InputError
from bidshade.logs import blocks, ipinyou
from bidshade.logs.options import LogOptions
from bidshade.logs.table import BadRows, Table
from bidshade.logs.tables import frame_blocks, read_blocks
from bidshade.shading.rows import Auctions, Requests, Rows, stack
from bidshade.store import archive

Source = Path | pl.DataFrame
Arrays = dict[str, NDArray[Any]]

_FINEST_STEP = 100
_MOST_REPEATED = 0.6


@dataclass
class Reading:
    """What was made of the files, for the user to check."""

    bad: BadRows = field(default_factory=BadRows)
    repeated: int = 0
    unpriced: int = 0
    roles: dict[str, None] = field(default_factory=dict)
    features: dict[str, None] = field(default_factory=dict)
    unused: dict[str, None] = field(default_factory=dict)

    def __add__(self, other: "Reading") -> "Reading":
        bad = BadRows(self.bad.count, self.bad.examples)
        bad.add(other.bad.count, other.bad.examples)
        repeated, unpriced = self.repeated + other.repeated, self.unpriced + other.unpriced
        names = self.roles | other.roles, self.features | other.features, self.unused | other.unused
        return Reading(bad, repeated, unpriced, *names)

    def notes(self) -> list[str]:
        notes = {
            f"Columns: {', '.join(self.roles)}": self.roles,
            f"Features: {', '.join(self.features)}": self.features,
            f"Columns not used (--feature adds one): {', '.join(self.unused)}": self.unused,
            f"Rows left out for a repeated id: {self.repeated:,}": self.repeated,
            f"Rows left out because their price to beat was not reported: {self.unpriced:,}": self.unpriced,
            str(self.bad): self.bad.count,
        }
        return [note for note, applies in notes.items() if applies]


@dataclass
class AuctionLog:
    auctions: Auctions
    step_micros: int
    """The unit that the log's prices come in, and so the unit of a replayed bid."""
    reading: Reading
    frame: pl.DataFrame | None
    """The files' own columns and `time`, row for row with `auctions`; only on request."""


@dataclass
class RowLog:
    rows: Rows
    reading: Reading

    def check_for_training(self, least: int) -> int:
        """The number of labelled rows, if they can teach a win curve."""
        low, high = self.rows.low, self.rows.high
        if (labelled := int(is_labelled(low, high).sum())) < least:
            raise InputError(f"training needs {least} rows with an outcome, and the log has {labelled}")
        if not (low > 0).any() or not (high < UNBOUNDED).any():
            kind, lesson = ("lost", "no bid") if low.any() else ("won", "every bid")
            raise InputError(
                f"every bid in the log {kind}, which would teach that {lesson} wins. "
                "Give the log of all bids, won and lost, or a min_to_win column"
            )
        return labelled


def _tables(source: Source, options: LogOptions, bad: BadRows) -> Iterator[Table]:
    if isinstance(source, pl.DataFrame):
        return frame_blocks(source.lazy(), "the table", bad)
    if source.is_dir():
        return frame_blocks(archive.scan(source), str(source), bad)
    return read_blocks(source, options.expected(), bad, ipinyou.headless)


def _name(source: Source) -> str:
    return "the table" if isinstance(source, pl.DataFrame) else str(source)


def _order(key: NDArray[np.uint64], time: NDArray[np.int64], usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The usable rows by time, with the earliest of each id. If a file has no times, the order given stands."""
    order = np.arange(len(key)) if (time == blocks.NO_TIME).any() else np.argsort(time, kind="stable")
    order = order[usable[order]]
    key = key[order]
    by_key = np.argsort(key, kind="stable")
    key = key[by_key]
    return np.delete(order, by_key[1:][(key[1:] == key[:-1]) & (key[1:] != blocks.NO_ID)])


def _read(
    sources: Sequence[Source], options: LogOptions, priced: bool, frames: list[pl.DataFrame] | None = None
) -> tuple[Arrays, NDArray[np.intp], Reading]:
    if not sources:
        raise InputError("no log was given")
    reading, parts = Reading(), []
    for source in sources:
        bad, rows = BadRows(), 0
        for table in _tables(source, options, bad):
            block = (blocks.from_archive if blocks.is_archive(table) else blocks.from_table)(table, options, priced)
            parts.append(block.arrays)
            rows += len(table.frame)
            reading.roles |= dict.fromkeys(f"{role}={column}" for role, column in block.roles.items())
            reading.features |= dict.fromkeys(block.features)
            reading.unused |= {} if ipinyou.is_ipinyou(table) else dict.fromkeys(block.unused)
            if frames is not None:
                time = pl.Series("time", block.arrays["time"]).replace(blocks.NO_TIME, None).cast(pl.Datetime("us"))
                frames.append(table.frame.select(pl.exclude("^#.*$")).with_columns(time))
        bad.check(rows, _name(source))
        reading.bad.add(bad.count, bad.examples)

    # One column at a time, freeing its blocks: the log is never held twice.
    def column(name: str) -> NDArray[Any]:
        return stack([part.pop(name) for part in parts])

    usable = np.concatenate([part["to_beat" if priced else "low"] != UNKNOWN for part in parts])
    names, known = ", ".join(map(_name, sources)), int(usable.sum())
    reading.unpriced = len(usable) - known
    if reading.unpriced > known:
        raise InputError(
            f"{names}: a replay needs the price that each bid had to beat, and only {known:,} of {len(usable):,} "
            "rows have it. It is known when the exchange reports the minimum bid to win. "
            "`bidshade train` also learns from won and lost alone"
        )
    order = _order(column("key"), column("time"), usable)
    reading.repeated = known - len(order)
    if reading.repeated > _MOST_REPEATED * known:
        raise InputError(f"{names}: most ids repeat. Name a column that differs for each auction with --column id=NAME")
    arrays = {name: column(name)[order] for name in list(parts[0])}
    return arrays | {"ids": np.arange(len(order), dtype=np.uint64)}, order, reading


def price_step(prices: NDArray[np.int64]) -> int:
    """The largest of 1, 0.1, ... 0.0001 CPM that divides all the prices."""
    step, common = MICROS, int(np.gcd.reduce(prices))
    while step > _FINEST_STEP and common % step:
        step //= 10
    return step


def read_auctions(sources: Sequence[Source], options: LogOptions | None = None, *, frame: bool = False) -> AuctionLog:
    """Logs that hold the price to beat, for a replay."""
    frames: list[pl.DataFrame] | None = [] if frame else None
    arrays, order, reading = _read(sources, options or LogOptions(), True, frames)
    columns = pl.concat(frames, how="diagonal_relaxed")[order] if frames else None
    return AuctionLog(Auctions(**arrays), price_step(arrays["to_beat"]), reading, columns)


def _unrelated_values(prices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Stand-ins for a log with no values: from 1 to 16 times its median price, whatever the row.

    The model reads the value, and assumes that prices rise with it until shown otherwise. A value made from
    the row's own bid would give away the outcome, and a constant would leave that assumption standing.
    """
    spread = np.random.default_rng(0).uniform(0, 4, len(prices))
    return (np.median(prices) * 2**spread).astype(np.int64) + 1


def read_rows(sources: Sequence[Source], options: LogOptions | None = None) -> RowLog:
    """Logs to train on: with the price to beat, or a bid and whether it won, or some of each."""
    arrays, order, reading = _read(sources, options or LogOptions(), False)
    if (missing := arrays["value"] == UNKNOWN).any():
        arrays["value"][missing] = _unrelated_values(arrays["price"][missing])
    rows = Rows(**arrays, weight=np.ones(len(order), np.float32))
    return RowLog(rows, reading)


def read_requests(source: Source, options: LogOptions, known_features: Sequence[str]) -> Requests:
    """Requests to bid on, row for row, so none may be bad. Columns of `known_features` are used unasked."""
    bad = BadRows()
    parts = [blocks.requests_of(table, options, known_features) for table in _tables(source, options, bad)]
    if bad.count:
        raise InputError(bad.examples[0])
    requests = Requests.concat(parts) if parts else Rows.empty()
    if isinstance(source, pl.DataFrame) and len(requests) < len(source):
        raise InputError("the table has an empty row")
    return requests
