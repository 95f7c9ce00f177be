"""Requests as a model sees them: what shading and every exploration strategy start from."""

from dataclasses import dataclass

from bidshade.auction.curves import CandidateBids, CappedCandidateBids, Floats, Rungs
from bidshade.auction.labels import Micros
from bidshade.shading.inference import WinModel
from bidshade.shading.rows import Requests


@dataclass(slots=True)
class Scored:
    requests: Requests
    candidates: CandidateBids
    embedding: Floats
    """The model's embedding if it was asked for. Otherwise the win curves stand in for it."""


def score(
    model: WinModel, rungs: Rungs, requests: Requests, *, with_embedding: bool, caps: Micros | None = None
) -> Scored:
    if with_embedding:
        win, embedding = model.embed(requests)
    else:
        win = embedding = model.win(requests)
    if caps is None:
        candidates = CandidateBids(rungs, win, requests.value, requests.floor)
    else:
        candidates = CappedCandidateBids(rungs, win, requests.value, requests.floor, caps)
    return Scored(requests, candidates, embedding)
