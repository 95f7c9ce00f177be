import asyncio
import itertools
import tomllib

import pytest

from bidshade.campaigns import edits
from bidshade.campaigns.campaign import Configuration
from bidshade.cli.options import with_store
from bidshade.config import Settings
from bidshade.store import campaigns, keys
from bidshade.store.campaign_file import apply_file
from tests.deployment import campaign_toml


def parse(toml):
    return Configuration(**tomllib.loads(toml)).campaigns


class Operator:
    """Works on the campaign `house`. Each start comes a second after the last."""

    def __init__(self, redis):
        self.redis = redis
        self._seconds = itertools.count(1)

    def run(self, job):
        return with_store(self.redis.url, Settings(), job)

    def start(self, toml, changed_at=None):
        """By default the file was written just now."""
        now = next(self._seconds)
        self.run(lambda store: apply_file(store, parse(toml), changed_at=changed_at or now, now=now))

    def edit(self, change):
        self.run(lambda store: campaigns.edit(store, "house", change))

    def patch(self, **changes):
        self.edit(lambda old: edits.patch(old, changes, Settings()))

    def live(self, *names):
        campaign = self.run(lambda store: campaigns.read(store, "house"))
        return campaign and tuple(getattr(campaign, name) for name in names)


@pytest.fixture(scope="module")
def redis(shared):
    return shared.redis()


@pytest.fixture
def operator(redis):
    with redis.client() as client:
        client.flushall()
    return Operator(redis)


def test_writing_out_a_default_changes_the_key_once(operator):
    operator.start(campaign_toml())
    operator.patch(paused=True)
    operator.start(campaign_toml(paused=False))
    assert operator.live("paused") == (False,)
    operator.patch(paused=True)
    operator.start(campaign_toml(paused=False, value_cpm=6))
    operator.start(campaign_toml(value_cpm=6))
    assert operator.live("paused", "value_cpm") == (True, 6)


def test_default_that_the_first_release_did_not_record_is_no_change(operator):
    operator.start(campaign_toml(paused=False))
    operator.patch(paused=True)
    operator.run(lambda store: store.one(("DEL", keys.APPLIED_FILE)))
    operator.start(campaign_toml(paused=False, value_cpm=6))
    assert operator.live("paused", "value_cpm") == (True, 6)


def test_deleted_campaign_stays_deleted_until_it_leaves_the_file_and_returns(operator, caplog):
    operator.start(campaign_toml())
    operator.edit(lambda old: None)
    operator.start(campaign_toml(value_cpm=6))
    assert operator.live() is None
    assert "campaign house: stays deleted" in caplog.text
    operator.start("")
    operator.start(campaign_toml(value_cpm=6))
    assert operator.live("value_cpm") == (6,)


def test_campaign_that_is_put_back_has_its_edits_again(operator):
    operator.start(campaign_toml(paused=False))
    operator.patch(paused=True, budget=7)
    operator.start("")
    assert operator.live() is None
    operator.start(campaign_toml(paused=False, value_cpm=6))
    assert operator.live("paused", "budget", "value_cpm") == (True, 7, 6)


def test_file_that_takes_over_a_campaign_neither_resumes_it_nor_raises_its_budget(operator):
    operator.start("")
    operator.edit(lambda old: parse(campaign_toml(paused=True, budget=7, daily_budget=5))[0])
    operator.start(campaign_toml(paused=False, value_cpm=6, daily_budget=2))
    assert operator.live("paused", "budget", "daily_budget", "value_cpm") == (True, 7, 2, 6)
    operator.start(campaign_toml(budget=2000))
    assert operator.live("budget") == (2000,)


def test_replaced_file_is_ignored_until_it_is_written_again(operator, caplog):
    old, new = campaign_toml(budget=1000), campaign_toml(budget=500)
    operator.start(old, changed_at=1)
    operator.start(new, changed_at=2)
    operator.patch(budget=7)
    for toml, changed_at in [(old, 1), (new, 2), (old, 1)]:
        operator.start(toml, changed_at)
        assert operator.live("budget") == (7,)
    assert "a later file has replaced them" in caplog.text
    operator.start(old)
    operator.start(new, changed_at=2)
    assert operator.live("budget") == (1000,)


def test_processes_that_start_at_once_apply_the_file_once_and_lose_no_edit(operator, caplog):
    operator.start(campaign_toml())
    operator.patch(value_cpm=3)

    def lower_budget(old):
        return edits.patch(old, {"budget": old.budget - 1}, Settings())

    async def race(store):
        starts = [apply_file(store, parse(campaign_toml(value_cpm=6)), changed_at=5, now=6) for _ in range(10)]
        await asyncio.gather(*starts, *(campaigns.edit(store, "house", lower_budget) for _ in range(10)))

    operator.run(race)
    assert operator.live("budget", "value_cpm") == (990, 6)
    assert caplog.text.count("the file overrides the API's edit of value_cpm") == 1
