"""Applying the configuration file's campaigns to Redis, which every bidding process does when it starts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from msgspec import Struct, json

from bidshade.campaigns.campaign import Campaign
from bidshade.campaigns.file_merge import Merge, merge
from bidshade.campaigns.key_paths import KeyPath, stated_defaults
from bidshade.store import keys
from bidshade.store.campaigns import CampaignChange, FileChange, commit, decode, encode
from bidshade.store.connection import Store

_log = logging.getLogger(__name__)
_REPLACED_FILES_KEPT = 100
_KEYS_LOGGED = 20

Definitions = dict[str, str]
"""By campaign id."""
StatedDefaults = dict[str, list[KeyPath]]
"""By campaign id. Definitions leave these keys out."""


class _AppliedFile(Struct, kw_only=True):
    """What Redis knows of the file that was last applied, beside its definitions."""

    stated_defaults: StatedDefaults = {}
    replaced_at: dict[str, float] = {}
    """When each earlier file was replaced, by its digest, oldest first."""


class _Shelved(Struct, kw_only=True):
    """A campaign with edits from the API, as it was when it left the file."""

    filed: str
    live: str


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """What Redis holds for one campaign. An empty text stands for no entry."""

    filed: str
    live: str
    shelved: str


@dataclass(frozen=True)
class _Note:
    """A line for the log, held back until the change is committed."""

    level: int
    text: str


async def apply_file(store: Store, campaigns: Sequence[Campaign], *, changed_at: float, now: float) -> None:
    """Merge in what changed since a file was last applied. `changed_at` is when this one was last written."""
    definitions = {campaign.id: encode(campaign) for campaign in campaigns}
    stated = {campaign.id: stated_defaults(campaign) for campaign in campaigns}
    digest = _digest(definitions, stated)

    while True:
        # The record is read first, so that the commit fails if another file is applied during the other reads.
        record = await store.one(("GET", keys.APPLIED_FILE)) or b""
        applied = json.decode(record, type=_AppliedFile) if record else _AppliedFile()
        last_filed = await _read_hash(store, keys.FILED_CAMPAIGNS)
        last_digest = _digest(last_filed, applied.stated_defaults)

        if record and digest == last_digest:
            return
        if changed_at < applied.replaced_at.get(digest, 0):
            _log.warning(
                "the file's campaigns are not applied, because a later file has replaced them; "
                "to go back to them, touch the file and start again"
            )
            return

        changes, notes = await _plan(store, campaigns, last_filed, _newly_stated(applied.stated_defaults, stated))
        is_first_file = not record and not last_filed
        replaced_at = {} if is_first_file else _with_replaced(applied.replaced_at, last_digest, now)
        replaced_at.pop(digest, None)
        new_record = json.encode(_AppliedFile(stated_defaults=stated, replaced_at=replaced_at))
        if await commit(store, changes, FileChange(expected=record.decode(), record=new_record.decode())):
            for note in notes:
                _log.log(note.level, "%s", note.text)
            return


async def _read_hash(store: Store, key: str) -> Definitions:
    return {name.decode(): text.decode() for name, text in (await store.one(("HGETALL", key))).items()}


def _digest(definitions: Definitions, stated: StatedDefaults) -> str:
    content = [(definitions[name], stated.get(name, [])) for name in sorted(definitions)]
    return sha256(json.encode(content)).hexdigest()


def _with_replaced(replaced_at: dict[str, float], digest: str, now: float) -> dict[str, float]:
    entries = [*replaced_at.items(), (digest, now)]
    return dict(entries[-_REPLACED_FILES_KEPT:])


def _newly_stated(before: StatedDefaults, after: StatedDefaults) -> dict[str, set[KeyPath]]:
    """Only a campaign on record in both files can be said to have gained a line."""
    return {name: set(after[name]) - set(before[name]) for name in before.keys() & after.keys()}


async def _plan(
    store: Store, campaigns: Sequence[Campaign], last_filed: Definitions, newly_stated: dict[str, set[KeyPath]]
) -> tuple[list[CampaignChange], list[_Note]]:
    live = await _read_hash(store, keys.CAMPAIGNS)
    shelved = await _read_hash(store, keys.SHELVED_CAMPAIGNS)
    in_file = {campaign.id: campaign for campaign in campaigns}

    changes = []
    notes: list[_Note] = []
    for name in last_filed | in_file:
        stored = _Stored(filed=last_filed.get(name, ""), live=live.get(name, ""), shelved=shelved.get(name, ""))
        campaign = in_file.get(name)
        if campaign is None:
            changes.append(_removal(name, stored, notes))
        elif encode(campaign) != stored.filed or newly_stated.get(name):
            change = CampaignChange.of(
                name, stored.live, _next_live(campaign, stored, newly_stated.get(name, set()), notes)
            )
            change.filed = encode(campaign)
            changes.append(change)
    return changes, notes


def _removal(name: str, stored: _Stored, notes: list[_Note]) -> CampaignChange:
    notes.append(_Note(logging.INFO, f"campaign {name}: removed, as it has left the file"))
    change = CampaignChange.of(name, stored.live, None)
    if stored.live and stored.live != stored.filed:
        change.shelved = json.encode(_Shelved(filed=stored.filed, live=stored.live)).decode()
    return change


def _next_live(campaign: Campaign, stored: _Stored, newly_stated: set[KeyPath], notes: list[_Note]) -> Campaign | None:
    """For a campaign that is new or changed in the file."""
    last_filed = decode(stored.filed)
    live = decode(stored.live)
    if last_filed and not live:
        text = "stays deleted although the file changed it; to restore it, PUT it through the API"
        notes.append(_Note(logging.WARNING, f"campaign {campaign.id}: {text}"))
        return None

    if not live:
        notes.append(_Note(logging.INFO, f"campaign {campaign.id}: added from the file"))
        if not stored.shelved:
            return campaign
        shelved = json.decode(stored.shelved, type=_Shelved)
        last_filed = Campaign.model_validate_json(shelved.filed)
        live = Campaign.model_validate_json(shelved.live)

    merged = merge(last_filed=last_filed, filed=campaign, live=live, newly_stated=newly_stated)
    notes.extend(_describe(merged))
    return merged.campaign


def _describe(merged: Merge) -> list[_Note]:
    findings = [
        (logging.INFO, "the file changed", merged.changed),
        (logging.INFO, "kept the API's edit of", merged.kept),
        (logging.WARNING, "the file overrides the API's edit of", merged.overridden),
        (logging.WARNING, "dropped, as it is invalid with the file's changes, the API's edit of", merged.dropped),
    ]
    return [
        _Note(level, f"campaign {merged.campaign.id}: {finding} {_list_keys(paths)}")
        for level, finding, paths in findings
        if paths
    ]


def _list_keys(paths: list[KeyPath]) -> str:
    named = ", ".join(".".join(path) for path in paths[:_KEYS_LOGGED])
    if len(paths) > _KEYS_LOGGED:
        return f"{named} and {len(paths) - _KEYS_LOGGED} more"
    return named
