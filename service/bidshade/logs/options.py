"""Which column of a log means what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bidshade.auction.money import MAX_CPM
from bidshade.errors import InputError
from bidshade.logs import ipinyou
from bidshade.logs.table import Table

_USUAL_NAMES = {
    "value": ("value", "true_value"),
    "min_to_win": (
        "min_to_win", "minimum_bid_to_win", "min_bid_to_win", "price_to_beat", "to_beat", "payprice", "market_price",
        "highest_other_bid",
    ),
    "floor": ("floor", "bidfloor", "floor_price", "slotprice", "reserve_price"),
    "bid": ("bid", "bid_price", "price"),
    "won": ("won", "win", "is_win"),
    "time": ("time", "timestamp", "datetime", "ts", "event_time", "date"),
    "id": ("id", "bidid"),
}  # fmt: skip
PRICE_ROLES = ("value", "min_to_win", "floor", "bid")


def _with_units(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name + unit for name in names for unit in ("", "_cpm", "_micros"))


ROLES = {role: _with_units(names) if role in PRICE_ROLES else names for role, names in _USUAL_NAMES.items()}
"""Each role, and the column names that have it without being told."""


@dataclass(frozen=True)
class LogOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column for a role, where it has none of the usual names."""
    value: float | None = None
    """One value, in CPM, for every row."""
    features: Sequence[str] = ()
    """More columns to learn from, each as `column` or `feature=column`."""

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise InputError(f"a column cannot have the role {role!r}; the roles are {', '.join(ROLES)}")
        if self.value is not None and not 0 < self.value <= MAX_CPM:
            raise InputError(f"the value must be above 0 and at most {MAX_CPM:,} CPM, not {self.value:g}")
        if self.value is not None and "value" in self.columns:
            raise InputError("give a constant value or a value column, not both")

    def header_names(self) -> list[str]:
        """The names that mark a header."""
        return [*self.columns.values(), *(name for names in ROLES.values() for name in names)]

    def roles(self, table: Table) -> dict[str, str]:
        """The column of each role that this table fills."""
        named = {role: table.require(column) for role, column in self.columns.items()}
        usual = {role: table.find(*names) for role, names in ROLES.items()}
        if ipinyou.is_ipinyou(table):
            usual |= {role: table.find(name) for role, name in ipinyou.ROLES.items()}
        if self.value is not None:
            usual["value"] = None
        # A column that the user named for one role does not also fill the role that its name suggests.
        found = {role: column for role, column in usual.items() if column and column not in named.values()}
        return found | named
