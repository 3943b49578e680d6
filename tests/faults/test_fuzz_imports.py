"""Seeded mutations of ONNX and Keras files. Each opens and answers, or gets a LamellaError, as in test_fuzz.py."""

import keras_files
import numpy as np
import onnx
from faults.test_fuzz import counts, fuzz, is_small, mutated_bytes, mutated_json
from onnx import numpy_helper
from onnx_graphs import RECORDED

import lamella as lm

ODD_WHOLES = [-(2**63), -9, -2, -1, 0, 1, 2, 3, 5, 99, 4096, 2**28, 2**31, 2**63 - 1]
ODD_REALS = [0.0, -1.0, 1e-30, 2.5, 1e30, float("inf"), float("nan")]


def use(path):
    if is_small(net := lm.load(path, threads=1)):
        ports = net.blueprint.inputs
        net.output({port.name: np.zeros((1, *(size or 12 for size in port.shape))) for port in ports})


def mutate_graph(rng, model):
    graph = model.graph
    nodes = [*graph.node, *(inner for node in graph.node for one in node.attribute for inner in one.g.node)]
    node, attributes = rng.choice(nodes), [one for node in nodes for one in node.attribute]
    match rng.choice(
        ["operator", "wire", "wire", "attribute", "attribute", "array", "array", "array", "input"]
    ):
        case "operator":
            node.op_type = rng.choice(nodes).op_type
        case "wire":
            names = rng.choice([node.input, node.input, node.output])
            other = rng.choice(nodes)
            names[rng.randrange(len(names) + 1) :] = rng.choice([[], [""], other.input[:], other.output[:]])
        case "attribute" if attributes:
            one = rng.choice(attributes)
            one.i, one.f, one.type = (
                rng.choice(ODD_WHOLES),
                rng.choice(ODD_REALS),
                rng.choice([one.type] * 9 + [1, 2, 7]),
            )
            one.ints[rng.randrange(len(one.ints) + 1) :] = rng.choices(ODD_WHOLES, k=rng.randrange(3))
        case "array":
            stored = rng.choice([*graph.initializer, *(one.t for one in attributes if one.t.data_type)])
            array = numpy_helper.to_array(stored).copy()
            if array.size and rng.random() < 0.7:
                odd = rng.choice(ODD_REALS if array.dtype.kind == "f" else ODD_WHOLES)
                array.flat[rng.randrange(array.size)] = np.array(odd).astype(array.dtype)
            else:
                array = rng.choice(
                    [array.ravel(), array[None], array.T, array.ravel()[:0], array.astype("i8")]
                )
            stored.CopyFrom(numpy_helper.from_array(array, stored.name))
        case _:
            rng.choice(rng.choice(graph.input).type.tensor_type.shape.dim).dim_value = rng.choice(ODD_WHOLES)


def fuzz_onnx(sources, path, count):
    def attempt(rng):
        model = onnx.load(rng.choice(sources))
        del model.metadata_props[:]
        for _ in range(changes := rng.choice([0, 1, 1, 1, 2, 4])):
            mutate_graph(rng, model)
        data = model.SerializeToString()
        path.write_bytes(data if changes else mutated_bytes(rng, data))
        use(path)

    fuzz(attempt, count)


@counts(200, 15_000)
def test_onnx_files(count, tmp_path):
    fuzz_onnx(sorted(RECORDED.glob("*.onnx")), tmp_path / "m.onnx", count)


@counts(20, 1000)
def test_onnx_files_with_loops(count, shared_data, tmp_path):
    fuzz_onnx(sorted((shared_data / "onnx").glob("tf2onnx*.onnx")), tmp_path / "m.onnx", count)


@counts(30, 8000)
def test_a_keras_models_description(count, tmp_path):
    names = keras_files.listed(".h5", ".keras")

    def attempt(rng):
        use(keras_files.with_config(rng.choice(names), tmp_path, lambda text: mutated_json(rng, text)))

    fuzz(attempt, count)


@counts(30, 8000)
def test_a_keras_files_bytes(count, tmp_path):
    names, path = [name for name in keras_files.listed(".h5", ".keras") if "mlp" in name], tmp_path / "m.h5"

    def attempt(rng):
        path.write_bytes(mutated_bytes(rng, keras_files.content(rng.choice(names))))
        use(path)

    fuzz(attempt, count)
