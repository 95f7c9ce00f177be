import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.ad_choice.clicks import OTHER_PAGES, ClickTable, page_key
from bidshade.config import AdChoice
from bidshade.errors import InputError
from tests.ad_choice.histories import ads_of, campaign, events, table_of

A, B = ads_of(campaign("shoes", 2))
HOUR = 3600


def counts(table):
    rows = zip(table.page.tolist(), table.ads[table.ad].tolist(), table.shown, table.clicked, strict=True)
    return {(page, ad): (shown, clicked) for page, ad, shown, clicked in rows}


def test_counts_halve_in_a_half_life_and_a_late_click_adds_no_impression():
    table = table_of(("news", A, 60, 6), ("news", A, 40, 2), half_life_hours=2)
    table.update(events(("news", A, 0, 1), ("mail", B, 7, 0)), 2 * HOUR)
    assert counts(table) == {(page_key("news"), A.key): (50, 5), (page_key("mail"), B.key): (7, 0)}


def test_a_clock_that_goes_back_neither_grows_counts_nor_ages_them_twice():
    table = table_of(("news", A, 100, 8), half_life_hours=1)
    for now in HOUR, 0, HOUR:
        table.update(events(), now)
    assert table.shown.tolist() == [50]


def test_an_ad_that_is_long_gone_is_forgotten():
    table = table_of(("news", A, 100, 8), half_life_hours=1)
    table.update(events(("news", B, 1, 0)), 30 * HOUR)
    assert table.ads.tolist() == [B.key]
    assert counts(table) == {(page_key("news"), B.key): (1, 0)}


def test_evicted_pairs_still_count_for_their_ad():
    rows = [(f"page-{number}", A, 1, number % 10 == 0) for number in range(3000)]
    table = table_of(("news", A, 500, 0), *rows, max_pairs=1000)
    assert len(table.page) <= 1000
    assert counts(table)[page_key("news"), A.key] == (500, 0)
    assert counts(table)[OTHER_PAGES, A.key][0] > 2000
    assert (table.shown.sum(), table.clicked.sum()) == (3500, 300)


def test_the_limit_holds_with_more_ads_than_pairs():
    ads = ads_of(campaign("a", 800), campaign("b", 800))
    table = table_of(*((page, ad, 1, 0) for ad in ads for page in ("news", "mail")), max_pairs=1000)
    assert len(table.ads) <= len(table.page) <= 1000


ROWS = st.lists(st.tuples(st.text(max_size=2), st.sampled_from([A, B]), st.integers(1, 999), st.integers(0, 9)))


@settings(max_examples=30)
@given(ROWS, ROWS)
def test_a_restart_between_two_updates_changes_nothing(first, second):
    table = ClickTable.load(table_of(*first).dump(), AdChoice())
    table.update(events(*second), 0)
    assert table.dump() == table_of(*first, *second).dump()


def test_the_weights_of_algorithm_2_are_stored():
    choice = AdChoice(strategy="greedy-eg")
    table = ClickTable(choice)
    table.update(events(("news", A, 1000, 50), arm=3, arm_probability=0.1), 0)
    probabilities = ClickTable.load(table.dump(), choice).gradient().probabilities()
    assert probabilities.argmax() == 3
    assert np.array_equal(probabilities, table.gradient().probabilities())


def test_a_newer_version_is_refused():
    with pytest.raises(InputError, match="version 2"):
        ClickTable.load(msgspec.msgpack.encode({"version": 2}), AdChoice())


def test_a_damaged_table_is_refused():
    data = table_of(("news", A, 1, 0)).dump()
    stored = msgspec.msgpack.decode(data)
    stored["columns"]["shown"] = b""
    for damaged in b"", data[:-3], msgspec.msgpack.encode(stored):
        with pytest.raises(InputError, match="cannot read the click table"):
            ClickTable.load(damaged, AdChoice())
