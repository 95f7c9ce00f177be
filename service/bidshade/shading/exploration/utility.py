"""The entropy utility of CeBE section 4.2."""

import numpy as np

from bidshade.auction.curves import CandidateBids, Floats


def entropy(win: Floats) -> Floats:
    """Eq. 5: the entropy of winning or losing."""
    win = np.clip(win, 1e-7, 1 - 1e-7)
    return -(win * np.log(win) + (1 - win) * np.log(1 - win))


def gain_over_shading(utility: Floats, candidates: CandidateBids) -> Floats:
    """Eq. 6: the shaded bid gets a label too, so only the difference counts."""
    gain: Floats = utility - utility.take(candidates.shaded_cell)[:, None]
    return gain


def entropy_gain(candidates: CandidateBids) -> Floats:
    """The entropy that each rung's label has beyond the shaded bid's."""
    return gain_over_shading(entropy(candidates.win), candidates)
