from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.config import Settings
from bidshade.targeting.catalog import Catalog
from bidshade.targeting.offer import bid_price
from tests.targeting.varied import CONFIGURATION, parse

RATES = st.decimals("0.0001", "500", places=4)
CODES = st.sampled_from(["USD", "EUR", "JPY"])
PRICES = st.integers(0, 10**8)


@settings(max_examples=200)
@given(RATES, RATES, CODES, CODES, st.decimals(0, 20, places=7), st.booleans(), PRICES, PRICES)
def test_a_bid_is_between_the_floor_and_the_limit_in_any_currency(eur, jpy, cur, floor_cur, floor, fixed, price, limit):
    rates = {"USD": Fraction(1), "EUR": Fraction(eur), "JPY": Fraction(jpy)}
    catalog = Catalog(Settings(rates={"EUR": float(eur), "JPY": float(jpy)}), CONFIGURATION.campaigns[1:2])
    fixed = fixed and floor > 0
    deal = {"id": "d1", "bidfloor": float(floor), "bidfloorcur": floor_cur, "at": 3 if fixed else 1}
    imp = {"id": "1", "banner": {"w": 300, "h": 250}, "pmp": {"deals": [deal]}}
    ((offer,),) = catalog.offers(parse({"id": "r", "cur": [cur], "imp": [imp]}), "default")
    least = Fraction(floor) * 10**6 * rates[floor_cur]
    prices = bid_price(offer, price, limit)
    if prices is None:
        assert limit < max(least + rates[floor_cur], 0) + rates[cur] + 1
        return
    bid, reserved = prices
    assert bid > 0
    assert least <= bid * rates[cur] <= reserved <= limit
    assert reserved >= offer.floor_micros
    if fixed:
        assert cur != floor_cur or bid - Fraction(floor) * 10**6 < 1
    elif offer.floor_micros <= price <= limit:
        assert abs(reserved - price) <= rates[cur] + 1
