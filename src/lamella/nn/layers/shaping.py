"""Layers that only move values."""

import math
from collections.abc import Sequence
from typing import ClassVar

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer, Layer, SequenceLayer
from lamella.nn.layers.windows import Size, pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Two, Whole

Sides = Whole | Two[Whole]
Borders = Whole | Two[Sides]

_MOST_AXES = 6


def _plain(x: Value, scope: Scope) -> Value:
    """Make time an ordinary axis, which ties the model to one number of steps."""
    scope.ledger.fixed_steps |= x.lengths is not None
    return compose.masked(x)


def shaped(x: Value, shape: Sequence[int]) -> Value:
    """`x` in a shape, of which two axes are a sequence of its full length."""
    return ops.reshape(x, shape, ops.filled((1,), shape[0]) if len(shape) == 2 else None)


class Flatten(Layer):
    """Any shape to (size,), the last axis varying fastest.

    A sequence then needs a fixed number of steps, up to which shorter ones are padded.
    """

    def lower(self, x: Value, scope: Scope) -> Value:
        return ops.reshape(_plain(x, scope), (x.size,))


class Reshape(Layer):
    """The same values in another shape. A sequence then needs a fixed number of steps, as for `Flatten`.

    Args:
        shape: One to six sizes, without the batch. One may be -1. Two axes mean a sequence, (time, features).
    """

    shape: tuple[int, ...]

    def lower(self, x: Value, scope: Scope) -> Value:
        known = math.prod(size for size in self.shape if size != -1) or 1
        shape = [x.size // known if size == -1 else size for size in self.shape]
        if not 1 <= len(shape) <= _MOST_AXES:
            raise ShapeError(f"a shape has one to {_MOST_AXES} axes, not {self.shape}.")
        return shaped(_plain(x, scope), shape)


class Permute(Layer):
    """Transpose an example: put the axes of its shape in another order.

    Args:
        axes: Axis i of the result is axis `axes[i]` of the input. They count from 0, without the batch.

    A sequence keeps its lengths if time stays first. Otherwise it needs a fixed number of steps, as for
    `Flatten`.
    """

    axes: tuple[Whole, ...]

    def lower(self, x: Value, scope: Scope) -> Value:
        if self.axes[:1] == (0,):
            return ops.permute(x, self.axes)
        moved = ops.permute(_plain(x, scope), self.axes)
        return shaped(moved, moved.shape)


class _Border2D(ImageLayer):
    abstract: ClassVar[bool] = True
    sign: ClassVar[int]

    amount: Borders

    def lower(self, x: Value, scope: Scope) -> Value:
        axes = (self.amount, self.amount) if isinstance(self.amount, int) else self.amount
        return ops.pad(x, [*((self.sign * low, self.sign * high) for low, high in map(pair, axes)), (0, 0)])


class Pad2D(_Border2D):
    """Add zeros around an image: (height, width, channels) to (height', width', channels).

    Args:
        amount: The pixels on each side: one number, (rows, columns), or ((top, bottom), (left, right)).
    """

    sign: ClassVar[int] = 1


class Crop2D(_Border2D):
    """Cut an image's edges off: (height, width, channels) to (height', width', channels).

    Args:
        amount: The pixels on each side: one number, (rows, columns), or ((top, bottom), (left, right)).
    """

    sign: ClassVar[int] = -1


class _Border1D(SequenceLayer):
    abstract: ClassVar[bool] = True
    sign: ClassVar[int]

    amount: Sides

    def lower(self, x: Value, scope: Scope) -> Value:
        before, after = (self.sign * side for side in pair(self.amount))
        lengths = compose.lengths_of(x) + (before + after)
        padded = ops.pad(compose.masked(x), [(before, after), (0, 0)])
        return ops.reshape(padded, padded.shape, lengths)


class Pad1D(_Border1D):
    """Add steps of zeros to a sequence: (time, features) to (time', features).

    Args:
        amount: The steps at each end: one number, or (before, after).
    """

    sign: ClassVar[int] = 1


class Crop1D(_Border1D):
    """Cut steps off a sequence: (time, features) to (time', features).

    Args:
        amount: The steps at each end: one number, or (first, last).
    """

    sign: ClassVar[int] = -1


class Upsample2D(ImageLayer):
    """Repeat each pixel: (height, width, channels) to (height * size, width * size, channels).

    Args:
        size: How many times: one number, or (down, across).
    """

    size: Size = 2

    def lower(self, x: Value, scope: Scope) -> Value:
        (height, width), (down, across) = ops.window_counts(x, (1, 1), (1, 1)), pair(self.size)
        wide = ops.spread(ops.reshape(x, (height * width, 1, x.width)), 1, across)
        tall = ops.spread(ops.reshape(wide, (height, 1, wide.size // height)), 1, down)
        return ops.reshape(tall, (height * down, width * across, x.width))


class Upsample1D(SequenceLayer):
    """Repeat each step: (time, features) to (time * size, features).

    Args:
        size: How many times.
    """

    size: Count = 2

    def lower(self, x: Value, scope: Scope) -> Value:
        lengths = compose.lengths_of(x)
        repeated = ops.spread(ops.reshape(x, (x.shape[0], 1, x.width), lengths), 1, self.size)
        return ops.reshape(repeated, (x.shape[0] * self.size, x.width), lengths * self.size)
