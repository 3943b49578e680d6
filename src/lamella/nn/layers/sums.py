"""Layers that add values up, or divide by such a sum."""

from collections.abc import Sequence

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer, Layer, SequenceLayer
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, NonNegative, Positive


def _length(x: Value, least: float) -> Value:
    """The Euclidean length of a whole example, of shape (1,)."""
    squares = ops.sum_(ops.reshape(ops.unary("square", compose.masked(x)), (x.size,)), 0)
    return ops.unary("sqrt", ops.binary("maximum", squares, least * least))


class UnitLength(Layer):
    """L2 normalisation: divide each example by its Euclidean length. It keeps the shape.

    Args:
        eps: The least that it divides by.
    """

    eps: Positive = 1e-8

    def lower(self, x: Value, scope: Scope) -> Value:
        return x / _length(x, self.eps)


class Distance(Layer):
    """The Euclidean distance between two `inputs` of one shape, as (1,)."""

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) != 2 or inputs[0].shape != inputs[1].shape:
            raise ShapeError(f"it needs two inputs of one shape, but got {[x.shape for x in inputs]}.")
        return _length(inputs[0] - inputs[1], 1e-8)


class GlobalSumPool(SequenceLayer):
    """The sum over an image's pixels or a sequence's steps: (..., channels) to (channels,)."""

    def lower(self, x: Value, scope: Scope) -> Value:
        positions = compose.masked(x) if x.lengths else ops.reshape(x, (x.size // x.width, x.width))
        return ops.reshape(ops.sum_(positions, 0), (x.width,))


class LocalResponseNorm(ImageLayer):
    """Local response normalisation: `x / (k + alpha * s) ** beta`. It keeps the shape, (height, width, channels).

    Args:
        size: s adds up the squares of a channel and of the `size // 2` channels on each side of it.
        k: Added to the scaled sum.
        alpha: The factor on the sum. It is not divided by `size`.
        beta: The power.
    """

    size: Count = 5
    k: Positive = 2.0
    alpha: NonNegative = 1e-4
    beta: float = 0.75

    def lower(self, x: Value, scope: Scope) -> Value:
        reach = min(self.size // 2, x.width)
        squares = ops.reshape(ops.unary("square", x), (x.size // x.width, x.width, 1))
        padded = ops.pad(squares, [(0, 0), (reach, reach), (0, 0)])
        nearby = ops.reshape(ops.pool("sum", padded, (1, 2 * reach + 1), (1, 1)), x.shape)
        return x * (nearby * self.alpha + self.k) ** -self.beta
