"""Small parts that the tests of learning share."""

from functools import cache

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from bidshade.auction.curves import candidate_bids
from bidshade.config import Learning
from bidshade.evaluation.market import Market, simulate
from bidshade.evaluation.replay.baselines import past_log
from bidshade.rounds.learner import Learner
from bidshade.shading.rows import Requests

STEP = 100
STRATEGIES = ("default", "bs", "random", "entropy", "ec", "ll", "cebe")
MARKET = Market(slots=12)


def auctions(count, seed=0, market=MARKET):
    return simulate(market, count, seed).auctions


def labelled(log, feedback="binary", start="uniform", step=STEP):
    return past_log(log, start, feedback, step, np.random.default_rng(0))


@cache
def trained(**settings):
    """A round's result after 2,000 simulated auctions."""
    return Learner(Learning(**settings), STEP).step(labelled(auctions(2000)))


def requests(value, floor=0):
    """Requests without features. `value` and `floor` are each a number or a column."""
    value, floor = np.broadcast_arrays(np.atleast_1d(value), floor)
    return Requests(
        ids=np.arange(len(value), dtype=np.uint64),
        features=np.zeros((len(value), 1), np.uint32),
        value=value.astype(np.int64),
        floor=floor.astype(np.int64),
    )


def example_candidates(value=1000, floor=0):
    """Bids of 100, 300, 500 and 900 win with 0.1, 0.5, 0.8 and 1: at a value of 1,000, surplus 90, 350, 400, 100."""
    one = requests(value, floor)
    win = np.array([[0.1, 0.5, 0.8, 1]], np.float32)
    return candidate_bids(np.array([0, 200, 400, 800]), win, one.value, one.floor, STEP)


def own_model(ladder=(0, 1_000_000, 2_000_000, 4_000_000), win=(0.1, 0.4, 0.7, 0.9), source="value", output="win"):
    """A user's model with one curve for every request."""
    constants = {"prices": np.array(ladder, np.int64), "curve": np.array([win], np.float32), "one": np.array([1])}
    port = helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            helper.make_node("Identity", ["prices"], ["ladder"]),
            helper.make_node("Shape", [source], ["count"]),
            helper.make_node("Concat", ["count", "one"], ["shape"], axis=0),
            helper.make_node("Expand", ["curve", "shape"], [output]),
        ],
        "own",
        [port(source, TensorProto.INT64, ["n"])],
        [port("ladder", TensorProto.INT64, [None]), port(output, TensorProto.FLOAT, ["n", None])],
        [numpy_helper.from_array(content, name) for name, content in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
