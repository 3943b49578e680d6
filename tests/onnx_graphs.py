"""ONNX files for the tests of the reader: the recorded ones, and small graphs that are written on the spot."""

import base64
import io
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RECORDED = Path(__file__).parent / "formats" / "onnx" / "recorded"


def recording(path):
    """The inputs and the outputs that a recorded file holds."""
    arrays = np.load(io.BytesIO(base64.b64decode(onnx.load(path).metadata_props[0].value)))
    return [[arrays[key] for key in sorted(arrays) if key.startswith(side)] for side in ("input", "output")]


def outputs(net, inputs):
    """A network's outputs as a list, for a list of its inputs."""
    found = net.output({port.name: x for port, x in zip(net.blueprint.inputs, inputs, strict=True)})
    return list(found.values()) if isinstance(found, dict) else [found]


class Graph:
    """`graph.Relu("x")` adds an operator, and gives its result's name. Lists and arrays become constants."""

    def __init__(self, *shape, opset=18, kind=onnx.TensorProto.FLOAT):
        self.input, self.opset = helper.make_tensor_value_info("x", kind, shape), opset
        self.nodes, self.constants = [], []

    def __getattr__(self, kind):
        def add(*inputs, results=1, **attributes):
            names = [f"{kind}{len(self.nodes)}_{at}" for at in range(results)]
            self.nodes.append(helper.make_node(kind, list(map(self.name, inputs)), names, **attributes))
            return names if results > 1 else names[0]

        return add

    def name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, output=None):
        result = onnx.ValueInfoProto(name=output or self.nodes[-1].output[0])
        graph = helper.make_graph(self.nodes, "test", [self.input], [result], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def saved(self, folder, output=None):
        (path := folder / "graph.onnx").write_bytes(self.model(output).SerializeToString())
        return path


def run(path, *inputs):
    """The first output, as ONNX Runtime gives it without rewriting the graph."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    required = [port.name for port in session.get_inputs() if not port.type.startswith("optional")]
    return session.run(None, dict(zip(required, inputs, strict=True)))[0]
