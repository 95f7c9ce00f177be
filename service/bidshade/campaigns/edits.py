"""An operator's change to a campaign through the API, checked."""

from typing import Any

from pydantic import ValidationError

from bidshade.campaigns.campaign import Campaign
from bidshade.campaigns.creative import Creative, NativeAssets
from bidshade.campaigns.targeting import Targeting
from bidshade.config import Section, Settings, describe
from bidshade.errors import InputError

Fields = dict[str, Any]

_NESTED_TABLES: dict[tuple[type[Section], str], type[Section]] = {
    (Campaign, "targeting"): Targeting,
    (Creative, "native"): NativeAssets,
}


def validate(name: str, fields: Fields, settings: Settings) -> Campaign:
    _require_id(name, fields)
    try:
        campaign = Campaign.model_validate(fields | {"id": name})
    except ValidationError as error:
        raise InputError(describe(error)) from None
    campaign.check_exchanges(settings)
    return campaign


def patch(campaign: Campaign, changes: Fields, settings: Settings) -> Campaign:
    fields = campaign.model_dump(mode="json", exclude_defaults=True)
    return validate(campaign.id, _merge_patch(Campaign, fields, changes), settings)


def patch_creative(campaign: Campaign, creative_id: str, changes: Fields, settings: Settings) -> Campaign:
    _require_id(creative_id, changes)
    creatives = {each.id: each.model_dump(mode="json", exclude_defaults=True) for each in campaign.creatives}
    creatives[creative_id] = _merge_patch(Creative, creatives[creative_id], changes)
    return patch(campaign, {"creatives": list(creatives.values())}, settings)


def _require_id(expected: str, fields: Fields) -> None:
    if fields.get("id", expected) != expected:
        raise InputError("id: differs from the one in the address")


def _merge_patch(schema: type[Section], target: Fields, changes: Fields) -> Fields:
    """JSON Merge Patch (RFC 7396), except that null for a misspelt key is left in, for validation to refuse."""
    merged = dict(target)
    for key, value in changes.items():
        nested_schema = _NESTED_TABLES.get((schema, key))
        if value is None and key in schema.model_fields:
            merged.pop(key, None)
        elif nested_schema and isinstance(value, dict):
            merged[key] = _merge_patch(nested_schema, target.get(key, {}), value)
        else:
            merged[key] = value
    return merged
