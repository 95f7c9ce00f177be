"""Requests as a model sees them: what shading and every exploration strategy start from."""

from dataclasses import dataclass

import numpy as np

from bidshade.auction.curves import CandidateBids, Floats, candidate_bids, capped_candidate_bids, position, win_at
from bidshade.auction.labels import Micros
from bidshade.shading.inference import Curves, Extra, WinModel, chunks
from bidshade.shading.rows import Requests


@dataclass(slots=True)
class Scored:
    requests: Requests
    curves: Curves
    candidates: CandidateBids


def score(model: WinModel, requests: Requests, step: int, extra: Extra, caps: Micros | None = None) -> Scored:
    curves = model.curves(requests, extra)
    if caps is None:
        candidates = candidate_bids(curves.ladder, curves.win, requests.value, requests.floor, step)
    else:
        candidates = capped_candidate_bids(curves.ladder, curves.win, requests.value, requests.floor, step, caps)
    return Scored(requests, curves, candidates)


def win_probability(model: WinModel, requests: Requests, price: Micros, step: int) -> Floats:
    """Each request's chance at its own price, which need not be a rung."""
    parts = []
    for part in chunks(len(requests)):
        curves = model.curves(requests.take(part))
        parts.append(win_at(curves.win, position(curves.ladder, price[part], requests.floor[part], step)))
    is_bid = price >= np.maximum(requests.floor, 1)
    return np.where(is_bid, np.concatenate(parts), 0)
