import pytest

from bidshade.errors import InputError
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.plan import VERSION, Plan
from bidshade.shading.stored import pack


def test_the_threshold_follows_the_pace_of_spending_down_to_its_least():
    plan = Plan("default", 0.01, threshold=5, least=1, slack_nanos=10)
    behind, on_pace, ahead = (plan.paced_threshold(Allowance(spent=spent, earned=1000)) for spent in (0, 950, 1000))
    assert (behind, on_pace) == (1, 5)
    assert ahead > 6


def test_a_plan_survives_storage():
    plan = Plan(
        strategy="cebe",
        share=0.02,
        step_micros=7,
        threshold=1.5,
        least=0,
        slack_nanos=3,
        budget_nanos=4,
        cost_nanos=5,
        explored_share=0.25,
    )
    assert Plan.load(plan.dump()) == plan


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "corrupt"),
        (Plan("bs", 0.01).dump()[:-40], "corrupt"),
        (Plan("bs", float("nan")).dump(), "out of range"),
        (pack(VERSION, {}), "has no 'strategy'"),
        (pack(VERSION + 1, {}), "upgrade"),
    ],
    ids=["empty", "cut", "nan", "bare", "newer"],
)
def test_an_unusable_plan_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        Plan.load(data)
