import copy
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.auction.money import ONE_IMPRESSION
from bidshade.campaigns.campaign import Campaign, stable_key
from bidshade.config import Settings
from bidshade.errors import InputError
from bidshade.openrtb.nobid import NoBid
from bidshade.targeting.catalog import Catalog
from bidshade.targeting.offer import Pricing
from tests.respect import violations
from tests.targeting.varied import CASES, CATALOG, CONFIGURATION, answer, members, parse

OTHERS_REQUESTS = Path(__file__).parents[3] / "shared/data/openrtb/requests.jsonl"
BANNER = {"id": "1", "banner": {"w": 300, "h": 250}}


def outcome(request, exchange):
    """For each imp, its reason or a line an ad: creative, floor, currency, then any deal, pricing and quantity."""

    def line(offer, i):
        words = [CATALOG.ads[i].creative.id, f"{offer.least_bid_micros / 1e6:.10g}", offer.rate.code, offer.deal]
        words.append(offer.pricing is not Pricing.SHADE and offer.pricing)
        words.append(offer.quantity != ONE_IMPRESSION and f"x{offer.quantity / ONE_IMPRESSION}")
        return " ".join(filter(None, words))

    return [
        entry if isinstance(entry, NoBid) else [line(offer, i) for offer in entry for i in members(offer.ads)]
        for entry in CATALOG.offers(parse(request), exchange)
    ]


def sloppy(value, key=""):
    """The same request with keys in capitals, numbers as text, lone entries out of their lists, and nulls."""
    if isinstance(value, dict):
        return {"tmax": None, "BAPP": None} | {k.swapcase(): sloppy(item, k) for k, item in value.items()}
    if isinstance(value, list):
        return sloppy(value[0], key) if len(value) == 1 else [sloppy(item, key) for item in value]
    if isinstance(value, str):
        return value if key in ("id", "request") else value.swapcase()
    return value if value is None or isinstance(value, bool) else str(value)


def assert_explained(request, exchange):
    parsed = parse(request)
    for entry, reasons in zip(CATALOG.offers(parsed, exchange), CATALOG.explain(parsed, exchange), strict=True):
        offered = set() if isinstance(entry, NoBid) else {i for offer in entry for i in members(offer.ads)}
        assert {i for i, reason in enumerate(reasons) if reason is None} == offered
        assert offered or entry in reasons


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    request, exchange = CASES[name]["request"], CASES[name].get("exchange", "default")
    assert outcome(request, exchange) == CASES[name]["expect"]
    assert answer(sloppy(request), exchange) == answer(request, exchange)
    assert_explained(request, exchange)


@pytest.mark.skipif(not OTHERS_REQUESTS.exists(), reason="the requests are not here")
def test_bids_respect_requests_that_others_wrote():
    refusals, media = [], []
    for line in OTHERS_REQUESTS.read_text().splitlines():
        request = json.loads(line)["request"]
        try:
            low = answer(request)
        except InputError as error:
            refusals.append(str(error))
            continue
        assert_explained(request, "default")
        assert answer(sloppy(request)) == low
        if low[0]:
            media += [bid["mtype"] for bid in low[0]["seatbid"][0]["bid"]]
            for response, _ in (low, answer(request, price_micros=10**9)):
                assert violations(request, response, CONFIGURATION) == [], request
    assert refusals == ["imp[0].id: is required"]
    assert len(media) > 400
    assert set(media) == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("imp", "top", "rule"),
    [
        ({"bidfloor": 1.01}, {}, "floor"),
        ({"bidfloor": 1, "bidfloorcur": "EUR"}, {}, "floor"),
        ({"banner": {"w": 728, "h": 90}}, {}, "size"),
        ({"banner": None, "video": {}}, {}, "mtype"),
        ({"pmp": {"private_auction": 1}}, {}, "deal"),
        ({}, {"bcat": ["IAB7"]}, "bcat"),
        ({}, {"BADV": "apple.com"}, "badv"),
        ({}, {"wseat": ["other"]}, "wseat"),
    ],
)
def test_the_checker_sees_a_bid_that_breaks_a_rule(imp, top, rule):
    response, _ = answer({"id": "r", "imp": [BANNER]}, price_micros=1_000_000)
    assert violations({"id": "r", "imp": [BANNER | imp]} | top, response, CONFIGURATION) == [f"imp 1: {rule}"]


KEYS = st.sampled_from(["id", "imp", "pmp", "deals", "bidFloor", "battr", "badv", "native", "request", "assets", "w"])
JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from(["1", "d1", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@settings(max_examples=600)
@given(st.sampled_from(list(CASES)), st.integers(0, 999), st.integers(0, 999), st.none() | KEYS, JUNK)
def test_a_damaged_request_is_answered_or_refused_by_name(name, where, which, new_key, junk):
    request = copy.deepcopy(CASES[name]["request"])
    holders = [holder for holder in containers(request) if holder]
    holder = holders[where % len(holders)]
    holder[new_key or list(holder)[which % len(holder)] if isinstance(holder, dict) else which % len(holder)] = junk
    try:
        answer(request)
    except InputError as error:
        assert ": " in str(error)
    else:
        assert_explained(request, "default")


def campaign(name="c", **keys):
    creatives = [{"id": "a", "w": 300, "h": 250, "adm": "<p>"}]
    return Campaign(**{"id": name, "value_cpm": 1, "budget": 1, "adomain": "a.com", "creatives": creatives} | keys)


@pytest.mark.parametrize(
    ("targeting", "top", "reason"),
    [
        ({"countries": ["us"]}, {"device": {"geo": {"country": "USA"}}}, None),
        ({"countries": ["DEU"]}, {"device": {"geo": {"country": "de"}}}, None),
        ({"countries": ["DEU"]}, {"device": {"geo": {"country": "USA"}}}, NoBid.COUNTRY),
        ({"countries": ["DEU"]}, {}, NoBid.COUNTRY),
        ({"blocked_countries": ["DEU"]}, {"device": {"geo": {"country": "USA"}}}, None),
        ({"blocked_countries": ["DEU"]}, {"device": {"geo": {"country": "DE"}}}, NoBid.COUNTRY),
        ({"blocked_countries": ["DEU"]}, {"device": {"geo": {"country": "Germany"}}}, NoBid.COUNTRY),
        ({"devices": ["Phone"]}, {"device": {"devicetype": 4}}, None),
        ({"devices": ["phone"]}, {"device": {"devicetype": 1}}, NoBid.DEVICE),
        ({"devices": ["phone", "tablet"]}, {"device": {"devicetype": 1}}, None),
        ({"domains": ["www.b.com"]}, {"site": {"domain": "News.B.com"}}, None),
        ({"domains": ["b.com"]}, {"site": {"page": "https://b.com:8443/x"}}, None),
        ({"domains": ["b.com"]}, {"site": {"page": "https://b.com@ab.com/b.com"}}, NoBid.PLACE),
        ({"domains": ["b.com"]}, {"app": {"bundle": "b.com"}}, NoBid.PLACE),
        ({"domains": ["b.com"], "apps": ["com.B"]}, {"app": {"bundle": "COM.b"}}, None),
        ({"blocked_domains": ["b.com"]}, {"site": {"domain": "c.com"}}, None),
        ({"blocked_domains": ["b.com"]}, {"site": {"domain": "m.b.com"}, "app": {}}, NoBid.PLACE),
        ({"blocked_domains": ["b.com"]}, {"site": {"id": "7"}}, NoBid.PLACE),
        ({"blocked_domains": ["bücher.de"]}, {"site": {"domain": "xn--bcher-kva.de"}}, NoBid.PLACE),
        ({"blocked_domains": ["xn--bcher-kva.de"]}, {"site": {"domain": "Bücher.de"}}, NoBid.PLACE),
        ({"blocked_apps": ["123"]}, {"app": {"bundle": 123}}, NoBid.PLACE),
        ({"exchanges": ["default"]}, {}, None),
        ({"exchanges": ["adx"]}, {}, NoBid.EXCHANGE),
    ],
)
def test_targeting_holds_for_its_campaign_alone(targeting, top, reason):
    catalog = Catalog(CONFIGURATION, [campaign("any"), campaign(targeting=targeting)])
    request = parse({"id": "r", "imp": [BANNER]} | top)
    assert catalog.explain(request, "default") == [[None, reason]]
    assert catalog.offers(request, "default")[0][0].ads == (0b01 if reason else 0b11)


def test_a_flight_of_plain_dates_is_whole_days_in_the_campaigns_zone():
    flown = campaign("flown", start="2027-03-01", end="2027-03-02", timezone="Asia/Tokyo")
    catalog = Catalog(Settings(), [campaign("always"), campaign("paused", paused=True), flown])
    start = datetime(2027, 2, 28, 15, tzinfo=UTC).timestamp()
    assert [catalog.running(start + s) for s in (-1, 0, 2 * 86400 - 1, 2 * 86400)] == [0b001, 0b101, 0b101, 0b001]
    assert catalog.campaign_sets[stable_key("flown")] == 0b100


def test_a_campaign_with_deals_may_join_the_open_auction():
    catalog = Catalog(Settings(), [campaign("closed", deals=["d"]), campaign(deals=["d"], open_auction=True)])
    (offers,) = catalog.offers(parse({"id": "r", "imp": [BANNER | {"pmp": {"deals": [{"id": "d"}]}}]}), "default")
    assert [(offer.deal, offer.ads) for offer in offers] == [("d", 0b11), (None, 0b10)]


def test_a_seller_that_names_no_currency_never_gets_yen():
    catalog = Catalog(Settings(currency="JPY"), [campaign()])
    assert catalog.offers(parse({"id": "r", "imp": [BANNER]}), "default") == [NoBid.CURRENCY]
    (offers,) = catalog.offers(parse({"id": "r", "imp": [BANNER | {"bidfloorcur": "JPY"}]}), "default")
    assert offers[0].rate.code == "JPY"


def test_an_empty_catalog_says_so():
    assert Catalog(Settings(), []).offers(parse({"id": "r", "imp": [BANNER]}), "default") == [NoBid.NO_CAMPAIGN]
