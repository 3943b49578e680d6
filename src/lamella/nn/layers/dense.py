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
    """A fully connected layer: `activation(x @ weight + bias)`.

    Args:
        units: The number of outputs.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    (features,) becomes (units,). An image is flattened first. A sequence is transformed one step at a time,
    from (time, features) to (time, units).

    Parameters: weight (features, units), bias (units,).

    >>> import lamella as lm
    >>> net = lm.Network([lm.Dense(16)], input_shape=4)
    >>> net.params["0.weight"].shape
    (4, 16)
    """

    units: Count
    activation: str = "relu"
    bias: float | bool = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        return dense(x, scope, self.units, self.activation, self.bias)


class Variational(Layer):
    """The latent layer of a variational autoencoder (VAE): (features,) to (units,).

    Args:
        units: The number of latent values.
        beta: The factor on the Kullback-Leibler divergence from the standard normal, which is added to the
            loss.

    In training it draws from a normal distribution whose mean and log variance are dense functions of the
    input. Otherwise it gives the mean.

    Parameters: mean.weight, mean.bias, log_variance.weight, log_variance.bias.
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
