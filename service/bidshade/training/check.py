"""How well any model explains labels, and whether a new one may replace the live one."""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import UNBOUNDED
from bidshade.shading.inference import WinModel
from bidshade.shading.rows import Rows
from bidshade.shading.scoring import win_probability

KNOWN_PRICE_BAND = 0.1
TOLERANCE_SIGMAS = 2.0
TOLERANCE = 0.02
"""In nats a label. Between rungs a model is only interpolated, so a small excess means nothing."""
_MIN_LIKELIHOOD = 1e-6


def log_loss(model: WinModel, rows: Rows, step: int) -> Floats:
    """A known price counts as a band around it, so that models with different ladders can be compared."""
    band = np.where(rows.has_known_price(), rows.low * KNOWN_PRICE_BAND, 0).astype(np.int64)
    low = (rows.low - band) // step * step
    at_low = np.where(low <= rows.floor, 0, win_probability(model, rows, low, step))
    at_high = np.where(rows.high >= UNBOUNDED, 1, win_probability(model, rows, rows.high + band, step))
    return np.asarray(-np.log(np.fmax(at_high - at_low, _MIN_LIKELIHOOD)))


def is_worse(new_loss: Floats, live_loss: Floats) -> bool:
    """Whether the new model's loss on the same rows is higher than chance explains."""
    excess = new_loss - live_loss
    return bool(excess.mean() > TOLERANCE + TOLERANCE_SIGMAS * excess.std() / np.sqrt(len(excess)))
