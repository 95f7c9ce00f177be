"""A first-price exchange that keeps its own books. It tells the bidder only that it won; a loss is silence."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from time import perf_counter
from urllib.parse import urlsplit

from msgspec import json

from bidshade.auction.money import to_micros
from bidshade.errors import InputError
from bidshade.evaluation.demo.script import CLICK_CAMPAIGN, CLICK_RATES, Lot

_WIN = re.compile(r"/win\?t=[\w-]+")
_CLICK = re.compile(r"/click\?t=[\w-]+")


@dataclass
class Books:
    """Of some auctions. Amounts are in nanos."""

    auctions: int = 0
    wins: int = 0
    spend: int = 0
    surplus: int = 0
    optimal_surplus: int = 0
    seconds: list[float] = field(default_factory=list)
    shown: Counter[str] = field(default_factory=Counter)
    """The per-click campaign's wins, by creative."""

    @property
    def surplus_pct(self) -> float:
        return 100 * self.surplus / max(self.optimal_surplus, 1)


class Exchange:
    def __init__(self, url: str, key: str | None, seed: int) -> None:
        address = urlsplit(url)
        # The standard library's client adds far less to the measured latency than httpx would.
        self._connection = (HTTPSConnection if address.scheme == "https" else HTTPConnection)(
            address.netloc, timeout=30
        )
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._random = random.Random(seed)

    def _call(self, path: str, body: bytes | None = None) -> bytes:
        try:
            self._connection.request("POST" if body else "GET", path, body, self._headers if body else {})
            response = self._connection.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as error:
            raise InputError(f"the service stopped answering: {error!r}") from None
        if response.status >= 400:
            raise InputError(f"{path.partition('?')[0]} answered {response.status}: {answer.decode(errors='replace')}")
        return answer

    def sell(self, lot: Lot, *ledgers: Books) -> None:
        body, started = json.encode(lot.request), perf_counter()
        answer = self._call("/bid", body)
        seconds = perf_counter() - started
        bid = next((bid for seat in json.decode(answer or b"{}").get("seatbid", ()) for bid in seat["bid"]), None)
        price = to_micros(bid["price"]) if bid else 0
        won = bid is not None and price > lot.to_beat_micros  # CeBE Eq. 3
        if bid and won:
            self._call(f"{_WIN.findall(bid['nurl'])[0]}&p={bid['price']}")
            if bid["cid"] == CLICK_CAMPAIGN and self._random.random() < CLICK_RATES[bid["crid"]]:
                self._call(_CLICK.findall(bid["adm"])[0])
        for books in ledgers:
            books.auctions += 1
            books.seconds.append(seconds)
            books.optimal_surplus += max(lot.value_micros - lot.to_beat_micros, 0)
            if bid and won:
                books.wins += 1
                books.spend += price
                if lot.value_micros:
                    books.surplus += lot.value_micros - price
                else:
                    books.shown[bid["crid"]] += 1

    def close(self) -> None:
        self._connection.close()
