import pytest

from tests.deployment import campaign_toml, click_path


@pytest.fixture(scope="module")
def service(shared):
    return shared.serve(campaign_toml(), "--no-worker")


def destination(response):
    assert response.status_code == 302, response.text
    return response.headers["location"]


def test_robots_leave_the_bids_one_click_to_the_person(service):
    bid = service.bid()
    service.win(bid)
    link = click_path(bid)

    prefetch = service.http.get(link, headers={"Sec-Purpose": "prefetch"})
    assert (prefetch.status_code, prefetch.headers["cache-control"]) == (503, "no-store")
    assert destination(service.http.head(link)) == "https://example.com/mrec"
    assert destination(service.http.get(link, headers={"User-Agent": "Googlebot/2.1"})) == "https://example.com/mrec"
    for kind in ("prefetch", "head", "crawler"):
        assert service.metric("bidshade_notice_anomalies_total", kind=kind) == 1

    for repeats in (0, 1):
        assert destination(service.http.get(link)) == "https://example.com/mrec"
        assert service.metric("bidshade_notice_anomalies_total", kind="repeated") == repeats


@pytest.mark.parametrize(("link", "status"), [("/click", 400), ("/click?t=<script>", 403)])
def test_broken_link_gets_a_page_for_people(service, link, status):
    response = service.http.get(link)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "no longer available" in response.text
    assert "script" not in response.text
