"""The one reader of users' tables."""

import bz2
import gzip
import io
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, cast

import polars as pl

from bidshade.errors import InputError
from bidshade.logs.table import LINE, BadRows, Table
from bidshade.logs.text import Headless, read_text

BLOCK_ROWS = 250_000


def frame_blocks(frame: pl.LazyFrame, source: str, bad: BadRows) -> Iterator[Table]:
    """A typed table in blocks. The fields of a struct become columns named `struct.field`."""
    for name, kind in frame.collect_schema().items():
        if isinstance(kind, pl.Struct):
            fields = (pl.col(name).struct[field.name].alias(f"{name}.{field.name}") for field in kind.fields)
            frame = frame.with_columns(fields).drop(name)
    for block in frame.with_row_index(LINE, 1).collect_batches(chunk_size=BLOCK_ROWS):
        yield Table.tidy(source, block, bad, "row")


def read_blocks(path: Path, expect: Collection[str], bad: BadRows, headless: Headless | None = None) -> Iterator[Table]:
    """`read_table` a few megabytes at a time, for files that do not fit in memory as text.

    `headless` is shown the cells of a line, and names them if it knows a format that has no header.
    """
    try:
        with path.open("rb") as file:
            magic = file.peek(4)[:4]
            if magic == b"PAR1":
                yield from frame_blocks(pl.scan_parquet(path, glob=False), str(path), bad)
                return
            data = gzip.open(file) if magic[:2] == b"\x1f\x8b" else bz2.open(file) if magic[:3] == b"BZh" else file  # noqa: SIM115
            with io.TextIOWrapper(cast(IO[bytes], data), "utf-8-sig", "replace") as stream:
                for frame in read_text(stream, str(path), bad, expect, headless):
                    yield Table.tidy(str(path), frame, bad)
    except (OSError, EOFError, zlib.error, pl.exceptions.ComputeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_table(path: Path, expect: Collection[str]) -> Table:
    """Read CSV, TSV, JSON Lines (plain, gz or bz2, in UTF-8) or Parquet, whatever the file is called.

    `expect` lists the column names that the caller understands. They find the header and the
    separator, so titles and notes above the header do no harm. Cells of text files stay strings;
    `cells.numbers`, `cells.flags` and `cells.times` convert them. Rows with the wrong number of
    cells are already counted in `table.bad`; add your own with `reject`:

        table = read_table(path, ["page", "ad", "click"])
        click = table.require("click", "clicked")  # any letter case; InputError lists the columns
        table.reject(cells.flags(table, click).is_null(), click, "is not 0 or 1")
        table.bad.check(len(table.frame), table.source)  # InputError if most rows are bad
        clicks = cells.flags(table, click)
        if table.bad.count:
            print(table.bad, file=sys.stderr)  # the count, and the first few by line

    Raises `InputError` for a file that is missing, damaged or empty.
    """
    bad = BadRows()
    blocks = list(read_blocks(path, expect, bad))
    bad.check(sum(len(block.frame) for block in blocks), str(path))
    return Table(str(path), pl.concat([block.frame for block in blocks], how="diagonal"), bad, blocks[0].unit)
