"""ONNX Runtime, on a graph in its own channels-first layout, with every optimisation on."""

import functools
import os

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench.runners import Base, channels_first_weight, flow

_SIMPLE = {
    "flatten": "Flatten",
    "relu": "Relu",
    "tanh": "Tanh",
    "gelu": "Gelu",
    "add": "Add",
    "dropout": "Identity",
}


class Runner(Base):
    def __init__(self, job):
        super().__init__(job)
        options = onnxruntime.SessionOptions()
        if hasattr(os, "sched_getaffinity"):
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self.run = onnxruntime.InferenceSession(_model(job, self.x).SerializeToString(), options).run

    def convert(self, x):
        return np.ascontiguousarray(x.transpose(0, 3, 1, 2)) if x.ndim == 4 else x

    def forward(self, x):
        return self.run(["output"], {"input": x})[0]


class _Graph:
    """Nodes, whose inputs may be names or arrays. Sequences are (rows, time, features) between steps."""

    def __init__(self):
        self.nodes, self.arrays = [], []

    def add(self, operator, *inputs, output=0, **settings):
        names = [x if isinstance(x, str) else self._array(x) for x in inputs if x is not None]
        outputs = [""] * output + [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, names, outputs, **settings))
        return outputs[-1]

    def _array(self, array):
        self.arrays.append(numpy_helper.from_array(np.asarray(array), f"array{len(self.arrays)}"))
        return self.arrays[-1].name


def _model(job, x):
    graph = _Graph()
    graph.add("Softmax", flow(job.steps, "input", functools.partial(_step, graph.add, job)))
    graph.nodes[-1].output[0] = output = "output"
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs = [helper.make_tensor_value_info("input", kind, ["rows", *x.shape[1:]])]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["rows", *job.steps[-1].shape])]
    whole = helper.make_graph(graph.nodes, "network", inputs, outputs, graph.arrays)
    return helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", 20)])


def _step(add, job, step, x, *others):
    layer, own = step.layer, step.own(job.params)
    weight, bias = own.get("weight"), own.get("bias")
    match step.kind:
        case "dense":
            return add("Gemm", x, channels_first_weight(step, job.steps, weight), bias)
        case "embed":
            return add("Gather", weight, x)
        case "conv" | "depthwise":
            order, groups = ((3, 2, 0, 1), 1) if step.kind == "conv" else ((2, 3, 0, 1), step.reads[-1])
            geometry = {"strides": [layer.stride] * 2, "pads": np.ravel(step.margins, "F").tolist()}
            return add("Conv", x, weight.transpose(order), bias, group=groups, **geometry)
        case "conv1d":
            summed = add("Conv", add("Transpose", x, perm=[0, 2, 1]), weight[:, 0].T, bias)
            return add("Transpose", summed, perm=[0, 2, 1])
        case "pool":
            return add("MaxPool", x, kernel_shape=[layer.size] * 2, strides=[layer.size] * 2)
        case "mean" if len(step.reads) == 3:
            return add("Flatten", add("GlobalAveragePool", x))
        case "mean" | "max":
            return add(f"Reduce{step.kind.title()}", x, [1], keepdims=0)
        case "norm":
            vectors = [own[part] for part in ("gamma", "beta", "mean", "variance")]
            return add("BatchNormalization", x, *vectors, epsilon=layer.eps)
        case "layer_norm":
            return add("LayerNormalization", x, own["gamma"], own["beta"], epsilon=layer.eps)
        case "lstm" | "bilstm" | "gru":
            return _recurrent(add, step, own, x)
    return add(_SIMPLE[step.kind], x, *others)


def _recurrent(add, step, own, x):
    ways = ["forward.", "backward."] if step.kind == "bilstm" else [""]
    order = [1, 0, 2] if step.kind == "gru" else [0, 2, 1, 3]

    def stacked(part):
        gates = [np.split(own[way + part].T, len(order)) for way in ways]
        return np.stack([np.concatenate([way[n] for n in order]) for way in gates])

    weight, recurrent, bias = map(stacked, ("weight", "recurrent", "bias"))
    units = recurrent.shape[-1]
    bias = np.concatenate([bias, np.zeros_like(bias)], -1)
    settings = {"hidden_size": units, "direction": "bidirectional" if len(ways) > 1 else "forward"}
    if step.kind == "gru":
        bias[0, -units:], settings["linear_before_reset"] = own["candidate_bias"], 1
    inputs = add("Transpose", x, perm=[1, 0, 2]), weight, recurrent, bias
    operator = "GRU" if step.kind == "gru" else "LSTM"
    if len(step.shape) > 1:
        return add("Transpose", add("Squeeze", add(operator, *inputs, **settings), [1]), perm=[1, 0, 2])
    return add("Flatten", add("Transpose", add(operator, *inputs, output=1, **settings), perm=[1, 0, 2]))
