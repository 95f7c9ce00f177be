"""What this process bids with now: the round's policy and allowance, and the campaigns' ads."""

import asyncio
import logging
from time import time

from bidshade.ad_choice.choice import Chooser
from bidshade.ad_choice.clicks import ClickTable
from bidshade.api.counters import Counters
from bidshade.api.explorer import Explorer
from bidshade.api.wallet import Wallet
from bidshade.bidder.selection import Selector
from bidshade.budget.pacing import pace
from bidshade.campaigns.campaign import Campaign
from bidshade.campaigns.markup import Renderer
from bidshade.config import Settings
from bidshade.errors import InputError
from bidshade.shading.policy import Policy
from bidshade.store import campaigns, releases
from bidshade.store.connection import Store
from bidshade.store.presence import Fleet
from bidshade.store.releases import Release

_log = logging.getLogger(__name__)


class Playbook:
    """Heavy parts are built in a thread and swapped in between two batches."""

    def __init__(self, store: Store, settings: Settings, public_url: str, wallet: Wallet, counters: Counters) -> None:
        self._store, self._settings, self._public_url = store, settings, public_url
        self._wallet, self._counters = wallet, counters
        self.policy = Policy.initial(settings.learning)
        self.model_version = 0
        self.explorer = Explorer(settings.learning)
        self._clicks = ClickTable(settings.ads)
        self._campaigns: dict[bytes, Campaign] = {}
        self.selector, self.renderer, self.landing_pages = self._build([])
        self.running = -1
        """The ads that may bid now."""
        self.campaigns_version = -1
        self._round = 0
        self._paced = 0.0
        self._following = asyncio.Lock()

    @property
    def campaigns(self) -> list[Campaign]:
        return list(self._campaigns.values())

    def _build(self, listed: list[Campaign]) -> tuple[Selector, Renderer, dict[int, str]]:
        selector = Selector(self._settings, listed, self._clicks)
        ads = selector.catalog.ads
        landing_pages = {ad.key: ad.creative.landing_page for ad in ads if ad.creative.landing_page}
        return selector, Renderer(self._settings, ads, self._public_url), landing_pages

    async def follow(self, fleet: Fleet) -> None:
        async with self._following:
            if fleet.round != self._round:
                await self._load_release(fleet.round)
            if fleet.campaigns != self.campaigns_version:
                await self._load_campaigns()
                self.campaigns_version, self.running = fleet.campaigns, -1
            self._follow_clock(time())

    async def _load_release(self, number: int) -> None:
        def load(release: Release) -> tuple[Policy, ClickTable, Chooser]:
            clicks = ClickTable.load(release.clicks, self._settings.ads)
            chooser = Chooser(self.selector.catalog.ads, clicks, self._settings.ads)
            return Policy.load(release.model, release.plan), clicks, chooser

        try:
            release = await releases.read(self._store)
            self.policy, self._clicks, chooser = await asyncio.to_thread(load, release)
        except InputError as error:
            self._counters.load_failures.add(())
            _log.error("round %d cannot be loaded, so model %d stays: %s", number, self.model_version, error)
        else:
            number, self.model_version = release.header.round, release.header.model_version
            self.selector.use(chooser)
        self._round = number
        self.explorer.start_round(number)

    async def _load_campaigns(self) -> None:
        texts = await campaigns.definitions(self._store)

        def build() -> tuple[Selector, Renderer, dict[int, str]]:
            self._campaigns = {text: self._campaigns.get(text) or Campaign.model_validate_json(text) for text in texts}
            return self._build(self.campaigns)

        self.selector, self.renderer, self.landing_pages = await asyncio.to_thread(build)

    def _follow_clock(self, now: float) -> None:
        catalog = self.selector.catalog
        running = catalog.running(now)
        if running != self.running:
            self.running, self._paced = running, 0
            spending = {} if self._settings.shadow else {ad.campaign_key: ad.campaign for ad in catalog.ads}
            sets = catalog.campaign_sets
            self._wallet.follow({key: (c, sets[key]) for key, c in spending.items() if sets[key] & running})
        if now >= self._paced + 1:
            self._paced = now
            # Two digits are enough, and a pace that stays the same keeps the chooser's caches.
            paces = {
                key: pace(a.campaign, now, a.balance.spent, a.balance.spent_today, a.balance.started_today or now)
                for key, a in next(iter(self._wallet.accounts.values())).items()
            }
            self.selector.set_pace({key: float(f"{factor:.2g}") for key, factor in paces.items() if factor < 0.995})
