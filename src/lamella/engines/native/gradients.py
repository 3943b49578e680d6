"""The backward pass: one rule for each op, giving the gradient of its input number `at` from its own, `g`.

Rules build ordinary values, with a few ops that only this engine has. A weight's gradient is flat, in the
weight's own panel layout.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lamella.engines.native.patches import Patches
from lamella.engines.native.store import Store
from lamella.errors import SpecError
from lamella.graph import compose, frames, ops
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Shape, Value, ancestry


def derive(loss: Value, names: Collection[str], store: Store) -> dict[str, Value]:
    """The gradient of a scalar with respect to the named variables. Those it does not depend on get zeros."""
    nodes = ancestry([loss])
    wanted: set[Value] = set()
    for node in nodes:
        if node.attrs["name"] in names if node.op == "variable" else not wanted.isdisjoint(node.inputs):
            wanted.add(node)
    found = {loss: ops.constant(1.0)}
    rules = _Rules(store)
    for node in reversed(nodes):
        for at, source in enumerate(node.inputs):
            if (
                node in found
                and source in wanted
                and (part := rules.apply(node, found[node], at)) is not None
            ):
                found[source] = found[source] + part if source in found else part
    reached = {node.attrs["name"]: g for node, g in found.items() if node.op == "variable"}
    return {name: reached.get(name) or ops.constant(np.zeros(store.arrays[name].size)) for name in names}


def saved(node: Value, what: str, shape: Shape) -> Value:
    """A by-product that a node's kernel keeps for the backward pass."""
    return Value("saved", (node,), shape, {"what": what})


def _for(source: Value, op: str, *inputs: Value, **attrs: Any) -> Value:
    return Value(op, inputs, source.shape, attrs, source.batched)


def _sum_to(g: Value, source: Value) -> Value:
    """Undo broadcasting."""
    shape = (1,) * (len(g.shape) - len(source.shape)) + source.shape
    over_batch = g.batched and not source.batched
    leading = next((axis for axis, size in enumerate(shape) if size > 1), len(shape)) if over_batch else 0
    for axis in range(leading, len(shape)):
        if shape[axis] != g.shape[axis]:
            g = ops.sum_(g, axis)
    return ops.reshape(ops.batch_sum(g, len(shape) - leading) if over_batch else g, source.shape)


class _Rules:
    def __init__(self, store: Store) -> None:
        self.store = store
        # The one op that gives the gradients of several of a node's inputs.
        self.joint: dict[Value, Value] = {}

    def apply(self, node: Value, g: Value, at: int) -> Value | None:
        rule: Callable[[Value, Value, int], Value | None] = getattr(self, node.op)
        return rule(node, g, at)

    def step_index(self, node: Value, g: Value, at: int) -> None:
        return None

    final_state = sinusoids = step_index

    def warp(self, node: Value, g: Value, at: int) -> None:
        raise SpecError("Augment passes no gradient back. Put it before the first layer that has parameters.")

    def unary(self, node: Value, g: Value, at: int) -> Value | None:
        if g.op == "slope" and g.inputs[1].op == "dropout" and g.inputs[1].inputs[0] is node:
            return g
        slope_from = FUNCTIONS[node.attrs["function"]].slope_from
        return slope_from and _for(
            node, "slope", g, node if slope_from == "output" else node.inputs[0], **node.attrs
        )

    def binary(self, node: Value, g: Value, at: int) -> Value | None:
        a, b = node.inputs
        match node.attrs["function"], at:
            case ("less" | "equal", _) | ("keep", 1):
                return None
            case "subtract", 1:
                return -_sum_to(g, b)
            case "multiply", _:
                g = g * node.inputs[1 - at]
            case "divide", 0:
                g = g / b
            case "divide", 1:
                return -_sum_to(g * node, b) / b
            case "keep", 0:
                g = ops.binary("keep", g, b)
            case "fill", _:
                present = ops.binary("equal", a, a)
                g = ops.binary("keep", g, 1.0 - present if at else present)
            case (("maximum" | "minimum") as function, _):
                second = ops.binary("less", a, b) if function == "maximum" else ops.binary("less", b, a)
                g = ops.binary("keep", g, second if at else 1.0 - second)
        return _sum_to(g, node.inputs[at])

    def affine(self, node: Value, g: Value, at: int) -> Value:
        x, shift, scale, _ = node.inputs
        if at == 0:
            return g * scale
        if at == 2:
            return _for(scale, "batch_products", g, x, shift)
        return ops.batch_sum(g, keep=1) if at == 3 else -ops.batch_sum(g, keep=1) * scale

    def dropout(self, node: Value, g: Value, at: int) -> Value:
        if (x := node.inputs[0]).op == "unary" and x.attrs["function"] == "relu":
            # What is left after both is positive, so nothing needs drawing again.
            return _for(node, "slope", g * (1 / (1 - node.attrs["rate"])), node, **x.attrs)
        return _for(node, "dropout", g, **node.attrs)

    def softmax(self, node: Value, g: Value, at: int) -> Value:
        return node * (g - ops.sum_(g * node, -1))

    def layer_norm(self, node: Value, g: Value, at: int) -> Value:
        x, gamma, _ = node.inputs
        if node.attrs.get("relu"):
            g = self.joint.setdefault(node, _for(node, "slope", g, node, function="relu", alpha=0))
        moments = saved(node, "moments", (2 * x.size // x.width,))
        if at == 0:
            return _for(x, "layer_norm_gradient", g, x, moments, gamma)
        return _for(gamma, "gamma_gradient", g, x, moments) if at == 1 else ops.batch_sum(g, keep=1)

    def attention(self, node: Value, g: Value, at: int) -> Value | None:
        if node not in self.joint:
            kept = saved(node, "kept", (node.attrs["heads"], 2, node.shape[0]))
            inputs = (*node.inputs, node, kept, g)
            self.joint[node] = _for(node.inputs[0], "attention_gradient", *inputs, **node.attrs)
        if at in (1, 2):
            return saved(self.joint[node], "key" if at == 1 else "value", node.inputs[at].shape)
        return self.joint[node] if at == 0 else None

    def product(self, node: Value, g: Value, at: int) -> Value:
        rank = len(node.shape)
        other = ops.permute(node.inputs[1 - at], (*range(rank - 2), rank - 1, rank - 2))
        return _sum_to(ops.product(other, g) if at else ops.product(g, other), node.inputs[at])

    def cross_entropy(self, node: Value, g: Value, at: int) -> Value | None:
        logits, target = node.inputs
        kept = saved(node, "powers", logits.shape), saved(node, "shares", node.shape)
        is_one_number = g.op == "spread" and not g.inputs[0].batched and g.inputs[0].size == 1
        inputs = (*kept, target, g.inputs[0] if is_one_number else g)
        return None if at else _for(logits, "cross_entropy_gradient", *inputs)

    def matmul(self, node: Value, g: Value, at: int) -> Value:
        x, weight = node.inputs[:2]
        if at == 0:
            return _for(x, "input_gradient", g, weight, patches=Patches.of(node))
        return self._weight_gradient(x, g, weight, Patches.of(node)) if at == 1 else ops.batch_sum(g, keep=1)

    conv2d = matmul

    def input_gradient(self, node: Value, g: Value, at: int) -> Value:
        """In a forward pass, it is a transposed convolution."""
        (x, weight), patches = node.inputs, node.attrs["patches"]
        if at == 0:
            return ops.conv2d(g, weight, None, patches.stride, patches.dilation)
        return self._weight_gradient(g, x, weight, patches)

    def _weight_gradient(self, x: Value, g: Value, weight: Value, patches: Patches) -> Value:
        panels = self.store.panels[weight.attrs["name"]]
        attrs = {"weight": weight.attrs["name"], "patches": patches, "panels": panels}
        return Value("weight_gradient", (x, g), (panels.size,), attrs, batched=False)

    def table_matmul(self, node: Value, g: Value, at: int) -> Value:
        role = ("entries", "weight", *node.attrs["others"])[at]
        if role == "bias":
            return ops.batch_sum(g, keep=1)
        if role == "tail":
            return _for(node.inputs[at], "table_tail_gradient", g, *node.inputs, **node.attrs)
        if node not in self.joint:
            shape = (self.store.panels[node.inputs[1].attrs["name"]].size,)
            self.joint[node] = Value(
                "table_weight_gradient", (g, *node.inputs), shape, node.attrs, batched=False
            )
        joint = self.joint[node]
        return joint if role == "weight" else _for(node.inputs[at], "saved", joint, what="gain")

    def lookup(self, node: Value, g: Value, at: int) -> Value | None:
        return _for(node.inputs[1], "lookup_gradient", node.inputs[0], g) if at else None

    bag = lookup  # Its table is lazy, so step.py takes this gradient apart.

    def depthwise(self, node: Value, g: Value, at: int) -> Value:
        x, kernel = node.inputs
        if at == 0:
            return _for(x, "window_scatter", g, kernel, patches=Patches.of(node))
        return _for(kernel, "window_products", x, g, patches=Patches.of(node))

    def pool(self, node: Value, g: Value, at: int) -> Value:
        if node.attrs["kind"] == "sum":
            return _for(node.inputs[0], "window_scatter", g, patches=Patches.of(node))
        return _for(node.inputs[0], "unpool", g, saved(node, "choices", node.shape), **node.attrs)

    def recurrent(self, node: Value, g: Value, at: int) -> Value | None:
        projected, weight = node.inputs[:2]
        (steps, units), cell = node.shape, node.attrs["cell"]
        previous = saved(node, "previous", node.shape)
        memory = saved(node, "memory", (steps, units * (2 if cell == "lstm" and len(node.inputs) > 4 else 1)))
        if node not in self.joint:
            kept = (saved(node, "gates", projected.shape), memory, previous)
            inputs = (g, weight, *kept, *node.inputs[3:])
            self.joint[node] = _for(projected, "recurrent_gradient", *inputs, **node.attrs)
        d_projected = self.joint[node]
        d_product = saved(d_projected, "product", projected.shape) if cell == "gru" else d_projected
        if at == 1:
            return self._weight_gradient(previous, d_product, weight, Patches.rows_of(previous))
        if at == 4 and cell == "gru":
            return compose.columns(ops.batch_sum(d_product, keep=1), 2 * units, 3 * units)
        if at == 4:
            seen = ops.concat([compose.columns(memory, 0, units), memory])
            return ops.batch_sum(compose.columns(d_projected, 0, 3 * units) * seen, keep=1)
        return d_projected if at == 0 else None

    def sum(self, node: Value, g: Value, at: int) -> Value:
        return _for(node.inputs[0], "spread", g)

    batch_sum = sum

    def batch_squares(self, node: Value, g: Value, at: int) -> Value:
        x, centre = node.inputs
        if at == 0:
            return ops.affine(x, centre, g * 2.0, np.zeros(x.width))
        return g * 2.0 * (centre * ops.batch_rows() * (x.size // x.width) - ops.batch_sum(x, keep=1))

    def reshape(self, node: Value, g: Value, at: int) -> Value:
        return ops.reshape(g, node.inputs[0].shape)

    def fold(self, node: Value, g: Value, at: int) -> Value:
        return frames.unfold(g, node.inputs[0].shape[0])

    def unfold(self, node: Value, g: Value, at: int) -> Value:
        return frames.fold(g)

    def permute(self, node: Value, g: Value, at: int) -> Value:
        return ops.permute(g, np.argsort(node.attrs["axes"]).tolist())

    def pad(self, node: Value, g: Value, at: int) -> Value:
        return ops.pad(g, [(-before, -after) for before, after in node.attrs["amounts"]])

    def concat(self, node: Value, g: Value, at: int) -> Value:
        start = sum(part.width for part in node.inputs[:at])
        return compose.columns(g, start, start + node.inputs[at].width)

    def take(self, node: Value, g: Value, at: int) -> Value:
        return _for(node.inputs[0], "untake", g, **node.attrs)

    def spread(self, node: Value, g: Value, at: int) -> Value:
        return ops.sum_(g, node.attrs["axis"])
