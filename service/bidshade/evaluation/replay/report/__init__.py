"""The HTML report of a replay."""

from collections.abc import Callable, Sequence

from bidshade.evaluation.page import Page
from bidshade.evaluation.replay.report import overview
from bidshade.evaluation.replay.report.paper import Analyses
from bidshade.evaluation.replay.results import Run
from bidshade.evaluation.replay.study import Study


class Report:
    """The runs that were asked for, then the paper's analyses under the first one's settings."""

    def __init__(self, study: Study, runs: Sequence[Run]) -> None:
        self._study, self._runs = study, runs
        self._analyses = Analyses(study, runs[0])

    def rounds_left(self) -> int:
        return self._analyses.rounds_left()

    def build(self, on_round: Callable[[Run], object]) -> Page:
        page = Page("Replay of a simulated market" if self._study.simulated else "Replay of past auctions")
        overview.write(page, self._study, self._runs)
        self._analyses.write(page, on_round)
        return page
