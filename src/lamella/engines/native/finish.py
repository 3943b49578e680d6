"""What a product does to its sums on their way out, as native/kernels/finish.h describes.

The inputs for that follow the product's first two, and the attribute `extras` names them.
"""

from typing import Any

from msgspec.structs import replace

from lamella.graph.value import Value

_IN_ORDER = ("bias", "scale", "offset", "added", "activation", "gate")
_BY_CHANNEL = _IN_ORDER[:3]
_PRODUCTS = ("matmul", "conv2d", "winograd", "depthwise", "window_scatter")


def extras_of(node: Value) -> dict[str, Value]:
    """A product's further inputs, by the names of the kernels' parameters."""
    return dict(zip(node.attrs.get("extras", ("bias",)), node.inputs[2:], strict=False))


def can_finish(node: Value, step: str) -> bool:
    """Whether this is a product that has taken neither this step nor a later one."""
    is_product = node.op in _PRODUCTS or (node.op == "input_gradient" and node.attrs["patches"].is_plain)
    if not is_product or len(node.inputs) < 2:
        return False
    if node.op == "input_gradient" and node.attrs["patches"].depth != node.width and step in _BY_CHANNEL:
        return False  # Its columns are those of several pixels.
    return {*extras_of(node), *node.attrs}.isdisjoint(_IN_ORDER[_IN_ORDER.index(step) :])


def finished(node: Value, extras: dict[str, Value], **attrs: Any) -> Value:
    """A product with these extras in place of its own."""
    inputs = (*node.inputs[:2], *extras.values())
    return replace(node, inputs=inputs, attrs={**node.attrs, **attrs, "extras": tuple(extras)})
