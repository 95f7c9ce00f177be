"""When a campaign runs: its start, its end and its time zone."""

import math
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator

_DATE_LENGTH = len("2027-03-31")


@cache
def _zones_by_lower_case_name() -> dict[str, str]:
    # "localtime" would mean something different on each machine.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _read_zone(name: str) -> str:
    zone = _zones_by_lower_case_name().get(name.strip().lower())
    if zone is None:
        raise ValueError("must be an IANA time zone, such as America/New_York")
    return zone


def _read_moment(value: object) -> date:
    """A date stays a date, since it stands for a whole day."""
    if isinstance(value, str):
        text = value.strip().upper()
        with suppress(ValueError):
            value = date.fromisoformat(text) if len(text) <= _DATE_LENGTH else datetime.fromisoformat(text)
    if not isinstance(value, date):
        raise ValueError("must be a date such as 2027-03-31, or a time such as 2027-03-31T18:00:00")
    if not 1970 <= value.year <= 9998:
        raise ValueError("the year must be 1970 to 9998; leave the key out for no limit")
    return value


TimeZone = Annotated[str, AfterValidator(_read_zone)]
Moment = Annotated[datetime | date, BeforeValidator(_read_moment)]


class Flight(NamedTuple):
    """A campaign runs from the timestamp `start` until just before `end`. A missing limit is infinite."""

    start: float
    end: float

    def includes(self, timestamp: float) -> bool:
        return self.start <= timestamp < self.end


def flight_between(start: date | None, end: date | None, timezone: str) -> Flight:
    """An end that is a plain date includes the whole of that day."""
    if end and not isinstance(end, datetime):
        end += timedelta(days=1)
    return Flight(
        start=_timestamp(start, timezone) if start else -math.inf,
        end=_timestamp(end, timezone) if end else math.inf,
    )


def _timestamp(moment: date, timezone: str) -> float:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=ZoneInfo(timezone))
    return moment.timestamp()
