"""The OpenAPI document. Routes that FastAPI does not parse are described from the types that do."""

from typing import Any

import msgspec
from fastapi import FastAPI

from bidshade.api.hot import NOTICE_PATHS
from bidshade.api.http import Pause
from bidshade.api.shading import Receipt, Reports, ShadeRequests, ShadeResponse
from bidshade.campaigns.campaign import Campaign
from bidshade.openrtb.request import BidRequest
from bidshade.openrtb.response import BidResponse

_REFERENCE = "#/components/schemas/{name}"
_BODIES: dict[tuple[str, str], tuple[str, Any, Any]] = {
    ("/bid", "post"): ("Bid as the default exchange; 204 is no bid", BidRequest, BidResponse),
    ("/bid/{exchange}", "post"): ("Bid as a configured exchange; 204 is no bid", BidRequest, BidResponse),
    ("/v1/shade", "post"): ("Shade values", ShadeRequests, ShadeResponse | list[ShadeResponse]),
    ("/v1/outcomes", "post"): ("Report outcomes", Reports, Receipt),
    ("/v1/pause", "put"): ("Stop or resume all bidding", Pause, Pause),
}
_NOTICE_PARAMETERS = {"t": "Token", "p": "Price", "m": "Minimum to win", "q": "Multiplier", "l": "Loss code"}


def _parameter(name: str, place: str, meaning: str, *, required: bool) -> dict[str, Any]:
    return {"name": name, "in": place, "description": meaning, "required": required, "schema": {"type": "string"}}


def _json(schema: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _complete(document: dict[str, Any]) -> None:
    paths, components = document["paths"], document.setdefault("components", {})
    types = [each for _, *pair in _BODIES.values() for each in pair]
    schemas, named = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    campaign = Campaign.model_json_schema(ref_template=_REFERENCE.format(name="campaign.{model}"))
    named |= {f"campaign.{name}": schema for name, schema in campaign.pop("$defs").items()} | {"Campaign": campaign}
    components.setdefault("schemas", {}).update(named)
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    for ((path, method), (summary, *_)), given, answer in zip(
        _BODIES.items(), schemas[::2], schemas[1::2], strict=True
    ):
        responses = {"200": {"description": "Done", **_json(answer)}, "400": {"description": "The field at fault"}}
        paths[path] = {method: {"summary": summary, "requestBody": _json(given), "responses": responses}}
    paths["/bid/{exchange}"]["post"]["parameters"] = [_parameter("exchange", "path", "Its name", required=True)]
    parameters = [_parameter(name, "query", text, required=name == "t") for name, text in _NOTICE_PARAMETERS.items()]
    for path in NOTICE_PATHS:
        responses = {"302" if path == "/click" else "204": {"description": "Stored"}}
        notice = {"summary": f"A {path[1:]} notice", "parameters": parameters, "responses": responses}
        paths[path] = {"get": notice, "post": notice}
    for path, methods in paths.items():
        for operation in methods.values() if path.startswith("/v1/") else ():
            operation["security"] = [{"bearer": []}]


def describe_hot_routes(api: FastAPI) -> None:
    generate = api.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        if "/bid" not in document["paths"]:
            _complete(document)
        return document

    api.openapi = openapi  # type: ignore[method-assign]
