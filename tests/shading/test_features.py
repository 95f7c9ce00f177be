import pytest

from bidshade.errors import InputError
from bidshade.shading.features import FIELDS, Fields, encode


@pytest.mark.parametrize(
    "spellings", [(7, 7.0, "7", " 7.0 "), ("News.Example", "news.example"), (True, "TRUE", 1), (0.011, "0.0105")]
)
def test_spellings_of_one_value_share_an_id(spellings):
    assert len({Fields()["x"][value] for value in spellings}) == 1


@pytest.mark.parametrize("missing", [None, "", " ", float("nan"), "1e+999"])
def test_missing_value_is_padding(missing):
    assert FIELDS["x"][missing] == 0


def test_ids_of_format_1_never_change():
    assert encode([{"a": 1, "Domain": "X"}, {"a": "1.0"}]).tolist() == [[1668079944, 35367270], [1668079944, 0]]


def test_cache_stays_bounded():
    fields = Fields()
    for number in range(200_000):
        fields[f"name{number % 1000}"][number]
    assert sum(map(len, fields.values())) < 150_000


def test_too_many_features_are_refused():
    with pytest.raises(InputError, match="limit is 64"):
        encode([{str(number): 1 for number in range(65)}])
