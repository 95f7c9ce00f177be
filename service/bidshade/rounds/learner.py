"""One round of learning: remember, train, check, plan. The worker and replay both run it."""

from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from bidshade.auction.labels import Micros
from bidshade.config import Learning
from bidshade.errors import InputError
from bidshade.rounds import planner
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.exploration.strategy import TrainingSet
from bidshade.shading.inference import WinModel, load_model
from bidshade.shading.rows import Rows
from bidshade.shading.stored import Arrays, pack, unpack
from bidshade.training import check
from bidshade.training.export import to_onnx
from bidshade.training.fit import PreviousFit, field_scales_after, fit
from bidshade.training.memory import Memory, sample

VERSION = 1
MIN_LABELS = 30
MIN_NEW_SHARE = 0.01
"""New labels are gathered until they reach both this number and this share of the memory, and then trained on."""
HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 10
MAX_HELD_OUT = 5000
ROUGH_FIT_ROWS = 30_000


@dataclass(frozen=True, slots=True)
class RoundResult:
    model: bytes
    """The ONNX model that should be live; empty while none has been trained."""
    trained: bytes | None
    """A new model that was accepted in this round."""
    rejected: bool
    """Whether a new model was worse on the newest labelled rows."""
    plan: bytes
    """Made for `model`."""
    report: dict[str, float]


@dataclass(frozen=True, slots=True)
class _Training:
    model: bytes
    rejected: bool
    report: dict[str, float]


class Learner:
    def __init__(self, learning: Learning, step_micros: int, seed: int = 0) -> None:
        self.learning = learning
        self.step_micros = step_micros
        self._seed = seed
        self._rounds = 0
        self._untrained_labels = 0
        self._model = b""
        self._memory = Memory()
        self._traffic = Rows.empty()
        self._previous_fit: PreviousFit | None = None

    def correct(self, ids: NDArray[np.uint64], low: Micros, high: Micros) -> None:
        """Replace the labels of remembered rows. The next model learns from them."""
        self._memory.correct(ids, low, high)

    def step(self, rows: Rows, pinned: bytes | None = None, *, may_train: bool = True) -> RoundResult:
        """Learn from the decisions whose window closed since the last round, or a past log, and plan the next.

        A `pinned` model is planned for in place of the trained one, and training goes on behind it.
        """
        self._rounds += 1
        random = np.random.default_rng([self._seed, self._rounds])
        self._untrained_labels += self._memory.add(rows, random)
        if len(rows):
            self._traffic = sample(rows, planner.SAMPLE, random)
        report = {"rows": float(len(rows)), "remembered": float(len(self._memory.rows))}

        trained = None
        rejected = False
        if may_train and self._has_enough_new_labels():
            training = self._train()
            report |= training.report
            rejected = training.rejected
            if not rejected:
                trained = training.model
                self._model = trained
        self._memory.trim()

        live = self._model if pinned is None else pinned
        plan = self.plan(load_model(live), self._traffic)
        report |= {"threshold": plan.threshold, "explored_share": plan.explored_share}
        return RoundResult(model=live, trained=trained, rejected=rejected, plan=plan.dump(), report=report)

    def plan(self, model: WinModel, traffic: Rows, anchors: int = planner.ANCHORS) -> Plan:
        """The plan for a round like `traffic`, given the remembered labels."""
        training_set = TrainingSet(rows=self._memory.rows, field_scales=field_scales_after(self._previous_fit))
        return planner.make_plan(
            self.learning, model, traffic, training_set, step_micros=self.step_micros, anchors=anchors
        )

    def _has_enough_new_labels(self) -> bool:
        return self._untrained_labels >= max(MIN_LABELS, MIN_NEW_SHARE * len(self._memory.rows))

    def _train(self) -> _Training:
        """Fit a new model, and compare it with the last accepted one on the newest rows, which neither has seen."""
        rows = self._memory.rows
        new_labels = min(self._untrained_labels, len(rows))
        self._untrained_labels = 0
        held_out_count = self._held_out_count(new_labels)
        training_count = len(rows) - held_out_count

        if self._previous_fit is None:
            # A rough fit on a sample finds the fields' scales, which the real fit needs for its priors.
            stride = 1 + training_count // ROUGH_FIT_ROWS
            self._fit(slice(None, training_count, stride))
        candidate = self._fit(slice(training_count))
        slope, curvature = check.residual(load_model(candidate), rows, self.step_micros)
        market_moved = self._memory.forget_if_moved(slope, curvature, new_labels)
        if market_moved:
            candidate = self._fit(slice(training_count))

        report = {"market_moved": float(market_moved)}
        if not held_out_count:
            return _Training(model=candidate, rejected=False, report=report)
        held_out = rows.take(slice(training_count, None))
        new_loss = check.log_loss(load_model(candidate), held_out, self.step_micros)
        live_loss = check.log_loss(load_model(self._model), held_out, self.step_micros)
        report |= {"log_loss": float(new_loss.mean()), "previous_log_loss": float(live_loss.mean())}
        return _Training(model=candidate, rejected=check.is_worse(new_loss, live_loss), report=report)

    def _held_out_count(self, new_labels: int) -> int:
        if not self._model:
            return 0  # The first model has nothing to be compared with.
        return int(np.clip(HELD_OUT_SHARE * new_labels, MIN_HELD_OUT, MAX_HELD_OUT))

    def _fit(self, which: slice) -> bytes:
        """Fit these remembered rows, starting from the previous fit. Returns the ONNX model."""
        rows = self._memory.rows.take(which)
        fitted = fit(self.learning, rows, self._memory.era[which], self.step_micros, self._previous_fit)
        self._previous_fit = fitted.for_next_fit()
        return to_onnx(fitted)

    def dump(self) -> bytes:
        state: dict[str, Any] = {
            "counters": [self._seed, self._rounds, self._untrained_labels],
            "family": self._family(),
            "model": np.frombuffer(self._model, np.uint8),
            "era": self._memory.era,
        }
        state |= _stored_fields("memory", self._memory.rows)
        state |= _stored_fields("traffic", self._traffic)
        if self._previous_fit is not None:
            state |= _stored_fields("start", self._previous_fit)
        return pack(VERSION, state)

    @classmethod
    def load(cls, data: bytes, learning: Learning, step_micros: int) -> Self:
        """After a change of model family the old model stays live until one of the new family is accepted."""
        state = unpack("the learner's state", VERSION, data)
        learner = cls(learning, step_micros)
        try:
            learner._seed, learner._rounds, learner._untrained_labels = state["counters"].tolist()
            learner._model = state["model"].tobytes()
            learner._memory = Memory(rows=_restored(Rows, "memory", state), era=state["era"])
            learner._traffic = _restored(Rows, "traffic", state)
            same_family = state["family"].item() == learner._family()
            if same_family and "start.ladder" in state:
                learner._previous_fit = _restored(PreviousFit, "start", state)
        except KeyError as error:
            raise InputError(f"the learner's state is corrupt: it has no {error}") from None
        return learner

    def _family(self) -> str:
        return self.learning.distribution if self.learning.model == "pdm" else "npdm"


_Record = TypeVar("_Record", Rows, PreviousFit)


def _stored_fields(prefix: str, record: Rows | PreviousFit) -> Arrays:
    """The record's arrays as `prefix.field`. Renaming one of its fields therefore changes the stored format."""
    return {f"{prefix}.{column.name}": getattr(record, column.name) for column in fields(record)}


def _restored(kind: type[_Record], prefix: str, state: Arrays) -> _Record:
    return kind(**{column.name: state[f"{prefix}.{column.name}"] for column in fields(kind)})
