"""What is known of each ad on each exchange. Two workers that write at once lose a little evidence, and no more."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import json

from bidshade.ad_choice.backoff import AdHistory, Backoff
from bidshade.store import keys
from bidshade.store.connection import Script, Store

_WRITE = Script(__package__, "backoffs")


class AdOnExchange(NamedTuple):
    exchange: str
    ad_key: int

    @property
    def field(self) -> str:
        return f"{self.exchange} {self.ad_key}"


async def read_histories(store: Store, ads: Collection[AdOnExchange]) -> dict[AdOnExchange, AdHistory]:
    stored = await store.one(("HMGET", keys.AD_HISTORIES, *(ad.field for ad in ads)))
    return {ad: json.decode(text or b"{}", type=AdHistory) for ad, text in zip(ads, stored, strict=True)}


async def write_histories(store: Store, histories: Mapping[AdOnExchange, AdHistory | None]) -> None:
    def text(value: AdHistory | Backoff | None) -> str:
        return json.encode(value).decode() if value else ""

    ads = [
        {"field": ad.field, "history": text(history), "backoff": text(history and history.backoff(*ad))}
        for ad, history in histories.items()
    ]
    await store.one(_WRITE([keys.STATE, keys.AD_HISTORIES, keys.BACKOFFS], ads=ads))


async def forget_before(store: Store, oldest_kept: float) -> None:
    """Ads that have not bid since then start afresh."""
    forgotten: dict[AdOnExchange, AdHistory | None] = {}
    for field, text in (await store.one(("HGETALL", keys.AD_HISTORIES))).items():
        if json.decode(text, type=AdHistory).updated < oldest_kept:
            exchange, ad_key = field.decode().split()
            forgotten[AdOnExchange(exchange, int(ad_key))] = None
    await write_histories(store, forgotten)


async def read(store: Store) -> list[Backoff]:
    return [json.decode(text, type=Backoff) for text in await store.one(("HVALS", keys.BACKOFFS))]
