"""One round of learning: remember, train, check, plan. The worker and replay both run it."""

from dataclasses import dataclass, fields
from typing import Any, Self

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
from bidshade.shading.stored import pack, unpack
from bidshade.training import check
from bidshade.training.export import to_onnx
from bidshade.training.fit import Start, first_field_scales, fit
from bidshade.training.memory import Memory, sample

VERSION = 1
MIN_LABELS = 30
MIN_NEW_SHARE = 0.01
"""New labels are gathered until they reach both this number and this share of the memory, and then trained on."""
HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000
FIRST_FIT_ROWS = 30_000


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


class Learner:
    def __init__(self, learning: Learning, step_micros: int, seed: int = 0) -> None:
        self.learning = learning
        self.step_micros = step_micros
        self._seed = seed
        self._rounds = 0
        self._untrained = 0
        self._model = b""
        self._memory = Memory()
        self._traffic = Rows.empty()
        self._start: Start | None = None

    def correct(self, ids: NDArray[np.uint64], low: Micros, high: Micros) -> None:
        """Replace the labels of remembered rows. The next model learns from them."""
        self._memory.correct(ids, low, high)

    def step(self, rows: Rows, pinned: bytes | None = None, *, may_train: bool = True) -> RoundResult:
        """Learn from the decisions whose window closed since the last round, or a past log, and plan the next."""
        self._rounds += 1
        random = np.random.default_rng([self._seed, self._rounds])
        self._untrained += self._memory.add(rows, random)
        if len(rows):
            self._traffic = sample(rows, planner.SAMPLE, random)
        report = {"rows": float(len(rows)), "remembered": float(len(self._memory.rows))}
        trained, rejected = None, False
        if may_train and self._untrained >= max(MIN_LABELS, MIN_NEW_SHARE * len(self._memory.rows)):
            candidate, rejected = self._train(report)
            if not rejected:
                self._model = trained = candidate
        self._memory.trim()
        model = self._model if pinned is None else pinned
        plan = self.plan(load_model(model), self._traffic)
        report |= {"threshold": plan.threshold, "explored_share": plan.explored_share}
        return RoundResult(model, trained, rejected, plan.dump(), report)

    def plan(self, model: WinModel, traffic: Rows, anchors: int = planner.ANCHORS) -> Plan:
        scales = self._start.field_scales if self._start else first_field_scales()
        training_set = TrainingSet(rows=self._memory.rows, field_scales=scales)
        return planner.make_plan(
            self.learning, model, traffic, training_set, step_micros=self.step_micros, anchors=anchors
        )

    def _train(self, report: dict[str, float]) -> tuple[bytes, bool]:
        """A new model, and whether it is rejected. It is judged on the newest rows, which it has not seen."""
        rows, step = self._memory.rows, self.step_micros
        fresh, self._untrained = min(self._untrained, len(rows)), 0
        newest = min(max(int(HELD_OUT_SHARE * fresh), 10), MAX_HELD_OUT) if self._model else 0
        seen = len(rows) - newest
        if self._start is None:
            self._fit(slice(None, seen, 1 + seen // FIRST_FIT_ROWS))  # a rough fit, for the fields' scales
        candidate = self._fit(slice(seen))
        residual = check.residual(load_model(candidate), rows, step)
        moved = self._memory.forget_if_moved(*residual, fresh)
        if moved:
            candidate = self._fit(slice(seen))
        report["market_moved"] = float(moved)
        if not newest:
            return candidate, False
        held_out = rows.take(slice(seen, None))
        new, live = (check.log_loss(load_model(model), held_out, step) for model in (candidate, self._model))
        report |= {"log_loss": float(new.mean()), "previous_log_loss": float(live.mean())}
        return candidate, check.is_worse(new, live)

    def _fit(self, which: slice) -> bytes:
        memory = self._memory
        fitted = fit(self.learning, memory.rows.take(which), memory.era[which], self.step_micros, self._start)
        self._start = Start(fitted.family.ladder, fitted.design.vocabulary, fitted.departure, fitted.field_scales)
        return to_onnx(fitted)

    def dump(self) -> bytes:
        state: dict[str, Any] = {
            "counters": [self._seed, self._rounds, self._untrained],
            "family": self._family(),
            "model": np.frombuffer(self._model, np.uint8),
            "era": self._memory.era,
        }
        for name, part in (("memory", self._memory.rows), ("traffic", self._traffic), ("start", self._start)):
            if part is not None:
                state |= {f"{name}.{column.name}": getattr(part, column.name) for column in fields(part)}
        return pack(VERSION, state)

    @classmethod
    def load(cls, data: bytes, learning: Learning, step_micros: int) -> Self:
        """After a change of model family the old model stays live until one of the new family is accepted."""
        state = unpack("the learner's state", VERSION, data)

        def part(name: str, kind: Any) -> Any:
            return kind(*(state[f"{name}.{column.name}"] for column in fields(kind)))

        learner = cls(learning, step_micros)
        try:
            learner._seed, learner._rounds, learner._untrained = state["counters"].tolist()
            learner._model = state["model"].tobytes()
            learner._memory = Memory(part("memory", Rows), state["era"])
            learner._traffic = part("traffic", Rows)
            if state["family"].item() == learner._family() and "start.ladder" in state:
                learner._start = part("start", Start)
        except KeyError as error:
            raise InputError(f"the learner's state is corrupt: it has no {error}") from None
        return learner

    def _family(self) -> str:
        return self.learning.distribution if self.learning.model == "pdm" else "npdm"
