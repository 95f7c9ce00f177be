"""The ONNX graph of a trained model. It finds the keys of `keys`, and computes the win rate of `win_rate`.

Every node costs about a microsecond a call, so the graph is kept short.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bidshade.shading.features import FIELD_SHIFT
from bidshade.training import keys
from bidshade.training.curves import RUNGS
from bidshade.training.win_rate import LOGISTIC, LOGNORMAL, NORMAL_SCALE, Family

WEIGHT_COLUMNS = 3
"""The mean, what the weight adds to the squared width, and its curve's row plus a rank."""
SEGMENT_RANK = 1 << 16
PLACE_RANK = 2 << 16
"""The highest rank among a request's weights gives its curve."""
_EMBEDDING_WIDTH = 16
_ALIKE_LOG_PRICE = 0.5


class FloorBand(NamedTuple):
    """The columns of the table `floor_bands`."""

    level: Any
    by_log_value: Any
    by_floor_share: Any
    squared_width: Any
    uncontested: Any


class Shape(NamedTuple):
    """The columns of the table `shapes`. The first four have one for each rung."""

    log_price: Any
    numerator: Any
    boost: Any
    variance: Any
    steepness: Any
    offset: Any
    uncontested: Any
    number: Any


_TABLES: dict[str, tuple[int, list[str | int]]] = {
    "keys": (TensorProto.INT32, ["cells"]),
    "weights": (TensorProto.FLOAT, ["cells", WEIGHT_COLUMNS]),
    "floor_bands": (TensorProto.FLOAT, [keys.FLOOR_BANDS, len(FloorBand._fields)]),
    "rungs": (TensorProto.INT64, ["curves", RUNGS]),
    "shapes": (TensorProto.FLOAT, ["curves", 4 * RUNGS + 4]),
    "traffic_by_curve": (TensorProto.FLOAT, ["curves", 2]),
}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An input that is not a name becomes a constant."""
        name = name or f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, self._names(inputs), [name], **attributes))
        return name

    def split(self, source: str, widths: list[int]) -> list[str]:
        """The columns of a matrix, in groups."""
        parts = [f"node{len(self.nodes)}.{number}" for number in range(len(widths))]
        self.nodes.append(helper.make_node("Split", self._names((source, widths)), parts, axis=1))
        return parts

    def _names(self, inputs: tuple[Any, ...]) -> list[str]:
        return [source if isinstance(source, str) else self._constant(source) for source in inputs]

    def _constant(self, content: Any) -> str:
        array = np.asarray(content)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


class _Prices(NamedTuple):
    """Of the requests' values and floors. The first three are columns, and the bins are vectors."""

    log_value: str
    log_floor: str
    floor_share: str
    value_bin: str
    floor_bin: str


def _prices(node: _Graph) -> _Prices:
    log_value, log_floor = (
        node("Log", node("Max", node("Cast", name, to=TensorProto.FLOAT), 1.0)) for name in ("value", "floor")
    )
    log_value_column, log_floor_column = node("Unsqueeze", log_value, [1]), node("Unsqueeze", log_floor, [1])
    log_share = node("Sub", log_floor_column, log_value_column)
    return _Prices(
        log_value=log_value_column,
        log_floor=log_floor_column,
        floor_share=node("Softplus", node("Sub", log_share, math.log(keys.FLOOR_SHARE_UNIT))),
        value_bin=node("Cast", node("Mul", log_value, keys.VALUE_BINS_PER_LOG), to=TensorProto.INT64),
        floor_bin=node("Cast", node("Mul", log_floor, float(keys.FLOOR_BINS_PER_LOG)), to=TensorProto.INT64),
    )


def _keys(node: _Graph, prices: _Prices) -> str:
    """A column for each request. Sums over rows are much faster than those over short columns."""
    features = node("Transpose", "features")
    tags = node("Div", features, 1 << FIELD_SHIFT)

    def weighted_sum(factors: str) -> str:
        return node("ReduceSum", node("Mul", features, factors), [0])

    place = node("Mod", weighted_sum(node("Gather", keys.PLACE_FACTORS, tags)), keys.PLACE_PRIME)
    seller = weighted_sum(node("Cast", node("Equal", tags, keys.EXCHANGE_TAG), to=TensorProto.INT64))
    magnitude = node("Gather", keys.MAGNITUDES * keys.MAGNITUDE_FACTOR, prices.value_bin)
    floor_and_magnitude = node("Add", node("Mul", prices.floor_bin, keys.FLOOR_FACTOR), magnitude)
    segment = node("Add", seller, floor_and_magnitude)
    crosses = node("Mul", features, place)
    return node(
        "Mod", node("Concat", features, crosses, node("Max", place, keys.NO_PLACE), segment, axis=0), keys.KEY_PRIME
    )


def _cells(node: _Graph, wanted: str) -> str:
    """As `weights.Weights.find`. GatherElements is several times as fast as Gather, but needs a vector."""
    flat = node("Reshape", wanted, [-1])
    as_stored = node("Cast", flat, to=TensorProto.INT32)
    size = node("Shape", "keys")
    cells: Any = 0
    for modulus in (node("Sub", size, 1), size):
        cell = node("Mod", flat, modulus)
        cells = node("Where", node("Equal", node("GatherElements", "keys", cell), as_stored), cell, cells)
    return node("Reshape", cells, node("Shape", wanted), allowzero=1)


def _crowd_beaten(node: _Graph, family: Family, distance: str, width: str, steepness: str) -> str:
    if family.distribution == LOGISTIC:
        stretch = node("Exp", node("Min", node("Div", distance, steepness), 25.0))
        distance = node("Mul", node("Sub", stretch, 1.0), steepness)
    if family.distribution != LOGNORMAL:
        return node("Sigmoid", node("Div", distance, width))
    erf = node("Erf", node("Div", distance, node("Mul", width, math.sqrt(2) / NORMAL_SCALE)))
    return node("Add", node("Mul", erf, 0.5), 0.5)


def _win(node: _Graph, family: Family, level: str, width: str, prices: _Prices, band: FloorBand, shape: Shape) -> None:
    # A rung under the floor stands for the floor.
    log_price = node("Max", shape.log_price, prices.log_floor)
    distance = node("Add", node("Mul", log_price, shape.steepness), node("Sub", shape.offset, level))
    win = _crowd_beaten(node, family, distance, width, shape.steepness)
    if family.is_free_form:
        uncontested = node("Sigmoid", node("Add", band.uncontested, shape.uncontested))
        crowd = node("Add", node("Mul", win, node("Sub", 1.0, uncontested)), uncontested)
        denominator = node("Add", node("Mul", crowd, shape.boost), 1.0)
        win = node("Div", node("Mul", crowd, shape.numerator), denominator)
        # A bend may dip a little. ONNX has no running maximum, but pooling over all earlier rungs is one.
        pooled = node("MaxPool", node("Unsqueeze", win, [1]), kernel_shape=[RUNGS], pads=[RUNGS - 1, 0])
        win = node("Squeeze", pooled, [1])
    node("Clip", win, 0.0, 1.0, name="win")


def _embedding(node: _Graph, level: str, curve: str) -> None:
    """Random Fourier features: requests are alike when they share a curve and have like levels."""
    random = np.random.default_rng(0)
    frequencies = random.normal(size=(2, _EMBEDDING_WIDTH)) * [[1 / _ALIKE_LOG_PRICE], [2]]
    phases = random.uniform(0, 2 * np.pi, _EMBEDDING_WIDTH)
    node("Cos", node("Gemm", node("Concat", level, curve, axis=1), frequencies, phases), name="embedding")


@cache
def build(family: Family) -> bytes:
    node = _Graph()
    prices = _prices(node)
    weights = node("Gather", "weights", _cells(node, _keys(node, prices)))
    summed_level, summed_width, _ = node.split(node("ReduceSum", weights, [0], keepdims=0), [1, 1, 1])
    ranked_curve = node("Gather", node("ReduceMax", weights, axes=[0], keepdims=0), 2, axis=1)

    band_row = node("Div", prices.floor_bin, keys.BINS_PER_FLOOR_BAND)
    band = FloorBand(*node.split(node("Gather", "floor_bands", band_row), [1] * len(FloorBand._fields)))
    by_value = node("Mul", band.by_log_value, prices.log_value)
    level = node("Sum", summed_level, band.level, by_value, node("Mul", band.by_floor_share, prices.floor_share))
    width = node("Sqrt", node("Max", node("Add", summed_width, band.squared_width), 1e-4))

    ranked_curve = node("Max", node("Cast", ranked_curve, to=TensorProto.INT64), prices.value_bin)
    curve_row = node("Mod", ranked_curve, SEGMENT_RANK)
    shape = Shape(*node.split(node("Gather", "shapes", curve_row), [RUNGS] * 4 + [1] * 4))
    node("Gather", "rungs", curve_row, name="ladder")
    node("Gather", "traffic_by_curve", curve_row, name="traffic")
    node("Identity", shape.variance, name="variance")
    _win(node, family, level, width, prices, band, shape)
    _embedding(node, level, shape.number)
    return _serialize(node)


def _serialize(node: _Graph) -> bytes:
    port = helper.make_tensor_value_info
    inputs = [
        port("features", TensorProto.INT64, ["n", "width"]),
        port("value", TensorProto.INT64, ["n"]),
        port("floor", TensorProto.INT64, ["n"]),
        *(port(name, kind, shape) for name, (kind, shape) in _TABLES.items()),
    ]
    outputs = [
        port("ladder", TensorProto.INT64, ["n", RUNGS]),
        port("win", TensorProto.FLOAT, ["n", RUNGS]),
        port("embedding", TensorProto.FLOAT, ["n", _EMBEDDING_WIDTH]),
        port("variance", TensorProto.FLOAT, ["n", RUNGS]),
        port("traffic", TensorProto.FLOAT, ["n", 2]),
    ]
    model = helper.make_model(
        helper.make_graph(node.nodes, "bidshade", inputs, outputs, node.constants),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
        producer_name="bidshade",
    )
    return bytes(model.SerializeToString())
