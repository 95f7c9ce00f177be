import time
import tomllib

from bidshade.campaigns.campaign import Configuration, stable_key
from bidshade.store import campaigns, keys, landing_pages
from bidshade.store.landing_pages import LandingPages
from tests.deployment import campaign_toml


def test_retired_pages_are_bounded_in_age_and_number(store, tmp_path, monkeypatch):
    monkeypatch.setattr(landing_pages, "MAX_RETIRED", 3)
    (tmp_path / "landing-pages.json").write_text("{damaged")
    pages = LandingPages(tmp_path)

    async def retire(redis, *creatives):
        (campaign,) = Configuration(**tomllib.loads(campaign_toml(creatives=creatives))).campaigns
        await campaigns.put(redis, campaign)
        await campaigns.edit(redis, "house", lambda old: None)
        await pages.load(redis, [])

    async def check(redis):
        for ad_key, days in [(1, 91), (2, 89)]:
            await redis.one(("ZADD", keys.RETIRED_LANDING_PAGES, time.time() - days * 86400, f'[{ad_key},"page"]'))
        await retire(redis, "a")
        assert (pages.get(1), pages.get(2)) == (None, "page")
        await retire(redis, "b", "c")
        assert (pages.get(2), pages.get(stable_key("house", "a"))) == (None, "https://example.com/a")

    store(check)
