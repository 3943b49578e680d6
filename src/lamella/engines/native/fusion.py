"""Rewrites that give the same numbers for less work."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from lamella.graph.functions import FUNCTIONS
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value

ReadOnce = Callable[[Value], bool]

_CAN_APPLY_RELU = ("matmul", "conv2d", "affine")


def simplify(outputs: Sequence[Value]) -> list[Value]:
    """The rewrites that come before the backward pass is derived."""
    return rewrite(outputs, _simplify)


def fuse(outputs: Sequence[Value]) -> list[Value]:
    """Fold ops into the kernels next to them, once the graph is complete."""
    seen: dict[tuple[Any, ...], Value] = {}

    def once(node: Value, _: ReadOnce) -> Value:
        shared = node.op in ("batch_sum", "batch_rows")
        return seen.setdefault((node.op, node.inputs, node.shape), node) if shared else node

    return rewrite(rewrite(outputs, once), _fuse)


def _with(node: Value, *inputs: Value, **attrs: Any) -> Value:
    return replace(node, inputs=inputs or node.inputs, attrs={**node.attrs, **attrs})


def _is_one(value: Value) -> bool:
    return value.op == "constant" and value.shape == () and float(value.attrs["array"]) == 1


def _simplify(node: Value, read_once: ReadOnce) -> Value:
    """Pool before an activation that never falls, which then has fewer numbers to see."""
    if node.op == "pool" and node.attrs["kind"] == "max":
        x = node.inputs[0]
        if x.op == "unary" and FUNCTIONS[x.attrs["function"]].monotonic and read_once(x):
            return replace(x, inputs=(_with(node, x.inputs[0]),), shape=node.shape)
    return node


def _fuse(node: Value, read_once: ReadOnce) -> Value:
    first = node.inputs[0] if node.inputs else node
    is_relu = node.attrs.get("function") == "relu"
    match node.op:
        case "unary" if is_relu and first.op in _CAN_APPLY_RELU and read_once(first):
            return _with(first, relu=True)
        case "slope" if is_relu and first.op == "input_gradient" and read_once(first):
            if first.attrs["patches"].is_plain and len(first.inputs) == 2:
                return _with(first, *first.inputs, node.inputs[1])
        case "affine" if first.op in ("matmul", "conv2d") and read_once(first):
            return _folded(node)
        case "binary":
            return _into_affine(_without_idle_work(node), read_once)
        case "batch_sum" if first.op == "unpool" and len(node.shape) <= 1:
            return _with(node, first.inputs[0])
        case "input_gradient" | "weight_gradient":
            return _past_pooling(node)
    return node


def _without_idle_work(node: Value) -> Value:
    """Skip multiplying by 1, and spreading what the kernel can broadcast by itself."""
    a, b = node.inputs
    if node.attrs["function"] == "multiply" and (_is_one(a) or _is_one(b)):
        return b if _is_one(a) else a
    return _with(node, *(x.inputs[0] if x.op == "spread" else x for x in (a, b)))


def _folded(affine: Value) -> Value:
    """Batch normalisation with fixed statistics becomes the last step of the product before it."""
    product, shift, scale, offset = affine.inputs
    x, weight, *bias = product.inputs
    if len(bias) > 1 or product.attrs.get("relu"):
        return affine
    return _with(product, x, weight, bias[0] - shift if bias else -shift, scale, offset)


def _into_affine(node: Value, read_once: ReadOnce) -> Value:
    """Have an affine op make the additions that follow it, as around batch normalisation in both directions."""
    if node.op != "binary" or node.attrs["function"] != "add":
        return node
    for affine, other in (node.inputs, node.inputs[::-1]):
        if (
            affine.op != "affine"
            or affine.attrs.get("relu")
            or affine.shape != node.shape
            or not read_once(affine)
        ):
            continue
        x, shift, scale, offset, *added = affine.inputs
        if not other.batched and other.shape == offset.shape:
            return _with(affine, x, shift, scale, offset + other, *added)
        if other.batched and other.shape == node.shape and not added:
            scaled = other.attrs.get("function") == "multiply" and other.op == "binary" and read_once(other)
            if scaled and [(y.batched, y.shape) for y in other.inputs] == [
                (True, x.shape),
                (False, offset.shape),
            ]:
                return _with(affine, *affine.inputs, *other.inputs)
            return _with(affine, *affine.inputs, other)
    return node


def _past_pooling(node: Value) -> Value:
    """Take a convolution's gradient from the pooled one, most of the unpooled one being zeros."""
    at = int(node.op == "weight_gradient")
    g = node.inputs[at]
    if g.op != "unpool" or node.attrs["patches"].is_plain:
        return node
    size, stride = np.array(g.attrs["size"]), np.array(g.attrs["stride"])
    if stride.prod() < 4 or (size > stride).any():
        return node
    return replace(node, op=f"pooled_{node.op}", inputs=(node.inputs[1 - at], *g.inputs))
