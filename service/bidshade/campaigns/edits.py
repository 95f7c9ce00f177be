"""An operator's change to a campaign, checked."""

from typing import Any

from pydantic import ValidationError

from bidshade.campaigns.campaign import Campaign
from bidshade.config import Settings, describe
from bidshade.errors import InputError


def validate(name: str, fields: dict[str, Any], settings: Settings) -> Campaign:
    if fields.get("id", name) != name:
        raise InputError("id: differs from the one in the address")
    try:
        campaign = Campaign.model_validate(fields | {"id": name})
    except ValidationError as error:
        raise InputError(describe(error)) from None
    campaign.check_exchanges(settings)
    return campaign


def patch(campaign: Campaign, changes: dict[str, Any], settings: Settings) -> Campaign:
    """Each key that is given replaces the campaign's; None restores its default."""
    fields = campaign.model_dump(mode="json", exclude_defaults=True) | changes
    kept = {key: value for key, value in fields.items() if value is not None or key not in Campaign.model_fields}
    return validate(campaign.id, kept, settings)
