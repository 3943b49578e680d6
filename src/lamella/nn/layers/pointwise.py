"""Layers that keep the shape and have no parameters."""

import math

from lamella.errors import SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ImageLayer, Layer
from lamella.nn.scope import Scope
from lamella.nn.settings import NonNegative, Share


class Activation(Layer):
    """An activation function as a layer of its own. It keeps the shape.

    Args:
        activation: Its name, such as "relu", "tanh" or "gelu".
        alpha: The factor on the negative side: by default 0.01 for "leaky_relu" and 1 for "elu". No other
            takes it.
    """

    activation: str = "relu"
    alpha: NonNegative | None = None

    def check(self) -> None:
        if self.alpha is not None and self.activation not in ("leaky_relu", "elu"):
            raise SpecError(f"alpha is for leaky_relu and elu, not for {self.activation}.")

    def lower(self, x: Value, scope: Scope) -> Value:
        return compose.activate(self.activation, x, self.alpha)


class Dropout(Layer):
    """In training, zero values at random and scale up the rest by 1 / (1 - rate). It keeps the shape.

    Args:
        rate: The share of the values to drop. DL4J's `dropOut` is the share to keep.
    """

    rate: Share = 0.5

    def lower(self, x: Value, scope: Scope) -> Value:
        return ops.dropout(x, self.rate, scope.random_key()) if scope.training and self.rate else x


class Augment(ImageLayer):
    """Data augmentation: in training, move each image at random. It keeps the shape, (height, width, channels).

    Args:
        shift: The most that it moves, as a share of its height and width.
        rotation: The most that it turns, in degrees.
        zoom: The most that it grows or shrinks, as a share of its size.
        flip: Mirror half of the images left to right.

    It goes before the first layer with parameters.
    """

    shift: Share = 0.1
    rotation: NonNegative = 0.0
    zoom: Share = 0.0
    flip: bool = False

    def lower(self, x: Value, scope: Scope) -> Value:
        height, width = ops.window_counts(x, (1, 1), (1, 1))
        if not scope.training:
            return x

        def within(limit: float, stream: str) -> Value:
            return ops.uniform((1,), scope.random_key(stream)) * (2 * limit) - limit

        angle, scale = within(math.radians(self.rotation), "rotation"), within(self.zoom, "zoom") + 1.0
        cos, sin = ops.unary("cos", angle) * scale, ops.unary("sin", angle) * scale
        mirror = 1.0 - ops.binary("less", within(1.0, "flip"), 0.0) * 2.0 if self.flip else ops.constant(1.0)
        down, across = within(self.shift * height, "down"), within(self.shift * width, "across")
        return ops.warp(x, ops.concat([cos, -sin, down, sin * mirror, cos * mirror, across]))
