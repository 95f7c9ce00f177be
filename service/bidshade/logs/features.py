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
_WIDTH_NAMES = ("slotwidth", "width", "w")
_HEIGHT_NAMES = ("slotheight", "height", "h")
_AGENT_NAMES = ("user_agent", "ua")
_NESTED_PREFIX = "features."
_MAX_AGENT_LENGTH = 400
_REDUCED_AGENT = re.compile(r"(windows|ios|mac|android|linux|other)_([a-z]+)")
_REDUCED_WORDS = {"mac": "macos", "other": ""}
_PADDED_HOUR = r"^0(\d)$"
_DECIMAL_COMMA = r"^(-?\d{1,2}),(\d+([eE][-+]?\d+)?)$"
"""With three digits before the comma, as in 300,250, it may be a pair and stays text."""

FeatureSources = dict[str, tuple[str, ...]]
"""Each feature's name, and the columns that it is made from. `#time` is the time once it has been read."""


def _usual_features(table: Table, roles: Mapping[str, str]) -> FeatureSources:
    chosen: FeatureSources = {}
    for name in dict.fromkeys([*STANDARD, *_ALSO_CALLED]):
        column = table.find(name, *_ALSO_CALLED.get(name, ()))
        if column and column not in roles.values():
            chosen[name] = (column,)

    # A feature that has no column of its own may be derived from others.
    width = table.find(*_WIDTH_NAMES)
    height = table.find(*_HEIGHT_NAMES)
    if width and height:
        chosen.setdefault("size", (width, height))
    agent = table.find(*_AGENT_NAMES)
    if agent:
        chosen.setdefault("os", (agent,))
        chosen.setdefault("browser", (agent,))
    if "time" in roles:
        chosen.setdefault("hour", ("#time",))

    for column in table.columns:
        if column.startswith(_NESTED_PREFIX):
            chosen[column.removeprefix(_NESTED_PREFIX)] = (column,)
    return chosen


def choose(table: Table, roles: Mapping[str, str], asked: Sequence[str]) -> FeatureSources:
    """The usual features that the table has, and those `asked` for as `column` or `feature=column`."""
    chosen = _usual_features(table, roles)
    for feature in asked:
        name, _, title = feature.rpartition("=")
        column = table.require(title)
        if column in (roles.get("min_to_win"), roles.get("won")):
            raise InputError(f"{column!r} is the auction's outcome, so it cannot be a feature")
        # A column that was already chosen is renamed, not used twice.
        chosen = {other: columns for other, columns in chosen.items() if columns != (column,)}
        chosen[name.strip().lower() or column] = (column,)
    check_width(len(chosen))
    return dict(sorted(chosen.items()))


def _os_and_browser(agent: str) -> tuple[str, ...]:
    """make-ipinyou-data has already reduced the header to `windows_ie`."""
    reduced = _REDUCED_AGENT.fullmatch(agent)
    if reduced:
        return tuple(_REDUCED_WORDS.get(word, word) for word in reduced.groups())
    return agent_family(agent[:_MAX_AGENT_LENGTH])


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


def _values(distinct: pl.Series, name: str, *, is_agent: bool) -> list[Any]:
    """Cells as the service would be given them."""
    if distinct.dtype != pl.String:
        return distinct.to_list()
    if is_agent and name in ("os", "browser"):
        index = ("os", "browser").index(name)
        return [_os_and_browser(agent)[index] for agent in distinct]
    if name == "hour":
        return distinct.str.replace(_PADDED_HOUR, "$1").to_list()
    return distinct.str.replace(_DECIMAL_COMMA, "$1.$2").to_list()


def encode(table: Table, chosen: FeatureSources) -> Features:
    """Each distinct value is hashed once."""
    ids = np.zeros((len(table.frame), max(1, len(chosen))), np.uint32)
    agent_column = table.find(*_AGENT_NAMES)
    for index, (name, columns) in enumerate(chosen.items()):
        cells = _cells(table, name, columns)
        distinct = cells.unique().drop_nulls()
        values = _values(distinct, name, is_agent=columns[0] == agent_column)
        id_by_value = FIELDS[name]
        distinct_ids = np.fromiter((id_by_value[value] for value in values), np.uint32)
        ids[:, index] = cells.replace_strict(distinct, pl.Series(distinct_ids), default=0, return_dtype=pl.UInt32)
    return ids
