"""The iPinYou RTB logs (Liao et al., 2014), raw or as make-ipinyou-data writes them."""

import re
from collections.abc import Sequence
from itertools import product

from bidshade.logs.table import Table

_RAW = (
    "bidid", "timestamp", "logtype", "userid", "useragent", "ip", "region", "city", "adexchange", "domain", "url",
    "urlid", "slotid", "slotwidth", "slotheight", "slotvisibility", "slotformat", "slotprice", "creative", "bidprice",
    "payprice", "keypage", "advertiser", "usertags", "nclick", "nconversion",
)  # fmt: skip
_MADE = ("click", "weekday", "hour", *_RAW)
_ABSENT = (0, 2, 4)
"""Only test files have the last two columns, and season 1 also lacks the two before."""

ROLES = {"value": "bidprice", "bid": "bidprice"}
"""iPinYou bid its value in second-price auctions. Elsewhere a `bidprice` is only a bid."""


def headless(cells: list[str]) -> Sequence[str] | None:
    """The column names, if these cells are a row of an iPinYou log."""
    for names, width in product((_RAW, _MADE), (len(cells), len(cells) - (cells[-1:] == [""]))):
        if len(names) - width in _ABSENT and re.fullmatch(r"20\d{15}", cells[names.index("timestamp")].strip()):
            return names[:width]
    return None


def is_ipinyou(table: Table) -> bool:
    return all(table.find(name) for name in ("bidid", "slotprice", "bidprice", "payprice"))
