"""A table whose rows remember their lines, and the count of those that could not be used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from bidshade.errors import InputError

LINE = "#line"
EXAMPLES = 5
_MISSING = ["", "null", "NULL", "Null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "None"]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What is compared when a column is looked up: `Pay Price`, `pay_price` and `payprice` are one name."""
    return re.sub(r"[\W_]+", "", name.lower())


def column_name(title: str) -> str:
    return "_".join(title.lower().split())


@dataclass
class BadRows:
    """How many rows were left out, and where and why for the first few. `str()` gives the message for users."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples = [*self.examples, *examples][:EXAMPLES]

    def __str__(self) -> str:
        more = [f"and {self.count - len(self.examples):,} more"] * (self.count > len(self.examples))
        heading = f"{self.count:,} bad row{'s' * (self.count != 1)} left out"
        return "\n  ".join([heading + ":" * bool(self.count), *self.examples, *more])

    def check(self, usable: int, source: str) -> None:
        """Refuse a file that is mostly bad: what is left of it would mislead."""
        if self.count > usable:
            raise InputError(f"{source}: most rows cannot be used. {self}")
        if not usable:
            raise InputError(f"{source}: no rows of data")


@dataclass
class Table:
    source: str
    frame: pl.DataFrame
    """Lower-case column names, and `LINE`. Text is trimmed, and an empty cell is null."""
    bad: BadRows
    unit: str = "line"
    """What `LINE` counts: "row" where there are no lines."""

    @classmethod
    def tidy(cls, source: str, frame: pl.DataFrame, bad: BadRows, unit: str = "line") -> "Table":
        names = [column_name(title) for title in frame.columns]
        if len(set(names)) < len(names):
            raise InputError(f"{source}: two columns are named {max(names, key=names.count)!r}")
        frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
        text = pl.col(pl.String).str.strip_chars()
        frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        frame = frame.with_columns(text).with_columns(
            pl.when(~pl.col(pl.String).is_in(_MISSING)).then(pl.col(pl.String)),
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
        )
        if frame.width > 1:
            frame = frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        return cls(source, frame, bad, unit)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != LINE]

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of these names that the table has."""
        keys = {column_key(name): name for name in self.columns}
        return next((keys[key] for key in map(column_key, names) if key in keys), None)

    def require(self, *names: str, advice: str = "") -> str:
        column = self.find(*names)
        if column is None:
            found = ", ".join(name[:40] for name in self.columns[:40])
            raise InputError(f"{self.source}: no column {names[0]!r} among: {found}. {advice}".strip())
        return column

    def where(self, row: int) -> str:
        return f"{self.source} {self.unit} {self.frame[LINE][row]}"

    def reject(self, rows: pl.Series, column: str, reason: str) -> None:
        """Count these rows as bad, quoting their cell in `column`, and take them out of `frame`."""
        rows = rows.fill_null(False)
        if not rows.any():
            return
        examples = []
        for row in rows.arg_true().head(EXAMPLES):
            cell = self.frame[column][row]
            examples.append(
                f"{self.where(row)}: {column} {'is empty' if cell is None else f'{str(cell)[:40]!r} {reason}'}"
            )
        self.bad.add(int(rows.sum()), examples)
        self.frame = self.frame.filter(~rows)
