"""`/v1/campaigns`: read and change campaigns while the service runs."""

import asyncio
from collections.abc import Callable, Sequence
from time import time
from typing import Any

import msgspec
from fastapi import APIRouter, Request
from pydantic import ValidationError

from bidshade.api.http import MAX_API_BODY_BYTES, Refusal, decode, read_body
from bidshade.api.service import Service
from bidshade.auction.money import to_nanos, to_units
from bidshade.budget.pacing import budget_day
from bidshade.campaigns.campaign import Campaign, stable_key
from bidshade.config import describe
from bidshade.errors import InputError
from bidshade.store import campaigns, ledger
from bidshade.store.ledger import Balance

router = APIRouter(prefix="/v1/campaigns", tags=["campaigns"])
MAX_CAMPAIGNS = 10_000
_READ_AT_ONCE = 32
_BODY = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Campaign"}}}}}


async def balances(service: Service, listed: Sequence[Campaign]) -> list[Balance]:
    now, found = time(), []
    for start in range(0, len(listed), _READ_AT_ONCE):  # Bids go on in between.
        keyed = [(stable_key(c.id), budget_day(c, now)[0]) for c in listed[start : start + _READ_AT_ONCE]]
        commands = [ledger.inspect(key, day, service.settled, service.wallet.used(key)) for key, day in keyed]
        found += [ledger.read_lease(reply)[1] for reply in await service.store.run(commands)]
    return found


def _figures(budget: float, balance: Balance) -> dict[str, Any]:
    amounts = {
        "spent": balance.spent,
        "reserved": balance.reserved - balance.idle,
        "leased": balance.idle,
        "spent_today": balance.spent_today,
        "late_charges": balance.late,
        "refunded": balance.refunded,
        "overspent": max(0, balance.spent - to_nanos(budget)),
    }
    return {name: to_units(nanos) for name, nanos in amounts.items()} | {"wins": balance.wins}


async def _show(service: Service, campaign: Campaign | None) -> dict[str, Any]:
    if campaign is None:
        raise Refusal(404, "there is no such campaign")
    (balance,) = await balances(service, [campaign])
    return campaign.model_dump(mode="json") | _figures(campaign.budget, balance)


async def _given(request: Request) -> dict[str, Any]:
    body = await read_body(request.receive, dict(request.scope["headers"]), MAX_API_BODY_BYTES)
    given: dict[str, Any] = decode(msgspec.json.Decoder(dict[str, Any]), body)
    return given


def _validate(service: Service, name: str, fields: dict[str, Any]) -> Campaign:
    if fields.get("id", name) != name:
        raise InputError("id: differs from the one in the address")
    try:
        campaign = Campaign.model_validate(fields | {"id": name})
    except ValidationError as error:
        raise InputError(describe(error)) from None
    campaign.check_exchanges(service.settings)
    return campaign


async def _change(service: Service, name: str, change: Callable[[Campaign | None], Campaign | None]) -> Campaign | None:
    campaign = await campaigns.edit(service.store, name, change)
    await service.refresh()
    return campaign


@router.get("")
async def list_campaigns(request: Request) -> list[dict[str, Any]]:
    service: Service = request.app.state.service
    texts = await campaigns.definitions(service.store)
    listed = await asyncio.to_thread(lambda: [Campaign.model_validate_json(text) for text in texts])
    return [
        campaign.model_dump(include={"id", "paused", "budget", "daily_budget"}) | _figures(campaign.budget, balance)
        for campaign, balance in zip(listed, await balances(service, listed), strict=True)
    ]


@router.get("/{name}")
async def get_campaign(request: Request, name: str) -> dict[str, Any]:
    """The definition, with `spent` and `reserved` in currency units, and `wins`."""
    service: Service = request.app.state.service
    return await _show(service, await campaigns.read(service.store, name))


@router.put("/{name}", openapi_extra=_BODY)
async def put_campaign(request: Request, name: str) -> dict[str, Any]:
    service: Service = request.app.state.service
    figures = _figures(0, Balance())  # They are left out, so that what GET gave can be sent back.
    campaign = _validate(service, name, {k: v for k, v in (await _given(request)).items() if k not in figures})
    is_full = await campaigns.count(service.store) >= MAX_CAMPAIGNS

    def replace(old: Campaign | None) -> Campaign:
        if old is None and is_full:
            raise InputError(f"the limit is {MAX_CAMPAIGNS} campaigns")
        return campaign

    return await _show(service, await _change(service, name, replace))


@router.patch("/{name}", openapi_extra=_BODY)
async def patch_campaign(request: Request, name: str) -> dict[str, Any]:
    """Each key that is given replaces the campaign's; null restores its default."""
    service: Service = request.app.state.service
    given = await _given(request)

    def merge(old: Campaign | None) -> Campaign | None:
        fields = (old.model_dump(mode="json", exclude_defaults=True) if old else {}) | given
        known = Campaign.model_fields
        return old and _validate(service, name, {k: v for k, v in fields.items() if v is not None or k not in known})

    return await _show(service, await _change(service, name, merge))


@router.delete("/{name}", status_code=204)
async def delete_campaign(request: Request, name: str) -> None:
    """Its ledger stays, and notices for its bids are still charged."""

    def remove(old: Campaign | None) -> None:
        if old is None:
            raise Refusal(404, "there is no such campaign")

    await _change(request.app.state.service, name, remove)
