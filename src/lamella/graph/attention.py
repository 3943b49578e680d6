"""The ops of attention. Shapes leave out the batch."""

import math

import numpy as np
from numpy.typing import NDArray

from lamella.errors import ShapeError, SpecError
from lamella.graph.value import Value


def attention(
    query: Value,
    key: Value,
    value: Value,
    heads: int,
    *,
    scale: float | None = None,
    causal: bool = False,
    rate: float = 0.0,
    random_key: int = 0,
) -> Value:
    """softmax(query @ key.T * scale) @ value for each head, without ever holding all the scores.

    Args:
        query: A sequence (time, heads * size).
        key: A sequence (steps, heads * size). Steps past its length get no weight.
        value: A sequence (steps, heads * value size), as long as `key`.
        heads: How many equal parts the last axes have.
        scale: Positive; by default 1 / sqrt(size).
        causal: Whether step t sees only the keys up to t.
        rate: The share of the weights to drop out.
        random_key: The key for that dropout.

    It gives (time, heads * value size), with zeros past the query's length.
    """
    parts = query, key, value
    shapes = ", ".join(str(x.shape) for x in parts)
    if query.lengths is None or key.lengths is None or any(len(x.shape) != 2 or not x.batched for x in parts):
        raise ShapeError(f"expected three sequences of shape (time, features), but got {shapes}.")
    if heads < 1 or query.width % heads or value.width % heads:
        raise ShapeError(f"widths of {query.width} and {value.width} cannot be cut into {heads} heads.")
    if query.width != key.width or key.shape[0] != value.shape[0]:
        raise ShapeError(f"keys need the queries' width and the values' steps, but the shapes are {shapes}.")
    if scale is None:
        scale = (query.width // heads) ** -0.5
    if not 0 < scale < math.inf:
        raise SpecError(f"the scale of attention must be positive, not {scale}.")
    attrs = {"heads": heads, "scale": scale, "causal": causal, "rate": rate, "key": random_key}
    inputs = (*parts, query.lengths, key.lengths)
    return Value("attention", inputs, (query.shape[0], value.width), attrs, lengths=query.lengths)


def sinusoids(x: Value) -> Value:
    """Position encodings: `sin(t / 10000 ** (2 * i / features))` in column 2i of step t, and its cosine in the next.

    Args:
        x: A value (time, features), whose shape the result has.
    """
    if len(x.shape) != 2:
        raise ShapeError(f"expected a sequence of shape (time, features), but got shape {x.shape}.")
    return Value("sinusoids", (x,), x.shape, batched=False)


def waves(width: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The frequency and the phase of each column of `sinusoids`."""
    pair, is_cosine = np.divmod(np.arange(width), 2)
    return 10_000.0 ** (-2 * pair / width), is_cosine * (math.pi / 2)


def sinusoid_table(steps: int, width: int) -> NDArray[np.float64]:
    """What `sinusoids` gives. In float32, the angles of late steps would lose their last digits."""
    frequencies, phases = waves(width)
    return np.sin(np.arange(steps)[:, None] * frequencies + phases)
