"""The arrays in which a draw works. They serve every draw, because allocating would cost more than drawing."""

from bisect import bisect_right

import numpy as np

from bidshade.ad_choice.arrays import float_view

# A draw has only a few microseconds. numpy takes an array as an argument faster than it takes a Python number,
# and looking a function up in numpy on each call is measurable too.
_ZERO = np.array(0.0)
_accumulate = np.add.accumulate
_less = np.less


class SharedArrays:
    """Room for the largest draw."""

    def __init__(self, capacity: int) -> None:
        self.exploit = np.zeros(capacity)
        self.explore = np.zeros(capacity)
        self.exploit_sums = np.zeros(capacity)
        self.explore_sums = np.zeros(capacity)
        self.too_low = np.zeros(capacity, bool)


class Workspace:
    """The weights of one draw's candidates, by position.

    Workspaces of all sizes overlap in the shared arrays, so a larger one starts with the weights of a smaller one.
    """

    def __init__(self, shared: SharedArrays, size: int) -> None:
        self.exploit = shared.exploit[:size]
        self.explore = shared.explore[:size]
        self.exploit_view = float_view(self.exploit)
        self.explore_view = float_view(self.explore)
        self.exploit_total = 0.0
        self.explore_total = 0.0

        self._exploit_sums = shared.exploit_sums[:size]
        self._explore_sums = shared.explore_sums[:size]
        self._exploit_sums_view = float_view(self._exploit_sums)
        self._explore_sums_view = float_view(self._explore_sums)
        self._too_low = shared.too_low[:size]
        self._threshold = np.array(0.0)
        self._last_position = size - 1

    def remove(self, position: int) -> None:
        self.exploit_view[position] = 0.0
        self.explore_view[position] = 0.0

    def remove_below(self, exploit_weight: float) -> None:
        self._threshold[()] = exploit_weight
        too_low = _less(self.exploit, self._threshold, self._too_low)
        self.exploit[too_low] = _ZERO
        self.explore[too_low] = _ZERO

    def add_up(self) -> None:
        """Work out the running sums and the totals. Call it once the weights are final, and before `draw`."""
        # The arguments are the array, axis, dtype and output. Passing them by keyword is slower.
        _accumulate(self.exploit, 0, None, self._exploit_sums)
        _accumulate(self.explore, 0, None, self._explore_sums)
        self.exploit_total = self._exploit_sums_view[-1]
        self.explore_total = self._explore_sums_view[-1]

    def draw(self, explore_rate: float, uniform: float) -> tuple[int, float]:
        """A position, and the probability of drawing it by either exploiting or exploring."""
        exploit_rate = 1 - explore_rate
        # One uniform number decides whether to explore, and is then stretched to pick a candidate.
        if uniform < explore_rate:
            sums = self._explore_sums_view
            target = uniform / explore_rate * self.explore_total
        else:
            sums = self._exploit_sums_view
            target = (uniform - explore_rate) / exploit_rate * self.exploit_total
        position = bisect_right(sums, target, 0, self._last_position)

        probability = exploit_rate * self.exploit_view[position] / self.exploit_total
        if explore_rate:
            probability += explore_rate * self.explore_view[position] / self.explore_total
        return position, probability


class Workspaces(dict[int, Workspace]):
    """By size. Each is made on first use and then kept, because slicing its arrays is slow."""

    def __init__(self, capacity: int) -> None:
        self._shared = SharedArrays(capacity)

    def __missing__(self, size: int) -> Workspace:
        self[size] = Workspace(self._shared, size)
        return self[size]
