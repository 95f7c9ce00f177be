import json

from bidshade.openrtb.parse import parse_request
from bidshade.shading.features import encode
from bidshade.shading.request_features import WIDTH, request_features


def features(imp, **keys):
    request = parse_request(json.dumps({"id": "r", "imp": [{"id": "1"} | imp]} | keys).encode())
    return request_features(request, request.imp[0], "ssp", "d1", "banner", "300x250", 0)


def test_a_request_has_the_features_of_a_log_row_with_the_standard_names():
    device = {"ua": "Mozilla/5.0 (Windows NT 10.0) Firefox/130", "os": "other", "devicetype": 2, "ip": "192.0.2.1"}
    device["geo"] = {"country": "USA", "region": "NY", "city": "Albany"}
    site = {"domain": "A.com", "publisher": {"id": 9}}
    row = {
        "exchange": "ssp", "domain": "a.com", "publisher": 9, "slot": "top", "size": "300x250", "media": "banner",
        "position": 0, "deal": "d1", "country": "usa", "region": "NY", "city": "Albany", "device": 2, "os": "windows",
        "browser": "firefox", "hour": 0,
    }  # fmt: skip
    assert list(features({"tagid": "top", "banner": {"pos": 0}}, site=site, device=device)) == encode([row])[0].tolist()


def test_what_is_missing_is_padding():
    ids = features({}, app={"bundle": "com.a"}, device={"os": "iOS"})
    row = {"exchange": "ssp", "domain": "com.a", "size": "300x250", "media": "banner", "deal": "d1", "os": "ios"}
    assert len(ids) == WIDTH
    assert set(ids) == {0, *encode([row | {"hour": 0}])[0].tolist()}
