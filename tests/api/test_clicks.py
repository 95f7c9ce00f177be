import pytest

from bidshade.store import keys
from tests.deployment import campaign_toml, click_path, wait_for


@pytest.fixture(scope="module")
def redis(shared):
    return shared.redis()


@pytest.fixture(scope="module")
def service(shared, redis):
    return shared.serve(campaign_toml(), "--no-worker", "--redis-url", redis.url)


def destination(response):
    assert response.status_code == 302, response.text
    return response.headers["location"]


def test_robots_leave_the_bids_one_click_to_the_person(service):
    bid = service.bid()
    service.win(bid)
    link = click_path(bid)

    assert destination(service.http.get(link, headers={"Purpose": "prefetch"})) == "https://example.com/mrec"
    prefetch = service.http.get(link, headers={"Sec-Purpose": "prefetch", "Sec-Fetch-Mode": "navigate"})
    assert (prefetch.status_code, prefetch.headers["cache-control"]) == (503, "no-store")
    assert destination(service.http.head(link)) == "https://example.com/mrec"
    assert destination(service.http.get(link, headers={"User-Agent": "Googlebot/2.1"})) == "https://example.com/mrec"
    for kind, count in (("prefetch", 2), ("head", 1), ("crawler", 1)):
        assert service.metric("bidshade_notice_anomalies_total", kind=kind) == count

    for repeats in (0, 1):
        assert destination(service.http.get(link)) == "https://example.com/mrec"
        assert service.metric("bidshade_notice_anomalies_total", kind="repeated") == repeats


@pytest.mark.parametrize(("link", "status"), [("/click", 400), ("/click?t=<script>", 403)])
def test_broken_link_gets_a_page_for_people(service, link, status):
    response = service.http.get(link)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "no longer available" in response.text
    assert "script" not in response.text


def test_click_outlives_its_creative_its_campaign_and_redis(service, redis):
    name, request = service.add_campaign(creatives=["old"])
    path = f"/v1/campaigns/{name}"
    old_link = click_path(service.bid(request()))
    (creative,) = service.campaign(name)["creatives"]
    service.api.patch(path, json={"creatives": [creative | {"id": "new", "landing_page": "https://example.com/new"}]})
    new_link = click_path(service.bid(request()))
    service.api.delete(path)

    def destinations():
        return [destination(service.http.get(link)) for link in (old_link, new_link)]

    assert destinations() == ["https://example.com/old", "https://example.com/new"]
    redis.kill()
    service.kill()
    service.start()
    assert wait_for(destinations) == ["https://example.com/old", "https://example.com/new"]
    redis.start()
    service.wait_until_ready()
    assert destinations() == ["https://example.com/old", "https://example.com/new"]


def test_click_on_a_forgotten_ad_gets_a_page_for_people(service, redis):
    name, request = service.add_campaign()
    link = click_path(service.bid(request()))
    service.api.delete(f"/v1/campaigns/{name}")
    with redis.client() as client:
        client.delete(keys.RETIRED_LANDING_PAGES)
    service.add_campaign()
    response = service.http.get(link)
    assert (response.status_code, response.headers["content-type"]) == (404, "text/html; charset=utf-8")
