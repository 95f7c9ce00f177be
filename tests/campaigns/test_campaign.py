import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from bidshade.campaigns.campaign import Campaign, Configuration
from bidshade.config import describe
from tests.targeting.varied import CONFIGURATION

CREATIVE = {"id": "a", "w": 300, "h": 250, "adm": "<p>"}
CAMPAIGN = {"id": "c", "value_cpm": 1, "budget": 1, "adomain": "example.com", "creatives": [CREATIVE]}
WRAPPER = '<VAST version="4.2"><Ad><Wrapper/></Ad></VAST>'


@pytest.mark.parametrize(
    ("written", "end"),
    [
        ("1970-01-02", 2 * 86400 - 3600),
        ('"1970-01-02"', 2 * 86400 - 3600),
        ("1970-01-02T00:00:00", 86400 - 3600),
        ('"1970-01-02 00:00"', 86400 - 3600),
        ("1970-01-02T00:00:00Z", 86400),
    ],
)
def test_a_flight_means_the_same_after_it_is_stored(written, end):
    campaign = Campaign(**CAMPAIGN, **tomllib.loads(f"end = {written}"), timezone="europe/berlin")
    assert campaign.flight().end == end
    assert Campaign.model_validate_json(campaign.model_dump_json()).flight().end == end


def test_every_kind_of_campaign_survives_storage():
    targeted = Campaign(**CAMPAIGN, targeting={"countries": ["de"], "domains": ["https://www.Bücher.de/"]})
    for campaign in (*CONFIGURATION.campaigns, targeted):
        assert Campaign.model_validate_json(campaign.model_dump_json()) == campaign


def with_creative(**keys):
    return {"creatives": [CREATIVE | keys]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"value_cpm": None, "value_cpc": 1, "prior_ctr": 0.1, "max_bid_cpm": 9}, "in every creative"),
        ({"timezone": "Mars/Base"}, "timezone: must be an IANA time zone"),
        ({"start": "03/04/2027"}, "start: must be a date such as"),
        ({"start": "2027-03-02", "end": "2027-03-01"}, "end must come after start"),
        ({"adomain": "a.com, b.com"}, "adomain: must be one domain"),
        ({"categories": ["cars"]}, "categories: must look like IAB3"),
        ({"open_auction": False}, "needs deals"),
        ({"targeting": {"countries": ["Germany"]}}, "targeting.countries[0]: must be an ISO 3166"),
        ({"targeting": {"devices": ["watch"]}}, "targeting.devices[0]: Input should be 'desktop'"),
        ({"targeting": {"domains": ["a.com/sport"]}}, "targeting.domains[0]: must be a domain with no path"),
        ({"targeting": {"exchanges": ["adx"]}}, "no exchange is called adx"),
        ({"targeting": {"country": ["US"]}}, "targeting.country: unknown key"),
        ({"creatives": []}, "creatives: give at least one"),
        ({"targeting": ["DEU"]}, "targeting: must be a table"),
        (with_creative(h=None), "give both w and h"),
        (with_creative(adm=" "), "adm is required"),
        (with_creative(adm="${CLICK_URL}"), "needs landing_page"),
        (with_creative(adm="${bill_url}"), "${bill_url} is no macro"),
        (with_creative(media="video", adm="https://example.com/vast"), "adm: must be a VAST document"),
        (with_creative(media="video", adm=WRAPPER), "give mimes and duration"),
        (with_creative(media="native"), "needs native and landing_page"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ValidationError) as caught:
        Configuration(campaigns=[CAMPAIGN | keys])
    assert message in describe(caught.value)


@pytest.mark.parametrize(
    ("trackers", "cause"),
    [
        (["${CLICK_URL}"], "[0]: must be ${WIN_URL}, ${BILL_URL} or a percent-encoded http:// or https:// address"),
        ("${WIN_URL}", ": must be a list"),
    ],
)
def test_a_bad_tracker_gets_one_plain_message(trackers, cause):
    with pytest.raises(ValidationError) as caught:
        Campaign(**CAMPAIGN | with_creative(native={"title": "Spring", "trackers": trackers}))
    assert describe(caught.value) == f"creatives[0].native.trackers{cause}"


def test_the_manuals_examples_make_one_campaign():
    page = (Path(__file__).parents[2] / "docs/campaigns.md").read_text()
    examples = "".join(part.partition("```")[0] for part in page.split("```toml")[1:])
    (campaign,) = Configuration(**tomllib.loads(examples)).campaigns
    assert [creative.media for creative in campaign.creatives] == ["banner", "video", "native"]
