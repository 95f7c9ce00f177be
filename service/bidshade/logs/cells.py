"""Numbers, yes or no, and times, as people and spreadsheets write them.

Each function gives a column of a table, null where a cell is empty or unreadable. Where the spelling
has two meanings it raises `InputError` and does not guess.
"""

from itertools import product

import polars as pl

from bidshade.errors import InputError
from bidshade.logs.table import Table

_YES = ("1", "1.0", "true", "t", "yes", "y", "won", "win")
_NO = ("0", "0.0", "false", "f", "no", "n", "lost", "loss", "lose")
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
_SPREADSHEET_DAYS = (40_000, 50_000)
_TIME = pl.Datetime("us")


def _refuse(table: Table, column: str, rows: pl.Series, advice: str) -> InputError:
    row = rows.arg_true()[0]
    return InputError(f"{table.where(row)}: {column} {table.frame[column][row]!r} can be read two ways. {advice}")


def _plain(table: Table, column: str) -> pl.Series:
    cells = table.frame[column]
    if cells.dtype.is_nested():
        raise InputError(f"{table.source}: column {column!r} holds {cells.dtype}, not single values")
    return cells


def numbers(table: Table, column: str) -> pl.Series:
    """Floats. Takes a currency sign, grouped thousands and a decimal comma."""
    cells = _plain(table, column)
    read = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String or read.null_count() == cells.null_count():
        return read
    text = cells.str.replace_all(r"^[$€£¥]\s*|\s*[$€£¥]$|['’\u00a0\u202f]", "").str.replace("−", "-")  # noqa: RUF001
    either = text.str.contains(r"^-?[1-9]\d{0,2}[.,]\d{3}$")
    as_point = text.str.contains(r"^-?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?$")
    as_comma = text.str.contains(r"^-?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?$")
    points, commas = int((as_point & ~as_comma).sum()), int((as_comma & ~as_point).sum())
    if points == commas and (unsure := either & text.str.contains(",", literal=True)).any():
        raise _refuse(table, column, unsure, "Write numbers with a decimal point and no thousands mark")
    comma = as_comma & (~as_point | (commas > points))
    plain = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    return plain.zip_with(comma, text.str.replace_all(",", "").zip_with(as_point, text)).cast(pl.Float64, strict=False)


def flags(table: Table, column: str) -> pl.Series:
    """Booleans, from 1 and 0, true and false, yes and no, won and lost."""
    meanings = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
    text = _plain(table, column).cast(pl.String).str.to_lowercase()
    return text.replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def _first_that_reads(text: pl.Series, layouts: list[str]) -> pl.Series:
    read = pl.Series(text.name, dtype=_TIME).extend_constant(None, len(text))
    for layout in layouts:
        left = text.set(read.is_not_null(), None)
        if left.null_count() == len(left):
            break
        read = read.fill_null(left.str.to_datetime(layout, time_unit="us", strict=False).dt.replace_time_zone(None))
    return read


def _layouts(days: tuple[str, ...]) -> list[str]:
    return [f"{day} {clock}".strip() for day, clock in product(days, (*_CLOCKS, _CLOCKS[0] + "%#z", ""))]


def _counted(count: pl.Series) -> pl.Series:
    """Time since 1970 in seconds or a finer unit, told apart by size. Small counts keep their order as seconds."""
    size = pl.col(count.name).abs()
    micros = pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1.0).otherwise(1e-3)
    return count.to_frame().select((pl.first() * micros).round().cast(pl.Int64, strict=False).cast(_TIME)).to_series()


def times(table: Table, column: str) -> pl.Series:
    """Datetimes in UTC, with no zone attached. A time that names no zone is taken as UTC."""
    cells = _plain(table, column)
    if cells.dtype.is_temporal():
        return cells.cast(_TIME, strict=False)
    text = cells.cast(pl.String)
    # yyyyMMddHHmmss, with or without milliseconds; no count since 1970 has 14 or 17 digits in our era.
    packed = text.str.contains(r"^20\d{12}(\d{3})?$").fill_null(False)
    read = text.set(~packed, None).str.pad_end(17, "0").str.to_datetime("%Y%m%d%H%M%S%3f", strict=False).cast(_TIME)
    text = text.set(packed, None)
    count = text.cast(pl.Float64, strict=False)
    if (count % 1 != 0).any() and count.is_between(*_SPREADSHEET_DAYS).all():
        raise _refuse(table, column, count % 1 != 0, "If it is a spreadsheet's day number, save it as 2024-01-31 14:30")
    read = read.fill_null(_counted(count))
    text = text.set(read.is_not_null(), None).str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC|GMT)$", "")
    two_digit_year = r"^(\d\d?[/.]\d\d?[/.])(\d\d)( |$)"
    text = text.str.replace(two_digit_year, "${1}20$2$3")
    year_last = text.str.contains(r"^\d\d?[-/]\d\d?[-/]").fill_null(False)
    read = read.fill_null(_first_that_reads(text.set(year_last, None), _layouts(_DAYS)))
    by_day, by_month = (_first_that_reads(text.set(~year_last, None), _layouts(d)) for d in (_DAY_FIRST, _MONTH_FIRST))
    if by_day.null_count() == by_month.null_count() and (by_day != by_month).any():
        raise _refuse(table, column, by_day != by_month, "Write dates as 2024-01-31")
    return read.fill_null(min(by_day, by_month, key=pl.Series.null_count))
