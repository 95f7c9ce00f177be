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
from bidshade.logs.table import EXAMPLES, LINE, BadRows, column_key, column_name

BLOCK = 8 << 20
MAX_LINE = 1 << 20
MAX_COLUMNS = 1000
_HEADER_WITHIN = 50
_JSON_ROWS = 20_000
_SEPARATORS = ",\t;|"

Headless = Callable[[list[str]], Sequence[str] | None]


def _blocks(stream: TextIO, source: str) -> Iterator[str]:
    """Whole lines, without the last line break."""
    while block := stream.read(BLOCK):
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
    quoted: bool = True

    @property
    def width(self) -> int:
        """Spreadsheets pad the header with empty titles."""
        return max((i + 1 for i, title in enumerate(self.titles) if title.strip()), default=0)


def _layout(lines: list[str], expect: Collection[str], headless: Headless | None) -> _Layout:
    """The header is the line, and the separator the one, that gives the most expected names."""
    wanted = set(map(column_key, expect))
    best, score = _Layout([], ",", len(lines)), (0, 0)
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            # A raw log quotes nothing, and a quote in it belongs to the cell.
            raw = separator == "\t" and not line.startswith('"')
            titles = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if headless and not score[0] and (names := headless(line.split(separator) if raw else titles)):
                as_wide = (n for n in range(number) if lines[n].count(separator) >= len(names) - 1)
                return _Layout(names, separator, next(as_wide, number), quoted=not raw)
            known = len(wanted.intersection(map(column_key, titles)))
            filled = sum(bool(title.strip()) for title in titles)
            if (known, filled) > score and (known > score[0] or not known or best.lines_above == number + 1):
                best, score = _Layout(titles, separator, number + 1), (known, filled)
    return best


def _split_plain(block: str, first: int, separator: str) -> pl.DataFrame:
    lines = pl.Series("cells", [block]).str.split("\n").explode()
    return lines.str.split(separator).to_frame().with_row_index(LINE, first)


def _split_quoted(block: str, more: TextIO, first: int, separator: str, source: str) -> tuple[pl.DataFrame, int]:
    """Also the lines read: a quoted cell may hold line breaks and run on past the block."""
    count = block.count("\n") + 1
    lines = chain(io.StringIO(block + "\n"), iter(lambda: more.readline(MAX_LINE), ""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    numbers, records = [], []
    while (start := reader.line_num) < count:
        try:
            records.append("\0".join(next(reader)))
        except csv.Error as error:
            if reader.line_num > start + 1:
                raise InputError(f"{source} line {first + start}: a quote is not closed ({error})") from None
            records.append('"')
        numbers.append(first + start)
    frame = pl.DataFrame({LINE: numbers, "cells": records}, {LINE: pl.UInt32, "cells": pl.String})
    return frame.with_columns(pl.col("cells").str.split("\0")), reader.line_num


def _columns(rows: pl.DataFrame, layout: _Layout, source: str, bad: BadRows) -> pl.DataFrame:
    width, cells = layout.width, pl.col("cells").list
    odd = rows.filter(cells.len() != width)
    # Empty rows, comments and empty cells past the last title are no fault.
    stray = pl.when(cells.len() > width).then(cells.slice(width).list.join("")).otherwise(cells.join(""))
    ragged = odd.filter(stray.str.strip_chars() != "", ~cells.first().str.starts_with("#"))
    examples = ragged.head(EXAMPLES).select(LINE, cells.len()).rows()
    bad.add(
        len(ragged), (f"{source} line {line}: {count} cells where {width} are expected" for line, count in examples)
    )
    if len(odd):
        rows = rows.filter(cells.len() >= width, ~pl.col(LINE).is_in(ragged[LINE].implode()))
    titled = [(i, column_name(title)) for i, title in enumerate(layout.titles) if title.strip()]
    names = [name for _, name in titled]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise InputError(f"{source}: two columns are named {twice!r}. Is line {layout.lines_above} the header?")
    # Files joined with `cat` repeat their header.
    is_header = pl.all_horizontal(pl.nth(n + 1) == layout.titles[i] for n, (i, _) in enumerate(titled))
    return rows.select(LINE, *(cells.get(i).alias(name) for i, name in titled)).filter(~is_header)


def _delimited(
    blocks: Iterator[str], stream: TextIO, layout: _Layout, source: str, bad: BadRows
) -> Iterator[pl.DataFrame]:
    first = layout.lines_above + 1
    for block in blocks:
        if layout.quoted and '"' in block:
            rows, lines = _split_quoted(block, stream, first, layout.separator, source)
        else:
            rows = _split_plain(block, first, layout.separator)
            lines = len(rows)
        first += lines
        yield _columns(rows, layout, source, bad)


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, str(value)


def _json_lines(blocks: Iterator[str], source: str, bad: BadRows) -> Iterator[pl.DataFrame]:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    names: dict[str, str] = {}
    lines = enumerate(chain.from_iterable(block.split("\n") for block in blocks), 1)
    while batch := list(islice(lines, _JSON_ROWS)):
        records = []
        for number, line in batch:
            if not line.strip():
                continue
            try:
                cells = _cells(decode(line))
                record = {names.get(key) or names.setdefault(key, column_name(key)): cell for key, cell in cells}
            except (msgspec.DecodeError, RecursionError) as error:
                bad.add(1, [f"{source} line {number}: not a JSON object on one line ({error})"])
                continue
            _check_width(len(names), source)
            records.append(record | {LINE: number})
        if records:
            yield pl.from_dicts(records, {LINE: pl.UInt32, **dict.fromkeys(names.values(), pl.String)})


def read_text(
    stream: TextIO, source: str, bad: BadRows, expect: Collection[str], headless: Headless | None
) -> Iterator[pl.DataFrame]:
    blocks = _blocks(stream, source)
    head = next(blocks, "")
    if "\0" in head[:8]:
        raise InputError(f"{source}: not UTF-8 text or Parquet. Save it as CSV in UTF-8")
    lines = head.split("\n", _HEADER_WITHIN)
    opening = next((line.lstrip() for line in lines if line.strip() and not line.startswith(("#", "//", "```"))), "")
    if opening.startswith("{"):
        return _json_lines(chain([head], blocks), source, bad)
    if opening.startswith("[") and opening[1:].lstrip()[:1] in ("", "{"):
        raise InputError(f"{source}: a JSON array. Write one object a line, as `jq -c '.[]'` does")
    layout = _layout(lines[:_HEADER_WITHIN], expect, headless)
    _check_width(layout.width, source)
    if not layout.width:
        return iter(())
    return _delimited(chain(["\n".join(lines[layout.lines_above :])], blocks), stream, layout, source, bad)
