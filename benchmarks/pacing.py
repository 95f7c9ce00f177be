"""A simulated day of auctions under a daily budget: pacing beside spending at once and random throttling.

python benchmarks/pacing.py

Every bidder sees the same auctions, and shades against the true win curve. The throttle and the best constant pace
are tuned with hindsight, so that they spend the budget exactly.
"""

from typing import NamedTuple

import numpy as np

from bidshade.auction.money import to_nanos
from bidshade.budget.pacing import pace
from bidshade.campaigns.campaign import Campaign

DAY = 86400
STEPS = 720
AUCTIONS = 200_000
VALUE = 5.0
MEDIANS = np.array([0.6, 1.0, 1.6, 2.5, 4.0])
SHAPE = 2.5
PRICES = np.geomspace(0.005, VALUE, 400)
HOURS = (np.arange(STEPS) + 0.5) * 24 / STEPS


def _peak(hour, width):
    return np.exp(-0.5 * ((HOURS - hour) / width) ** 2)


TRAFFIC = {
    "flat": np.ones(STEPS),
    "day and night": 1 + 0.8 * np.cos((HOURS - 15) * np.pi / 12),
    "evening peak": 0.15 + _peak(20, 2.5),
    "morning peak": 0.15 + _peak(8, 2.5),
    "bursts": 0.3 + 2 * (_peak(3, 0.4) + _peak(12, 0.4) + _peak(18, 0.4)),
}


class Result(NamedTuple):
    spent: float
    surplus: float


class Market:
    """Each step has five kinds of slot, with log-logistic prices to beat that drift by 20% over the day."""

    def __init__(self, traffic, seed):
        rng = np.random.default_rng(seed)
        drift = 1 + 0.2 * np.sin((HOURS + rng.uniform(0, 24)) * np.pi / 12)
        medians = drift[:, None] * MEDIANS
        self.curves = 1 / (1 + (medians[..., None] / PRICES) ** SHAPE)
        self.steps = []
        for step, count in enumerate(rng.poisson(AUCTIONS * traffic / traffic.sum())):
            kinds = rng.integers(len(MEDIANS), size=count)
            to_beat = medians[step, kinds] * np.exp(rng.logistic(size=count) / SHAPE)
            self.steps.append((kinds, to_beat, rng.random(count)))

    def play(self, budget=np.inf, factor=lambda now, spent: 1.0, share=1.0):
        spent = surplus = 0.0
        for step, (kinds, to_beat, draws) in enumerate(self.steps):
            value = VALUE * factor(step * DAY / STEPS, spent)
            bids = PRICES[((value - PRICES) * self.curves[step]).argmax(axis=1)][kinds]
            costs = bids[(bids > to_beat) & (draws < share)] / 1000
            costs = costs[spent + costs.cumsum() <= budget]
            spent += costs.sum()
            surplus += len(costs) * VALUE / 1000 - costs.sum()
        return Result(spent, surplus)

    def paced(self, budget):
        creative = {"id": "ad", "w": 300, "h": 250, "adm": "<p>An ad</p>"}
        campaign = Campaign(
            id="paced", value_cpm=VALUE, budget=1e6, daily_budget=budget, adomain="example.com", creatives=[creative]
        )
        return self.play(budget, lambda now, spent: pace(campaign, now, to_nanos(spent), to_nanos(spent), 0.0))

    def throttled(self, budget):
        return self.play(budget, share=budget / self.play().spent)

    def best_constant(self, budget):
        low, high = 0.0, 1.0
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (middle, high) if self.play(factor=lambda *_, f=middle: f).spent < budget else (low, middle)
        return self.play(budget, lambda *_: high)


def main():
    print("Means of 3 seeds. The budget is a share of what an unlimited bidder spends.")
    print(f"{'traffic':15}{'budget':>7}{'spent':>8}   surplus over: at once  throttled  best constant")
    for name, traffic in TRAFFIC.items():
        markets = [Market(traffic, seed) for seed in range(3)]
        for tightness in (0.05, 0.2, 0.5, 0.8):
            rows = []
            for market in markets:
                budget = tightness * market.play().spent
                ours = market.paced(budget)
                others = (market.play(budget), market.throttled(budget), market.best_constant(budget))
                rows.append([ours.spent / budget, *(ours.surplus / other.surplus for other in others)])
            spent, at_once, throttled, best = np.mean(rows, axis=0)
            print(f"{name:15}{tightness:7.0%}{spent:8.1%}{at_once:23.2f}×{throttled:10.2f}×{best:14.2f}×")


if __name__ == "__main__":
    main()
