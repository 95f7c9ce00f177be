import base64
import hmac
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.openrtb.tokens import Signer
from tests.deployment import click_path, wait_for

KEY = "a signing key for the tests"
ENCRYPTION, INTEGRITY = bytes(range(32)), bytes(range(32, 64))
CONFIG = f"""
notice_window_seconds = 60
rates = {{ EUR = 1.25 }}
[exchanges.default]
discounts = true
[exchanges.plain]
[exchanges.second]
auction = "second"
[exchanges.slow]
notice_window_seconds = 0.5
[exchanges.observed]
billing_deadline_seconds = 1
[exchanges.brief]
discounts = true
notice_window_seconds = 0.5
[exchanges.biller]
discounts = true
billing = "bill"
billing_deadline_seconds = 1
[exchanges.google]
google = true
discounts = true
price_encryption_key = "{base64.urlsafe_b64encode(ENCRYPTION).decode()}"
price_integrity_key = "{base64.urlsafe_b64encode(INTEGRITY).decode()}"
"""


@pytest.fixture(scope="module")
def service(shared):
    return shared.serve(CONFIG, "--no-worker", "--workers", 2, env={"BIDSHADE_SIGNING_KEYS": KEY})


class Sale:
    """One bid of a campaign of its own."""

    def __init__(self, service, path="/bid", imp=None, **fields):
        self.service = service
        self.name, self.request = service.add_campaign()
        self.bid = wait_for(lambda: service.bid(self.request(imp, **fields), path))
        self.price = self.bid["price"]

    def notify(self, url, **macros):
        return self.service.notify(self.bid[url], **macros)

    def books(self):
        campaign = self.service.campaign(self.name)
        return pytest.approx(campaign["spent"] * 1000, abs=1e-9), campaign["wins"]


def test_concurrent_repeats_of_a_win_are_charged_once(service):
    sale = Sale(service)
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: sale.notify("nurl", PRICE=sale.price), range(40))) == {204}
    assert sale.books() == (sale.price, 1)


@pytest.mark.parametrize("order", [("nurl", "burl"), ("burl", "nurl"), ("lurl", "burl", "nurl", "burl")])
def test_billing_decides_the_amount_in_any_order(service, order):
    sale = Sale(service)
    for url in order:
        assert sale.notify(url, PRICE={"nurl": 0.5, "burl": 0.75}.get(url), LOSS=102) == 204
    assert sale.books() == (0.75, 1)


@pytest.mark.parametrize("price", ["", "${AUCTION_PRICE}", "$%7BAUCTION_PRICE%7D", "nan", "-1", "0.00", "999"])
def test_win_with_no_usable_price_is_charged_at_the_bid(service, price):
    sale = Sale(service)
    assert sale.notify("nurl", PRICE=price) == 204
    assert sale.books() == (sale.price, 1)


@pytest.mark.parametrize(("path", "auction_type"), [("/bid/plain", 1), ("/bid/plain", 2), ("/bid/second", 1)])
def test_first_price_win_costs_the_bid_whatever_its_notices_say(service, path, auction_type):
    sale = Sale(service, path, at=auction_type)
    differences = service.metric("bidshade_notice_anomalies_total", kind="below_bid")
    assert sale.notify("burl", PRICE=0) == sale.notify("nurl", PRICE=1) == 204
    assert sale.books() == (sale.price, 1)
    assert service.metric("bidshade_notice_anomalies_total", kind="below_bid") == differences + 2


def test_viewer_cannot_lower_a_second_price_by_calling_first(service):
    sale = Sale(service, "/bid/second", at=2)
    for price in (0.01, 1.25, 0.02):
        sale.notify("burl", PRICE=price)
    assert sale.books() == (1.25, 1)


def test_unbilled_win_is_refunded_only_once_the_exchange_is_seen_to_bill(service):
    others = [Sale(service, "/bid/observed") for _ in range(4)]
    unbilled = others.pop(1)  # A win from a second before the first billed one would stay charged.
    unbilled.notify("nurl")
    for sale in others:
        sale.notify("nurl")
    time.sleep(2.5)
    assert unbilled.books() == (unbilled.price, 1)
    for sale in others:
        sale.notify("burl")
    wait_for(lambda: unbilled.books() == (0, 0))
    assert [sale.books() for sale in others] == [(sale.price, 1) for sale in others]


def test_money_is_held_for_imp_exp_until_the_delay_is_measured(service):
    sale = Sale(service, "/bid/slow", imp={"exp": 6})
    made = time.monotonic()
    wait_for(lambda: service.campaign(sale.name)["reserved"] == 0 and time.monotonic() > made + 3)
    assert time.monotonic() > made + 5.5


def test_audit_spends_nothing_and_leaves_room_for_the_real_win(service):
    sale = Sale(service)
    assert sale.notify("nurl", PRICE="AUDIT") == sale.notify("burl", PRICE="audit") == 204
    assert sale.books() == (0, 0)
    sale.notify("nurl", PRICE=1)
    assert sale.books() == (1, 1)


def test_test_request_is_never_charged(service):
    sale = Sale(service, test=1)
    assert sale.notify("burl", PRICE=1) == 204
    assert sale.books() == (0, 0)


def test_quantity_multiplies_the_charge_up_to_what_was_offered(service):
    for delivered, charged in (("", 12.5), (10, 10), (99, 12.5)):
        sale = Sale(service, imp={"qty": {"multiplier": 12.5}})
        sale.notify("burl", PRICE=1, MULTIPLIER=delivered)
        assert sale.books() == (charged, 1)


def test_viewer_cannot_add_a_multiplier_to_a_single_impression(service):
    sale = Sale(service)
    assert service.notify(sale.bid["burl"] + "&q=0.001", PRICE=1) == 204
    assert sale.books() == (1, 1)


def test_price_in_another_currency_is_converted(service):
    sale = Sale(service, cur=["EUR"])
    sale.notify("nurl", PRICE=0.4)
    assert sale.books() == (0.5, 1)


def test_altered_or_misused_token_is_refused_and_changes_nothing(service):
    sale = Sale(service)
    token, click = sale.bid["id"], click_path(sale.bid).partition("=")[2]
    altered = token[:20] + ("A" if token[20] != "A" else "B") + token[21:]
    foreign = Signer(["somebody else's key"]).sign(Signer([KEY]).verify(token))
    for path in (f"/win?t={altered}", f"/bill?t={foreign}", "/win?t=", f"/win?t={click}", f"/click?t={token}"):
        assert service.http.get(path).status_code == 403
    assert service.http.get("/win").status_code == 400
    assert sale.books() == (0, 0)


def test_expired_token_is_counted_and_not_charged(service):
    sale, signer = Sale(service), Signer([KEY])
    token = signer.verify(sale.bid["id"])
    token.closes -= 7 * 3600
    assert service.http.post(f"/win?t={signer.sign(token)}").status_code == 410
    assert sale.books() == (0, 0)
    assert service.metric("bidshade_notice_anomalies_total", kind="expired") == 1


def test_token_alone_is_enough_to_charge(service):
    sale, signer = Sale(service), Signer([KEY])
    unrecorded = signer.verify(sale.bid["id"])
    unrecorded.id += 1 << 16
    assert service.http.get(f"/win?t={signer.sign(unrecorded)}&amp;p=0.25").status_code == 204
    assert sale.books() == (0.25, 1)


def test_win_after_the_window_is_charged_and_reported(service):
    sale = Sale(service, "/bid/brief")
    time.sleep(1.6)
    sale.notify("nurl", PRICE=1)
    assert sale.books() == (1, 1)
    assert service.campaign(sale.name)["late_charges"] == 0.001


def test_win_that_is_never_billed_is_refunded(service):
    unbilled, billed = Sale(service, "/bid/biller"), Sale(service, "/bid/biller")
    for sale, url in ((billed, "nurl"), (billed, "burl"), (unbilled, "nurl")):
        sale.notify(url, PRICE=1)
    wait_for(lambda: service.campaign(unbilled.name)["refunded"] == 0.001)
    assert (unbilled.books(), billed.books()) == ((0, 0), (1, 1))


def test_google_price_is_decrypted(service):
    sale, vector, micros = Sale(service, "/bid/google"), bytes(16), 700
    cipher = micros ^ int.from_bytes(hmac.digest(ENCRYPTION, vector, "sha1")[:8])
    signature = hmac.digest(INTEGRITY, micros.to_bytes(8) + vector, "sha1")[:4]
    sale.notify("burl", PRICE=base64.urlsafe_b64encode(vector + cipher.to_bytes(8) + signature).decode().rstrip("="))
    assert sale.books() == (0.7, 1)


def test_google_feedback_in_a_later_request_charges_the_win(service):
    sale = Sale(service, "/bid/google")
    feedback = {"creative_status_code": 1, "minimum_bid_to_win": 0.3, **sale.bid["ext"]}
    service.bid(sale.request(ext={"bid_feedback": [feedback, feedback]}), "/bid/google")
    wait_for(lambda: sale.books() == (sale.price, 1))


def test_click_goes_only_to_the_landing_page(service):
    sale = Sale(service)
    response = service.http.get(click_path(sale.bid) + "&url=https://elsewhere.example/")
    assert (response.status_code, response.headers["location"]) == (302, "https://example.com/mrec")
    assert sale.books() == (0, 0)


def test_no_query_gives_a_server_error_or_a_charge_above_the_bid(service):
    sale = Sale(service)
    text = st.text(max_size=30) | st.floats().map(str) | st.integers().map(str)

    @settings(max_examples=150)
    @given(st.sampled_from(["/win", "/bill", "/loss"]), st.dictionaries(st.sampled_from("pmql"), text))
    def send(path, query):
        assert service.http.get(path, params=query | {"t": sale.bid["id"]}).status_code == 204

    send()
    campaign = service.campaign(sale.name)
    assert campaign["wins"] == 1
    assert campaign["spent"] * 1000 <= sale.price + 1e-9
