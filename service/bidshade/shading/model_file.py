"""A model as one ONNX file, which any ONNX runtime can run."""

import onnx
from onnx import numpy_helper

from bidshade.shading.inference import GRAPH
from bidshade.shading.stored import Arrays


def as_one_file(model: Arrays) -> onnx.ModelProto:
    """The tables become constants of the graph."""
    file = onnx.load_model_from_string(model[GRAPH].tobytes())
    for port in list(file.graph.input):
        if port.name in model:
            file.graph.input.remove(port)
            file.graph.initializer.append(numpy_helper.from_array(model[port.name], port.name))
    return file
