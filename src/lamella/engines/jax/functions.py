"""The elementwise functions in JAX. Where one has a corner, `where` settles its slope as the kernels do."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from lamella.graph.functions import SELU_ALPHA, SELU_SCALE


def _maximum(a: Array, b: Array) -> Array:
    return jnp.where(a < b, b, a)


def _minimum(a: Array, b: Array) -> Array:
    return jnp.where(b < a, b, a)


def _clamp(x: Array, low: float, high: float) -> Array:
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


UNARY: dict[str, Callable[[Array, float], Array]] = {
    "identity": lambda x, _: x,
    "relu": lambda x, _: jnp.where(x <= 0, 0, x),
    "leaky_relu": lambda x, alpha: jnp.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha: jnp.where(x > 0, x, alpha * jnp.expm1(jnp.where(x > 0, 0, x))),
    "gelu": lambda x, _: jax.nn.gelu(x, approximate=False),
    "swish": lambda x, _: jax.nn.silu(x),
    "softplus": lambda x, _: jax.nn.softplus(x),
    "sigmoid": lambda x, _: jax.nn.sigmoid(x),
    "tanh": lambda x, _: jnp.tanh(x),
    "softsign": lambda x, _: jax.nn.soft_sign(x),
    "hard_sigmoid": lambda x, _: _clamp(0.2 * x + 0.5, 0, 1),
    "hard_tanh": lambda x, _: _clamp(x, -1, 1),
    "relu6": lambda x, _: _clamp(x, 0, 6),
    "hard_sigmoid6": lambda x, _: _clamp(x + 3, 0, 6) / 6,
    "hard_swish": lambda x, _: x * (_clamp(x + 3, 0, 6) / 6),
    "gelu_tanh": lambda x, _: jax.nn.gelu(x, approximate=True),
    "selu": lambda x, _: SELU_SCALE * UNARY["elu"](x, SELU_ALPHA),
    "mish": lambda x, _: jax.nn.mish(x),
    "erf": lambda x, _: jax.lax.erf(x),
    "exp": lambda x, _: jnp.exp(x),
    "log": lambda x, _: jnp.log(x),
    "sqrt": lambda x, _: jnp.sqrt(x),
    "square": lambda x, _: x * x,
    "abs": lambda x, _: x * jnp.sign(x),
    "sin": lambda x, _: jnp.sin(x),
    "cos": lambda x, _: jnp.cos(x),
    "floor": lambda x, _: jnp.floor(x),
}

BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": jnp.add,
    "subtract": jnp.subtract,
    "multiply": jnp.multiply,
    "divide": jnp.divide,
    "maximum": _maximum,
    "minimum": _minimum,
    "less": lambda a, b: (a < b).astype(a.dtype),
    "equal": lambda a, b: (a == b).astype(a.dtype),
    "keep": lambda a, b: jnp.where(b != 0, a, 0),
    "fill": lambda a, b: jnp.where(jnp.isnan(a), b, a),
}
