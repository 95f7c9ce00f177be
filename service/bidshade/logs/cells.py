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
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
_SPREADSHEET_DAYS = (40_000, 50_000)
"""Spreadsheets count days from 1900. These are the years 2009 to 2036."""
_TIME = pl.Datetime("us")

_CURRENCY_OR_GROUPING = r"^[$€£¥]\s*|\s*[$€£¥]$|['’\u00a0\u202f]"  # noqa: RUF001
_WITH_DECIMAL_POINT = r"^-?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?$"
_WITH_DECIMAL_COMMA = r"^-?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?$"
_AMBIGUOUS_COMMA = r"^-?[1-9]\d{0,2},\d{3}$"
"""1,234 is a little over one, or over a thousand."""

_PACKED_TIME = r"^20\d{12}(\d{3})?$"
"""yyyyMMddHHmmss, with or without milliseconds. No count since 1970 has 14 or 17 digits in our era."""
_TWO_DIGIT_YEAR = r"^(\d\d?[/.]\d\d?[/.])(\d\d)( |$)"
_YEAR_LAST = r"^\d\d?[-/]\d\d?[-/]"


def _ambiguous(table: Table, column: str, rows: pl.Series, advice: str) -> InputError:
    row = rows.arg_true()[0]
    return InputError(f"{table.where(row)}: {column} {table.frame[column][row]!r} can be read two ways. {advice}")


def _single_values(table: Table, column: str) -> pl.Series:
    cells = table.frame[column]
    if cells.dtype.is_nested():
        raise InputError(f"{table.source}: column {column!r} holds {cells.dtype}, not single values")
    return cells


def numbers(table: Table, column: str) -> pl.Series:
    """Floats. Takes a currency sign, grouped thousands and a decimal comma."""
    cells = _single_values(table, column)
    read = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String or read.null_count() == cells.null_count():
        return read
    text = cells.str.replace_all(_CURRENCY_OR_GROUPING, "").str.replace("−", "-")

    # The cells that can be read only one way decide how the others are read.
    fits_point = text.str.contains(_WITH_DECIMAL_POINT)
    fits_comma = text.str.contains(_WITH_DECIMAL_COMMA)
    point_votes = int((fits_point & ~fits_comma).sum())
    comma_votes = int((fits_comma & ~fits_point).sum())
    if point_votes == comma_votes:
        ambiguous = text.str.contains(_AMBIGUOUS_COMMA)
        if ambiguous.any():
            raise _ambiguous(table, column, ambiguous, "Write numbers with a decimal point and no thousands mark")

    has_decimal_comma = fits_comma & (~fits_point | (comma_votes > point_votes))
    read_with_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    read_with_point = text.str.replace_all(",", "").zip_with(fits_point, text)
    return read_with_comma.zip_with(has_decimal_comma, read_with_point).cast(pl.Float64, strict=False)


def flags(table: Table, column: str) -> pl.Series:
    """Booleans, from 1 and 0, true and false, yes and no, won and lost."""
    meanings = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
    text = _single_values(table, column).cast(pl.String).str.to_lowercase()
    return text.replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def _first_that_reads(text: pl.Series, layouts: list[str]) -> pl.Series:
    read = pl.Series(text.name, dtype=_TIME).extend_constant(None, len(text))
    for layout in layouts:
        unread = text.set(read.is_not_null(), None)
        if unread.null_count() == len(unread):
            break
        parsed = unread.str.to_datetime(layout, time_unit="us", strict=False)
        read = read.fill_null(parsed.dt.replace_time_zone(None))
    return read


def _layouts(days: tuple[str, ...]) -> list[str]:
    clock_with_zone = _CLOCKS[0] + "%#z"
    clocks = (*_CLOCKS, clock_with_zone, "")
    return [f"{day} {clock}".strip() for day, clock in product(days, clocks)]


def _since_1970(count: pl.Series) -> pl.Series:
    """Time since 1970 in seconds or a finer unit, told apart by size. Small counts keep their order as seconds."""
    size = pl.col(count.name).abs()
    microseconds_per_unit = (
        pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1.0).otherwise(1e-3)
    )
    microseconds = (pl.first() * microseconds_per_unit).round().cast(pl.Int64, strict=False)
    return count.to_frame().select(microseconds.cast(_TIME)).to_series()


def _written_dates(table: Table, column: str, text: pl.Series) -> pl.Series:
    text = text.str.replace(r"(\d)T(\d)", "$1 $2")
    text = text.str.replace(r" ?(Z|UTC|GMT)$", "")
    text = text.str.replace(_TWO_DIGIT_YEAR, "${1}20$2$3")
    is_year_last = text.str.contains(_YEAR_LAST).fill_null(False)
    read = _first_that_reads(text.set(is_year_last, None), _layouts(_DAYS))

    # 01/02/2024 has two meanings. The order that reads more of the column is taken for all of it.
    year_last = text.set(~is_year_last, None)
    day_first = _first_that_reads(year_last, _layouts(_DAY_FIRST))
    month_first = _first_that_reads(year_last, _layouts(_MONTH_FIRST))
    differs = day_first != month_first
    if day_first.null_count() == month_first.null_count() and differs.any():
        raise _ambiguous(table, column, differs, "Write dates as 2024-01-31")
    return read.fill_null(min(day_first, month_first, key=pl.Series.null_count))


def times(table: Table, column: str) -> pl.Series:
    """Datetimes in UTC, with no zone attached. A time that names no zone is taken as UTC."""
    cells = _single_values(table, column)
    if cells.dtype.is_temporal():
        return cells.cast(_TIME, strict=False)
    text = cells.cast(pl.String)

    is_packed = text.str.contains(_PACKED_TIME).fill_null(False)
    with_milliseconds = text.set(~is_packed, None).str.pad_end(17, "0")
    read = with_milliseconds.str.to_datetime("%Y%m%d%H%M%S%3f", strict=False).cast(_TIME)
    text = text.set(is_packed, None)

    count = text.cast(pl.Float64, strict=False)
    has_fraction = count % 1 != 0
    if has_fraction.any() and count.is_between(*_SPREADSHEET_DAYS).all():
        advice = "If it is a spreadsheet's day number, save it as 2024-01-31 14:30"
        raise _ambiguous(table, column, has_fraction, advice)
    read = read.fill_null(_since_1970(count))

    unread = text.set(read.is_not_null(), None)
    return read.fill_null(_written_dates(table, column, unread))
