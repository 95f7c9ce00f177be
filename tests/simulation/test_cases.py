"""The quicker cases, on one seed. `python -m tests.simulation` plays them all, on ten."""

import pytest

from tests.simulation.cases import CASES
from tests.simulation.play import play

QUICK = ("price-zero", "late-5-minutes", "late-with-losses", "lost-wins-and-losses")


@pytest.mark.parametrize("case", [case for case in CASES if case.name in QUICK], ids=lambda case: case.name)
def test_case_holds(case, tmp_path_factory):
    figures = case.judge(lambda scenario: play(scenario, 0, tmp_path_factory.mktemp(case.name)))
    assert [figure for figure in figures if not figure.holds] == []
