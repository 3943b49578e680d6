"""Locally connected layers: convolutions with other weights at each position, and so for one size of input."""

import math
from typing import Literal

import numpy as np

from lamella.graph import compose, ops
from lamella.graph.ops import Pair
from lamella.graph.value import Value
from lamella.nn.initializers import Fans
from lamella.nn.layers.base import ImageLayer, SequenceLayer
from lamella.nn.layers.windows import Padding, Size, image_margins, pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Whole


class LocallyConnected2D(ImageLayer):
    """A `Conv2D` with other weights at each position: (height, width, channels) to (height', width', filters).

    Args:
        filters: The number of output channels.
        kernel: The window's size: one number, or (height, width).
        stride: How far the window moves: one number, or (down, across).
        padding: "valid", "same", or the zeros to add on each side, as in `Conv2D`.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias. All positions share it.
        by_columns: Visit the windows down each column, and fill the output row by row, as DL4J does from
            1.0.0-M1 on.

    Parameters: weight (positions, channels * kernel height * kernel width, filters), bias (filters,).
    """

    filters: Count
    kernel: Size
    stride: Size = 1
    padding: Padding = "valid"
    activation: str = "relu"
    bias: float | bool = 0.0
    by_columns: bool = False

    def lower(self, x: Value, scope: Scope) -> Value:
        size, stride = pair(self.kernel), pair(self.stride)
        padded = ops.pad(x, image_margins(x, self.padding, size, stride))
        windows = self._windows(padded, size, stride)
        positions, _, count = windows.shape
        fans = Fans(count, math.prod(size) * self.filters / math.prod(stride))
        weight = scope.weight("weight", (positions, count, self.filters), self.activation, fans)
        shape = (*ops.window_counts(padded, size, stride), self.filters)
        summed, bias = ops.reshape(ops.product(windows, weight), shape), scope.bias(self.filters, self.bias)
        return compose.activate(self.activation, summed if bias is None else summed + bias)

    def _windows(self, x: Value, size: Pair, stride: Pair) -> Value:
        """Of shape (positions, 1, values), with a window's channels one after another."""
        positions = math.prod(ops.window_counts(x, size, stride))
        ops.check_listed(max(x.size, positions * math.prod(size) * x.width))
        every = np.lib.stride_tricks.sliding_window_view(np.arange(x.size).reshape(x.shape), size, (0, 1))
        places = every[:: stride[0], :: stride[1]]
        taken = ops.take(
            ops.reshape(x, (x.size,)), (places.swapaxes(0, 1) if self.by_columns else places).ravel().tolist()
        )
        return ops.reshape(taken, (positions, 1, taken.size // positions))


class LocallyConnected1D(SequenceLayer):
    """A `Conv1D` with other weights at each step, and so for one length: (time, features) to (time', filters).

    Args:
        filters: The number of output channels.
        kernel: The number of steps in a window.
        stride: How far the window moves.
        padding: "valid", "same", or the zeros to add at each end.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias. All steps share it.

    Parameters: weight (time', features * kernel, filters), bias (filters,).
    """

    filters: Count
    kernel: Count
    stride: Count = 1
    padding: Literal["valid", "same"] | Whole = "valid"
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        compose.lengths_of(x)
        scope.ledger.fixed_steps = True
        padding = self.padding if isinstance(self.padding, str) else (self.padding, 0)
        column = LocallyConnected2D(
            self.filters, (self.kernel, 1), (self.stride, 1), padding, self.activation, self.bias
        ).lower(ops.reshape(compose.masked(x), (x.shape[0], 1, x.size // x.shape[0])), scope)
        return ops.reshape(column, (column.shape[0], self.filters), ops.filled((1,), column.shape[0]))
