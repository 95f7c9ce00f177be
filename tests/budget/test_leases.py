"""The last of a budget, between processes that each hold a lease."""

import tomllib
from random import Random

import pytest

from bidshade.budget import release
from bidshade.budget.leases import BudgetLeases, FundedCampaign
from bidshade.campaigns.campaign import Configuration
from tests.budget.books import CAMPAIGNS, SITE
from tests.deployment import campaign_toml
from tests.simulation.service import SimulatedClock

WINDOW, BID = 120, 2_000_000
STEP_SECONDS = 0.1


@pytest.mark.parametrize(
    ("budget", "busy_processes", "bids"), [(0.0025, 3, 1), (0.007, 1, 3)], ids=["in-slivers", "with-idle-processes"]
)
def test_less_than_one_bid_is_left_over(store, witness, budget, busy_processes, bids):
    (campaign,) = Configuration.model_validate(tomllib.loads(campaign_toml(value_cpm=4.0, budget=budget))).campaigns
    key, clock = next(CAMPAIGNS), SimulatedClock()

    def bid(process):
        return process.funded_ads(WINDOW) and process.reserve(key, WINDOW, SITE, BID, closes=2**31)

    async def count_bids(redis):
        processes = [BudgetLeases(redis, witness, [WINDOW], clock, Random(seed)) for seed in range(3)]
        for process in processes:
            process.follow([FundedCampaign(key, campaign, ads=1)])
        made = 0
        for step in range(150):
            clock.seconds = step * STEP_SECONDS
            for process in processes:
                process.note_heartbeat(release.NOTHING_YET)
                await process.refill()
            # Every process gets the first request, which its first lease cannot pay for.
            made += sum(bool(bid(process)) for process in (processes[-busy_processes:] if step else processes))
        return made

    assert store(count_bids) == bids
