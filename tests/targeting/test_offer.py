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
@given(
    eur=RATES,
    jpy=RATES,
    bid_currency=CODES,
    floor_currency=CODES,
    floor_cpm=st.decimals(0, 20, places=7),
    fixed=st.booleans(),
    price_micros=PRICES,
    limit_micros=PRICES,
)
def test_a_bid_is_between_the_floor_and_the_limit_in_any_currency(
    eur, jpy, bid_currency, floor_currency, floor_cpm, fixed, price_micros, limit_micros
):
    catalog = Catalog(Settings(rates={"EUR": float(eur), "JPY": float(jpy)}), CONFIGURATION.campaigns[1:2])
    fixed = fixed and floor_cpm > 0
    deal = {"id": "d1", "bidfloor": float(floor_cpm), "bidfloorcur": floor_currency, "at": 3 if fixed else 1}
    imp = {"id": "1", "banner": {"w": 300, "h": 250}, "pmp": {"deals": [deal]}}
    ((offer,),) = catalog.offers(parse({"id": "r", "cur": [bid_currency], "imp": [imp]}), "default")

    prices = bid_price(offer, price_micros, limit_micros)

    rates = {"USD": Fraction(1), "EUR": Fraction(eur), "JPY": Fraction(jpy)}
    bid_rate = rates[bid_currency]
    floor_rate = rates[floor_currency]
    floor_micros = Fraction(floor_cpm) * 10**6
    account_floor_micros = floor_micros * floor_rate
    if prices is None:
        # Rounding may add one micro in each of the three currencies.
        assert limit_micros < account_floor_micros + floor_rate + bid_rate + 1
        return
    bid_micros, account_micros = prices
    assert bid_micros > 0
    assert account_floor_micros <= bid_micros * bid_rate <= account_micros <= limit_micros
    assert account_micros >= offer.floor_micros
    if fixed:
        assert bid_currency != floor_currency or bid_micros - floor_micros < 1
    elif offer.floor_micros <= price_micros <= limit_micros:
        assert abs(account_micros - price_micros) <= bid_rate + 1
