"""The features of a log's rows.

Only columns known to describe the request are used unasked. Any other might be an outcome, which
would let the model see the answer, or might identify a person.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bidshade.errors import InputError
from bidshade.logs.table import Table
from bidshade.shading.features import FIELDS, STANDARD, Features, agent_family, check_width

_ALSO_CALLED = {
    "exchange": ("adexchange", "exchange_id", "ssp"),
    "domain": ("site_domain", "site", "app_bundle", "bundle", "app"),
    "publisher": ("publisher_id",),
    "slot": ("slotid", "tagid", "placement", "placement_id", "ad_unit"),
    "size": ("ad_size", "slot_size"),
    "media": ("media_type",),
    "position": ("slotvisibility", "pos"),
    "deal": ("deal_id",),
    "country": ("geo",),
    "device": ("device_type",),
    "advertiser": ("advertiser_id",),
    "slotformat": (),
    "pctr": (),
}
_WIDTH, _HEIGHT, _AGENT = ("slotwidth", "width", "w"), ("slotheight", "height", "h"), ("user_agent", "ua")
_NESTED = "features."
_AGENT_LENGTH = 400
_REDUCED_AGENT = re.compile(r"(windows|ios|mac|android|linux|other)_([a-z]+)")
_REDUCED_WORDS = {"mac": "macos", "other": ""}
_DECIMAL_COMMA = r"^(-?\d{1,2}),(\d+([eE][-+]?\d+)?)$"
"""With three digits before the comma, as in 300,250, it may be a pair and stays text."""


def choose(table: Table, roles: Mapping[str, str], asked: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each feature's name, and the columns that it is made from. `#time` is the time once it has been read."""
    chosen: dict[str, tuple[str, ...]] = {}
    for name in dict.fromkeys([*STANDARD, *_ALSO_CALLED]):
        if (column := table.find(name, *_ALSO_CALLED.get(name, ()))) and column not in roles.values():
            chosen[name] = (column,)
    if (width := table.find(*_WIDTH)) and (height := table.find(*_HEIGHT)):
        chosen.setdefault("size", (width, height))
    if agent := table.find(*_AGENT):
        chosen = {"os": (agent,), "browser": (agent,)} | chosen
    if "time" in roles:
        chosen.setdefault("hour", ("#time",))
    chosen |= {column.removeprefix(_NESTED): (column,) for column in table.columns if column.startswith(_NESTED)}
    for feature in asked:
        name, _, title = feature.rpartition("=")
        column = table.require(title)
        if column in (roles.get("min_to_win"), roles.get("won")):
            raise InputError(f"{column!r} is the auction's outcome, so it cannot be a feature")
        chosen = {other: columns for other, columns in chosen.items() if columns != (column,)}
        chosen[name.strip().lower() or column] = (column,)
    check_width(len(chosen))
    return dict(sorted(chosen.items()))


def _family(agent: str) -> tuple[str, ...]:
    """The system and browser. make-ipinyou-data has already reduced the header to `windows_ie`."""
    if reduced := _REDUCED_AGENT.fullmatch(agent):
        return tuple(_REDUCED_WORDS.get(word, word) for word in reduced.groups())
    return agent_family(agent[:_AGENT_LENGTH])


def _cells(table: Table, name: str, columns: tuple[str, ...]) -> pl.Series:
    cells = table.frame[columns[0]]
    if cells.dtype.is_nested():
        raise InputError(f"{table.source}: feature {name!r} holds {cells.dtype}, not single values")
    if len(columns) == 2:
        width, height = (table.frame[column].cast(pl.String).str.strip_suffix(".0") for column in columns)
        return width + "x" + height
    if name == "hour" and cells.dtype in (pl.Datetime, pl.Time):
        return cells.dt.hour()
    return cells if cells.dtype.is_integer() or cells.dtype.is_float() else cells.cast(pl.String)


def _values(distinct: pl.Series, name: str, is_agent: bool) -> list[Any]:
    """Cells as the service would be given them."""
    if distinct.dtype != pl.String:
        return distinct.to_list()
    if is_agent and name in ("os", "browser"):
        return [_family(agent)[name == "browser"] for agent in distinct]
    spelling = (r"^0(\d)$", "$1") if name == "hour" else (_DECIMAL_COMMA, "$1.$2")
    return distinct.str.replace(*spelling).to_list()


def encode(table: Table, chosen: Mapping[str, tuple[str, ...]]) -> Features:
    """Each distinct value is hashed once."""
    ids, agent = np.zeros((len(table.frame), max(1, len(chosen))), np.uint32), table.find(*_AGENT)
    for place, (name, columns) in enumerate(chosen.items()):
        cells = _cells(table, name, columns)
        distinct = cells.unique().drop_nulls()
        hashed = np.fromiter(map(FIELDS[name].__getitem__, _values(distinct, name, columns[0] == agent)), np.uint32)
        ids[:, place] = cells.replace_strict(distinct, pl.Series(hashed), default=0, return_dtype=pl.UInt32)
    return ids
