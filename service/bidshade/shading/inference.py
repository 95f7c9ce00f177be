"""Win curves from an ONNX model, or from the prior when none has been trained.

A model is named arrays. `graph` is an ONNX file, and the others are tables that it takes as inputs. With its tables
outside the file, a large model changes row by row, and one session serves every round.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import onnxruntime

from bidshade.auction.curves import Floats
from bidshade.auction.labels import Micros
from bidshade.errors import InputError
from bidshade.shading.rows import Requests
from bidshade.shading.stored import Arrays

GRAPH = "graph"
CHUNK = 512
"""Rows to a call, so that a call's tables stay in the processor's cache."""

PRIOR_MEDIAN = 0.3
PRIOR_SLOPE = 2.0
"""Before any outcome, the price to beat is log-logistic with this shape, and its median this share of the value."""


class Extra(Enum):
    """The optional outputs that an exploration strategy reads."""

    NOTHING = ()
    EMBEDDING = ("embedding",)
    UNCERTAINTY = ("variance", "traffic")


@dataclass(slots=True)
class Curves:
    """A model's outputs, as docs/model-contract.md describes them."""

    ladder: Micros
    win: Floats
    embedding: Floats | None = None
    variance: Floats | None = None
    traffic: Floats | None = None
    is_prior: bool = False

    def embedding_or_curve(self) -> Floats:
        """Without an embedding, requests are alike when their outcomes are uncertain at the same prices."""
        return self.win * (1 - self.win) if self.embedding is None else self.embedding


class WinModel(Protocol):
    def curves(self, requests: Requests, extra: Extra = Extra.NOTHING) -> Curves:
        """The extra outputs are None where the model lacks them."""


class Prior:
    """Round zero's model. It is relative to the value, so it holds at any price scale."""

    def __init__(self) -> None:
        decade = np.array([10, 12, 15, 17, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90])
        prices = np.outer(10 ** np.arange(12), decade) // 10
        self._ladder = np.unique(np.append(prices, 0))
        self._rung_power = ((self._ladder + 0.5) ** PRIOR_SLOPE).astype(np.float32)

    def curves(self, requests: Requests, extra: Extra = Extra.NOTHING) -> Curves:
        median_power = ((PRIOR_MEDIAN * requests.value) ** PRIOR_SLOPE).astype(np.float32)
        win = self._rung_power / (self._rung_power + median_power[:, None])
        return Curves(ladder=self._ladder, win=win, is_prior=True)


class OnnxModel:
    """It runs on the calling thread alone."""

    def __init__(self, model: Arrays) -> None:
        self._session = _open_session(model[GRAPH].tobytes())
        self._tables = {name: table for name, table in model.items() if name != GRAPH}
        ports = self._session.get_inputs()
        self.input_types: dict[str, str] = {port.name: port.type for port in ports if port.name not in self._tables}
        self.output_types: dict[str, str] = {port.name: port.type for port in self._session.get_outputs()}
        self._unused_inputs = {"features", "value", "floor"} - self.input_types.keys()
        self._outputs = {extra: self._outputs_with(extra) for extra in Extra}

    def _outputs_with(self, extra: Extra) -> list[str]:
        has_extra = all(name in self.output_types for name in extra.value)
        return ["ladder", "win", *extra.value] if has_extra else ["ladder", "win"]

    def curves(self, requests: Requests, extra: Extra = Extra.NOTHING) -> Curves:
        feed = {"features": requests.features.astype(np.int64), "value": requests.value, "floor": requests.floor}
        for name in self._unused_inputs:
            del feed[name]
        names = self._outputs[extra]
        outputs = self._session.run(names, feed | self._tables)
        return Curves(**dict(zip(names, outputs, strict=True)))


@lru_cache(maxsize=2)
def _open_session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # fatal only, since errors are raised as well
    # Memory patterns are planned for each batch size, and ours changes with every call.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base class
        raise InputError(f"the model is not a usable ONNX file: {error}") from None


def model_of_file(data: bytes) -> Arrays:
    """A model that is one ONNX file. No data stands for the prior."""
    return {GRAPH: np.frombuffer(data, np.uint8)} if data else {}


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `count` rows; one empty slice for none."""
    return (slice(start, start + size) for start in range(0, max(count, 1), size))
