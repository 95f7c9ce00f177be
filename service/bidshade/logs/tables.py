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
from bidshade.logs.text import NamesWithoutHeader, read_text

BLOCK_ROWS = 250_000
_PARQUET_MAGIC = b"PAR1"
_GZIP_MAGIC = b"\x1f\x8b"
_BZIP2_MAGIC = b"BZh"


def frame_blocks(frame: pl.LazyFrame, source: str, bad: BadRows) -> Iterator[Table]:
    """A typed table in blocks. The fields of a struct become columns named `struct.field`."""
    for name, kind in frame.collect_schema().items():
        if isinstance(kind, pl.Struct):
            fields = (pl.col(name).struct[field.name].alias(f"{name}.{field.name}") for field in kind.fields)
            frame = frame.with_columns(fields).drop(name)
    for block in frame.with_row_index(LINE, offset=1).collect_batches(chunk_size=BLOCK_ROWS):
        yield Table.tidy(source, block, bad, unit="row")


def _decompressed(file: IO[bytes], magic: bytes) -> IO[bytes]:
    if magic.startswith(_GZIP_MAGIC):
        return cast(IO[bytes], gzip.open(file))
    if magic.startswith(_BZIP2_MAGIC):
        return bz2.open(file)
    return file


def read_blocks(
    path: Path, expect: Collection[str], bad: BadRows, names_without_header: NamesWithoutHeader | None = None
) -> Iterator[Table]:
    """`read_table` a few megabytes at a time, for files that do not fit in memory as text."""
    try:
        with path.open("rb") as file:
            magic = file.peek(4)[:4]
            if magic == _PARQUET_MAGIC:
                yield from frame_blocks(pl.scan_parquet(path, glob=False), str(path), bad)
                return
            with io.TextIOWrapper(_decompressed(file, magic), encoding="utf-8-sig", errors="replace") as stream:
                for frame in read_text(stream, str(path), bad, expect, names_without_header):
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
    frame = pl.concat([block.frame for block in blocks], how="diagonal")
    return Table(source=str(path), frame=frame, bad=bad, unit=blocks[0].unit)
