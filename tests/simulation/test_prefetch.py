from dataclasses import replace

from tests.deployment import campaign_toml
from tests.simulation.play import play
from tests.simulation.scenario import MINUTE, Scenario

# An impression is worth a CPM of 2.00, and would seem worth 7.00 if prefetches were clicks.
PER_CLICK = Scenario(
    hours=0.04,
    config="notice_window_seconds = 30\nround_seconds = 40\n"
    + campaign_toml(value_cpm=None, value_cpc=0.1, prior_ctr=0.02, max_bid_cpm=9),
    auctions_a_second=10,
    click_rate=0.02,
)


def test_prefetches_change_no_bid(tmp_path):
    without = play(PER_CLICK, 0, tmp_path / "without")
    prefetched = play(replace(PER_CLICK, prefetch_rate=0.05), 0, tmp_path / "prefetched")
    assert prefetched.bids(since=2 * MINUTE, shown=True)
    assert prefetched.fingerprint() == without.fingerprint()
