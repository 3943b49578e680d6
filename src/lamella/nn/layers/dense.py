"""Fully connected layers."""

from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer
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
