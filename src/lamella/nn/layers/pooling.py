"""Pooling. The stride defaults to the size, and padding never counts towards a maximum or an average."""

import math
from typing import ClassVar

import numpy as np

from lamella.errors import ShapeError, SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer, SequenceLayer
from lamella.nn.layers.windows import Padding, SequencePadding, Size, along_time, image_margins, pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Count

_LOWEST = -1e38


def _check_padding(padding: Padding | SequencePadding, size: Size) -> None:
    if not isinstance(padding, str) and any(map(int.__ge__, pair(padding), pair(size))):
        raise SpecError(f"A pooling window of {size} needs less padding than {padding}.")


class _Pool2D(ImageLayer):
    abstract: ClassVar[bool] = True

    size: Size = 2
    stride: Size | None = None
    padding: Padding = "valid"

    def check(self) -> None:
        _check_padding(self.padding, self.size)

    def _geometry(self, x: Value) -> tuple[ops.Pair, ops.Pair, list[ops.Pair]]:
        size, stride = pair(self.size), pair(self.stride or self.size)
        return size, stride, image_margins(x, self.padding, size, stride)


class MaxPool2D(_Pool2D):
    """The largest value of each window: (height, width, channels) to (height', width', channels).

    Args:
        size: The window's size: one number, or (height, width).
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", or the cells to add on each side, as in `Conv2D`. They never count towards
            the result.
    """

    def lower(self, x: Value, scope: Scope) -> Value:
        size, stride, margins = self._geometry(x)
        return ops.pool("max", ops.pad(x, margins, _LOWEST), size, stride)


class AvgPool2D(_Pool2D):
    """The mean of each window: (height, width, channels) to (height', width', channels).

    Args:
        size: The window's size: one number, or (height, width).
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", or the cells to add on each side, as in `Conv2D`. They never count towards
            the result.
    """

    def lower(self, x: Value, scope: Scope) -> Value:
        size, stride, margins = self._geometry(x)
        total = ops.pool("sum", ops.pad(x, margins), size, stride)
        if self.padding == "valid":
            return total * (1 / math.prod(size))
        ops.check_listed(max(total.shape[:2]))
        for axis, shape in enumerate([(-1, 1, 1), (-1, 1)]):
            starts = np.arange(total.shape[axis]) * stride[axis] - margins[axis][0]
            inside = np.minimum(starts + size[axis], x.shape[axis]) - np.maximum(starts, 0)
            total = total * (1 / inside.reshape(shape))
        return total


class _Pool1D(SequenceLayer):
    abstract: ClassVar[bool] = True

    size: Count = 2
    stride: Count | None = None
    padding: SequencePadding = "valid"

    def check(self) -> None:
        _check_padding(self.padding, self.size)

    def _pool(self, x: Value, largest: bool) -> Value:
        stride = self.stride or self.size

        def slide(image: Value) -> Value:
            return ops.pool("max" if largest else "sum", image, (self.size, 1), (stride, 1))

        return along_time(x, self.padding, self.size, stride, slide, _LOWEST if largest else 0.0)


class MaxPool1D(_Pool1D):
    """The largest value of each window: (time, features) to (time', features).

    Args:
        size: The number of steps in a window.
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", "causal", or the steps to add at each end, as in `Conv1D`. They never count
            towards the result.
    """

    def lower(self, x: Value, scope: Scope) -> Value:
        return compose.masked(self._pool(x, largest=True))


class AvgPool1D(_Pool1D):
    """The mean of each window: (time, features) to (time', features).

    Args:
        size: The number of steps in a window.
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", "causal", or the steps to add at each end, as in `Conv1D`. They never count
            towards the result.
    """

    def lower(self, x: Value, scope: Scope) -> Value:
        valid = compose.valid_steps(x)
        counts = self._pool(ops.reshape(valid, valid.shape, x.lengths), largest=False)
        return self._pool(x, largest=False) / ops.binary("maximum", counts, 1.0)


def _positions(x: Value) -> Value:
    """An image, a sequence or a clip as (positions, channels)."""
    if len(x.shape) < 2:
        raise ShapeError(f"expected an image or a sequence, but got shape {x.shape}.")
    lengths = x.lengths * math.prod(x.shape[1:-1]) if x.lengths and len(x.shape) > 2 else x.lengths
    return ops.reshape(x, (x.size // x.width, x.width), lengths)


class GlobalAvgPool(SequenceLayer):
    """The mean over an image's pixels, a sequence's steps or all of a clip: (..., channels) to (channels,)."""

    def lower(self, x: Value, scope: Scope) -> Value:
        x = _positions(x)
        return ops.reshape(ops.sum_(compose.masked(x), 0), (x.width,)) / (x.lengths or x.shape[0])


class GlobalMaxPool(SequenceLayer):
    """The largest value over an image's pixels, a sequence's steps or all of a clip: (..., channels) to (channels,)."""

    def lower(self, x: Value, scope: Scope) -> Value:
        x = _positions(x)
        if x.lengths:
            x = compose.masked(x) + (1.0 - compose.valid_steps(x)) * _LOWEST
        column = ops.reshape(x, (x.shape[0], 1, x.width), x.lengths)
        return ops.reshape(ops.pool("max", column, (x.shape[0], 1), (1, 1)), (x.width,))
