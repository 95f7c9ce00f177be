"""A fitted table as an ONNX model that keeps docs/model-contract.md.

Every node costs about a microsecond a call, so the graph is kept short.
"""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bidshade.training.curves import MAX_LOG_ODDS, FreeForm, Parametric
from bidshade.training.design import FIRST_ERA, FIRST_FEATURE, FLOOR_RAMPS, FLOOR_SHARES, MARKET, VALUE
from bidshade.training.fit import Fitted

_DIRECTION_WIDTH = 14


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An input that is not a name becomes a constant."""
        names = [source if isinstance(source, str) else self._constant(source) for source in inputs]
        name = name or f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, content: Any) -> str:
        array = np.asarray(content)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def _feature_sum(node: _Graph, fitted: Fitted, table: Any) -> str:
    """Padding and unknown ids take a row of zeros."""
    # The operator refuses an empty list of keys, so padding is always among them.
    keys = np.append(0, fitted.design.vocabulary).astype(np.int64)
    rows = node(
        "LabelEncoder", "features", domain="ai.onnx.ml",
        keys_int64s=keys.tolist(), values_int64s=list(range(len(keys))), default_int64=0,
    )  # fmt: skip
    return node("ReduceSum", node("Gather", np.pad(table, ((1, 0), (0, 0))), rows), [1], keepdims=0)


def _float_column(node: _Graph, name: str) -> str:
    return node("Unsqueeze", node("Cast", name, to=TensorProto.FLOAT), [1])


def _add_price_rows(node: _Graph, fitted: Fitted, summed: str) -> str:
    """The dense columns of `Design.matrix`."""
    table = fitted.table
    value = _float_column(node, "value")
    floor = _float_column(node, "floor")
    value = node("Clip", value, 1.0)
    ramps = node("Gemm", node("Div", floor, value), 1 / FLOOR_RAMPS[None], -FLOOR_SHARES / FLOOR_RAMPS)
    columns = node("Concat", node("Log", value), node("Clip", ramps, 0.0, 1.0), axis=1)
    market = table[MARKET] - fitted.design.log_value * table[VALUE]
    return node("Add", summed, node("Gemm", columns, table[VALUE:FIRST_ERA], market))


def _free_form(node: _Graph, fitted: Fitted) -> None:
    summed = _add_price_rows(node, fitted, _feature_sum(node, fitted, fitted.table[FIRST_FEATURE:]))
    node("Sub", summed, fitted.table[MARKET], name="embedding")
    added = node("Exp", node("Clip", summed, -2 * MAX_LOG_ODDS, MAX_LOG_ODDS))
    # A product with a triangle of ones is a running sum, and several times as fast as CumSum.
    rungs = len(fitted.family.ladder)
    odds = node("MatMul", added, np.triu(np.ones((rungs, rungs))))
    node("Softsign", odds, name="win")  # odds / (1 + odds)


def _parametric(node: _Graph, fitted: Fitted, family: Parametric) -> None:
    # Two numbers cannot tell requests apart, so the embedding gives each feature a random direction of its own.
    table = fitted.table[FIRST_FEATURE:]
    directions = np.random.default_rng(0).normal(size=(len(table), _DIRECTION_WIDTH))
    directions *= np.linalg.norm(table, axis=1, keepdims=True) / np.sqrt(_DIRECTION_WIDTH)
    embedding = node("Identity", _feature_sum(node, fitted, np.hstack([table, directions])), name="embedding")
    summed = _add_price_rows(node, fitted, node("Gather", embedding, [0, 1], axis=1))
    distance = node("Sub", family.log_price, node("Gather", summed, [0], axis=1))
    if family.distribution == "logistic":
        distance = node("Sub", node("Exp", node("Min", distance, MAX_LOG_ODDS)), 1.0)
    log_steepness = node("Gather", summed, [1], axis=1)
    steepness = node("Exp", node("Min", log_steepness, MAX_LOG_ODDS))
    score = node("Mul", distance, steepness)
    if family.distribution == "lognormal":
        erf = node("Erf", node("Mul", score, np.sqrt(0.5)))
        win = node("Mul", node("Add", erf, 1.0), 0.5)
    else:
        win = node("Sigmoid", score)
    node("Clip", win, 0.0, 1.0, name="win")


def to_onnx(fitted: Fitted) -> bytes:
    node = _Graph()
    family = fitted.family
    if isinstance(family, FreeForm):
        _free_form(node, fitted)
    else:
        _parametric(node, fitted, family)
    node("Identity", family.ladder, name="ladder")
    port = helper.make_tensor_value_info
    rungs = len(family.ladder)
    inputs = [
        port("features", TensorProto.INT64, ["n", "width"]),
        port("value", TensorProto.INT64, ["n"]),
        port("floor", TensorProto.INT64, ["n"]),
    ]
    outputs = [
        port("ladder", TensorProto.INT64, [rungs]),
        port("win", TensorProto.FLOAT, ["n", rungs]),
        port("embedding", TensorProto.FLOAT, ["n", None]),
    ]
    model = helper.make_model(
        helper.make_graph(node.nodes, "bidshade", inputs, outputs, node.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)],
        ir_version=8,
        producer_name="bidshade",
    )
    return bytes(model.SerializeToString())
