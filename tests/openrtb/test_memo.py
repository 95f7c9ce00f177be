from bidshade.openrtb.memo import Memo


def test_a_memo_stays_small_whatever_its_keys():
    memo = Memo(len)
    for number in range(3000):
        assert memo[f"{number:04}" + "x" * 996] == 1000
        assert 0 < len(memo) < 1000
    assert memo["x" * 2_000_000] == 2_000_000
    assert max(map(len, memo)) == 1000
