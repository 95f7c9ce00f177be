"""A model is tried on made-up requests before it is used. The rules are those of docs/model-contract.md."""

import numpy as np

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.errors import InputError
from bidshade.shading.inference import Curves, Extra, OnnxModel, Prior, WinModel
from bidshade.shading.rows import Requests
from bidshade.shading.stored import Arrays

INPUTS = ("features", "value", "floor")
MAX_RUNGS = 1024
MAX_EMBEDDING_WIDTH = 1024


def load_model(arrays: Arrays) -> WinModel:
    """The model after a short trial, or the prior for no arrays."""
    if not arrays:
        return Prior()
    model = OnnxModel(arrays)
    try_model(model, trial_requests(count=4, width=8))
    return model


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


def try_model(model: OnnxModel, requests: Requests) -> None:
    """Raise InputError unless the model keeps the contract for these requests."""
    _check_ports(model.input_types, model.output_types)
    count = len(requests)
    curves = _run(model, requests, Extra.EMBEDDING)
    _check_ladder(curves.ladder, count)
    _check_win(curves.win, shape=(count, curves.ladder.shape[-1]))
    if curves.embedding is not None:
        _check_embedding(curves.embedding, count)
    _check_uncertainty(_run(model, requests, Extra.UNCERTAINTY))

    other_ladder = _run(model, trial_requests(count=2, width=3), Extra.NOTHING).ladder
    if curves.ladder.ndim == 1 and not np.array_equal(curves.ladder, other_ladder):
        raise InputError("the model's ladder must be the same for all requests, or have a row for each")


def _run(model: OnnxModel, requests: Requests, extra: Extra) -> Curves:
    try:
        return model.curves(requests, extra)
    except Exception as error:
        rows, width = requests.features.shape
        raise InputError(f"the model fails on {rows} requests of {width} features: {error}") from None


def _check_ports(inputs: dict[str, str], outputs: dict[str, str]) -> None:
    """Both arguments give each port's ONNX type by its name."""
    for name, kind in inputs.items():
        if name not in INPUTS or kind != "tensor(int64)":
            raise InputError(f"the model's input {name!r} is {kind}; inputs are int64 and among {INPUTS}")
    expected = {"ladder": "tensor(int64)", "win": "tensor(float)"}
    for extra in Extra:
        if outputs.keys() >= set(extra.value):
            expected |= dict.fromkeys(extra.value, "tensor(float)")
    for name, kind in expected.items():
        if outputs.get(name) != kind:
            raise InputError(f"the model needs an output {name!r} of type {kind}")


def _check_ladder(ladder: Micros, count: int) -> None:
    is_shared = ladder.ndim == 1
    has_row_for_each = ladder.ndim == 2 and len(ladder) == count
    if not (is_shared or has_row_for_each) or not 2 <= ladder.shape[-1] <= MAX_RUNGS:
        raise InputError(f"the model's ladder must list 2 to {MAX_RUNGS} prices; its shape is {ladder.shape}")
    least_rise = 1 if is_shared else 0
    if ladder.min() < 0 or ladder.max() > 10**15 or (np.diff(ladder) < least_rise).any():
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


def _check_uncertainty(curves: Curves) -> None:
    if curves.variance is None or curves.traffic is None:
        return
    if curves.variance.shape != curves.win.shape or curves.traffic.shape != (len(curves.win), 2):
        raise InputError("the model's variance must have the shape of its win, and its traffic two numbers a request")
    for numbers in (curves.variance, curves.traffic):
        if not (np.isfinite(numbers) & (numbers >= 0)).all():
            raise InputError("the model's variance and traffic must be finite, and not negative")
