"""Win curves from an ONNX model, or from the prior when none has been trained."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import onnxruntime

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.errors import InputError
from bidshade.shading.rows import Requests

INPUTS = ("features", "value", "floor")
MAX_RUNGS = 1024
CHUNK = 512
"""Rows to a call, so that a call's tables stay in the processor's cache."""

PRIOR_MEDIAN = 0.3
PRIOR_SLOPE = 2.0
"""Before any outcome, the price to beat is log-logistic with this shape, and its median this share of the value."""


class WinModel(Protocol):
    ladder: Micros

    def win(self, requests: Requests) -> Floats:
        """For each request and rung, the probability that the price to beat is at most the rung."""

    def embed(self, requests: Requests) -> tuple[Floats, Floats]:
        """The win curves, and vectors that are alike for requests that are alike."""


class Prior:
    """Round zero's model. It is relative to the value, so it holds at any price scale."""

    def __init__(self) -> None:
        decade = np.array([10, 12, 15, 17, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90])
        self.ladder = np.unique(np.append(np.outer(10 ** np.arange(12), decade) // 10, 0))
        self._odds = ((self.ladder + 0.5) ** PRIOR_SLOPE).astype(np.float32)

    def win(self, requests: Requests) -> Floats:
        even = ((PRIOR_MEDIAN * requests.value) ** PRIOR_SLOPE).astype(np.float32)
        win: Floats = self._odds / (self._odds + even[:, None])
        return win

    def embed(self, requests: Requests) -> tuple[Floats, Floats]:
        win = self.win(requests)
        return win, win * (1 - win)


class OnnxModel:
    """A model that follows docs/model-contract.md. It runs on the calling thread alone."""

    def __init__(self, data: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Patterns are planned for each batch size, and ours changes with every call.
        options.enable_mem_pattern = False
        try:
            self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base class
            raise InputError(f"the model is not a usable ONNX file: {error}") from None
        inputs = {port.name: port.type for port in self._session.get_inputs()}
        for name, kind in inputs.items():
            if name not in INPUTS or kind != "tensor(int64)":
                raise InputError(f"the model's input {name!r} is {kind}; inputs are int64 and among {INPUTS}")
        outputs = {port.name: port.type for port in self._session.get_outputs()}
        self._embeds = "embedding" in outputs
        for name, kind in [("ladder", "int64"), ("win", "float"), *[("embedding", "float")] * self._embeds]:
            if outputs.get(name) != f"tensor({kind})":
                raise InputError(f"the model needs an output {name!r} of type tensor({kind})")
        self._unused = [name for name in INPUTS if name not in inputs]
        self.ladder: Micros = self.trial(["ladder"], trial_requests(2, 3))[0]

    def _run(self, outputs: list[str], requests: Requests) -> Any:
        feed = {"features": requests.features.astype(np.int64), "value": requests.value, "floor": requests.floor}
        for name in self._unused:
            del feed[name]
        return self._session.run(outputs, feed)

    def trial(self, outputs: list[str], requests: Requests) -> Any:
        try:
            return self._run(outputs, requests)
        except Exception as error:
            rows, width = requests.features.shape
            raise InputError(f"the model fails on {rows} requests of {width} features: {error}") from None

    def win(self, requests: Requests) -> Floats:
        win: Floats = self._run(["win"], requests)[0]
        return win

    def embed(self, requests: Requests) -> tuple[Floats, Floats]:
        if self._embeds:
            win, embedding = self._run(["win", "embedding"], requests)
            return win, embedding
        win = self.win(requests)
        return win, win * (1 - win)

    def try_out(self, requests: Requests) -> None:
        """Raise InputError unless the outputs for these requests keep the contract."""
        ladder, win, *embedding = self.trial(["ladder", "win", *["embedding"] * self._embeds], requests)
        if ladder.ndim != 1 or not 2 <= len(ladder) <= MAX_RUNGS:
            raise InputError(f"the model's ladder must list 2 to {MAX_RUNGS} prices; its shape is {ladder.shape}")
        if ladder[0] < 0 or ladder[-1] > 10**15 or (np.diff(ladder) <= 0).any():
            raise InputError("the model's ladder must rise, from 0 or more to at most 10^15 micros")
        if not np.array_equal(ladder, self.ladder):
            raise InputError("the model's ladder must be the same for all requests")
        if win.shape != (len(requests), len(ladder)):
            raise InputError(f"the model's win has the shape {win.shape}, not {(len(requests), len(ladder))}")
        if not ((win >= 0) & (win <= 1)).all():
            raise InputError("the model's win must be finite and between 0 and 1")
        if (np.diff(win) < -1e-5).any():
            raise InputError("the model's win must be monotone: it falls as the price rises")
        for vectors in embedding:
            if vectors.ndim != 2 or len(vectors) != len(requests) or not 1 <= vectors.shape[1] <= MAX_RUNGS:
                raise InputError(f"the model's embedding must be a row of 1 to {MAX_RUNGS} numbers for each request")
            if not np.isfinite(vectors).all():
                raise InputError("the model's embedding must be finite")


def trial_requests(count: int, width: int) -> Requests:
    """Requests with unknown features, some padding, and values and floors at every scale."""
    random = np.random.default_rng(count)
    features = random.integers(0, 1 << 32, (count, width), np.uint32) * (random.random((count, width)) < 0.8)
    value = np.geomspace(1, 1e12, count).astype(np.int64)
    floor = (value * np.maximum(random.uniform(-1, 1.2, count), 0)).astype(np.int64)
    return Requests(np.arange(count, dtype=np.uint64), features, value, floor)


def load_model(data: bytes) -> WinModel:
    """The model in `data` after a trial inference, or the prior for no data."""
    if not data:
        return Prior()
    model = OnnxModel(data)
    model.try_out(trial_requests(4, 8))
    return model


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `count` rows; one empty slice for none."""
    return (slice(start, start + size) for start in range(0, max(count, 1), size))
