"""Layers for networks that answer for each part of an image."""

import math

import msgspec
import numpy as np

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer
from lamella.nn.layers.windows import Padding, Size, pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Two


class ConvTranspose2D(ImageLayer):
    """A transposed convolution, which enlarges an image: (height, width, channels) to (height', width', filters).

    Args:
        filters: The number of output channels.
        kernel: The window's size: one number, or (height, width).
        stride: How far apart the input's pixels are set before the convolution.
        padding: With "valid" a side n becomes `(n - 1) * stride + kernel`, and with "same" `n * stride`. A
            number is cut off each side of the former.
        dilation: The distance between the pixels that the kernel reads: one number, or (down, across).
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: weight (height, width, channels, filters), which is not flipped, and bias (filters,).
    """

    filters: Count
    kernel: Size
    stride: Size = 1
    padding: Padding = "valid"
    dilation: Size = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        (height, width), (down, across) = ops.window_counts(x, (1, 1), (1, 1)), pair(self.stride)
        wide = ops.pad(ops.reshape(x, (height * width, 1, x.width)), [(0, 0), (0, across - 1), (0, 0)])
        tall = ops.pad(ops.reshape(wide, (height, 1, wide.size // height)), [(0, 0), (0, down - 1), (0, 0)])
        spaced = ops.reshape(tall, (height * down, width * across, x.width))
        padded = ops.pad(spaced, [self._margins(0), self._margins(1), (0, 0)])
        kernel = scope.weight("weight", (*pair(self.kernel), x.width, self.filters), self.activation)
        summed = ops.conv2d(padded, kernel, scope.bias(self.filters, self.bias), (1, 1), pair(self.dilation))
        if (down, across) != (1, 1):  # So that an engine may leave the zeros out.
            summed = msgspec.structs.replace(summed, attrs={**summed.attrs, "spacing": (down, across)})
        return compose.activate(self.activation, summed)

    def _margins(self, axis: int) -> ops.Pair:
        reach, stride = (pair(self.kernel)[axis] - 1) * pair(self.dilation)[axis] + 1, pair(self.stride)[axis]
        if self.padding == "same":
            cut = math.trunc((reach - stride) / 2)
            return reach - 1 - cut, cut
        cut = 0 if self.padding == "valid" else pair(self.padding)[axis]
        return reach - 1 - cut, reach - stride - cut


class YoloBoxes(ImageLayer):
    """Decode a YOLOv2 grid, keeping its shape (height, width, channels). It has no loss.

    Args:
        anchors: The (width, height) of each prior box, in cells.

    For each anchor, a cell has a run of channels: the box's centre within the cell, its width and height in
    cells, its confidence, and a probability for each class.
    """

    anchors: tuple[Two[float], ...]

    def lower(self, x: Value, scope: Scope) -> Value:
        count = len(self.anchors)
        if not count or x.width % count or x.width < 6 * count:
            raise ShapeError(f"{x.width} channels are not five and the classes for each of {count} anchors.")
        boxes = ops.reshape(x, (x.size // x.width, count, x.width // count))
        parts = [
            ops.unary("sigmoid", compose.columns(boxes, 0, 2)),
            ops.unary("exp", compose.columns(boxes, 2, 4)) * np.array(self.anchors),
            ops.unary("sigmoid", compose.columns(boxes, 4, 5)),
            ops.softmax(compose.columns(boxes, 5, boxes.width)),
        ]
        return ops.reshape(ops.concat(parts), x.shape)
