"""Training: a table with a row for each feature, whose sum over a request gives its win curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.config import Learning
from bidshade.shading.features import FIELD_SHIFT, Features, standard_tag
from bidshade.shading.rows import Rows
from bidshade.shading.vocabulary import ABSENT, commonest, find
from bidshade.training.curves import Family, FreeForm, Parametric, family_of
from bidshade.training.design import (
    FIRST_ERA,
    FIRST_FEATURE,
    FIRST_FLOOR,
    MAX_VOCABULARY,
    MIN_COUNT,
    Design,
)
from bidshade.training.ladder import choose_ladder
from bidshade.training.posterior import Kernels, Posterior

MIN_ITERATIONS = 24
MAX_ITERATIONS = 60
ROW_PASSES = 3_000_000
"""Within those limits, a search stops after reading this many rows; the next round's fit goes on from there."""
_TAGS = 256
_FLOOR_SCALE = 1.2
_HELD_VARIANCE = 0.15
"""The share of their prior variance that the shared rows keep after they were fitted on their own."""
_SCALE_PSEUDO_WEIGHTS = 200


@dataclass(slots=True)
class PreviousFit:
    """What the next fit takes from the last. The names of the fields are part of the learner's stored state."""

    ladder: Micros
    vocabulary: Features
    departure: Floats
    field_scales: Floats


@dataclass(slots=True)
class Fitted:
    """A request's curve is `family.win(design.matrix(request) @ table)`."""

    family: FreeForm | Parametric
    design: Design
    table: Floats
    field_scales: Floats
    departure: Floats
    """The table less its prior mean, with the features' average in the market's row: where the next fit starts."""

    def for_next_fit(self) -> PreviousFit:
        return PreviousFit(
            ladder=self.family.ladder,
            vocabulary=self.design.vocabulary,
            departure=self.departure,
            field_scales=self.field_scales,
        )


def field_scales_after(previous: PreviousFit | None) -> Floats:
    """How much each field's features are expected to differ. The index is an id's top byte."""
    return _prior_field_scales() if previous is None else previous.field_scales


def _prior_field_scales() -> Floats:
    scales = np.full(_TAGS, 0.18)
    for name in ("domain", "publisher", "slot", "deal", "exchange"):
        scales[standard_tag(name)] = 0.5
    for name in ("region", "city", "os", "browser", "hour"):
        scales[standard_tag(name)] = 0.06
    return scales


def _updated_field_scales(tags: NDArray[np.integer], squared_size: Floats, determined: Floats) -> Floats:
    """MacKay's evidence update of each field's scale, pulled toward its prior by pseudo-observations."""
    field_size = np.bincount(tags, squared_size, _TAGS) + _SCALE_PSEUDO_WEIGHTS * _prior_field_scales() ** 2
    field_determined = np.bincount(tags, determined, _TAGS) + _SCALE_PSEUDO_WEIGHTS
    return np.sqrt(field_size / field_determined)


def _resume(previous: PreviousFit, family: Family, design: Design, shape: tuple[int, ...]) -> Floats:
    """The last fit's departure, moved to the new ladder and vocabulary."""
    old = previous.departure
    if isinstance(family, FreeForm):
        old_rung = np.minimum(np.searchsorted(previous.ladder, family.ladder), len(previous.ladder) - 1)
        old = old[:, old_rung]
    departure = np.zeros(shape, np.float32)
    departure[:FIRST_FEATURE] = old[:FIRST_FEATURE]
    old_index = find(previous.vocabulary, design.vocabulary)
    kept = old_index != ABSENT
    departure[FIRST_FEATURE:][kept] = old[FIRST_FEATURE:][old_index[kept]]
    return departure


def fit(learning: Learning, rows: Rows, era: NDArray[np.uint8], step: int, previous: PreviousFit | None) -> Fitted:
    family = family_of(learning, choose_ladder(rows, step), step)
    vocabulary = commonest(rows.features, np.sqrt(rows.weight), limit=MAX_VOCABULARY, min_weight=MIN_COUNT)
    mean_log_value = float(np.log(np.maximum(rows.value, 1)).mean())
    design = Design(vocabulary=vocabulary, log_value=mean_log_value)
    posterior = Posterior(family, design, rows, era, step)
    if previous is None:
        departure = np.zeros_like(posterior.mean)
    else:
        departure = _resume(previous, family, design, posterior.mean.shape)

    tags = vocabulary >> FIELD_SHIFT
    row_scales = np.ones(len(departure), np.float32)
    row_scales[FIRST_FLOOR:FIRST_ERA] = _FLOOR_SCALE
    row_scales[FIRST_FEATURE:] = field_scales_after(previous)[tags]
    iterations = int(np.clip(ROW_PASSES / len(rows), MIN_ITERATIONS, MAX_ITERATIONS))

    kernels = Kernels(market=family.market_kernel, value=family.value_kernel, feature=family.feature_kernel)
    shared = np.zeros_like(departure)
    if isinstance(family, FreeForm):
        # Fitted together with the features' shapes, the market's curve collapses onto a few rungs wherever labels
        # leave it free, since features then need to move only those. So it is fitted first, with features that
        # can only shift it, and then held near that.
        shift_only = np.ones_like(family.feature_kernel)
        first = posterior.maximize(kernels._replace(feature=shift_only), row_scales, departure, iterations // 2)
        shared[:FIRST_FLOOR] = first.departure[:FIRST_FLOOR]
        if previous is None:
            departure = first.departure
        departure[:FIRST_FLOOR] = 0
        posterior.mean += shared
        kernels = Kernels(
            market=shift_only + _HELD_VARIANCE * kernels.market,
            value=_HELD_VARIANCE * kernels.value,
            feature=kernels.feature,
        )
    optimum = posterior.maximize(kernels, row_scales, departure, iterations)
    return Fitted(
        family=family,
        design=design,
        table=posterior.table(optimum.departure),
        field_scales=_updated_field_scales(tags, optimum.squared_size, optimum.determined),
        departure=optimum.departure + shared,
    )
