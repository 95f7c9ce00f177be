"""Rules that hold for a whole request: the campaigns' targeting and the seller's blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from bidshade.campaigns.campaign import Ad, Campaign
from bidshade.config import Settings
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.places import country_code, host_of, spellings, with_parents
from bidshade.openrtb.request import BidRequest, Words, words
from bidshade.targeting.index import Index, Refusal, Verdict, judge

K = TypeVar("K")

_NO_LANGUAGE = "xx"


def _family(category: str) -> set[str]:
    """IAB7-39 is also IAB7."""
    return {category, category.partition("-")[0]}


class RequestRules:
    def __init__(self, settings: Settings, ads: Sequence[Ad], campaigns: Sequence[tuple[int, Campaign]]) -> None:
        def index(keys: Callable[[Campaign], Iterable[K]]) -> Index[K]:
            return Index((members, keys(campaign)) for members, campaign in campaigns)

        self._all = (1 << len(ads)) - 1
        self._seats = {name: (exchange.seat or "").lower() for name, exchange in settings.exchanges.items()}
        self._exchanges = index(lambda c: c.targeting.exchanges)
        self._countries: Index[str | None] = index(lambda c: c.targeting.countries)
        self._blocked_countries: Index[str | None] = index(lambda c: c.targeting.blocked_countries)
        self._devices: Index[int | None] = index(lambda c: c.targeting.device_types())
        self._places = index(lambda c: _places(c.targeting.domains, c.targeting.apps))
        self._blocked_places = index(lambda c: _places(c.targeting.blocked_domains, c.targeting.blocked_apps))
        self._taxonomies = index(lambda c: [c.cattax] if c.categories else [])
        self._categories = index(lambda c: [category.lower() for category in c.categories])
        self._families = index(lambda c: {name for category in c.categories for name in _family(category.lower())})
        self._advertisers = index(lambda c: [name for form in spellings(c.adomain) for name in with_parents(form)])
        self._bundles = index(lambda c: [c.bundle.lower()] if c.bundle else [])
        self._languages = Index((1 << i, [ad.creative.language]) for i, ad in enumerate(ads) if ad.creative.language)
        self._has_places = bool(self._places.keyed or self._blocked_places.keyed)

        self._by_audience = self._remember(self._audience_refusals)
        self._by_blocks = self._remember(self._block_refusals)
        # Most sites are on no list, and share one verdict.
        self._listed = Memo(self._listed_names)
        self._by_place = Memo(self._judge_place, Verdict.weight)

    def _remember(self, rules: Callable[..., Iterable[Refusal]]) -> Memo[tuple[Any, ...], Verdict]:
        return Memo(lambda key: judge(self._all, rules(*key)), Verdict.weight)

    def verdicts(self, request: BidRequest, exchange: str) -> list[Verdict]:
        if device := request.device:
            verdicts = [self._by_audience[exchange, device.geo.country if device.geo else "", device.devicetype]]
        else:
            verdicts = [self._by_audience[exchange, "", None]]
        if self._has_places:
            place = request.place
            verdicts.append(self._by_place[self._listed[place.domain or host_of(place.page), place.bundle]])
        r = request
        if r.bcat or r.badv or r.bapp or r.acat or r.wlang or r.wlangb or r.wseat or r.bseat:
            key = (exchange, r.wseat, r.bseat, r.cattax, r.acat, r.bcat, r.badv, r.bapp, r.wlang + r.wlangb)
            verdicts.append(self._by_blocks[key])
        return verdicts

    def has_seat(self, exchange: str, wseat: Words, bseat: Words = ()) -> bool:
        """Seat ids may hold spaces, so each entry also counts whole."""
        seat = self._seats[exchange]
        allowed, blocked = (words(seats) | {name.strip().lower() for name in seats} - {""} for seats in (wseat, bseat))
        return seat not in blocked and (not allowed or seat in allowed)

    def advertised_by(self, domains: Words) -> int:
        """The ads of these domains and their subdomains."""
        return self._advertisers.any_of(map(host_of, words(domains)))

    def _audience_refusals(self, exchange: str, country: str, devicetype: int | None) -> Iterator[Refusal]:
        code = country_code(country)
        yield NoBid.EXCHANGE, self._exchanges.none_of([exchange])
        yield NoBid.COUNTRY, self._countries.none_of([code])
        yield NoBid.COUNTRY, self._blocked_countries.any_of([code]) if code else self._blocked_countries.keyed
        yield NoBid.DEVICE, self._devices.none_of([devicetype])

    def _listed_names(self, place: tuple[str, str]) -> Words | None:
        """None if the request does not say where it is."""
        host, bundle = host_of(place[0]), place[1].strip()
        if not (host or bundle):
            return None
        names = [*with_parents(host), _app(bundle)]
        return tuple(name for name in names if name in self._places.sets or name in self._blocked_places.sets)

    def _judge_place(self, names: Words | None) -> Verdict:
        blocked = self._blocked_places.keyed if names is None else self._blocked_places.any_of(names)
        return judge(self._all, [(NoBid.PLACE, self._places.none_of(names or ()) | blocked)])

    def _block_refusals(
        self, exchange: str, wseat: Words, bseat: Words, cattax: int,
        acat: Words, bcat: Words, badv: Words, bapp: Words, wlang: Words,
    ) -> Iterator[Refusal]:  # fmt: skip
        if not self.has_seat(exchange, wseat, bseat):
            yield NoBid.SEAT, self._all
        allowed, blocked = words(acat), words(bcat)
        if allowed or blocked:
            # Categories of two taxonomies cannot be compared.
            yield NoBid.CATEGORY, self._taxonomies.none_of([cattax or 1]) | self._families.any_of(blocked)
        if allowed:
            outside = self._categories.where(lambda category: allowed.isdisjoint(_family(category)))
            yield NoBid.CATEGORY, outside | ~self._categories.keyed
        yield NoBid.ADVERTISER, self.advertised_by(badv)
        yield NoBid.BUNDLE, self._bundles.any_of(words(bapp))
        if languages := {tag.replace("_", "-").partition("-")[0] for tag in words(wlang)}:
            yield NoBid.LANGUAGE, ~self._languages.any_of(languages | {_NO_LANGUAGE})


def _app(bundle: str) -> str:
    """A key that keeps a bundle apart from the domain that it looks like."""
    return f"app:{bundle.lower()}"


def _places(domains: Iterable[str], bundles: Iterable[str]) -> list[str]:
    return [*(form for domain in domains for form in spellings(domain)), *map(_app, bundles)]
