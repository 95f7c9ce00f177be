"""The iPinYou RTB logs (Liao et al., 2014), raw or as make-ipinyou-data writes them."""

import re
from collections.abc import Sequence

from bidshade.logs.table import Table

_RAW_COLUMNS = (
    "bidid", "timestamp", "logtype", "userid", "useragent", "ip", "region", "city", "adexchange", "domain", "url",
    "urlid", "slotid", "slotwidth", "slotheight", "slotvisibility", "slotformat", "slotprice", "creative", "bidprice",
    "payprice", "keypage", "advertiser", "usertags", "nclick", "nconversion",
)  # fmt: skip
_PROCESSED_COLUMNS = ("click", "weekday", "hour", *_RAW_COLUMNS)
_ABSENT_COLUMN_COUNTS = (0, 2, 4)
"""Only test files have the last two columns, and season 1 also lacks the two before."""
_TIMESTAMP = re.compile(r"20\d{15}")

ROLES = {"value": "bidprice", "bid": "bidprice"}
"""iPinYou bid its value in second-price auctions. Elsewhere a `bidprice` is only a bid."""


def names_without_header(cells: list[str]) -> Sequence[str] | None:
    """The column names, if these cells are a row of an iPinYou log."""
    widths = [len(cells)]
    ends_with_separator = cells[-1:] == [""]
    if ends_with_separator:
        widths.append(len(cells) - 1)
    for names in (_RAW_COLUMNS, _PROCESSED_COLUMNS):
        for width in widths:
            if len(names) - width not in _ABSENT_COLUMN_COUNTS:
                continue
            timestamp = cells[names.index("timestamp")]
            if _TIMESTAMP.fullmatch(timestamp.strip()):
                return names[:width]
    return None


def is_ipinyou(table: Table) -> bool:
    return all(table.find(name) for name in ("bidid", "slotprice", "bidprice", "payprice"))
