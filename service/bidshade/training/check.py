"""How well any model explains labels, and whether a new one may replace the live one."""

import numpy as np

from bidshade.auction.curves import Floats, position, win_at
from bidshade.auction.labels import UNBOUNDED
from bidshade.shading.inference import WinModel, chunks
from bidshade.shading.rows import Rows

KNOWN_PRICE_BAND = 0.1
TOLERANCE_SIGMAS = 2.0
_MIN_LIKELIHOOD = 1e-6


def label_ends(model: WinModel, rows: Rows, step: int) -> tuple[Floats, Floats]:
    """The model's distribution function at both ends of each label.

    A known price counts as a band around it, so that models with different ladders can be compared.
    """
    band = np.where(rows.has_known_price(), rows.low * KNOWN_PRICE_BAND, 0).astype(np.int64)
    low = (rows.low - band) // step * step
    low_place = position(model.ladder, low, rows.floor, step)
    high_place = position(model.ladder, rows.high + band, rows.floor, step)
    at_low = np.empty(len(rows))
    at_high = np.empty(len(rows))
    for part in chunks(len(rows)):
        win = model.win(rows.take(part))
        at_low[part] = win_at(win, low_place[part])
        at_high[part] = win_at(win, high_place[part])
    at_low[low <= rows.floor] = 0
    at_high[rows.high >= UNBOUNDED] = 1
    return at_low, at_high


def log_loss(model: WinModel, rows: Rows, step: int) -> Floats:
    at_low, at_high = label_ends(model, rows, step)
    return -np.log(np.fmax(at_high - at_low, _MIN_LIKELIHOOD))


def residual(model: WinModel, rows: Rows, step: int) -> tuple[Floats, Floats]:
    """The slope and the curvature of each label's log-likelihood when the log odds of winning rise at every price.

    The mean slope of the bids at the same price is subtracted, so that an error in the curve's shape does not look
    like a move of the market.
    """
    at_low, at_high = label_ends(model, rows, step)
    slope = 1 - at_low - at_high
    curvature = at_low * (1 - at_low) + at_high * (1 - at_high)
    half_rung = (2 * position(model.ladder, rows.price, rows.floor, step)).astype(np.intp)
    mean_slope = np.bincount(half_rung, weights=slope) / np.maximum(np.bincount(half_rung), 1)
    return slope - mean_slope[half_rung], curvature


def is_worse(new_loss: Floats, live_loss: Floats) -> bool:
    """Whether the new model's loss on the same rows is higher than chance explains."""
    excess = new_loss - live_loss
    return bool(excess.sum() > TOLERANCE_SIGMAS * excess.std() * np.sqrt(len(excess)))
