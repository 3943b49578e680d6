"""Layers that pick values or put them in another order."""

import functools
import operator
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer, Layer, SequenceLayer
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Whole


class SelectColumns(Layer):
    """Pick positions of the last axis: (..., features) to (..., len(columns)).

    Args:
        columns: The positions, from 0, in the order wanted. They may repeat.
    """

    columns: tuple[Whole, ...]

    def lower(self, x: Value, scope: Scope) -> Value:
        return ops.take(x, self.columns)


class SpaceToDepth(ImageLayer):
    """Make each block of pixels one pixel, whose channels are theirs row by row.

    Args:
        size: The side of a block. It must divide the height and the width.

    (height, width, channels) to (height / size, width / size, size * size * channels).
    """

    size: Count = 2

    def lower(self, x: Value, scope: Scope) -> Value:
        size = self.size
        height, width = ops.window_counts(x, (size, size), (size, size))
        if (height * size, width * size) != x.shape[:2]:
            raise ShapeError(f"an image of shape {x.shape} cannot be cut into blocks of {size}.")
        bands = ops.reshape(x, (height, size, x.size // (height * size)))
        rows = (ops.pad(bands, [(0, 0), (-row, row + 1 - size), (0, 0)]) for row in range(size))
        return ops.concat([ops.reshape(row, (height, width, size * x.width)) for row in rows])


class RepeatSteps(Layer):
    """Repeat a vector as the steps of a sequence: (features,) to (count, features).

    Args:
        count: The number of steps. By default as many as the second of `inputs` has.
    """

    count: Count | None = None

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) != (1 if self.count else 2) or len(inputs[0].shape) != 1:
            raise ShapeError(
                "it needs an input of shape (features,), and a count or else a sequence beside it."
            )
        x, steps = inputs[0], self.count or inputs[1].shape[0]
        lengths = ops.filled((1,), steps) if self.count else compose.lengths_of(inputs[1])
        return ops.reshape(ops.spread(ops.reshape(x, (1, x.width)), 0, steps), (steps, x.width), lengths)


class ReverseSteps(SequenceLayer):
    """Each sequence from its own last step to its first. It keeps the shape, (time, features)."""

    def lower(self, x: Value, scope: Scope) -> Value:
        lengths, steps = compose.lengths_of(x), x.shape[0]
        ops.check_listed(x.size)
        backwards = np.arange(x.size).reshape(steps, -1)[::-1].ravel().tolist()
        flipped = ops.reshape(ops.take(ops.reshape(compose.masked(x), (x.size,)), backwards), x.shape)
        # The padding now comes first. No op shifts by a varying amount, so shift by each power of two in it.
        padding = steps - lengths
        for shift in (1 << bit for bit in reversed(range((steps - 1).bit_length()))):
            moves = ops.binary("less", shift - 0.5, padding)
            shifted = ops.pad(flipped, [(-shift, shift)] + [(0, 0)] * (len(x.shape) - 1))
            flipped, padding = shifted * moves + flipped * (1.0 - moves), padding - moves * shift
        return ops.reshape(flipped, x.shape, lengths)


class CentredSteps(SequenceLayer):
    """Keep every so many steps of a sequence, as DL4J and TensorFlow do for "same" padding with a stride.

    Args:
        stride: The distance between the steps that are kept.
        reach: The span of the window of the layer before, which has `padding="same"` and a stride of 1.

    (time, ...) to (ceil(time / stride), ...). The steps are those whose windows overhang both ends of the
    sequence equally, so they depend on its length.
    """

    stride: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    reach: Count

    def lower(self, x: Value, scope: Scope) -> Value:
        lengths, stride = compose.lengths_of(x), self.stride
        kept = ops.unary("floor", (lengths + (stride - 1)) / stride)
        overhang = ops.binary("maximum", self.reach - (lengths - (kept - 1.0) * stride), 0.0)
        first = (self.reach - 1) // 2 - ops.unary("floor", overhang * 0.5)
        column = ops.reshape(compose.masked(x), (x.shape[0], 1, x.size // x.shape[0]), lengths)

        def starting_at(step: int) -> Value:
            # Padding first leaves something to crop of the shortest sequence.
            longer = ops.pad(column, [(0, step), (0, 0), (0, 0)])
            shifted = ops.pad(longer, [(-step, 0), (0, 0), (0, 0)])
            return ops.pool("sum", shifted, (1, 1), (stride, 1)) * ops.binary("equal", first, step)

        steps = range(min(stride, (self.reach + 1) // 2))
        chosen = functools.reduce(operator.add, map(starting_at, steps))
        return ops.reshape(chosen, (chosen.shape[0], *x.shape[1:]), kept)
