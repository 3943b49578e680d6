"""ONNX Runtime, on a graph in its own channels-first layout, with every optimisation on."""

import os

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench.runners import Base, channels_first_weight

_OPERATORS = {
    "dense": "Gemm",
    "conv": "Conv",
    "pool": "MaxPool",
    "flatten": "Flatten",
    "relu": "Relu",
    "tanh": "Tanh",
}


class Runner(Base):
    def __init__(self, job):
        super().__init__(job)
        options = onnxruntime.SessionOptions()
        if hasattr(os, "sched_getaffinity"):
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self.run = onnxruntime.InferenceSession(
            _model(job, self.x.shape[1:]).SerializeToString(), options
        ).run

    def convert(self, x):
        return np.ascontiguousarray(x.transpose(0, 3, 1, 2)) if x.ndim == 4 else x

    def forward(self, x):
        return self.run(["output"], {"input": x})[0]


def _model(job, shape):
    nodes, params = [], dict(job.params)
    for step in job.steps:
        layer, weight, settings = step.layer, f"{step.name}.weight", {}
        if step.kind == "dense":
            params[weight] = channels_first_weight(step, job.steps, params[weight])
        elif step.kind == "conv":
            params[weight] = params[weight].transpose(3, 2, 0, 1)
            settings = {"strides": [layer.stride] * 2, "pads": np.ravel(step.margins, "F").tolist()}
        elif step.kind == "pool":
            settings = {"kernel_shape": [layer.size] * 2, "strides": [layer.size] * 2}
        own = [name for name in (weight, f"{step.name}.bias") if name in params]
        nodes.append(helper.make_node(_OPERATORS[step.kind], [*step.sources, *own], [step.name], **settings))
    nodes.append(helper.make_node("Softmax", [job.steps[-1].name], ["output"]))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["rows", *shape])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["rows", *job.steps[-1].shape])],
        [numpy_helper.from_array(array, name) for name, array in params.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
