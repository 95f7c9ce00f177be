import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.errors import InputError
from bidshade.openrtb.exact import DECODER
from bidshade.openrtb.parse import parse_request
from bidshade.openrtb.request import MAX_IMPS, BidRequest
from bidshade.openrtb.response import BidResponse

IMP = {"id": "1", "bidfloor": 1.5, "secure": 1, "banner": {"w": 300, "h": 250}}
CLEAN = json.dumps({"id": "r", "tmax": 120, "imp": [IMP], "site": {"domain": "A.com"}}).encode()


def parse(**keys):
    return parse_request(json.dumps({"id": "r", "imp": [IMP]} | keys).encode())


def with_member(text):
    return CLEAN[:-1] + b"," + text + b"}"


def meaning(request):
    imp = request.imp[0]
    return request.id, request.tmax, request.page, imp.id, imp.bidfloor, imp.secure, imp.banner.w


def test_the_specifications_other_fields_take_the_exact_decoder():
    body = with_member(b'"user":{"ext":{"camelCase":1}},"device":{"ip":5,"geo":{"lat":"x"}},"ext":{"Prebid":{}}')
    assert meaning(DECODER.decode(body)) == ("r", 120, "a.com", "1", 1.5, 1, 300)


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"bidfloor", b"bidFloor"),
        CLEAN.replace(b"bidfloor", b"bid_floor"),
        CLEAN.replace(b"bidfloor", rb"bid\u0046loor"),
        CLEAN.replace(b'"id": "1"', b'"id": 1'),
        CLEAN.replace(b'"secure": 1', b'"secure": true'),
        CLEAN.replace(b'"secure": 1', b'"secure": "True"'),
        CLEAN.replace(b"300", b"300.0"),
        CLEAN.replace(b"120", b"120.5"),
        CLEAN.replace(b"1.5", b'" 1.50"'),
        with_member(b'"badv":{},"bcat":"","cur":null,"device":[],"ext":"text"'),
        with_member(b'"user":{"yob":1e999,"a":NaN},"regs":7,"allimps":"no"'),
        with_member(b'"device":{"ua":"caf\xe9\t\\ud83d","devicetype":"phone","geo":"here"}'),
        with_member(b'"user":' + b"[" * 500 + b"]" * 500 + b',"odd":1'),
    ],
)
def test_a_sloppy_request_means_what_the_clean_one_does(body):
    assert meaning(parse_request(body)) == meaning(parse_request(CLEAN))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (CLEAN[:-1], "not valid JSON"),
        (b"7", "the body: must be an object"),
        (b'{"imp":[{"id":"1"}]}', "id: is required"),
        (b'{"id":"r"}', "imp: is required"),
        (b'{"id":"r","imp":[{}]}', r"imp\[0\].id: is required"),
        (b'{"id":"r","imp":[]}', "imp: is required"),
        (CLEAN.replace(b"1.5", b'"high"'), r"imp\[0\].bidfloor: must be a number"),
        (CLEAN.replace(b'"w"', b'"battr":["x"],"w"'), r"imp\[0\].banner.battr\[0\]: must be a number"),
        (with_member(b'"badv":{"a":1}'), r"badv\[0\]: must be text"),
        (with_member(b'"user":' + b"[" * 100_000 + b"]" * 100_000), "nested too deeply"),
        (json.dumps({"id": "r", "imp": [IMP] * (MAX_IMPS + 1)}).encode(), "imp: 101 given, and the limit is 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_request_is_refused_by_name(body, message):
    with pytest.raises(InputError, match=message):
        parse_request(body)


@settings(max_examples=400)
@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=6) | st.text('{}[]",:\\u0e-', max_size=6))
def test_damaged_bytes_raise_nothing_but_input_errors(start, length, patch):
    patch = patch.encode() if isinstance(patch, str) else patch
    try:
        request = parse_request(CLEAN[:start] + patch + CLEAN[start + length :])
    except InputError:
        return
    assert request.id.encode()
    assert any(imp.id for imp in request.imp)


def test_googles_feedback_is_read_in_openrtb_terms():
    def item(status, price=None, token="T"):
        keys = {"creative_status_code": status, "event_notification_token": {"payload": token}}
        if price:
            keys["minimum_bid_to_win"] = price
        return keys

    clean = [item(1, 0.9), item(79, 2), item(80), item(195), item(10, -1), item(1, token="")]
    for items in (clean, [*clean, "junk", item("lost")]):
        feedback = parse(ext={"bid_feedback": items}).feedback
        assert [(entry.token, entry.won, entry.loss_code, entry.min_to_win) for entry in feedback] == [
            ("T", True, 0, 0.9),
            ("T", False, 102, 2),
            ("T", False, 100, None),
            ("T", False, 103, None),
            ("T", False, 200, None),
        ]


@pytest.mark.parametrize(
    ("keys", "channel", "page"),
    [
        ({"app": {"bundle": "com.A", "domain": "a.com"}}, "app", "com.a"),
        ({"site": {"page": "https://www.B.com/x?user=1", "id": "7"}}, "site", "b.com"),
        ({"dooh": {"id": "X" * 2000}}, "other", "x" * 128),
        ({}, "other", ""),
    ],
)
def test_a_request_names_its_channel_and_page(keys, channel, page):
    assert (parse(**keys).channel, parse(**keys).page) == (channel, page)


def test_the_schema_allows_fields_that_we_do_not_use():
    _, components = msgspec.json.schema_components([BidRequest, BidResponse])
    assert components["BidRequest"]["required"] == ["id", "imp"]
    assert "price" in components["Bid"]["required"]
    assert "additionalProperties" not in json.dumps(components)
