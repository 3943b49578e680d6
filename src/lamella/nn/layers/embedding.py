"""Layers that look up learned vectors by their codes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from lamella.errors import ShapeError, SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer, Reads
from lamella.nn.scope import Scope
from lamella.nn.settings import Count

# Codes are held in float32, which has every whole number up to here.
_MOST_CODES = 1 << 24


class Embedding(Layer):
    """A learned vector for each code, such as a word's number: (time,) to (time, units).

    Args:
        vocabulary: How many codes there are. They are the whole numbers from 0 below it.
        units: The length of a vector.
        sequences: If False, the input is a fixed number of codes (columns,), and their vectors are joined to
            (columns * units,).
        lazy: A training step changes only the vectors that its batch used. If False, it updates them all.

    Parameter: weight (vocabulary, units).

    >>> import lamella as lm
    >>> lm.Network([lm.Embedding(1000, 8)]).output([[4, 999, 17]]).shape
    (1, 3, 8)
    """

    vocabulary: Count
    units: Count
    sequences: bool = True
    lazy: bool = True

    @property
    def reads(self) -> Reads:
        return "codes"

    def lower(self, x: Value, scope: Scope) -> Value:
        vectors = ops.lookup(x, scope.weight("weight", (self.vocabulary, self.units)), self.lazy)
        if x.lengths is None:
            return ops.reshape(vectors, (vectors.size,))
        return ops.reshape(vectors, (x.shape[0], vectors.size // x.shape[0]), x.lengths)


class EmbeddingBag(Layer):
    """The sum or the mean of the learned vectors of a bag of codes: (time,) to (units,).

    Args:
        vocabulary: How many codes there are. One outside 0 to vocabulary - 1 adds nothing.
        units: The length of a vector.
        combine: "mean" divides the sum by the bag's length.
        weighted: The input is (time, 2), pairs of a code and a weight for its vector.
        activation: Applied to the result.
        bias: The bias's starting value, or False for no bias.

    A training step changes only the vectors that its batch used, and passes no gradient to the input.
    Parameters: weight (vocabulary, units), bias (units,).
    """

    needs_whole_sequences: ClassVar[bool] = True
    sequences: ClassVar[bool] = True

    vocabulary: Count
    units: Count
    combine: Literal["sum", "mean"] = "sum"
    weighted: bool = False
    activation: str = "identity"
    bias: float | bool = False

    def check(self) -> None:
        if self.vocabulary > _MOST_CODES:
            raise SpecError(f"EmbeddingBag's vocabulary is limited to {_MOST_CODES:,} codes.")

    @property
    def reads(self) -> Reads:
        return "codes"

    def lower(self, x: Value, scope: Scope) -> Value:
        if x.shape[1:] not in ([(2,)] if self.weighted else [(), (1,)]):
            wanted = "pairs of a code and a weight, (time, 2)" if self.weighted else "codes of shape (time,)"
            advice = " For pairs of a code and a weight, set weighted=True." if x.shape[1:] == (2,) else ""
            raise ShapeError(f"expected {wanted}, but got shape {x.shape}.{advice}")
        total = ops.bag(x, scope.weight("weight", (self.vocabulary, self.units), self.activation))
        if self.combine == "mean":
            total = total / (ops.binary("maximum", x.lengths, 1.0) if x.lengths else x.shape[0])
        bias = scope.bias(self.units, self.bias)
        return compose.activate(self.activation, total if bias is None else total + bias)


class EmbedCategories(Layer):
    """A learned vector, in place of one-hot encoding, for each category of a table's largest categorical columns.

    Args:
        units: The length of a vector.
        over: Columns with up to this many categories stay one-hot.
        sizes: How many categories each of the last columns has. The first `fit` on a table sets this. For
            arrays, give it yourself, and put the codes in the last columns.
        lazy: As in `Embedding`.

    It comes first in the network, and takes (features,) to (features + len(sizes) * (units - 1),). A new
    category or a missing value gives zeros.

    Parameters: vectors0 (sizes[0], units), and so on.
    """

    units: Count = 16
    over: Count = 256
    sizes: tuple[Count, ...] = ()
    lazy: bool = True

    def lower(self, x: Value, scope: Scope) -> Value:
        if (first := x.width - len(self.sizes)) < 0:
            raise ShapeError(f"expected {len(self.sizes)} columns of codes, but got shape {x.shape}.")
        if x.op == "concat" and x.inputs[-1].width == len(self.sizes):  # Engines make use of these parts.
            *parts, codes = x.inputs
        else:
            parts, codes = [compose.columns(x, 0, first)] if first else [], x
        for at, size in enumerate(self.sizes):
            table = scope.weight(f"vectors{at}", (size, self.units))
            vectors = ops.lookup(ops.take(codes, [codes.width - len(self.sizes) + at]), table, self.lazy)
            parts.append(ops.reshape(vectors, (*x.shape[:-1], self.units), x.lengths))
        return ops.concat(parts)


def as_stored(network: Mapping[str, Any]) -> dict[str, Any]:
    """A model file's network. An embedding that does not say whether it is lazy is from before any was."""
    kinds, layers = (Embedding.type_name(), EmbedCategories.type_name()), network.get("layers")
    if not isinstance(layers, list):
        return dict(network)
    layers = [{"lazy": False} | x if isinstance(x, dict) and x.get("type") in kinds else x for x in layers]
    return {**network, "layers": layers}
