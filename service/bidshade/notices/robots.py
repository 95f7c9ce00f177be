"""Telling a person's click from a request that software made by itself."""

import re
from collections.abc import Mapping
from enum import StrEnum

import crawleruseragents

_PURPOSE_HEADERS = (b"sec-purpose", b"purpose", b"x-purpose", b"x-moz")
_SPECULATIVE = re.compile(rb"prefetch|prerender|preview|instant", re.IGNORECASE)

_MAX_USER_AGENT_BYTES = 512
"""Matching takes time in proportion to the length, and bids wait meanwhile."""

_MOBILE_SYSTEMS = ["Android", "iPhone", "iPad", "CFNetwork"]
_HTTP_LIBRARIES = [
    crawler["pattern"] for crawler in crawleruseragents.CRAWLER_USER_AGENTS_DATA if "http-library" in crawler["tags"]
]
_ALSO_USED_BY_PEOPLE = re.compile("|".join(_MOBILE_SYSTEMS + _HTTP_LIBRARIES))
"""The list of crawlers names apps and Android builds that people use, and libraries that apps report clicks with."""
_CALLS_ITSELF_A_ROBOT = re.compile(
    r"[Bb]ot|[Cc]rawl|[Ss]pider|Scrapy|Preview|Headless|Lighthouse|compatible;|https?://"
)

# The first call compiles the list, which must not hold up bids later.
crawleruseragents.is_crawler("")


class Robot(StrEnum):
    PREFETCH = "prefetch"
    """A browser loads the link in case the person clicks it."""
    HEAD = "head"
    CRAWLER = "crawler"


def detect_robot(method: str, headers: Mapping[bytes, bytes]) -> Robot | None:
    """None for a person. The headers' names are in lower case."""
    if any(_SPECULATIVE.search(headers.get(name, b"")) for name in _PURPOSE_HEADERS):
        return Robot.PREFETCH
    if method == "HEAD":
        return Robot.HEAD
    user_agent = headers.get(b"user-agent", b"")[:_MAX_USER_AGENT_BYTES].decode("latin-1")
    return Robot.CRAWLER if _is_crawler(user_agent) else None


def _is_crawler(user_agent: str) -> bool:
    if _ALSO_USED_BY_PEOPLE.search(user_agent) and not _CALLS_ITSELF_A_ROBOT.search(user_agent):
        return False
    return bool(crawleruseragents.is_crawler(user_agent))
