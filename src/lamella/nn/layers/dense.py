"""Fully connected layers."""

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer, Reads
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, NonNegative


def dense(x: Value, scope: Scope, units: int, activation: str, bias: float | bool) -> Value:
    """activation(x @ weight + bias), step by step for a sequence; an image is flattened first."""
    if x.lengths is None:
        x = ops.reshape(x, (x.size,))
    weight = scope.weight("weight", (x.width, units), activation)
    return compose.activate(activation, ops.matmul(x, weight, scope.bias(units, bias)))


class Dense(Layer):
    """(features,) or an image to (units,); (time, features) to (time, units).

    Parameters: weight (in, units), bias (units,). `bias` is the bias's starting value, or False for none.
    """

    units: Count
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        return dense(x, scope, self.units, self.activation, self.bias)


class Embedding(Layer):
    """A learned vector for each whole number from 0 below `vocabulary`. Parameter: weight (vocabulary, units).

    A sequence of codes (time,) becomes (time, units). With `sequences=False` the input is a fixed number of
    codes (columns,), and their vectors are joined to (columns * units,).
    """

    vocabulary: Count
    units: Count
    sequences: bool = True

    @property
    def reads(self) -> Reads:
        return "codes"

    def lower(self, x: Value, scope: Scope) -> Value:
        vectors = ops.lookup(x, scope.weight("weight", (self.vocabulary, self.units)))
        if x.lengths is None:
            return ops.reshape(vectors, (vectors.size,))
        return ops.reshape(vectors, (x.shape[0], vectors.size // x.shape[0]), x.lengths)


class EmbedCategories(Layer):
    """A learned vector for each category of a table's columns that have more than `over` categories.

    Args:
        units: The length of a vector.
        over: Columns with fewer categories stay one-hot.
        sizes: How many categories each of the last columns has. A first `fit` on a table sets this.

    It comes first, and takes (features,) to (features + len(sizes) * (units - 1),). A new category or a gap gives
    zeros. Parameters: vectors0 (sizes[0], units), and so on.
    """

    units: Count = 16
    over: Count = 256
    sizes: tuple[Count, ...] = ()

    def lower(self, x: Value, scope: Scope) -> Value:
        if (first := x.width - len(self.sizes)) < 0:
            raise ShapeError(f"expected {len(self.sizes)} columns of codes, but got shape {x.shape}.")
        if x.op == "concat" and x.inputs[-1].width == len(self.sizes):  # Engines make use of these parts.
            *parts, codes = x.inputs
        else:
            parts, codes = [compose.columns(x, 0, first)] if first else [], x
        for at, size in enumerate(self.sizes):
            table = scope.weight(f"vectors{at}", (size, self.units))
            vectors = ops.lookup(ops.take(codes, [codes.width - len(self.sizes) + at]), table)
            parts.append(ops.reshape(vectors, (*x.shape[:-1], self.units), x.lengths))
        return ops.concat(parts)


class Variational(Layer):
    """The latent layer of a variational autoencoder: (features,) to (units,).

    In training it draws from a normal distribution whose mean and log variance are dense functions of the
    input, and adds `beta` times the Kullback-Leibler divergence from the standard normal to the loss.
    Otherwise it gives the mean. Parameters: mean.weight, mean.bias, log_variance.weight, log_variance.bias.
    """

    units: Count
    beta: NonNegative = 1.0

    def lower(self, x: Value, scope: Scope) -> Value:
        mean, log_variance = (
            dense(x, scope.within(part), self.units, "identity", 0.0) for part in ("mean", "log_variance")
        )
        divergence = ops.unary("square", mean) + ops.unary("exp", log_variance) - log_variance - 1.0
        scope.add_loss(divergence * (self.beta / 2))
        if not scope.training:
            return mean
        noise = compose.normal(mean.shape, (scope.random_key("radius"), scope.random_key("angle")))
        return mean + ops.unary("exp", log_variance * 0.5) * noise
