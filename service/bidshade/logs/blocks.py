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
from bidshade.logs.options import PRICE_ROLES, ROLES, LogOptions
from bidshade.logs.table import LINE, Table
from bidshade.shading.rows import Requests
from bidshade.store import archive

NO_TIME = np.iinfo(np.int64).min
NO_ID = 0

_ADVICE_BY_ROLE = {
    "min_to_win": "A replay needs the price that a bid had to beat. Name it with --column min_to_win=NAME",
    "value": "Name what an impression is worth with --column value=NAME, or give one CPM for all with --value",
}
_OUTCOME_ADVICE = "Name the columns with --column bid=NAME --column won=NAME, or with --column min_to_win=NAME"


@dataclass
class Block:
    arrays: dict[str, NDArray[Any]]
    """`key`, `time`, `features`, `value` and `floor`; then `to_beat`, or `price`, `low` and `high`."""
    roles: dict[str, str] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


def _micros(table: Table, column: str) -> pl.Series:
    """Null where a cell is not a price in the allowed range."""
    micros_per_unit = 1 if column.endswith("micros") else MICROS
    price = cells.numbers(table, column) * micros_per_unit
    in_range = price.is_between(0, MAX_CPM * MICROS).fill_null(False)
    return price.round().set(~in_range, None).cast(pl.Int64)


def _needed_roles(table: Table, roles: dict[str, str], options: LogOptions, *, for_replay: bool) -> set[str]:
    """The roles that every row must fill. Raises if the table lacks one."""
    has_bid_and_outcome = "bid" in roles and "won" in roles
    needs_price_to_beat = for_replay or ("min_to_win" in roles and not has_bid_and_outcome)
    needed = ["min_to_win"] if needs_price_to_beat else ["bid", "won"]
    if options.value is None and (for_replay or "value" in roles):
        needed.append("value")
    for role in needed:
        if role not in roles:
            advice = _ADVICE_BY_ROLE.get(role, _OUTCOME_ADVICE)
            table.require(*ROLES[role], advice=advice)
            # The usual column exists, so the user must have named it for another role.
            raise InputError(f"{table.source}: one column cannot have two roles. {advice}")
    return {*needed, "time"}


def _convert(table: Table, roles: dict[str, str], needed: set[str]) -> None:
    """Add a typed column `#role` for each role, and reject the rows where it cannot be read."""
    for role, column in roles.items():
        if role in PRICE_ROLES:
            read = _micros(table, column)
            reason = f"is not a price from 0 to {MAX_CPM:,} CPM"
        elif role == "won":
            read = cells.flags(table, column)
            reason = "is not won or lost (1 or 0)"
        elif role == "time":
            read = cells.times(table, column)
            reason = "is not a time"
        else:
            continue
        table.frame = table.frame.with_columns(read.alias(f"#{role}"))
        if read.has_nulls():
            is_bad = read.is_null()
            if role not in needed:
                is_empty = table.frame[column].cast(pl.String).is_in(["NA", "-"]).fill_null(True)
                is_bad &= ~is_empty
            table.reject(is_bad, column, reason)


def _reject_total(table: Table) -> None:
    """A spreadsheet's last row may be the sum of the others."""
    column = table.columns[0]
    if table.frame.is_empty():
        return
    last_label = str(table.frame[column][-1]).lower().rstrip("s:")
    if last_label in ("total", "grand total", "sum"):
        is_last = table.frame[LINE] == table.frame[LINE][-1]
        table.reject(is_last, column, "marks a total, not an auction")


def _refuse_price_paid(table: Table, roles: dict[str, str]) -> None:
    """A first-price winner pays its bid, which says only that the price to beat was lower."""
    to_beat = _micros(table, roles["min_to_win"])
    bid = _micros(table, roles["bid"])
    rows_at_bid = (to_beat == bid).sum()
    rows_below_bid = ((to_beat < bid) & (to_beat > 0)).sum()
    if rows_at_bid > 10 * (1 + rows_below_bid):
        raise InputError(
            f"{table.source}: {roles['min_to_win']!r} equals {roles['bid']!r} in nearly every win, so it is the price "
            "paid and not the price to beat. Rename or remove that column"
        )


def _integers(table: Table, role: str, default: int) -> NDArray[np.int64]:
    """The column that `_convert` made for this role, with `default` wherever there is nothing."""
    if f"#{role}" not in table.frame:
        return np.full(len(table.frame), default, np.int64)
    return table.frame[f"#{role}"].cast(pl.Int64).fill_null(default).to_numpy()


def _request_arrays(table: Table, options: LogOptions, chosen: features.FeatureSources) -> dict[str, NDArray[Any]]:
    return {
        "features": features.encode(table, chosen),
        "value": _integers(table, "value", to_micros(options.value) if options.value else UNKNOWN),
        "floor": _integers(table, "floor", 0),
    }


def _id_hashes(table: Table, roles: dict[str, str]) -> NDArray[np.uint64]:
    if "id" not in roles:
        return np.full(len(table.frame), NO_ID, np.uint64)
    ids = table.frame[roles["id"]].cast(pl.String)
    return ids.hash().set(ids.is_null(), NO_ID).to_numpy()


def from_table(table: Table, options: LogOptions, *, for_replay: bool) -> Block:
    """With `for_replay`, every row needs its price to beat; otherwise a bid and its outcome will do."""
    roles = options.roles(table)
    needed = _needed_roles(table, roles, options, for_replay=for_replay)
    chosen = features.choose(table, roles, options.features)
    used = {*roles.values(), *(column for columns in chosen.values() for column in columns)}
    unused = [column for column in table.columns if column not in used]
    if {"min_to_win", "bid"} <= roles.keys():
        _refuse_price_paid(table, roles)
    if for_replay:
        roles = {role: column for role, column in roles.items() if role not in ("bid", "won")}
    _reject_total(table)
    _convert(table, roles, needed)

    arrays = _request_arrays(table, options, chosen)
    arrays["key"] = _id_hashes(table, roles)
    arrays["time"] = _integers(table, "time", NO_TIME)
    to_beat = _integers(table, "min_to_win", UNKNOWN)
    if for_replay:
        arrays["to_beat"] = to_beat
    else:
        bid = _integers(table, "bid", UNKNOWN)
        price = np.where(bid == UNKNOWN, to_beat, bid)
        won = _integers(table, "won", 0) > 0 if "won" in needed else price > to_beat
        arrays["price"] = price
        arrays["low"], arrays["high"] = intervals(price, won, ~won, to_beat)
    return Block(arrays=arrays, roles=roles, features=list(chosen), unused=unused)


def requests_of(table: Table, options: LogOptions, known_features: Sequence[str]) -> Requests:
    """Requests in the layout of the log that `options` described, or under the usual names.

    A feature that is left out is unknown. A request's own value comes before the log's constant.
    """
    options = LogOptions(
        columns={role: column for role, column in options.columns.items() if table.find(column)},
        value=None if table.find(*ROLES["value"]) else options.value,
        features=[name for name in (*known_features, *options.features) if table.find(name.rpartition("=")[2])],
    )
    roles = {role: column for role, column in options.roles(table).items() if role in ("value", "floor", "time")}
    if "value" not in roles and options.value is None:
        table.require("value")
    chosen = features.choose(table, roles, options.features)
    _convert(table, roles, {"value"})
    return Requests(ids=np.zeros(len(table.frame), np.uint64), **_request_arrays(table, options, chosen))


def is_archive(table: Table) -> bool:
    return {"features", "value_micros", "low_micros", "high_micros"} <= set(table.columns)


def from_archive(table: Table, options: LogOptions, *, for_replay: bool) -> Block:
    """With `for_replay`, rows whose price to beat was not reported get `UNKNOWN`."""
    frame = table.frame
    if frame["features"].dtype != pl.List(pl.UInt32):
        raise InputError(f"{table.source}: an export is read back only as Parquet")
    if "format_version" in frame and (frame["format_version"] > archive.VERSION).any():
        raise InputError(f"{table.source}: written in a newer format than this bidshade reads; upgrade it")
    low = frame["low_micros"].fill_null(0).to_numpy()
    high = frame["high_micros"].fill_null(UNBOUNDED).to_numpy()
    feature_lists = frame["features"].list
    width = max(1, feature_lists.len().to_numpy().max(initial=0))
    feature_columns = [feature_lists.get(index, null_on_oob=True).fill_null(0).to_numpy() for index in range(width)]
    arrays = {
        "key": frame["id"].to_numpy(),
        "time": cells.times(table, "time").cast(pl.Int64).to_numpy(),
        "features": np.column_stack(feature_columns),
        "value": np.full(len(low), to_micros(options.value)) if options.value else frame["value_micros"].to_numpy(),
        "floor": frame["floor_micros"].to_numpy(),
    }
    if for_replay:
        is_price_known = high == low + 1
        arrays["to_beat"] = np.where(is_price_known, low, UNKNOWN)
    else:
        arrays |= {"price": frame["price_micros"].to_numpy(), "low": low, "high": high}
    return Block(arrays=arrays)
