"""Common computations that need no op of their own."""

import math
from collections.abc import Sequence

import numpy as np

from lamella.errors import ShapeError
from lamella.graph import ops
from lamella.graph.value import Value


def activate(name: str, x: Value, alpha: float | None = None) -> Value:
    """Apply an activation.

    Args:
        name: Any activation, softmax too.
        x: Any value.
        alpha: The factor on the negative side of "leaky_relu" and "elu".
    """
    return ops.softmax(x) if name == "softmax" else ops.unary(name, x, alpha)


def clip(x: Value, low: float, high: float) -> Value:
    """Hold values between two bounds.

    Args:
        x: Any value.
        low, high: The bounds.
    """
    return ops.binary("minimum", ops.binary("maximum", x, low), high)


def mean(x: Value, axis: int) -> Value:
    """Average along an axis, which becomes 1.

    Args:
        x: Any value. Along time, a sequence's padding would count too.
        axis: The axis, without the batch. A negative one counts from the end.
    """
    return ops.sum_(x, axis) * (1 / x.shape[axis])


def columns(x: Value, start: int, stop: int) -> Value:
    """A slice of the last axis.

    Args:
        x: Any value.
        start, stop: The first position, from 0, and the one after the last.
    """
    return ops.pad(x, [(0, 0)] * (len(x.shape) - 1) + [(-start, stop - x.width)])


def one_hot(codes: Value, count: int) -> Value:
    """One-hot rows, of shape (..., count).

    Args:
        codes: Whole numbers of shape (..., 1).
        count: How many codes there are.
    """
    return ops.binary("equal", codes, np.arange(count))


def normal(shape: Sequence[int], keys: tuple[int, int]) -> Value:
    """Standard normal draws, by the Box-Muller transform.

    Args:
        shape: One example's shape.
        keys: Two different keys from `Scope.random_key`.
    """
    radius, angle = (ops.uniform(tuple(shape), key) for key in keys)
    return ops.unary("sqrt", ops.unary("log", 1.0 - radius) * -2.0) * ops.unary("cos", angle * math.tau)


def masked_softmax(x: Value, mask: Value) -> Value:
    """Probabilities over some places of the last axis, and zeros in the others.

    Args:
        x: The logits.
        mask: 0 at the places to leave out. It broadcasts to `x`.
    """
    return ops.binary("keep", ops.softmax(x + ops.binary("equal", mask, 0.0) * -1e30), mask)


def unfused(attention: Value) -> Value:
    """Attention as the general ops that define it, which hold all of its scores at once.

    Args:
        attention: What `ops.attention` gave.
    """
    query, key, value, query_lengths, key_lengths = attention.inputs
    attrs = attention.attrs

    def by_head(x: Value, axes: Sequence[int]) -> Value:
        return ops.permute(ops.reshape(x, (x.shape[0], attrs["heads"], x.width // attrs["heads"])), axes)

    times, key_times = ops.step_index(query), ops.reshape(ops.step_index(key), key.shape[:1])
    seen = ops.binary("less", key_times, key_lengths)
    if attrs["causal"]:
        seen = seen * ops.binary("less", key_times, times + 0.5)
    scores = ops.product(by_head(query * attrs["scale"], (1, 0, 2)), by_head(key, (1, 2, 0)))
    weights = masked_softmax(scores, seen)
    if attrs["rate"]:
        weights = ops.dropout(weights, attrs["rate"], attrs["key"])
    mixed = ops.permute(ops.product(weights, by_head(value, (1, 0, 2))), (1, 0, 2))
    return ops.binary(
        "keep",
        ops.reshape(mixed, attention.shape, attention.lengths),
        ops.binary("less", times, query_lengths),
    )


def lengths_of(x: Value) -> Value:
    """Each sequence's number of steps, of shape (1,).

    Args:
        x: A sequence. Any other value is a `ShapeError`.
    """
    if x.lengths is None:
        raise ShapeError(
            f"expected a sequence of shape (time, features), but got shape {x.shape}. "
            "A recurrent layer passes a sequence on only with sequences=True."
        )
    return x.lengths


def valid_steps(x: Value) -> Value:
    """1 at the steps that a sequence has and 0 past its end, of shape (time, 1, ...).

    Args:
        x: A sequence.
    """
    return ops.binary("less", ops.step_index(x), lengths_of(x))


def masked(x: Value) -> Value:
    """A sequence with zeros past its end, where it otherwise holds arbitrary numbers.

    Args:
        x: A sequence. Any other value is given back as it is.
    """
    return x if x.lengths is None else ops.binary("keep", x, valid_steps(x))


def step_at(x: Value, index: Value | float) -> Value:
    """One step of a sequence, of shape (features,).

    Args:
        x: A sequence (time, features).
        index: The step, from 0: a number, or a value (1,) with one for each example.
    """
    chosen = ops.binary("keep", x, ops.binary("equal", ops.step_index(x), index))
    return ops.reshape(ops.sum_(chosen, 0), x.shape[1:])
