"""The calls that the demo makes as the service's operator."""

from collections.abc import Iterable
from typing import Any

import httpx

from bidshade.auction.money import NANOS
from bidshade.errors import InputError
from bidshade.evaluation.demo.scenario import Json


class OperatorApi:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self.url = str(client.base_url)

    def status(self) -> Json:
        status: Json = self._call("GET", "/v1/status")
        return status

    def put_campaigns(self, campaigns: Iterable[Json]) -> None:
        for campaign in campaigns:
            self._call("PUT", _path_of(campaign), campaign)

    def delete_campaigns(self, campaigns: Iterable[Json]) -> None:
        for campaign in campaigns:
            self._call("DELETE", _path_of(campaign))

    def spend_nanos(self, campaigns: Iterable[Json]) -> int:
        """What the service's ledger holds for these campaigns together."""
        total = 0
        for campaign in campaigns:
            spent = self._call("GET", _path_of(campaign))["spent"]
            total += round(spent * NANOS)
        return total

    def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        try:
            response = self._client.request(method, path, json=body)
        except httpx.HTTPError as error:
            raise InputError(f"cannot reach the service: {error!r}") from None
        if response.is_error:
            raise InputError(f"{method} {path} answered {response.status_code}: {response.text}")
        return response.json() if response.content else None


def _path_of(campaign: Json) -> str:
    return f"/v1/campaigns/{campaign['id']}"
