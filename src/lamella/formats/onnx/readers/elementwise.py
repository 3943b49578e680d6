"""Activations, arithmetic, comparisons and reductions."""

import functools
import math
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import arithmetic, movement, tensor
from lamella.formats.importing.arithmetic import activated, combined, either, negated, scaled
from lamella.formats.importing.idioms import is_near
from lamella.formats.importing.tensor import Operand, Tensor, applied, axis_of
from lamella.formats.onnx.readers.walk import Operator, reads
from lamella.graph.functions import SELU_ALPHA, SELU_SCALE
from lamella.nn import layers
from lamella.nn.layers.tensors import Function, Pairing

ACTIVATIONS = {
    "Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Softplus": "softplus", "Softsign": "softsign",
    "HardSwish": "hard_swish", "Mish": "mish", "Erf": "erf",
}  # fmt: skip
_FUNCTIONS: dict[str, Function] = {
    "Exp": "exp", "Log": "log", "Sqrt": "sqrt", "Abs": "abs", "Sin": "sin", "Cos": "cos", "Floor": "floor",
}  # fmt: skip
_PAIRINGS: dict[str, Pairing] = {
    "Add": "add", "Sum": "add", "Mean": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide",
    "Max": "maximum", "Min": "minimum", "And": "minimum", "Or": "maximum", "Equal": "equal", "Less": "less",
}  # fmt: skip
_REDUCTIONS: dict[str, movement.Reduction] = {"Mean": "mean", "Max": "max", "Min": "max"}


@reads(*ACTIVATIONS)
def _activation(op: Operator) -> Tensor:
    return activated(op.net, op.tensor(), ACTIVATIONS[op.kind])


@reads(*_FUNCTIONS)
def _function(op: Operator) -> Operand:
    if op.kind == "Sqrt" and not isinstance(op.operand(), Tensor):
        op.net.afford(op.operand().shape)
        return np.asarray(np.sqrt(op.array(0)))
    return applied(op.net, op.tensor(), layers.Elementwise(_FUNCTIONS[op.kind]))


@reads("LeakyRelu")
def _leaky_relu(op: Operator) -> Tensor:
    return activated(op.net, op.tensor(), "leaky_relu", op.get("alpha", 0.01))


@reads("Elu", "Celu")
def _elu(op: Operator) -> Tensor:
    alpha = op.get("alpha", 1.0)
    if op.kind == "Elu":
        return activated(op.net, op.tensor(), "elu", alpha)
    if alpha <= 0:
        op.only("alpha", 1.0)
    return scaled(op.net, activated(op.net, scaled(op.net, op.tensor(), 1 / alpha), "elu"), alpha)


@reads("Selu")
def _selu(op: Operator) -> Tensor:
    alpha, gamma = op.get("alpha", SELU_ALPHA), op.get("gamma", SELU_SCALE)
    if is_near(alpha, SELU_ALPHA) and is_near(gamma, SELU_SCALE):
        return activated(op.net, op.tensor(), "selu")
    return scaled(op.net, activated(op.net, op.tensor(), "elu", alpha), gamma)


@reads("Gelu")
def _gelu(op: Operator) -> Tensor:
    return activated(
        op.net, op.tensor(), "gelu_tanh" if op.only("approximate", "none", "tanh") == "tanh" else "gelu"
    )


@reads("Swish")
def _swish(op: Operator) -> Tensor:
    op.only("alpha", 1.0)
    return activated(op.net, op.tensor(), "swish")


@reads("HardSigmoid")
def _hard_sigmoid(op: Operator) -> Tensor:
    return arithmetic.clipped(
        op.net, scaled(op.net, op.tensor(), op.get("alpha", 0.2), op.get("beta", 0.5)), 0, 1
    )


@reads("ThresholdedRelu")
def _thresholded(op: Operator) -> Tensor:
    return applied(op.net, op.tensor(), layers.Nonlinearity("thresholded_relu", op.get("alpha", 1.0)))


@reads("Clip")
def _clip(op: Operator) -> Tensor:
    low, high = np.array(op.setting(1, "min", -math.inf)), np.array(op.setting(2, "max", math.inf))
    return arithmetic.clipped(op.net, op.tensor(), low.item(), high.item())


@reads("PRelu")
def _prelu(op: Operator) -> Tensor:
    x, slope = op.tensor(), op.array(1)
    if op.walk.version < 7 and slope.ndim == 1 and x.ndim > 2:  # A slope for each channel.
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return arithmetic.leaking(op.net, x, slope)


@reads("Dropout")
def _dropout(op: Operator) -> Tensor:
    op.get("seed", 0)
    if op.setting(2, "training_mode", False) or not op.get("is_test", op.walk.version > 6):
        raise ModelFileError(
            "it drops values at random even outside training. Export the model in eval mode."
        )
    return applied(op.net, op.tensor(), layers.Dropout(round(op.setting(1, "ratio", 0.5), 6)))


@reads("Neg")
def _negative(op: Operator) -> Operand:
    return either(op.net, "multiply", op.operand(), np.array(-1, np.int8))


@reads("Reciprocal")
def _reciprocal(op: Operator) -> Tensor:
    return combined(op.net, "divide", np.array(1.0), op.tensor(), frozen=True)


@reads("Not")
def _not(op: Operator) -> Operand:
    return negated(op.net, op.operand())


@reads("IsNaN")
def _is_nan(op: Operator) -> Operand:
    return negated(op.net, combined(op.net, "equal", op.tensor(), op.tensor()))


@reads(*_PAIRINGS)
def _pairing(op: Operator) -> Operand:
    operands = _operands(op)
    if op.kind == "Div" and all(map(arithmetic.is_whole, operands)):
        a, b = op.array(0), op.array(1)
        op.net.afford(np.broadcast_shapes(a.shape, b.shape))
        return np.asarray((a - np.fmod(a, b)) // b)
    result = functools.reduce(functools.partial(either, op.net, _PAIRINGS[op.kind]), operands)
    return (
        either(op.net, "divide", result, np.array(len(operands), np.float32)) if op.kind == "Mean" else result
    )


@reads("Greater", "GreaterOrEqual", "LessOrEqual")
def _comparison(op: Operator) -> Operand:
    a, b = _operands(op)
    if op.kind == "Greater":
        return either(op.net, "less", b, a)
    return negated(op.net, either(op.net, "less", *((a, b) if op.kind == "GreaterOrEqual" else (b, a))))


@reads("Mod")
def _remainder(op: Operator) -> Operand:
    a, b = op.array(0), op.array(1)
    op.net.afford(np.broadcast_shapes(a.shape, b.shape))
    return np.asarray((np.fmod if op.get("fmod", 0) else np.mod)(a, b))


@reads("Pow")
def _power(op: Operator) -> Operand:
    x, exponent, net = _operands(op)[0], op.array(1), op.net
    if not isinstance(x, Tensor):
        net.afford(np.broadcast_shapes(x.shape, exponent.shape))
        return np.asarray(np.power(x, exponent.astype(np.float64))).astype(x.dtype)
    if exponent.size != 1 or exponent.ndim > x.ndim:
        raise ModelFileError("Lamella raises values only to one fixed power.")
    return arithmetic.powered(net, x, exponent.item())


@reads("Where")
def _where(op: Operator) -> Operand:
    operands = [op.operand(at) for at in range(3)]
    if any(isinstance(x, Tensor) for x in operands):
        return arithmetic.chosen(op.net, *operands)
    op.net.afford(np.broadcast_shapes(*(x.shape for x in operands)))
    return np.where(op.array(0), op.array(1), op.array(2))


@reads("Softmax", "LogSoftmax")
def _softmax(op: Operator) -> Tensor:
    x, is_old = op.tensor(), op.walk.version < 13
    axis = axis_of(x, op.get("axis", 1 if is_old else -1))
    # Before opset 13 it ran over all the axes from this one on.
    joined = tensor.reshaped(op.net, x, (*x.shape[:axis], math.prod(x.shape[axis:]))) if is_old else x
    return tensor.reshaped(op.net, movement.softmax(op.net, joined, axis, op.kind == "LogSoftmax"), x.shape)


@reads(*(f"Reduce{kind}" for kind in (*_REDUCTIONS, "Sum", "SumSquare", "L1", "L2")))
def _reduce(op: Operator) -> Tensor:
    x, net, kind = op.tensor(), op.net, op.kind.removeprefix("Reduce")
    axes = [axis_of(x, axis) for axis in op.setting(1, "axes", [])]
    if not op.get("noop_with_empty_axes", 0) and not axes:
        axes = list(range(x.ndim))
    if x.whole and kind in ("Mean", "L2"):
        raise ModelFileError("Lamella does not round its result to whole numbers.")
    if kind in ("L1", "L2", "SumSquare"):
        x = applied(net, x, layers.Elementwise("abs" if kind == "L1" else "square"))
    sign = -1.0 if kind == "Min" else 1.0
    result = scaled(
        net, movement.reduced(net, scaled(net, x, sign), _REDUCTIONS.get(kind, "sum"), axes), sign
    )
    if kind == "L2":
        result = applied(net, result, layers.Elementwise("sqrt"))
    return result if op.get("keepdims", 1) else tensor.without(result, axes)


@reads("LpNormalization")
def _unit_length(op: Operator) -> Tensor:
    op.only("p", 2)
    return movement.unit_length(op.net, op.tensor(), [axis_of(op.tensor(), op.get("axis", -1))], 1e-36)


def _operands(op: Operator) -> list[Any]:
    """Before opset 7, the second one could be lined up with any axis of the first."""
    operands = [op.operand(at) for at in range(len(op.inputs))]
    if op.get("broadcast", 0) and (axis := op.get("axis", None)) is not None:
        a, b = operands
        operands[1] = movement.in_shape(op.net, b, (*b.shape, *[1] * (a.ndim - axis_of(a, axis) - b.ndim)))
    return operands
