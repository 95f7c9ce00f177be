"""Where clicks lead. An ad stays on people's screens long after its creative or campaign is gone."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec import DecodeError, json

from bidshade.campaigns.campaign import Campaign, list_ads
from bidshade.store import keys
from bidshade.store.connection import Store
from bidshade.store.files import write_durably

RETIRED_SECONDS = 90 * 86400
MAX_RETIRED = 50_000
_COPY_NAME = "landing-pages.json"

_log = logging.getLogger(__name__)

PagesByAd = dict[int, str]


def _pages_of(campaigns: Iterable[Campaign]) -> PagesByAd:
    return {ad.key: ad.creative.landing_page for ad in list_ads(campaigns) if ad.creative.landing_page}


def retired(*, before: Campaign | None, after: Campaign | None) -> list[str]:
    """The entries that Redis must keep for the ads that a change leaves without a landing page."""
    if before is None:
        return []
    remaining = _pages_of([after]) if after else {}
    gone = [(ad_key, page) for ad_key, page in _pages_of([before]).items() if ad_key not in remaining]
    return [json.encode(entry).decode() for entry in gone]


async def retire_copied(store: Store, data_dir: Path, campaigns: Iterable[Campaign], now: float) -> None:
    """For a restore: what the data folder's copy has beyond these campaigns' pages was retired."""
    live = _pages_of(campaigns)
    gone = [(ad_key, page) for ad_key, page in _read_copy(data_dir / _COPY_NAME).items() if ad_key not in live]
    await store.run([("ZADD", keys.RETIRED_LANDING_PAGES, "NX", int(now), json.encode(entry)) for entry in gone])


def _read_copy(file: Path) -> PagesByAd:
    try:
        return json.decode(file.read_bytes(), type=PagesByAd)
    except (OSError, DecodeError, UnicodeError):
        return {}  # It is written anew once Redis answers.


class LandingPages:
    """Those of live and retired ads. A copy in the data folder serves a process that starts while Redis is away."""

    def __init__(self, data_dir: Path) -> None:
        self._copy = data_dir / _COPY_NAME
        self._pages = self._saved = _read_copy(self._copy)

    def get(self, ad_key: int) -> str | None:
        return self._pages.get(ad_key)

    async def load(self, store: Store, campaigns: Iterable[Campaign]) -> None:
        """Read the campaigns first: an ad that is removed in between is then found twice, and not never."""
        oldest_first = await store.one(("ZRANGE", keys.RETIRED_LANDING_PAGES, 0, -1))
        self._pages = await asyncio.to_thread(lambda: dict(map(json.decode, oldest_first)) | _pages_of(campaigns))

    async def save_copy(self) -> None:
        pages = self._pages
        if pages == self._saved:
            return
        try:
            await asyncio.to_thread(write_durably, self._copy, json.encode(pages))
        except OSError as error:
            _log.warning("cannot write %s, which clicks need after a start without Redis: %s", self._copy, error)
        else:
            self._saved = pages
