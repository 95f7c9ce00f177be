import pytest

from bidshade.errors import InputError
from bidshade.evaluation.ads.click_log import marketplace_from_log

CLEAN = "page,ad,impressions,clicks\nnews,a,80,8\nnews,b,100,2\nmail,a,20,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "log.csv").write_text(text)
        return marketplace_from_log(tmp_path / "log.csv")

    return read


def test_true_rates_by_hand(read):
    market, _ = read(CLEAN)
    # Overall 5%. Ad a: (8 + 1) / (100 + 20) = 7.5%; ad b: 3 / 120 = 2.5%.
    assert (market.pages, market.view_shares.tolist(), market.matches) == (["mail", "news"], [0.1, 0.9], [0b01, 0b11])
    assert market.first_ctr == pytest.approx([1 / (20 + 1 / 0.075), 9 / (80 + 1 / 0.075), 3 / 140])


def test_a_row_an_impression_from_a_spreadsheet_gives_the_same(read):
    rows = ["news;a;Yes"] * 8 + ["news;a;No"] * 72 + ["news;b;yes"] * 2 + ["news;b;no"] * 98 + ["", *["mail;a;no"] * 20]
    market, bad = read("\n".join(["Clicks in May", "", "Site;Creative ID;Clicked", *rows]))
    assert not bad.count
    clean_market, _ = read(CLEAN)
    assert market.first_ctr == pytest.approx(clean_market.first_ctr)


@pytest.mark.parametrize("count", ["3000", '"3,000"', "3.000", "3000.0"])
def test_counts_may_have_grouped_thousands(read, count):
    market, _ = read(f"page,ad,impressions,clicks\nmail,a,1000,9\nnews,a,{count},9\n")
    assert market.view_shares.tolist() == [0.25, 0.75]


def test_an_ad_runs_while_the_log_shows_it(read):
    market, _ = read("date,page,ad,click\n2027-01-01,news,a,1\n2027-01-02,news,a,0\n2027-01-02,news,b,0\n")
    assert market.period(0, 0.5).running_ads == 0b01
    assert market.period(0.5, 1).running_ads == 0b11


def test_bad_rows_are_named_by_line(read):
    _, bad = read(CLEAN + "news,c,5,9\nnews,c,many,1\n")
    assert bad.count == 2
    assert "line 5: clicks '9' is more than impressions" in str(bad)


@pytest.mark.parametrize(
    ("text", "cause"), [("page,ad\nnews,a\n", "no column 'click'"), ("page,ad,click\nnews,a,0\n", "no clicks")]
)
def test_an_unusable_log_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
