"""The elementwise functions, as ONNX operators."""

import math

from lamella.formats.onnx.builder import Builder

_ONE_OPERATOR = {
    "identity": "Identity",
    "relu": "Relu",
    "softplus": "Softplus",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "softsign": "Softsign",
    "hard_swish": "HardSwish",
    "selu": "Selu",
    "mish": "Mish",
    "erf": "Erf",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "abs": "Abs",
    "sin": "Sin",
    "cos": "Cos",
    "floor": "Floor",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
}


def unary(build: Builder, function: str, x: str, alpha: float) -> str:
    """One of graph.functions.FUNCTIONS."""
    match function:
        case "leaky_relu" | "elu":
            return build.node("Elu" if function == "elu" else "LeakyRelu", x, alpha=float(alpha))
        case "gelu":
            spread = build.node("Erf", build.node("Div", x, build.constant(math.sqrt(2))))
            doubled = build.node("Mul", x, build.node("Add", spread, build.constant(1)))
            return build.node("Mul", doubled, build.constant(0.5))
        case "swish":
            return build.node("Mul", x, build.node("Sigmoid", x))
        case "hard_sigmoid":
            return build.node("HardSigmoid", x, alpha=0.2, beta=0.5)
        case "hard_tanh":
            return build.node("Clip", x, build.constant(-1), build.constant(1))
        case "relu6":
            return build.node("Clip", x, build.constant(0), build.constant(6))
        case "hard_sigmoid6":
            return build.node("HardSigmoid", x, alpha=1 / 6, beta=0.5)
        case "gelu_tanh":
            cubic = build.node("Mul", build.node("Pow", x, build.constant(3)), build.constant(0.044715))
            inner = build.node("Mul", build.node("Add", x, cubic), build.constant(math.sqrt(2 / math.pi)))
            doubled = build.node("Mul", x, build.node("Add", build.node("Tanh", inner), build.constant(1)))
            return build.node("Mul", doubled, build.constant(0.5))
        case "square":
            return build.node("Mul", x, x)
    return build.node(_ONE_OPERATOR[function], x)


def binary(build: Builder, function: str, a: str, b: str) -> str:
    """One of graph.value.BINARY_FUNCTIONS."""
    match function:
        case "less" | "equal":
            return build.cast(build.node(function.title(), a, b))
        case "keep":
            zero = build.constant(0)
            return build.node("Where", build.node("Equal", b, zero), zero, a)
        case "fill":
            return build.node("Where", build.node("IsNaN", a), b, a)
    return build.node(_ONE_OPERATOR[function], a, b)
