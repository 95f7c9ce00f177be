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

_FINEST_STEP_MICROS = 100
_MAX_REPEATED_SHARE = 0.6


@dataclass
class Reading:
    """What was made of the files, for the user to check. The dicts are sets that keep their order."""

    bad: BadRows = field(default_factory=BadRows)
    repeated: int = 0
    """Rows left out because an earlier one has their id."""
    unpriced: int = 0
    """Rows left out of a replay because their price to beat is unknown."""
    roles: dict[str, None] = field(default_factory=dict)
    features: dict[str, None] = field(default_factory=dict)
    unused: dict[str, None] = field(default_factory=dict)

    def __add__(self, other: "Reading") -> "Reading":
        bad = BadRows(count=self.bad.count, examples=self.bad.examples)
        bad.add(other.bad.count, other.bad.examples)
        return Reading(
            bad=bad,
            repeated=self.repeated + other.repeated,
            unpriced=self.unpriced + other.unpriced,
            roles=self.roles | other.roles,
            features=self.features | other.features,
            unused=self.unused | other.unused,
        )

    def notes(self) -> list[str]:
        notes = []
        if self.roles:
            notes.append(f"Columns: {', '.join(self.roles)}")
        if self.features:
            notes.append(f"Features: {', '.join(self.features)}")
        if self.unused:
            notes.append(f"Columns not used (--feature adds one): {', '.join(self.unused)}")
        if self.repeated:
            notes.append(f"Rows left out for a repeated id: {self.repeated:,}")
        if self.unpriced:
            notes.append(f"Rows left out because their price to beat was not reported: {self.unpriced:,}")
        if self.bad.count:
            notes.append(str(self.bad))
        return notes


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

    def check_for_training(self, min_labels: int) -> int:
        """The number of labelled rows, if they can teach a win curve."""
        labelled = int(is_labelled(self.rows.low, self.rows.high).sum())
        if labelled < min_labels:
            raise InputError(f"training needs {min_labels} rows with an outcome, and the log has {labelled}")
        has_losses = (self.rows.low > 0).any()
        has_wins = (self.rows.high < UNBOUNDED).any()
        if not (has_losses and has_wins):
            outcome = "lost" if has_losses else "won"
            which_bids = "no bid" if has_losses else "every bid"
            raise InputError(
                f"every bid in the log {outcome}, which would teach that {which_bids} wins. "
                "Give the log of all bids, won and lost, or a min_to_win column"
            )
        return labelled


@dataclass
class _Merged:
    """The usable rows of several files, in time order."""

    arrays: Arrays
    reading: Reading
    frame: pl.DataFrame | None


def _tables(source: Source, options: LogOptions, bad: BadRows) -> Iterator[Table]:
    if isinstance(source, pl.DataFrame):
        return frame_blocks(source.lazy(), _name(source), bad)
    if source.is_dir():
        return frame_blocks(archive.scan(source), str(source), bad)
    return read_blocks(source, options.header_names(), bad, ipinyou.names_without_header)


def _name(source: Source) -> str:
    return "the table" if isinstance(source, pl.DataFrame) else str(source)


def _order(key: NDArray[np.uint64], time: NDArray[np.int64], usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The usable rows by time, with the earliest of each id. If a file has no times, the order given stands."""
    order = np.arange(len(key)) if (time == blocks.NO_TIME).any() else np.argsort(time, kind="stable")
    order = order[usable[order]]
    key = key[order]
    # A stable sort puts the rows of each id together, the earliest first.
    by_key = np.argsort(key, kind="stable")
    key = key[by_key]
    repeats_previous = (key[1:] == key[:-1]) & (key[1:] != blocks.NO_ID)
    return np.delete(order, by_key[1:][repeats_previous])


def _own_columns(table: Table, block: blocks.Block) -> pl.DataFrame:
    """The file's columns without those that the reader added, and the time as it was read."""
    time = pl.Series("time", block.arrays["time"]).replace(blocks.NO_TIME, None).cast(pl.Datetime("us"))
    return table.frame.select(pl.exclude("^#.*$")).with_columns(time)


def _read(sources: Sequence[Source], options: LogOptions, *, for_replay: bool, keep_frame: bool = False) -> _Merged:
    if not sources:
        raise InputError("no log was given")
    reading = Reading()
    parts = []
    frames = []
    for source in sources:
        bad = BadRows()
        rows = 0
        for table in _tables(source, options, bad):
            to_block = blocks.from_archive if blocks.is_archive(table) else blocks.from_table
            block = to_block(table, options, for_replay=for_replay)
            parts.append(block.arrays)
            rows += len(table.frame)
            reading.roles |= dict.fromkeys(f"{role}={column}" for role, column in block.roles.items())
            reading.features |= dict.fromkeys(block.features)
            if not ipinyou.is_ipinyou(table):
                reading.unused |= dict.fromkeys(block.unused)
            if keep_frame:
                frames.append(_own_columns(table, block))
        bad.check(rows, _name(source))
        reading.bad.add(bad.count, bad.examples)

    # One column at a time, freeing its blocks: the log is never held twice.
    def column(name: str) -> NDArray[Any]:
        return stack([part.pop(name) for part in parts])

    usable = np.concatenate([part["to_beat" if for_replay else "low"] != UNKNOWN for part in parts])
    names = ", ".join(map(_name, sources))
    known = int(usable.sum())
    reading.unpriced = len(usable) - known
    if reading.unpriced > known:
        raise InputError(
            f"{names}: a replay needs the price that each bid had to beat, and only {known:,} of {len(usable):,} "
            "rows have it. It is known when the exchange reports the minimum bid to win. "
            "`bidshade train` also learns from won and lost alone"
        )
    order = _order(column("key"), column("time"), usable)
    reading.repeated = known - len(order)
    if reading.repeated > _MAX_REPEATED_SHARE * known:
        raise InputError(f"{names}: most ids repeat. Name a column that differs for each auction with --column id=NAME")
    arrays = {name: column(name)[order] for name in list(parts[0])}
    arrays["ids"] = np.arange(len(order), dtype=np.uint64)
    frame = pl.concat(frames, how="diagonal_relaxed")[order] if frames else None
    return _Merged(arrays=arrays, reading=reading, frame=frame)


def price_step(prices: NDArray[np.int64]) -> int:
    """The largest of 1, 0.1, ... 0.0001 CPM that divides all the prices."""
    common_divisor = int(np.gcd.reduce(prices))
    step = MICROS
    while step > _FINEST_STEP_MICROS and common_divisor % step:
        step //= 10
    return step


def read_auctions(sources: Sequence[Source], options: LogOptions | None = None, *, frame: bool = False) -> AuctionLog:
    """Logs that hold the price to beat, for a replay."""
    log = _read(sources, options or LogOptions(), for_replay=True, keep_frame=frame)
    return AuctionLog(
        auctions=Auctions(**log.arrays),
        step_micros=price_step(log.arrays["to_beat"]),
        reading=log.reading,
        frame=log.frame,
    )


def _unrelated_values(prices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Stand-ins for a log with no values: from 1 to 16 times its median price, whatever the row.

    The model reads the value, and assumes that prices rise with it until shown otherwise. A value made from
    the row's own bid would give away the outcome, and a constant would leave that assumption standing.
    """
    spread = np.random.default_rng(0).uniform(0, 4, len(prices))
    return (np.median(prices) * 2**spread).astype(np.int64) + 1


def read_rows(sources: Sequence[Source], options: LogOptions | None = None) -> RowLog:
    """Logs to train on: with the price to beat, or a bid and whether it won, or some of each."""
    log = _read(sources, options or LogOptions(), for_replay=False)
    values = log.arrays["value"]
    missing = values == UNKNOWN
    if missing.any():
        values[missing] = _unrelated_values(log.arrays["price"][missing])
    rows = Rows(**log.arrays, weight=np.ones(len(values), np.float32))
    return RowLog(rows=rows, reading=log.reading)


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
