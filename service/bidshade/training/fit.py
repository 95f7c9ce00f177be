"""Training: a table with a row for each feature, whose sum over a request gives its win curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.config import Learning
from bidshade.shading.features import FIELD_SHIFT, STANDARD, Features
from bidshade.shading.rows import Rows
from bidshade.shading.vocabulary import commonest, find
from bidshade.training.curves import Family, FreeForm, Parametric, family_of
from bidshade.training.design import (
    FIRST_ERA,
    FIRST_FEATURE,
    MAX_VOCABULARY,
    MIN_COUNT,
    VALUE,
    Design,
)
from bidshade.training.ladder import choose_ladder
from bidshade.training.posterior import Posterior

ITERATIONS = (24, 60)
ROW_PASSES = 3_000_000
"""Within ITERATIONS, a search stops after reading this many rows; the next round's fit goes on from there."""
_FLOOR_SCALE = 1.2
_HELD_VARIANCE = 0.15
_SCALE_PSEUDO_WEIGHTS = 200


def first_field_scales() -> Floats:
    """How much each field's features are expected to differ, before any label. The index is an id's top byte."""
    scales = np.full(256, 0.18)
    for name in ("domain", "publisher", "slot", "deal", "exchange"):
        scales[STANDARD.index(name) + 1] = 0.5
    for name in ("region", "city", "os", "browser", "hour"):
        scales[STANDARD.index(name) + 1] = 0.06
    return scales


@dataclass(slots=True)
class Fitted:
    """A request's curve is `family.win(design.matrix(request) @ table)`."""

    family: FreeForm | Parametric
    design: Design
    table: Floats
    field_scales: Floats
    departure: Floats
    """The table less its prior mean, with the features' average in the market's row: where the next fit starts."""


@dataclass(slots=True)
class Start:
    """What the next fit takes from the last."""

    ladder: Micros
    vocabulary: Features
    departure: Floats
    field_scales: Floats


def _resume(start: Start, family: Family, design: Design, shape: tuple[int, ...]) -> Floats:
    """The last fit's departure, moved to the new ladder and vocabulary."""
    old = start.departure
    if isinstance(family, FreeForm):
        old = old[:, np.minimum(np.searchsorted(start.ladder, family.ladder), len(start.ladder) - 1)]
    departure = np.zeros(shape, np.float32)
    departure[:FIRST_FEATURE] = old[:FIRST_FEATURE]
    source = find(start.vocabulary, design.vocabulary)
    departure[FIRST_FEATURE:][source >= 0] = old[FIRST_FEATURE:][source[source >= 0]]
    return departure


def fit(learning: Learning, rows: Rows, era: NDArray[np.uint8], step: int, start: Start | None) -> Fitted:
    family = family_of(learning, choose_ladder(rows, step), step)
    vocabulary = commonest(rows.features, np.sqrt(rows.weight), limit=MAX_VOCABULARY, min_weight=MIN_COUNT)
    design = Design(vocabulary, float(np.log(np.maximum(rows.value, 1)).mean()))
    posterior = Posterior(family, design, rows, era, step)
    departure = _resume(start, family, design, posterior.mean.shape) if start else np.zeros_like(posterior.mean)
    field = vocabulary >> FIELD_SHIFT
    scale = np.ones(len(departure), np.float32)
    scale[VALUE + 1 : FIRST_ERA] = _FLOOR_SCALE
    scale[FIRST_FEATURE:] = (start.field_scales if start else first_field_scales())[field]
    iterations = int(np.clip(ROW_PASSES / len(rows), *ITERATIONS))

    kernels = [family.market_kernel, family.value_kernel, family.feature_kernel]
    shared = np.zeros_like(departure)
    if isinstance(family, FreeForm):
        # Fitted together with the features' shapes, the market's curve collapses onto a few rungs wherever labels
        # leave it free, since features then need to move only those. So it is fitted first, with features that
        # can only shift it, and then held near that.
        level = np.ones_like(family.feature_kernel)
        first = posterior.maximize([*kernels[:2], level], scale, departure, iterations // 2)[0]
        shared[: VALUE + 1] = first[: VALUE + 1]
        if start is None:
            departure = first
        departure[: VALUE + 1] = 0
        posterior.mean += shared
        kernels[:2] = level + _HELD_VARIANCE * kernels[0], _HELD_VARIANCE * kernels[1]
    departure, size, determined = posterior.maximize(kernels, scale, departure, iterations)

    # MacKay's evidence update of each field's scale, pulled toward its first value by pseudo-observations.
    sizes = np.bincount(field, size, 256) + _SCALE_PSEUDO_WEIGHTS * first_field_scales() ** 2
    field_scales = np.sqrt(sizes / (np.bincount(field, determined, 256) + _SCALE_PSEUDO_WEIGHTS))
    return Fitted(family, design, posterior.table(departure), field_scales, departure + shared)
