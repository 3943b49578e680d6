"""Telling from a layer's ops whether it would answer differently for a sequence that comes in pieces."""

import math
from collections.abc import Sequence

from lamella.graph.value import Value, ancestry

_ALONG_LAST_AXIS = ("matmul", "softmax", "layer_norm", "take")
_ALONG_FIRST_AXIS = ("conv2d", "depthwise", "pool")


def mixes_steps(inputs: Sequence[Value], output: Value) -> bool:
    """Whether `output` is seen to join the steps of these inputs, or to go by their positions."""
    steps = {x: x.shape[0] for x in inputs if x.lengths is not None}
    earlier = set(ancestry(inputs)) if steps else set()
    for node in ancestry([output]) if steps else ():
        source = next((x for x in node.inputs if x in steps), None)
        if source is None or node in earlier or not node.batched or node.op == "fold":
            continue
        if _joins(node, source, steps[source]):
            return True
        # Whatever its shape, a value is followed for as long as each step has one run of its numbers.
        if node.op == "reshape" or node.shape[0] == source.shape[0]:
            steps[node] = steps[source]
    return False


def _joins(node: Value, x: Value, steps: int) -> bool:
    def is_time(axis: int) -> bool:
        return math.prod(x.shape[:axis]) % steps != 0

    if node.op == "sum":
        return is_time(node.attrs["axis"]) and not _picks_one(x)
    if node.op == "pad":
        return any(any(amount) and is_time(axis) for axis, amount in enumerate(node.attrs["amounts"]))
    if node.op == "permute":
        return any(axis != source and is_time(axis) for axis, source in enumerate(node.attrs["axes"]))
    if node.op == "binary":  # With a constant or a parameter that differs from step to step.
        fixed = [other for other in node.inputs if not other.batched and len(other.shape) == len(x.shape)]
        return x.lengths is not None and any(other.shape[0] == steps > 1 for other in fixed)
    if node.op in _ALONG_FIRST_AXIS:
        return node.shape[0] != x.shape[0] == steps
    if node.op in _ALONG_LAST_AXIS:
        return is_time(-1)
    return node.op == "attention" or bool(node.attrs.get("reverse"))


def _picks_one(x: Value) -> bool:
    """Whether it is all zeros but for one step that the example chooses, such as its last."""
    mask = x.inputs[1] if x.attrs.get("function") == "keep" else x
    return mask.attrs.get("function") == "equal" and mask.batched
