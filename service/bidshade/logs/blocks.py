"""From a block of a table or of the archive to arrays of micros and feature ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bidshade.auction.labels import UNBOUNDED, UNKNOWN, intervals
from bidshade.auction.money import MAX_CPM, MICROS, to_micros
from bidshade.errors import InputError
from bidshade.logs import cells, features
from bidshade.logs.options import PRICES, ROLES, LogOptions
from bidshade.logs.table import LINE, Table
from bidshade.shading.rows import Requests
from bidshade.store import archive

NO_TIME = np.iinfo(np.int64).min
NO_ID = 0


@dataclass
class Block:
    arrays: dict[str, NDArray[Any]]
    """`key`, `time`, `features`, `value` and `floor`; then `to_beat`, or `price`, `low` and `high`."""
    roles: dict[str, str] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


def _micros(table: Table, column: str) -> pl.Series:
    price = cells.numbers(table, column) * (1 if column.endswith("micros") else MICROS)
    return price.round().set(~price.is_between(0, MAX_CPM * MICROS).fill_null(False), None).cast(pl.Int64)


def _needed(table: Table, roles: dict[str, str], options: LogOptions, priced: bool) -> set[str]:
    """The roles that every row must fill. Raises if the table lacks one."""
    censored = not priced and ("min_to_win" not in roles or {"bid", "won"} <= roles.keys())
    needed = ["bid", "won"] if censored else ["min_to_win"]
    if options.value is None and (priced or "value" in roles):
        needed.append("value")
    advice = {
        "min_to_win": "A replay needs the price that a bid had to beat. Name it with --column min_to_win=NAME",
        "value": "Name what an impression is worth with --column value=NAME, or give one CPM for all with --value",
    }
    for role in needed:
        if role not in roles:
            either = "Name the columns with --column bid=NAME --column won=NAME, or with --column min_to_win=NAME"
            table.require(*ROLES[role], advice=advice.get(role, either))
            raise InputError(f"{table.source}: one column cannot have two roles. {advice.get(role, either)}")
    return {*needed, "time"}


def _convert(table: Table, roles: dict[str, str], needed: set[str]) -> None:
    """Add a typed column `#role` for each role, and reject the rows where it cannot be read."""
    for role, column in roles.items():
        if role in PRICES:
            read, reason = _micros(table, column), f"is not a price from 0 to {MAX_CPM:,} CPM"
        elif role == "won":
            read, reason = cells.flags(table, column), "is not won or lost (1 or 0)"
        elif role == "time":
            read, reason = cells.times(table, column), "is not a time"
        else:
            continue
        table.frame = table.frame.with_columns(read.alias(f"#{role}"))
        if read.has_nulls():
            empty = table.frame[column].cast(pl.String).is_in(["NA", "-"]).fill_null(True)
            table.reject(read.is_null() if role in needed else read.is_null() & ~empty, column, reason)


def _reject_total(table: Table) -> None:
    """A spreadsheet's last row may be the sum of the others."""
    column = table.columns[0]
    if len(table.frame) and str(table.frame[column][-1]).lower().rstrip("s:") in ("total", "grand total", "sum"):
        table.reject(table.frame[LINE] == table.frame[LINE][-1], column, "marks a total, not an auction")


def _refuse_price_paid(table: Table, roles: dict[str, str]) -> None:
    """A first-price winner pays its bid, which says only that the price to beat was lower."""
    to_beat, bid = (_micros(table, roles[role]) for role in ("min_to_win", "bid"))
    if (to_beat == bid).sum() > 10 * (1 + ((to_beat < bid) & (to_beat > 0)).sum()):
        raise InputError(
            f"{table.source}: {roles['min_to_win']!r} equals {roles['bid']!r} in nearly every win, so it is the price "
            "paid and not the price to beat. Rename or remove that column"
        )


def _filled(table: Table, role: str, default: int) -> NDArray[np.int64]:
    if f"#{role}" not in table.frame:
        return np.full(len(table.frame), default, np.int64)
    return table.frame[f"#{role}"].cast(pl.Int64).fill_null(default).to_numpy()


def _request_arrays(table: Table, options: LogOptions, chosen: dict[str, tuple[str, ...]]) -> dict[str, NDArray[Any]]:
    return {
        "features": features.encode(table, chosen),
        "value": _filled(table, "value", to_micros(options.value) if options.value else UNKNOWN),
        "floor": _filled(table, "floor", 0),
    }


def from_table(table: Table, options: LogOptions, priced: bool) -> Block:
    """With `priced`, every row needs its price to beat; otherwise a bid and its outcome will do."""
    roles = options.roles(table)
    needed = _needed(table, roles, options, priced)
    chosen = features.choose(table, roles, options.features)
    used = {*roles.values(), *(column for columns in chosen.values() for column in columns)}
    unused = [column for column in table.columns if column not in used]
    if {"min_to_win", "bid"} <= roles.keys():
        _refuse_price_paid(table, roles)
    if priced:
        roles = {role: column for role, column in roles.items() if role not in ("bid", "won")}
    _reject_total(table)
    _convert(table, roles, needed)

    ids = (
        table.frame[roles["id"]].cast(pl.String)
        if "id" in roles
        else pl.Series(dtype=pl.String).clear(len(table.frame))
    )
    arrays = _request_arrays(table, options, chosen)
    arrays |= {"key": ids.hash().set(ids.is_null(), NO_ID).to_numpy(), "time": _filled(table, "time", NO_TIME)}
    to_beat = _filled(table, "min_to_win", UNKNOWN)
    if priced:
        arrays["to_beat"] = to_beat
    else:
        bid = _filled(table, "bid", UNKNOWN)
        arrays["price"] = price = np.where(bid == UNKNOWN, to_beat, bid)
        won = _filled(table, "won", 0) > 0 if "won" in needed else price > to_beat
        arrays["low"], arrays["high"] = intervals(price, won, ~won, to_beat)
    return Block(arrays, roles, list(chosen), unused)


def requests_of(table: Table, options: LogOptions, known_features: Sequence[str]) -> Requests:
    """Requests in the layout of the log that `options` described, or under the usual names.

    A feature that is left out is unknown. A request's own value comes before the log's constant.
    """
    options = LogOptions(
        {role: column for role, column in options.columns.items() if table.find(column)},
        None if table.find(*ROLES["value"]) else options.value,
        [name for name in (*known_features, *options.features) if table.find(name.rpartition("=")[2])],
    )
    roles = {role: column for role, column in options.roles(table).items() if role in ("value", "floor", "time")}
    if "value" not in roles and options.value is None:
        table.require("value")
    chosen = features.choose(table, roles, options.features)
    _convert(table, roles, {"value"})
    return Requests(np.zeros(len(table.frame), np.uint64), **_request_arrays(table, options, chosen))


def is_archive(table: Table) -> bool:
    return {"features", "value_micros", "low_micros", "high_micros"} <= set(table.columns)


def from_archive(table: Table, options: LogOptions, priced: bool) -> Block:
    """With `priced`, rows whose price to beat was not reported get `UNKNOWN`."""
    frame = table.frame
    if frame["features"].dtype != pl.List(pl.UInt32):
        raise InputError(f"{table.source}: an export is read back only as Parquet")
    if "format_version" in frame and (frame["format_version"] > archive.VERSION).any():
        raise InputError(f"{table.source}: written in a newer format than this bidshade reads; upgrade it")
    low, high = frame["low_micros"].fill_null(0).to_numpy(), frame["high_micros"].fill_null(UNBOUNDED).to_numpy()
    bags = frame["features"].list
    width = max(1, bags.len().to_numpy().max(initial=0))
    arrays = {
        "key": frame["id"].to_numpy(),
        "time": cells.times(table, "time").cast(pl.Int64).to_numpy(),
        "features": np.column_stack([bags.get(i, null_on_oob=True).fill_null(0).to_numpy() for i in range(width)]),
        "value": np.full(len(low), to_micros(options.value)) if options.value else frame["value_micros"].to_numpy(),
        "floor": frame["floor_micros"].to_numpy(),
    }
    if priced:
        return Block(arrays | {"to_beat": np.where(high == low + 1, low, UNKNOWN)})
    return Block(arrays | {"price": frame["price_micros"].to_numpy(), "low": low, "high": high})
