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
MAX_EMBEDDING_WIDTH = 1024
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


def _curve_embedding(win: Floats) -> Floats:
    """For a model with no embedding: requests are alike when their outcomes are uncertain at the same prices."""
    return win * (1 - win)


class Prior:
    """Round zero's model. It is relative to the value, so it holds at any price scale."""

    def __init__(self) -> None:
        decade = np.array([10, 12, 15, 17, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90])
        prices = np.outer(10 ** np.arange(12), decade) // 10
        self.ladder = np.unique(np.append(prices, 0))
        self._rung_power = ((self.ladder + 0.5) ** PRIOR_SLOPE).astype(np.float32)

    def win(self, requests: Requests) -> Floats:
        median_power = ((PRIOR_MEDIAN * requests.value) ** PRIOR_SLOPE).astype(np.float32)
        win: Floats = self._rung_power / (self._rung_power + median_power[:, None])
        return win

    def embed(self, requests: Requests) -> tuple[Floats, Floats]:
        win = self.win(requests)
        return win, _curve_embedding(win)


class OnnxModel:
    """A model that follows docs/model-contract.md. It runs on the calling thread alone."""

    def __init__(self, data: bytes) -> None:
        self._session = _open_session(data)
        inputs = {port.name: port.type for port in self._session.get_inputs()}
        outputs = {port.name: port.type for port in self._session.get_outputs()}
        _check_ports(inputs, outputs)
        self._has_embedding = "embedding" in outputs
        self._unused_inputs = [name for name in INPUTS if name not in inputs]
        self.ladder: Micros = self._run_trial(["ladder"], trial_requests(count=2, width=3))[0]

    def _run(self, outputs: list[str], requests: Requests) -> Any:
        feed = {"features": requests.features.astype(np.int64), "value": requests.value, "floor": requests.floor}
        for name in self._unused_inputs:
            del feed[name]
        return self._session.run(outputs, feed)

    def _run_trial(self, outputs: list[str], requests: Requests) -> Any:
        """Run the model, and report a failure as a fault in its file."""
        try:
            return self._run(outputs, requests)
        except Exception as error:
            rows, width = requests.features.shape
            raise InputError(f"the model fails on {rows} requests of {width} features: {error}") from None

    def win(self, requests: Requests) -> Floats:
        win: Floats = self._run(["win"], requests)[0]
        return win

    def embed(self, requests: Requests) -> tuple[Floats, Floats]:
        if self._has_embedding:
            win, embedding = self._run(["win", "embedding"], requests)
            return win, embedding
        win = self.win(requests)
        return win, _curve_embedding(win)

    def check_outputs(self, requests: Requests) -> None:
        """Raise InputError unless the outputs for these requests keep the contract."""
        names = ["ladder", "win", "embedding"] if self._has_embedding else ["ladder", "win"]
        outputs = dict(zip(names, self._run_trial(names, requests), strict=True))
        _check_ladder(outputs["ladder"])
        if not np.array_equal(outputs["ladder"], self.ladder):
            raise InputError("the model's ladder must be the same for all requests")
        _check_win(outputs["win"], shape=(len(requests), len(self.ladder)))
        if self._has_embedding:
            _check_embedding(outputs["embedding"], len(requests))


def _open_session(data: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # fatal only, since errors are raised as well
    # Memory patterns are planned for each batch size, and ours changes with every call.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base class
        raise InputError(f"the model is not a usable ONNX file: {error}") from None


def _check_ports(inputs: dict[str, str], outputs: dict[str, str]) -> None:
    """Both arguments give each port's ONNX type by its name."""
    for name, kind in inputs.items():
        if name not in INPUTS or kind != "tensor(int64)":
            raise InputError(f"the model's input {name!r} is {kind}; inputs are int64 and among {INPUTS}")
    expected = {"ladder": "tensor(int64)", "win": "tensor(float)"}
    if "embedding" in outputs:
        expected["embedding"] = "tensor(float)"
    for name, kind in expected.items():
        if outputs.get(name) != kind:
            raise InputError(f"the model needs an output {name!r} of type {kind}")


def _check_ladder(ladder: Micros) -> None:
    if ladder.ndim != 1 or not 2 <= len(ladder) <= MAX_RUNGS:
        raise InputError(f"the model's ladder must list 2 to {MAX_RUNGS} prices; its shape is {ladder.shape}")
    if ladder[0] < 0 or ladder[-1] > 10**15 or (np.diff(ladder) <= 0).any():
        raise InputError("the model's ladder must rise, from 0 or more to at most 10^15 micros")


def _check_win(win: Floats, shape: tuple[int, int]) -> None:
    if win.shape != shape:
        raise InputError(f"the model's win has the shape {win.shape}, not {shape}")
    if not ((win >= 0) & (win <= 1)).all():
        raise InputError("the model's win must be finite and between 0 and 1")
    if (np.diff(win) < -1e-5).any():
        raise InputError("the model's win must be monotone: it falls as the price rises")


def _check_embedding(embedding: Floats, count: int) -> None:
    has_row_for_each = embedding.ndim == 2 and len(embedding) == count
    if not has_row_for_each or not 1 <= embedding.shape[1] <= MAX_EMBEDDING_WIDTH:
        raise InputError(f"the model's embedding must be a row of 1 to {MAX_EMBEDDING_WIDTH} numbers for each request")
    if not np.isfinite(embedding).all():
        raise InputError("the model's embedding must be finite")


def trial_requests(count: int, width: int) -> Requests:
    """Requests with unknown features, some padding, and values and floors at every scale."""
    random = np.random.default_rng(count)
    features = random.integers(0, 1 << 32, (count, width), np.uint32)
    is_padding = random.random((count, width)) >= 0.8
    features[is_padding] = 0
    value = np.geomspace(1, 1e12, count).astype(np.int64)
    # Nearly half have no floor, and a few have one above the value.
    floor_share = np.maximum(random.uniform(-1, 1.2, count), 0)
    floor = (value * floor_share).astype(np.int64)
    return Requests(ids=np.arange(count, dtype=np.uint64), features=features, value=value, floor=floor)


def load_model(data: bytes) -> WinModel:
    """The model in `data` after a trial inference, or the prior for no data."""
    if not data:
        return Prior()
    model = OnnxModel(data)
    model.check_outputs(trial_requests(count=4, width=8))
    return model


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `count` rows; one empty slice for none."""
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def win_in_chunks(model: WinModel, requests: Requests) -> Floats:
    """The same curves as `model.win`, which is slower on many more than CHUNK requests."""
    return np.concatenate([model.win(requests.take(part)) for part in chunks(len(requests))])
