"""A table whose rows remember their lines, and the count of those that could not be used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from bidshade.errors import InputError

LINE = "#line"
"""The column of line numbers. The names of columns that a reader adds start with `#`."""
MAX_EXAMPLES = 5
_SPELLINGS_OF_EMPTY = ["", "null", "NULL", "Null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "None"]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What is compared when a column is looked up: `Pay Price`, `pay_price` and `payprice` are one name."""
    return re.sub(r"[\W_]+", "", name.lower())


def column_name(title: str) -> str:
    return "_".join(title.lower().split())


def repeated_name(names: list[str]) -> str | None:
    """The name that occurs most often, if any occurs twice."""
    if len(set(names)) == len(names):
        return None
    return max(names, key=names.count)


@dataclass
class BadRows:
    """How many rows were left out, and where and why for the first few. `str()` gives the message for users."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples = [*self.examples, *examples][:MAX_EXAMPLES]

    def __str__(self) -> str:
        noun = "row" if self.count == 1 else "rows"
        colon = ":" if self.count else ""
        lines = [f"{self.count:,} bad {noun} left out{colon}", *self.examples]
        if self.count > len(self.examples):
            lines.append(f"and {self.count - len(self.examples):,} more")
        return "\n  ".join(lines)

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
        """A table from a frame as it was read. Rows that are wholly empty are dropped."""
        names = [column_name(title) for title in frame.columns]
        repeated = repeated_name(names)
        if repeated is not None:
            raise InputError(f"{source}: two columns are named {repeated!r}")
        frame = frame.rename(dict(zip(frame.columns, names, strict=True)))

        text = pl.col(pl.String)
        frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        frame = frame.with_columns(text.str.strip_chars())
        frame = frame.with_columns(
            pl.when(~text.is_in(_SPELLINGS_OF_EMPTY)).then(text),
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
        )
        if frame.width > 1:
            frame = frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        return cls(source=source, frame=frame, bad=bad, unit=unit)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != LINE]

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of these names that the table has."""
        column_by_key = {column_key(column): column for column in self.columns}
        for key in map(column_key, names):
            if key in column_by_key:
                return column_by_key[key]
        return None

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
        for row in rows.arg_true().head(MAX_EXAMPLES):
            cell = self.frame[column][row]
            problem = "is empty" if cell is None else f"{str(cell)[:40]!r} {reason}"
            examples.append(f"{self.where(row)}: {column} {problem}")
        self.bad.add(int(rows.sum()), examples)
        self.frame = self.frame.filter(~rows)
