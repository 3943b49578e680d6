"""A transposed convolution without the zeros that its layer sets between the pixels.

It is then what a strided convolution's backward pass makes of a gradient, so the same kernels serve, in other roles.
Those take the weight `turned`, and the store holds it so.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.engines.native.patches import Patches
from lamella.graph import ops
from lamella.graph.value import Shape, Value


def is_transposed(node: Value) -> bool:
    """Whether it is a convolution over pixels that were set apart."""
    return node.op == "conv2d" and "spacing" in node.attrs


def turned(weight: NDArray[Any]) -> NDArray[Any]:
    """With its taps in reverse, and its channels and filters exchanged. Twice gives the weight back."""
    return weight[::-1, ::-1].swapaxes(2, 3)


def turned_shape(shape: Shape) -> Shape:
    """That of a `turned` weight."""
    return (*shape[:2], shape[3], shape[2])


def without_spaces(node: Value) -> Value:
    """Each pixel adds its product with the weight to a window of the result."""
    if not is_transposed(node):
        return node
    (x, weight, *bias), stride, dilation = node.inputs, node.attrs["spacing"], node.attrs["dilation"]
    x, margins = (x.inputs[0], x.attrs["amounts"]) if x.op == "pad" else (x, [(0, 0)] * 2)
    shape = (x.shape[0] // stride[0], x.shape[1] // stride[1], x.width)
    while x.size > math.prod(shape):
        x = x.inputs[0]
    reach = (np.array(weight.shape[:2]) - 1) * dilation
    whole = (np.array(shape[:2]) - 1) * stride + reach + 1
    cuts = reach - [before for before, _ in margins[:2]]
    amounts = np.column_stack([cuts, whole - cuts - node.shape[:2]]).tolist()
    weight = replace(weight, shape=turned_shape(weight.shape))
    image = ops.pad(ops.filled(node.shape, 0), [*amounts, (0, 0)])
    patches = Patches.of(ops.conv2d(image, weight, None, stride, dilation))
    attrs = {"patches": patches, "forward": True}
    spread = Value("input_gradient", (ops.reshape(x, shape), weight), image.shape, attrs)
    return sum(bias, ops.pad(spread, [*((-before, -after) for before, after in amounts), (0, 0)]))
