"""Campaigns and creatives, as the configuration file and `/v1/campaigns` give them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from hashlib import blake2b
from typing import Annotated, NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from bidshade.campaigns.creative import Creative
from bidshade.campaigns.targeting import Bundle, Domain, Targeting
from bidshade.config import Amount, Cpm, Name, Section, Settings
from bidshade.errors import InputError

_IAB_CATEGORY = re.compile(r"IAB\d+(-\d+)?")


def stable_key(*names: str) -> int:
    """The 48 bits that stand for a campaign or an ad in tokens and in Redis."""
    return int.from_bytes(blake2b("/".join(names).encode(), digest_size=6).digest())


def _refuse_repeats(what: str, ids: Iterable[str]) -> None:
    for name, count in Counter(ids).items():
        if count > 1:
            raise ValueError(f"{what}: the id {name} is used {count} times")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _zone(name: str) -> str:
    if not (zone := _zones().get(name.strip().lower())):
        raise ValueError("must be an IANA time zone, such as America/New_York")
    return zone


def _moment(value: object) -> date:
    """A date stays a date, since it stands for a whole day."""
    if isinstance(value, str):
        text = value.strip().upper()
        with suppress(ValueError):
            value = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    if isinstance(value, date) and not 1970 <= value.year < 9999:
        raise ValueError("the year must be 1970 to 9998; leave the key out for no limit")
    if not isinstance(value, date):
        raise ValueError("must be a date such as 2027-03-31, or a time such as 2027-03-31T18:00:00")
    return value


Moment = Annotated[datetime | date, BeforeValidator(_moment)]
Category = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1, max_length=32)]
DealId = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]


class Campaign(Section):
    id: Name
    value_cpm: Cpm | None = None
    value_cpc: float | None = Field(default=None, gt=0)
    prior_ctr: float | None = Field(default=None, gt=0, lt=1)
    max_bid_cpm: Cpm | None = None
    budget: Amount
    daily_budget: Amount | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    start: Moment | None = None
    end: Moment | None = None
    pacing: bool = True
    paused: bool = False
    adomain: Domain
    bundle: Bundle | None = None
    """The app that is advertised."""
    categories: tuple[Category, ...] = Field(default=(), max_length=100)
    cattax: int = Field(default=1, ge=1, le=100_000)
    deals: tuple[DealId, ...] = Field(default=(), max_length=10_000)
    open_auction: bool | None = None
    """Unless this says otherwise, a campaign with deals bids on those alone."""
    targeting: Targeting = Targeting()
    creatives: tuple[Creative, ...] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if (self.value_cpm is None) == (self.value_cpc is None):
            raise ValueError("give one of value_cpm and value_cpc")
        if self.value_cpc and not (self.prior_ctr and self.max_bid_cpm):
            raise ValueError("value_cpc needs prior_ctr and max_bid_cpm")
        if self.value_cpc and not all(creative.reports_clicks for creative in self.creatives):
            raise ValueError("value_cpc needs ${CLICK_URL} in every creative, or no click is ever seen")
        _refuse_repeats("creatives", (creative.id for creative in self.creatives))
        return self

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        start, end = self.flight()
        if end <= start:
            raise ValueError("end must come after start")
        if self.open_auction is False and not self.deals:
            raise ValueError("open_auction = false needs deals")
        if self.cattax == 1 and not all(map(_IAB_CATEGORY.fullmatch, self.categories)):
            raise ValueError("categories: must look like IAB3 or IAB3-1, unless cattax names another taxonomy")
        return self

    def flight(self) -> tuple[float, float]:
        """The timestamps from which, and before which, it runs. A missing one is infinite."""
        start = self._timestamp(self.start, 0) if self.start else -math.inf
        return start, self._timestamp(self.end, 1) if self.end else math.inf

    def _timestamp(self, moment: date, days_on: int) -> float:
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment + timedelta(days_on), time())
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.timezone)).timestamp()

    def check_exchanges(self, settings: Settings) -> None:
        for name in self.targeting.exchanges:
            if name not in settings.exchanges:
                raise InputError(f"campaign {self.id}: targeting.exchanges: no exchange is called {name}")


class Configuration(Settings):
    campaigns: tuple[Campaign, ...] = ()

    @model_validator(mode="after")
    def _has_distinct_campaigns(self) -> Self:
        _refuse_repeats("campaigns", (campaign.id for campaign in self.campaigns))
        for campaign in self.campaigns:
            campaign.check_exchanges(self)
        return self


class Ad(NamedTuple):
    """A creative of a campaign. A set of ads is an int whose bit i stands for `ads[i]`."""

    campaign: Campaign
    creative: Creative
    campaign_key: int
    key: int


def list_ads(campaigns: Iterable[Campaign]) -> list[Ad]:
    """A campaign's ads are neighbours."""
    return [
        Ad(campaign, creative, stable_key(campaign.id), stable_key(campaign.id, creative.id))
        for campaign in campaigns
        for creative in campaign.creatives
    ]
