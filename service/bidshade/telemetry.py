"""Logs as JSON lines, and counters that all the bidding processes of one `serve` share."""

import json
import logging
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

CELLS = 4096
"""Numbers for each process. Every label is declared at the start, so nothing that is sent can add one."""


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.processName,
            "pid": record.process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("bidshade").setLevel(logging.INFO)
    logging.captureWarnings(True)


class FailureLog:
    """Logs when a job that is retried starts to fail and when it works again, not each try."""

    def __init__(self, job: str) -> None:
        self._job = job
        self.failing = False

    def failed(self, error: Exception) -> None:
        if not self.failing:
            logging.getLogger("bidshade").error(
                "%s failed and will be retried: %s: %s", self._job, type(error).__name__, error
            )
        self.failing = True

    def passed(self) -> None:
        if self.failing:
            logging.getLogger("bidshade").info("%s works again", self._job)
        self.failing = False


class Meter:
    """One process's row of a table in shared memory. A scrape of any process sums all the rows.

    A process that is restarted takes over its row, so counters never go back while `serve` runs.
    """

    def __init__(self, memory: Any, row: int) -> None:
        self._table = memoryview(memory).cast("B").cast("d")
        self.cells: Any = self._table[row * CELLS : (row + 1) * CELLS]
        self._used = 0
        self.metrics: list[Counter | Histogram] = []

    def allocate(self, count: int) -> int:
        """The first of `count` new cells."""
        first = self._used
        self._used += count
        return first

    def total(self, cell: int) -> float:
        return float(sum(self._table[cell::CELLS]))

    def collect(self) -> Iterator[Metric]:
        return (metric.family() for metric in self.metrics)


class Counter:
    """`values` are the label's values, or tuples of them when there are several labels."""

    def __init__(
        self, meter: Meter, name: str, meaning: str, labels: Sequence[str], values: Iterable[Hashable]
    ) -> None:
        self._meter = meter
        self._name = name
        self._meaning = meaning
        self._labels = labels
        self._cells = meter.cells
        self._cell = {value: meter.allocate(1) for value in values}
        meter.metrics.append(self)

    def add(self, value: Hashable, amount: float = 1) -> None:
        self._cells[self._cell[value]] += amount

    def totals(self) -> dict[Any, float]:
        return {value: self._meter.total(cell) for value, cell in self._cell.items()}

    def family(self) -> Metric:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for value, total in self.totals().items():
            label_values = value if isinstance(value, tuple) else (value,)
            family.add_metric([str(each) for each in label_values], total)
        return family


class Histogram:
    def __init__(
        self, meter: Meter, name: str, meaning: str, label: str, values: Iterable[str], bounds: Sequence[float]
    ) -> None:
        self._meter = meter
        self._name = name
        self._meaning = meaning
        self._label = label
        self._bounds = bounds
        self._cells = meter.cells
        # The sum, then one count for each bound and one for the rest.
        self._first = {value: meter.allocate(len(bounds) + 2) for value in values}
        meter.metrics.append(self)

    def observe(self, value: str, amount: float) -> None:
        first = self._first[value]
        self._cells[first] += amount
        self._cells[first + 1 + bisect_left(self._bounds, amount)] += 1

    def family(self) -> Metric:
        family = HistogramMetricFamily(self._name, self._meaning, labels=[self._label])
        edges = [*map(str, self._bounds), "+Inf"]
        for value, first in self._first.items():
            total, *counts = (self._meter.total(first + i) for i in range(len(edges) + 1))
            family.add_metric([value], list(zip(edges, accumulate(counts), strict=True)), total)
        return family
