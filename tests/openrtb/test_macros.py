import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidshade.errors import InputError
from bidshade.openrtb.google import PriceKeys
from bidshade.openrtb.losses import LossMeaning, meaning_of
from bidshade.openrtb.macros import is_audit, read_loss_code, read_price, read_quantity

# The example that Google publishes.
ENCRYPTION_KEY = "skU7Ax_NL5pPAFyKdkfZjZz2-VhIN8bjj1rVFOaJ_5o="
KEYS = PriceKeys(ENCRYPTION_KEY, "arO23ykdNqUQ5LEoQ0FVmPkBd7xB5CO89PDZlSjpFxo=")
ENCRYPTED = {
    "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCce_6msaw": 100,
    "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCAWJRxOgA": 1900,
    "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemC32prpWWw": 2700,
}


@pytest.mark.parametrize(("text", "impression_micros"), ENCRYPTED.items())
def test_googles_prices_decrypt_to_a_cpm_unless_altered(text, impression_micros):
    assert read_price(text, KEYS) == read_price(text + "==", KEYS) == impression_micros * 1000
    # The last character is left alone, since some of its bits are only padding.
    for position in range(len(text) - 1):
        other_character = "B" if text[position] == "A" else "A"
        altered = text[:position] + other_character + text[position + 1 :]
        assert read_price(altered, KEYS) is None


def test_with_keys_a_plain_price_is_unknown():
    assert read_price("0.01", KEYS) is None


def test_an_unusable_key_is_named():
    with pytest.raises(InputError, match="price_integrity_key"):
        PriceKeys(ENCRYPTION_KEY, "short")


@pytest.mark.parametrize(
    ("text", "micros"),
    [("0", 0), (" 1.10 ", 1_100_000), (".5", 500_000), ("1.0E-4", 100), ("0.30000000000000004", 300_000)],
)
def test_a_plain_price_is_read(text, micros):
    assert read_price(text, None) == micros


@given(st.integers(0, 10**15))
def test_a_decimal_is_read_without_float_error(micros):
    assert read_price(f"{micros // 10**6}.{micros % 10**6:06}", None) == micros


@pytest.mark.parametrize(
    "text",
    ["", "${AUCTION_PRICE}", "$%7BAUCTION_PRICE%7D", "AUDIT", "-1", "nan", "inf", "1e99", "1,5", "1_0", "9" * 5000],
    ids=lambda text: text[:20],
)
def test_anything_else_is_unknown_and_never_zero(text):
    assert (read_price(text, None), read_quantity(text), read_loss_code(text)) == (None, None, None)


@given(st.text(max_size=50) | st.text("0123456789.eE+- ", max_size=30) | st.text("Aa0-_", min_size=38, max_size=38))
def test_no_text_raises_or_gives_a_number_out_of_range(text):
    assert read_price(text, KEYS) is None
    for number in (read_price(text, None), read_quantity(text), read_loss_code(text)):
        assert number is None or 0 <= number <= 10**15


def test_quantities_codes_and_audits():
    assert [read_quantity(text) for text in ("14.2", "0.00001")] == [142_000, 1]
    assert [read_loss_code(text) for text in ("102", "102.0", "1.5")] == [102, 102, None]
    assert [is_audit(text) for text in ("AUDIT", "audit", "")] == [True, True, False]


def test_only_a_loss_on_price_is_evidence_of_price():
    assert meaning_of(0) is LossMeaning.WON
    assert {meaning_of(code, (1001,)) for code in (100, 101, 102, 1001)} == {LossMeaning.OUTBID}
    assert {meaning_of(code, (1001,)) for code in (None, 1, 2, 103, 104, 200, 209, 1002)} == {LossMeaning.NONE}
