"""Rarer functions of each value by itself, which imported models need."""

import math
from typing import Literal

from lamella.errors import ShapeError
from lamella.graph import ops
from lamella.graph.functions import SELU_ALPHA, SELU_SCALE
from lamella.graph.value import Value
from lamella.nn.initializers import Constant, Initializer
from lamella.nn.layers.base import ArrayLayer, Layer
from lamella.nn.scope import Scope
from lamella.nn.settings import Whole

Function = Literal[
    "selu", "mish", "cube", "rational_tanh", "rectified_tanh", "sigmoid_gelu", "tanh_gelu",
    "thresholded_relu", "at_least", "at_most", "power",
]  # fmt: skip


class Nonlinearity(Layer):
    """One of the rarer activations, which imported models need. It keeps the shape.

    Args:
        function: "selu", "mish", "cube", "rectified_tanh", or one of those below.
        alpha: The function's constant, if it has one.
        slope: The slope of "thresholded_relu" below `alpha`.

    - "sigmoid_gelu" and "tanh_gelu" approximate gelu. The second has `alpha` as the factor of x³.
    - "rational_tanh" approximates `1.7159 * tanh(2 * x / 3)`.
    - "thresholded_relu" is x above `alpha`, and else `slope * (x - alpha)`.
    - "at_least" and "at_most" hold x to one side of `alpha`.
    - "power" is `abs(x) ** alpha`.
    """

    function: Function
    alpha: float = 1.0
    slope: float = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        match self.function:
            case "selu":
                return ops.unary("elu", x, SELU_ALPHA) * SELU_SCALE
            case "mish":
                return x * ops.unary("tanh", ops.unary("softplus", x))
            case "cube":
                return x * ops.unary("square", x)
            case "rational_tanh":
                size = ops.unary("abs", x * (2 / 3))
                growth = 1.0 + size + ops.unary("square", size) * size * 1.41645
                return x * (1.7159 * 2 / 3) * growth / (1.0 + size * growth)
            case "rectified_tanh":
                return ops.unary("relu", ops.unary("tanh", x))
            case "sigmoid_gelu":
                return x * ops.unary("sigmoid", x * 1.702)
            case "tanh_gelu":
                inner = x * (1.0 + ops.unary("square", x) * self.alpha)
                return x * ops.unary("sigmoid", inner * math.sqrt(8 / math.pi))
            case "thresholded_relu":
                above = ops.binary("less", self.alpha, x)
                return x * above + (x - self.alpha) * self.slope * (1.0 - above)
            case "at_least" | "at_most":
                return ops.binary("maximum" if self.function == "at_least" else "minimum", x, self.alpha)
            case "power":
                return ops.binary("maximum", abs(x), 1e-30) ** self.alpha


class ScaleShift(Layer):
    """`x * factor + offset`, with two fixed numbers. It keeps the shape.

    Args:
        factor: What each value is multiplied by.
        offset: What is then added.
    """

    factor: float = 1.0
    offset: float = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        return x * self.factor + self.offset


class LearnedScale(ArrayLayer, kw_only=True):
    """`x * weight + bias`, with a learned pair for each channel. It keeps the shape, (..., channels).

    Args:
        weight: If False, there is only the bias.
        bias: If False, there is only the weight.
        fixed: They are constants, as an imported model's are. The layer is frozen, and no `unfreeze` thaws it.

    Parameters: weight (channels,), which starts at 1 unless the layer has an `init`; bias (channels,).
    """

    weight: bool = True
    bias: bool = True
    init: Initializer | str | None = Constant(1.0)

    def lower(self, x: Value, scope: Scope) -> Value:
        scaled = x * scope.weight("weight", (x.width,)) if self.weight else x
        return scaled + scope.parameter("bias", (x.width,), 0.0) if self.bias else scaled


class PReLU(Layer, kw_only=True):
    """A ReLU that learns the slope of its negative side. It keeps the shape.

    Args:
        shared: The axes, from 0, along which all values have one slope. The steps of a sequence always do.

    Parameter: slope, of the input's shape but 1 along those axes. It starts at 0 unless the layer has an
    `init`.
    """

    shared: tuple[Whole, ...] = ()
    init: Initializer | str | None = Constant(0.0)

    @classmethod
    def type_name(cls) -> str:
        return super().type_name().replace("pre_lu", "prelu")

    def lower(self, x: Value, scope: Scope) -> Value:
        if any(axis >= len(x.shape) for axis in self.shared):
            raise ShapeError(f"input of shape {x.shape} lacks one of the axes {self.shared}.")
        shared = {*self.shared, *([0] if x.lengths else [])}
        slope = scope.weight("slope", tuple(1 if axis in shared else n for axis, n in enumerate(x.shape)))
        positive = ops.unary("relu", x)
        return positive + (x - positive) * slope
