"""Both merges, on random edits. Each edit sets one key, and any mix of them is valid."""

from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.campaigns import edits
from bidshade.campaigns.campaign import Campaign
from bidshade.campaigns.file_merge import merge
from bidshade.config import Settings
from bidshade.errors import InputError

BANNER = {"w": 300, "h": 250, "adm": "<p>"}
STORY = {"media": "native", "landing_page": "https://example.com/", "native": {"title": "Spring"}}
PLAIN = {"id": "c", "value_cpm": 1, "budget": 100, "adomain": "example.com", "creatives": {"a": BANNER, "b": STORY}}
VALUES = {
    "paused": [None, True],
    "budget": [100, 7, 500],
    "daily_budget": [None, 1, 2],
    "targeting.countries": [None, ["DEU"], ["DEU", "AUT"]],
    "targeting.blocked_domains": [None, ["a.example"], ["b.example"]],
    "creatives.a.paused": [None, True],
    "creatives.a.adm": ["<p>", "<b>", "<i>"],
    "creatives.b.native.title": ["Spring", "Summer"],
    "creatives.b.native.sponsor": [None, "Us", "Them"],
}
ALL_KEYS = st.fixed_dictionaries({key: st.sampled_from(values) for key, values in VALUES.items()})
SOME_KEYS = st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in VALUES.items()})


def nested(values, into):
    for dotted, value in values.items():
        *parents, key = dotted.split(".")
        table = into
        for parent in parents:
            table = table.setdefault(parent, {})
        table[key] = value
    return into


def without_none(table):
    return {k: without_none(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def campaign(values):
    fields = without_none(nested(values, deepcopy(PLAIN)))
    return Campaign(**fields | {"creatives": [{"id": name} | keys for name, keys in fields["creatives"].items()]})


@settings(max_examples=60)
@given(ALL_KEYS, SOME_KEYS)
def test_patch_changes_the_given_keys_and_no_other(before, changes):
    patch = nested(changes, {})
    patched = campaign(before)
    for creative_id, creative_patch in patch.pop("creatives", {}).items():
        patched = edits.patch_creative(patched, creative_id, creative_patch, Settings())
    assert edits.patch(patched, patch, Settings()) == campaign(before | changes)


@settings(max_examples=100)
@given(ALL_KEYS, SOME_KEYS, SOME_KEYS)
def test_api_edit_holds_unless_the_file_changes_that_very_key(base, in_file, by_api):
    file_changes = {key: value for key, value in in_file.items() if value != base[key]}
    merged = merge(last_filed=campaign(base), filed=campaign(base | in_file), live=campaign(base | by_api))
    assert merged.campaign == campaign(base | by_api | file_changes)
    contested = {key for key in file_changes.keys() & by_api.keys() if by_api[key] not in (base[key], in_file[key])}
    assert {".".join(path) for path in merged.overridden} == contested


def test_null_for_a_misspelt_key_is_refused():
    with pytest.raises(InputError, match=r"targeting\.blocked_domain: unknown key"):
        edits.patch(campaign({}), {"targeting": {"blocked_domain": None}}, Settings())


def test_creatives_are_added_and_removed_by_id():
    filed = campaign({"creatives.a": None, "creatives.b.native.title": "Summer", "creatives.c": BANNER})
    live = campaign({"creatives.a.paused": True, "creatives.b": None, "creatives.d": STORY})
    merged = merge(last_filed=campaign({}), filed=filed, live=live)
    assert [creative.id for creative in merged.campaign.creatives] == ["c", "d"]


def test_invalid_merge_drops_only_the_edit_at_fault():
    file_edits = {"start": "2030-01-01", "daily_budget": 1, "creatives.a.adm": "${CLICK_URL}"}
    harmless = {"paused": True, "budget": 7, "creatives.a.paused": True, "creatives.d": STORY}
    base = {"creatives.a.landing_page": "https://example.com/"}
    live = campaign(harmless | {"end": "2029-01-01"})
    merged = merge(last_filed=campaign(base), filed=campaign(base | file_edits), live=live)
    assert merged.campaign == campaign(base | file_edits | harmless)
    assert set(merged.dropped) == {("end",), ("creatives", "a", "landing_page")}
