"""The features of one imp of an OpenRTB request. None of them names a person or a device."""

from bidshade.openrtb.request import BidRequest, Device, Geo, Imp
from bidshade.shading.features import FIELDS, STANDARD, agent_family

WIDTH = len(STANDARD)
_NO_DEVICE, _NO_GEO = Device(), Geo()

(
    _EXCHANGE, _DOMAIN, _PUBLISHER, _SLOT, _SIZE, _MEDIA, _POSITION, _DEAL,
    _COUNTRY, _REGION, _CITY, _DEVICE, _OS, _BROWSER, _HOUR,
) = (FIELDS[name] for name in STANDARD)  # fmt: skip


def request_features(
    request: BidRequest, imp: Imp, exchange: str, offer_deal: str | None, media: str, size: str, hour: int
) -> tuple[int, ...]:
    """An id for each STANDARD name. `media` and `size` ("300x250") are the chosen creative's; `hour` is in UTC."""
    place = request.place
    device = request.device or _NO_DEVICE
    geo = device.geo or _NO_GEO
    slot = imp.banner if media == "banner" else imp.video if media == "video" else None
    system, browser = agent_family(device.ua[:300])
    return (
        _EXCHANGE[exchange],
        _DOMAIN[place.bundle or place.domain or request.page],
        _PUBLISHER[place.publisher.id] if place.publisher else 0,
        _SLOT[imp.tagid],
        _SIZE[size],
        _MEDIA[media],
        _POSITION[slot.pos] if slot else 0,
        _DEAL[offer_deal],
        _COUNTRY[geo.country],
        _REGION[geo.region],
        _CITY[geo.city],
        _DEVICE[device.devicetype],
        _OS[system or device.os],
        _BROWSER[browser],
        _HOUR[hour],
    )
