"""Each op as ONNX operators. A batched value is a tensor with the batch axis in front, channels last."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.onnx import bags, functions, recurrent
from lamella.formats.onnx.builder import Builder
from lamella.graph import compose
from lamella.graph.attention import waves
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value, ancestry
from lamella.nn.record import Arrays

_END = np.iinfo(np.int64).max


class Translator:
    """Writes values into a graph. It has one method for each op, which takes the node and its inputs' names.

    The graph's shapes are fixed, and the file's time axes must not be. So every value comes with a twin, the
    same value lowered for another number of steps, and a size that differs between the two is left free.
    """

    def __init__(self, build: Builder, params: Arrays, feeds: Mapping[str, str]) -> None:
        self.build, self.params, self.feeds = build, params, feeds
        self.rows = build.size(next(iter(feeds.values())), 0)
        self.names: dict[Value, str] = {}
        self._twins: dict[Value, Value] = {}
        self._final_states: dict[Value, str] = {}

    def translate(self, values: Sequence[Value], twins: Sequence[Value]) -> list[str]:
        """The names of the tensors that `values` stand for."""
        plain, plain_twins = rewrite(values, _unfused), rewrite(twins, _unfused)
        nodes, others = ancestry(plain), ancestry(plain_twins)
        if [node.op for node in nodes] != [other.op for other in others]:
            raise _tied("which ops it uses")
        self._twins.update(zip(nodes, others, strict=True))
        for node in nodes:
            if node not in self.names:
                self._check_settings(node)
                method = getattr(self, f"_{node.op}")
                self.names[node] = method(node, *(self.names[source] for source in node.inputs))
        self._twins.update(zip(values, twins, strict=True))
        return [self.names[value] for value in plain]

    def sizes(self, node: Value) -> list[int]:
        """A translated value's shape without the batch, with -1 where it follows the number of steps."""
        pairs = zip(node.shape, self._twins[node].shape, strict=True)
        return [size if size == other else -1 for size, other in pairs]

    def _check_settings(self, node: Value) -> None:
        twin = self._twins[node]
        if not (
            self._covers_image(node) or all(np.array_equal(a, twin.attrs[k]) for k, a in node.attrs.items())
        ):
            raise _tied(f"the settings of {node}")

    def _covers_image(self, node: Value) -> bool:
        pair = node, self._twins[node]
        return node.op == "pool" and all(x.attrs["size"] == x.inputs[0].shape[:2] for x in pair)

    def _fixed(self, node: Value) -> list[int]:
        if -1 in self.sizes(node):
            raise _tied(f"the shape of {node}")
        return list(node.shape)

    # Sources

    def _input(self, node: Value) -> str:
        return self.feeds[node.attrs["name"]]

    def _variable(self, node: Value) -> str:
        return self.build.constant(self.params[node.attrs["name"]], hint=node.attrs["name"])

    def _constant(self, node: Value) -> str:
        return self.build.constant(node.attrs["array"])

    def _filled(self, node: Value) -> str:
        shape = self.build.node("Concat", self.rows, self.build.whole(self._fixed(node)), axis=0)
        return self.build.node("Expand", self.build.constant(node.attrs["value"]), shape)

    def _batch_rows(self, node: Value) -> str:
        return self.build.cast(self.build.reshape(self.rows))

    def _times(self, node: Value, x: str) -> str:
        build = self.build
        steps = build.reshape(build.size(x, int(node.inputs[0].batched)))
        return build.node("Range", build.whole(0), steps, build.whole(1))

    def _step_index(self, node: Value, x: str) -> str:
        return self.build.reshape(self.build.cast(self._times(node, x)), -1, *node.shape[1:])

    def _sinusoids(self, node: Value, x: str) -> str:
        build, times = self.build, self.build.reshape(self._times(node, x), -1, 1)
        frequencies, phases = (build.constant(row, np.float64) for row in waves(node.width))
        angles = build.node("Add", build.node("Mul", build.cast(times, np.float64), frequencies), phases)
        return build.cast(build.node("Sin", angles))

    def _uniform(self, node: Value, *inputs: str) -> str:
        raise ModelFileError(
            "A layer draws random numbers outside training, and ONNX cannot repeat Lamella's draws. "
            "Let it draw only if `scope.training`."
        )

    _dropout = _uniform

    # Element by element

    def _unary(self, node: Value, x: str) -> str:
        return functions.unary(self.build, node.attrs["function"], x, node.attrs["alpha"])

    def _binary(self, node: Value, *operands: str) -> str:
        a, b = (
            self.build.node("Unsqueeze", x, self.build.whole(range(1, 1 + lacking)))
            if source.batched and (lacking := len(node.shape) - len(source.shape))
            else x
            for source, x in zip(node.inputs, operands, strict=True)
        )
        return functions.binary(self.build, node.attrs["function"], a, b)

    def _affine(self, node: Value, x: str, *vectors: str) -> str:
        for kind, vector, source in zip(("Sub", "Mul", "Add"), vectors, node.inputs[1:], strict=True):
            if source.op != "constant" or (source.attrs["array"] != (kind == "Mul")).any():
                x = self.build.node(kind, x, vector)
        return x

    def _softmax(self, node: Value, x: str) -> str:
        return self.build.node("Softmax", x, axis=-1)

    def _layer_norm(self, node: Value, x: str, gamma: str, beta: str) -> str:
        return self.build.node("LayerNormalization", x, gamma, beta, epsilon=float(node.attrs["eps"]))

    def _cross_entropy(self, node: Value, logits: str, target: str) -> str:
        build = self.build
        terms = build.node("Mul", target, build.node("LogSoftmax", logits, axis=-1))
        return build.node("Neg", build.node("ReduceSum", terms, build.whole([-1])))

    # Weights

    def _matmul(self, node: Value, x: str, weight: str, bias: str | None = None) -> str:
        product = self.build.node("MatMul", x, weight)
        return self.build.node("Add", product, bias) if bias else product

    def _product(self, node: Value, a: str, b: str) -> str:
        return self.build.node("MatMul", a, b)

    def _lookup(self, node: Value, codes: str, table: str) -> str:
        build, vocabulary = self.build, node.inputs[1].shape[0]
        # A row of zeros goes after the table. Codes past the end reach it, and so does -1.
        padded = build.node("Pad", table, build.whole([0, 0, 1, 0]))
        bounded = build.node(
            "Clip", build.node("Floor", codes), build.constant(-1), build.constant(vocabulary)
        )
        return build.node("Gather", padded, build.cast(bounded, np.int64))

    def _bag(self, node: Value, *inputs: str) -> str:
        return bags.bag(self.build, node, *inputs)

    _entries = _input

    def _scattered(self, node: Value, entries: str) -> str:
        return bags.scattered(self.build, node, entries)

    def _conv2d(self, node: Value, x: str, kernel: str, *bias: str) -> str:
        kernel = self.build.node("Transpose", kernel, perm=[3, 2, 0, 1])
        return self._windows("Conv", node, x, kernel, *bias, dilations=node.attrs["dilation"])

    def _depthwise(self, node: Value, x: str, kernel: str) -> str:
        kernel = self.build.reshape(kernel, *node.inputs[1].shape, 1)
        kernel = self.build.node("Transpose", kernel, perm=[2, 3, 0, 1])
        return self._windows("Conv", node, x, kernel, dilations=node.attrs["dilation"], group=node.width)

    def _recurrent(self, node: Value, *inputs: str) -> str:
        outputs, self._final_states[node] = recurrent.run(self.build, node, self.names, self.params)
        return outputs

    def _final_state(self, node: Value, run: str) -> str:
        return self._final_states[node.inputs[0]]

    # Windows and sums

    def _windows(self, kind: str, node: Value, x: str, *others: str, **attributes: Any) -> str:
        """ONNX wants channels first here. Runtimes cancel the transpositions between one window and the next."""
        image = self.build.node("Transpose", x, perm=[0, 3, 1, 2])
        result = self.build.node(kind, image, *others, strides=node.attrs["stride"], **attributes)
        return self.build.node("Transpose", result, perm=[0, 2, 3, 1])

    def _pool(self, node: Value, x: str) -> str:
        build, size, largest = self.build, node.attrs["size"], node.attrs["kind"] == "max"
        if self._covers_image(node):
            return build.node("ReduceMax" if largest else "ReduceSum", x, build.whole([1, 2]))
        pooled = self._windows("MaxPool" if largest else "AveragePool", node, x, kernel_shape=size)
        return pooled if largest else build.node("Mul", pooled, build.constant(math.prod(size)))

    def _sum(self, node: Value, x: str) -> str:
        return self.build.node("ReduceSum", x, self.build.whole([node.attrs["axis"] + node.batched]))

    def _batch_sum(self, node: Value, x: str) -> str:
        axes = range(1 + len(node.inputs[0].shape) - len(node.shape))
        return self.build.node("ReduceSum", x, self.build.whole(axes), keepdims=0)

    def _batch_squares(self, node: Value, x: str, centre: str) -> str:
        centred = self.build.node("Sub", x, centre)
        return self._batch_sum(node, self.build.node("Mul", centred, centred))

    # Moving values

    def _reshape(self, node: Value, x: str) -> str:
        if (sizes := self.sizes(node)).count(-1) > 1:
            raise _tied(f"more than one axis of {node}")
        return self.build.reshape(x, *[0] * node.batched, *sizes)

    def _fold(self, node: Value, x: str) -> str:
        return self.build.reshape(x, -1, *self._fixed(node))

    def _unfold(self, node: Value, x: str) -> str:
        shape = self.build.node("Concat", self.rows, self.build.whole([-1, *node.shape[1:]]), axis=0)
        return self.build.node("Reshape", x, shape)

    def _permute(self, node: Value, x: str) -> str:
        axes = node.attrs["axes"]
        return self.build.node(
            "Transpose", x, perm=[0, *(axis + 1 for axis in axes)] if node.batched else axes
        )

    def _pad(self, node: Value, x: str) -> str:
        build = self.build
        before, after = np.array([(0, 0)] * node.batched + list(node.attrs["amounts"])).T
        if min(*before, *after) < 0:
            starts, stops = np.maximum(-before, 0), np.where(after < 0, after, _END)
            x = build.node("Slice", x, build.whole(starts), build.whole(stops))
        if max(*before, *after) > 0:
            x = build.node(
                "Pad", x, build.whole(np.maximum([*before, *after], 0)), build.constant(node.attrs["value"])
            )
        return x

    def _concat(self, node: Value, *parts: str) -> str:
        return self.build.node("Concat", *parts, axis=-1)

    def _take(self, node: Value, x: str) -> str:
        return self.build.node("Gather", x, self.build.whole(node.attrs["columns"]), axis=-1)

    def _spread(self, node: Value, x: str) -> str:
        axis, repeats = node.attrs["axis"], [1] * len(node.shape)
        if (count := self.sizes(node)[axis]) < 0:
            raise _tied(f"the shape of {node}")
        repeats[axis] = count
        return self.build.node("Expand", x, self.build.whole(repeats))

    def _warp(self, node: Value, x: str, transform: str) -> str:
        build, (height, width, _) = self.build, self._fixed(node)
        centre = (np.array([height, width]) - 1) / 2
        pixels = np.column_stack(
            [np.indices((height, width)).reshape(2, -1).T - centre, np.ones(height * width)]
        )
        matrices = build.node("Transpose", build.reshape(transform, -1, 2, 3), perm=[0, 2, 1])
        places = build.node("MatMul", build.constant(pixels), matrices)
        # GridSample takes the column before the row, each from -1 to 1.
        grid = build.node("MatMul", places, build.constant(np.diag(1 / np.maximum(centre, 0.5))[:, ::-1]))
        image = build.node("Transpose", x, perm=[0, 3, 1, 2])
        grid = build.reshape(grid, -1, height, width, 2)
        sampled = build.node("GridSample", image, grid, padding_mode="border", align_corners=1)
        return build.node("Transpose", sampled, perm=[0, 2, 3, 1])


def _unfused(node: Value, _: object) -> Value:
    return compose.unfused(node) if node.op == "attention" else node


def _tied(what: str) -> ModelFileError:
    return ModelFileError(
        f"A layer takes {what} from the number of time steps, which an ONNX file leaves free. "
        "Let it use the sequence's `lengths`, or put a Reshape to a fixed number of steps before it."
    )
