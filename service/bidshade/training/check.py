"""How well any model explains labels, and whether a new one may replace the live one."""

import numpy as np

from bidshade.auction.curves import Floats, position, win_at
from bidshade.auction.labels import UNBOUNDED
from bidshade.shading.inference import WinModel, chunks
from bidshade.shading.rows import Rows

KNOWN_PRICE_BAND = 0.1
TOLERANCE_SIGMAS = 2.0


def label_ends(model: WinModel, rows: Rows, step: int) -> tuple[Floats, Floats]:
    """The model's distribution function at both ends of each label.

    A known price counts as a band around it, so that models with different ladders can be compared.
    """
    band = np.where(rows.high == rows.low + 1, rows.low * KNOWN_PRICE_BAND, 0).astype(np.int64)
    low = (rows.low - band) // step * step
    places = [position(model.ladder, price, rows.floor, step) for price in (low, rows.high + band)]
    parts = []
    for part in chunks(len(rows)):
        win = model.win(rows.take(part))
        parts.append([win_at(win, place[part]) for place in places])
    below, within = np.concatenate(parts, axis=1)
    return np.where(low > rows.floor, below, 0), np.where(rows.high < UNBOUNDED, within, 1)


def log_loss(model: WinModel, rows: Rows, step: int) -> Floats:
    below, within = label_ends(model, rows, step)
    return -np.log(np.fmax(within - below, 1e-6))


def residual(model: WinModel, rows: Rows, step: int) -> tuple[Floats, Floats]:
    """The slope and the curvature of each label's log-likelihood when the log odds of winning rise at every price.

    The slope is taken against that of other bids at the same price. What is left is no fault of the curve's shape.
    """
    below, within = label_ends(model, rows, step)
    slope, group = 1 - below - within, (2 * position(model.ladder, rows.price, rows.floor, step)).astype(np.intp)
    slope -= (np.bincount(group, slope) / np.maximum(np.bincount(group), 1))[group]
    return slope, below * (1 - below) + within * (1 - within)


def is_worse(new_loss: Floats, live_loss: Floats) -> bool:
    """Whether the new model's loss on the same rows is higher than chance explains."""
    excess = new_loss - live_loss
    return bool(excess.sum() > TOLERANCE_SIGMAS * excess.std() * np.sqrt(len(excess)))
