"""Delimited text and JSON Lines, a block at a time, as frames of strings with line numbers."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TextIO

import msgspec
import polars as pl

from bidshade.errors import InputError
from bidshade.logs.table import LINE, MAX_EXAMPLES, BadRows, column_key, column_name, repeated_name

BLOCK_CHARACTERS = 8 << 20
MAX_LINE = 1 << 20
MAX_COLUMNS = 1000
_HEADER_WITHIN_LINES = 50
_JSON_BLOCK_ROWS = 20_000
_SEPARATORS = ",\t;|"

NamesWithoutHeader = Callable[[list[str]], Sequence[str] | None]
"""Given the cells of a line, names them if it knows them as a row of a format that has no header."""


def _blocks(stream: TextIO, source: str) -> Iterator[str]:
    """Whole lines, without the last line break."""
    while block := stream.read(BLOCK_CHARACTERS):
        rest = stream.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise InputError(f"{source}: a line is longer than the limit of {MAX_LINE:,} characters")
        yield (block + rest).removesuffix("\n")


def _check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source}: more than the limit of {MAX_COLUMNS:,} columns")


@dataclass
class _Layout:
    titles: Sequence[str]
    separator: str
    lines_above: int
    """Above the first row of data, the header included."""
    quoted: bool = True

    @property
    def width(self) -> int:
        """Spreadsheets pad the header with empty titles."""
        return max((i + 1 for i, title in enumerate(self.titles) if title.strip()), default=0)


def _find_layout(lines: list[str], expect: Collection[str], names_without_header: NamesWithoutHeader | None) -> _Layout:
    """The header is the line, and the separator the one, that gives the most expected names."""
    expected_keys = set(map(column_key, expect))
    best = _Layout(titles=[], separator=",", lines_above=len(lines))
    best_known = best_filled = 0
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            titles = next(reader, [])

            if names_without_header and not best_known:
                # A raw log quotes nothing, and a quote in it belongs to the cell.
                is_raw = separator == "\t" and not line.startswith('"')
                names = names_without_header(line.split(separator) if is_raw else titles)
                if names:
                    # Earlier lines of the same width are rows too, though damaged, and not notes above the table.
                    as_wide = (above for above in range(index) if lines[above].count(separator) >= len(names) - 1)
                    first_row = next(as_wide, index)
                    return _Layout(titles=names, separator=separator, lines_above=first_row, quoted=not is_raw)

            known = len(expected_keys.intersection(map(column_key, titles)))
            filled = sum(bool(title.strip()) for title in titles)
            # Once a line has expected names, a later line cannot replace it merely by having more cells.
            may_win_by_width = known == 0 or best.lines_above == index + 1
            if known > best_known or (known == best_known and filled > best_filled and may_win_by_width):
                best = _Layout(titles=titles, separator=separator, lines_above=index + 1)
                best_known, best_filled = known, filled
    return best


def _split_plain(block: str, first_line: int, separator: str) -> pl.DataFrame:
    lines = pl.Series("cells", [block]).str.split("\n").explode()
    return lines.str.split(separator).to_frame().with_row_index(LINE, first_line)


def _split_quoted(block: str, more: TextIO, first_line: int, separator: str, source: str) -> tuple[pl.DataFrame, int]:
    """Also the lines read: a quoted cell may hold line breaks and run on past the block."""
    count = block.count("\n") + 1
    lines = chain(io.StringIO(block + "\n"), iter(lambda: more.readline(MAX_LINE), ""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    numbers = []
    # A record's cells are joined by NUL, and split again once they are in the frame.
    records = []
    while reader.line_num < count:
        start = reader.line_num
        try:
            records.append("\0".join(next(reader)))
        except csv.Error as error:
            if reader.line_num > start + 1:
                raise InputError(f"{source} line {first_line + start}: a quote is not closed ({error})") from None
            # A record of one cell is later counted as a bad row.
            records.append('"')
        numbers.append(first_line + start)
    frame = pl.DataFrame({LINE: numbers, "cells": records}, {LINE: pl.UInt32, "cells": pl.String})
    return frame.with_columns(pl.col("cells").str.split("\0")), reader.line_num


def _drop_ragged(rows: pl.DataFrame, width: int, source: str, bad: BadRows) -> pl.DataFrame:
    """Count and drop the rows with too few or too many cells."""
    cells = pl.col("cells").list
    other_width = rows.filter(cells.len() != width)
    if other_width.is_empty():
        return rows
    # Empty rows, comments and empty cells past the last title are no fault.
    stray_text = pl.when(cells.len() > width).then(cells.slice(width).list.join("")).otherwise(cells.join(""))
    is_comment = cells.first().str.starts_with("#")
    ragged = other_width.filter(stray_text.str.strip_chars() != "", ~is_comment)
    examples = [
        f"{source} line {line}: {count} cells where {width} are expected"
        for line, count in ragged.head(MAX_EXAMPLES).select(LINE, cells.len()).rows()
    ]
    bad.add(len(ragged), examples)
    return rows.filter(cells.len() >= width, ~pl.col(LINE).is_in(ragged[LINE].implode()))


def _columns(rows: pl.DataFrame, layout: _Layout, source: str, bad: BadRows) -> pl.DataFrame:
    """From a list of cells a row to a column a title."""
    rows = _drop_ragged(rows, layout.width, source, bad)
    titles = {index: title for index, title in enumerate(layout.titles) if title.strip()}
    repeated = repeated_name([column_name(title) for title in titles.values()])
    if repeated is not None:
        raise InputError(f"{source}: two columns are named {repeated!r}. Is line {layout.lines_above} the header?")
    columns = [pl.col("cells").list.get(index).alias(column_name(title)) for index, title in titles.items()]
    # Files joined with `cat` repeat their header. The first column is `LINE`, so the titles start at 1.
    is_header = pl.all_horizontal(pl.nth(number) == title for number, title in enumerate(titles.values(), start=1))
    return rows.select(LINE, *columns).filter(~is_header)


def _delimited(
    blocks: Iterator[str], stream: TextIO, layout: _Layout, source: str, bad: BadRows
) -> Iterator[pl.DataFrame]:
    first_line = layout.lines_above + 1
    for block in blocks:
        if layout.quoted and '"' in block:
            rows, line_count = _split_quoted(block, stream, first_line, layout.separator, source)
        else:
            rows = _split_plain(block, first_line, layout.separator)
            line_count = len(rows)
        first_line += line_count
        yield _columns(rows, layout, source, bad)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, str(value)


def _json_lines(blocks: Iterator[str], source: str, bad: BadRows) -> Iterator[pl.DataFrame]:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    column_by_key: dict[str, str] = {}
    lines = enumerate(chain.from_iterable(block.split("\n") for block in blocks), 1)
    while batch := list(islice(lines, _JSON_BLOCK_ROWS)):
        records = []
        for number, line in batch:
            if not line.strip():
                continue
            try:
                cells = list(_flattened(decode(line)))
            except (msgspec.DecodeError, RecursionError) as error:
                bad.add(1, [f"{source} line {number}: not a JSON object on one line ({error})"])
                continue
            record = {}
            for key, cell in cells:
                if key not in column_by_key:
                    column_by_key[key] = column_name(key)
                record[column_by_key[key]] = cell
            _check_width(len(column_by_key), source)
            records.append(record | {LINE: number})
        if records:
            yield pl.from_dicts(records, {LINE: pl.UInt32, **dict.fromkeys(column_by_key.values(), pl.String)})


def _first_content(lines: list[str]) -> str:
    """The first line that is not empty, a comment or a Markdown fence."""
    for line in lines:
        if line.strip() and not line.startswith(("#", "//", "```")):
            return line.lstrip()
    return ""


def read_text(
    stream: TextIO, source: str, bad: BadRows, expect: Collection[str], names_without_header: NamesWithoutHeader | None
) -> Iterator[pl.DataFrame]:
    blocks = _blocks(stream, source)
    head = next(blocks, "")
    if "\0" in head[:8]:
        raise InputError(f"{source}: not UTF-8 text or Parquet. Save it as CSV in UTF-8")
    lines = head.split("\n", _HEADER_WITHIN_LINES)
    opening = _first_content(lines)
    if opening.startswith("{"):
        return _json_lines(chain([head], blocks), source, bad)
    if opening.startswith("[") and opening[1:].lstrip()[:1] in ("", "{"):
        raise InputError(f"{source}: a JSON array. Write one object a line, as `jq -c '.[]'` does")
    layout = _find_layout(lines[:_HEADER_WITHIN_LINES], expect, names_without_header)
    _check_width(layout.width, source)
    if not layout.width:
        return iter(())
    rest_of_head = "\n".join(lines[layout.lines_above :])
    return _delimited(chain([rest_of_head], blocks), stream, layout, source, bad)
