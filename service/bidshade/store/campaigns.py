"""Campaign definitions. Between the file and the API, the last change wins."""

from collections.abc import Callable, Iterable

from bidshade.campaigns.campaign import Campaign
from bidshade.errors import InputError
from bidshade.store import keys
from bidshade.store.connection import Script, Store

MAX_CAMPAIGNS = 10_000
_CHANGE = Script(__package__, "campaigns")
_KEYS = (keys.STATE, keys.CAMPAIGNS, keys.FILED_CAMPAIGNS)


def _definition(campaign: Campaign | None) -> str:
    return campaign.model_dump_json(exclude_defaults=True) if campaign else ""


async def apply_file(store: Store, campaigns: Iterable[Campaign]) -> None:
    """Apply what changed in the file since it was last applied, so that a restart keeps the API's edits."""
    before = {
        name.decode(): text.decode() for name, text in (await store.one(("HGETALL", keys.FILED_CAMPAIGNS))).items()
    }
    after = {campaign.id: _definition(campaign) for campaign in campaigns}
    pairs = ((name, before.get(name, ""), after.get(name, "")) for name in before | after)
    await store.one(_CHANGE(_KEYS, from_file=True, changes=[pair for pair in pairs if pair[1] != pair[2]]))


async def edit(store: Store, name: str, change: Callable[[Campaign | None], Campaign | None]) -> Campaign | None:
    """Create, alter or remove one campaign, without losing a concurrent edit. Its ledger always stays."""
    while True:
        stored = await store.one(("HGET", keys.CAMPAIGNS, name)) or b""
        campaign = change(Campaign.model_validate_json(stored) if stored else None)
        if await store.one(_CHANGE(_KEYS, changes=[(name, stored.decode(), _definition(campaign))])):
            return campaign


async def put(store: Store, campaign: Campaign) -> None:
    is_full = await store.one(("HLEN", keys.CAMPAIGNS)) >= MAX_CAMPAIGNS

    def replace(old: Campaign | None) -> Campaign:
        if old is None and is_full:
            raise InputError(f"the limit is {MAX_CAMPAIGNS} campaigns")
        return campaign

    await edit(store, campaign.id, replace)


async def read(store: Store, name: str) -> Campaign | None:
    stored = await store.one(("HGET", keys.CAMPAIGNS, name))
    return Campaign.model_validate_json(stored) if stored else None


async def definitions(store: Store) -> list[bytes]:
    """In the order of their ids. Parsing is left to the caller, which may have seen most of them."""
    stored = await store.one(("HGETALL", keys.CAMPAIGNS))
    return [stored[name] for name in sorted(stored)]


async def read_all(store: Store) -> list[Campaign]:
    return [Campaign.model_validate_json(text) for text in await definitions(store)]
