from hypothesis import given
from hypothesis import strategies as st

from bidshade.campaigns.ad_sets import all_ads, consecutive, members, single, union, without

AD_INDEXES = st.sets(st.integers(0, 200))


def ad_set(ad_indexes):
    return union(single(ad_index) for ad_index in ad_indexes)


@given(AD_INDEXES, AD_INDEXES)
def test_ad_sets_behave_as_sets_do(first, second):
    assert members(ad_set(first)) == sorted(first)
    assert members(without(ad_set(first), ad_set(second))) == sorted(first - second)


def test_ranges_of_ads():
    assert members(consecutive(first_index=2, count=3)) == [2, 3, 4]
    assert members(all_ads(2)) == [0, 1]
    assert not all_ads(0)
