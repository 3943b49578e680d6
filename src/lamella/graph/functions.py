"""The table of elementwise functions of one value."""

from typing import Literal, NamedTuple


class Function(NamedTuple):
    """`slope_from` says what the derivative is computed from; None means that it is 0 everywhere."""

    slope_from: Literal["input", "output"] | None
    alpha: float = 0.0
    activation: bool = True
    monotonic: bool = True


SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

FUNCTIONS = {
    "identity": Function("output"),
    "relu": Function("output"),
    "leaky_relu": Function("output", alpha=0.01),
    "elu": Function("output", alpha=1.0),
    "gelu": Function("input", monotonic=False),
    "swish": Function("input", monotonic=False),
    "softplus": Function("input"),
    "sigmoid": Function("output"),
    "tanh": Function("output"),
    "softsign": Function("output"),
    "hard_sigmoid": Function("output"),
    "hard_tanh": Function("output"),
    "relu6": Function("output"),
    "hard_sigmoid6": Function("output"),
    "hard_swish": Function("input", monotonic=False),
    "gelu_tanh": Function("input", monotonic=False),
    "selu": Function("output"),
    "mish": Function("input", monotonic=False),
    "erf": Function("input"),
    "exp": Function("output"),
    "log": Function("input", activation=False),
    "sqrt": Function("output", activation=False),
    "square": Function("input", activation=False, monotonic=False),
    "abs": Function("input", activation=False, monotonic=False),
    "sin": Function("input", activation=False, monotonic=False),
    "cos": Function("input", activation=False, monotonic=False),
    "floor": Function(None, activation=False),
}

ACTIVATIONS = (*(name for name, function in FUNCTIONS.items() if function.activation), "softmax")
