"""Convolutions. Kernels are not flipped."""

import math

from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.initializers import Fans
from lamella.nn.layers.base import ImageLayer, SequenceLayer
from lamella.nn.layers.windows import Padding, SequencePadding, Size, along_time, image_margins, pair
from lamella.nn.scope import Scope
from lamella.nn.settings import Count


def _kernel(scope: Scope, name: str, shape: tuple[int, ...], activation: str, stride: int = 1) -> Value:
    area = math.prod(shape[:2])
    return scope.weight(name, shape, activation, Fans(area * shape[2], area * shape[3] / stride))


class Conv2D(ImageLayer):
    """A convolution over an image: (height, width, channels) to (height', width', filters).

    Args:
        filters: The number of output channels.
        kernel: The window's size: one number, or (height, width).
        stride: How far the window moves: one number, or (down, across).
        padding: "valid" for none; "same", so that a side becomes ceil(side / stride), with an odd cell at the
            bottom and the right; or the zeros to add on each side, as one number or (rows, columns).
        dilation: The distance between the pixels that the kernel reads: one number, or (down, across).
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: weight (height, width, channels, filters), which is not flipped, and bias (filters,).

    >>> import numpy as np
    >>> import lamella as lm
    >>> net = lm.Network([lm.Conv2D(20, 5), lm.MaxPool2D(2)])
    >>> net.output(np.ones((3, 28, 28, 1))).shape
    (3, 12, 12, 20)
    """

    filters: Count
    kernel: Size
    stride: Size = 1
    padding: Padding = "valid"
    dilation: Size = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        size, stride, dilation = pair(self.kernel), pair(self.stride), pair(self.dilation)
        padded = ops.pad(x, image_margins(x, self.padding, size, stride, dilation))
        kernel = _kernel(scope, "weight", (*size, x.width, self.filters), self.activation, math.prod(stride))
        summed = ops.conv2d(padded, kernel, scope.bias(self.filters, self.bias), stride, dilation)
        return compose.activate(self.activation, summed)


class Conv1D(SequenceLayer):
    """A convolution along a sequence: (time, features) to (time', filters).

    Args:
        filters: The number of output channels.
        kernel: The number of steps in a window.
        stride: How far the window moves.
        padding: "valid" for none; "causal", so that no step sees a later one; the zeros to add at each end;
            or "same", with which a window starts (its span - stride) // 2 steps early, whatever the
            sequence's length.
        dilation: The distance between the steps that the kernel reads.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: weight (kernel, 1, features, filters), bias (filters,).
    """

    filters: Count
    kernel: Count
    stride: Count = 1
    padding: SequencePadding = "valid"
    dilation: Count = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        kernel = _kernel(
            scope, "weight", (self.kernel, 1, x.width, self.filters), self.activation, self.stride
        )
        bias = scope.bias(self.filters, self.bias)

        def slide(image: Value) -> Value:
            return compose.activate(
                self.activation, ops.conv2d(image, kernel, bias, (self.stride, 1), (self.dilation, 1))
            )

        return along_time(x, self.padding, (self.kernel - 1) * self.dilation + 1, self.stride, slide)


def _depthwise(
    layer: "DepthwiseConv2D | SeparableConv2D", x: Value, scope: Scope, name: str, activation: str
) -> Value:
    size, stride, dilation = pair(layer.kernel), pair(layer.stride), pair(layer.dilation)
    padded = ops.pad(x, image_margins(x, layer.padding, size, stride, dilation))
    area, channels = math.prod(size), x.width * layer.multiplier
    fans = Fans(area, area * layer.multiplier / math.prod(stride))
    kernel = scope.weight(name, (*size, x.width, layer.multiplier), activation, fans)
    ops.check_listed(channels)
    repeated = ops.take(padded, [channel // layer.multiplier for channel in range(channels)])
    return ops.depthwise(repeated, ops.reshape(kernel, (*size, channels)), stride, dilation)


class DepthwiseConv2D(ImageLayer):
    """Convolve each channel by itself: (height, width, channels) to (height', width', channels * multiplier).

    Args:
        kernel: The window's size: one number, or (height, width).
        stride: How far the window moves: one number, or (down, across).
        padding: "valid", "same", or the zeros to add on each side, as in `Conv2D`.
        dilation: The distance between the pixels that the kernel reads: one number, or (down, across).
        multiplier: The number of output channels for each input channel.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: weight (height, width, channels, multiplier), bias (channels * multiplier,).
    """

    kernel: Size
    stride: Size = 1
    padding: Padding = "valid"
    dilation: Size = 1
    multiplier: Count = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        summed = _depthwise(self, x, scope, "weight", self.activation)
        bias = scope.bias(summed.width, self.bias)
        return compose.activate(self.activation, summed if bias is None else summed + bias)


class SeparableConv2D(ImageLayer):
    """A depthwise convolution, then a 1×1 one: (height, width, channels) to (height', width', filters).

    Args:
        filters: The number of output channels.
        kernel: The window's size: one number, or (height, width).
        stride: How far the window moves: one number, or (down, across).
        padding: "valid", "same", or the zeros to add on each side, as in `Conv2D`.
        dilation: The distance between the pixels that the kernel reads: one number, or (down, across).
        multiplier: The number of channels that the depthwise step makes of each input channel.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: depthwise (height, width, channels, multiplier), pointwise (1, 1, channels * multiplier,
    filters), bias (filters,).
    """

    filters: Count
    kernel: Size
    stride: Size = 1
    padding: Padding = "valid"
    dilation: Size = 1
    multiplier: Count = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        x = _depthwise(self, x, scope, "depthwise", "identity")
        kernel = _kernel(scope, "pointwise", (1, 1, x.width, self.filters), self.activation)
        summed = ops.conv2d(x, kernel, scope.bias(self.filters, self.bias), (1, 1), (1, 1))
        return compose.activate(self.activation, summed)
