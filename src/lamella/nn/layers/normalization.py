"""Layers that standardise their input over the last axis's channels."""

import math

from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ArrayLayer, Layer
from lamella.nn.scope import Scope
from lamella.nn.settings import Positive, Share


class BatchNorm(ArrayLayer):
    """Batch normalisation: standardise each channel over the batch. It keeps the shape, (..., channels).

    Args:
        decay: How much of the running mean and variance each training step keeps.
        eps: Added to the variance before its root is taken.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        fixed: Its parameters and statistics are constants. The layer is frozen, and no `unfreeze` thaws it.

    Training uses the batch's mean and biased variance. The running ones are used otherwise, when the layer is
    frozen, and for a batch of one value.

    Parameters gamma and beta, and statistics mean and variance: all (channels,).
    """

    decay: Share = 0.9
    eps: Positive = 1e-5
    activation: str = "identity"

    def lower(self, x: Value, scope: Scope) -> Value:
        shape = (x.width,)
        gamma, beta = scope.parameter("gamma", shape, 1.0), scope.parameter("beta", shape, 0.0)
        mean, variance = scope.statistic("mean", shape, 0.0), scope.statistic("variance", shape, 1.0)
        if scope.training and not scope.frozen:
            running = mean, variance
            count, mean, variance = _batch_moments(x)
            # One value has no spread to speak of, so such a batch uses the running values and leaves them be.
            informative = ops.binary("less", 1.0, count)
            for statistic, measured in zip(running, (mean, variance), strict=True):
                scope.update(statistic, statistic + (measured - statistic) * (informative * (1 - self.decay)))
            mean = mean * informative + running[0] * (1.0 - informative)
            variance = variance * informative + running[1] * (1.0 - informative)
        scale = gamma / ops.unary("sqrt", variance + self.eps)
        return compose.activate(self.activation, ops.affine(x, mean, scale, beta))


def _batch_moments(x: Value) -> tuple[Value, Value, Value]:
    """How many values a channel has in the batch, and their mean and variance."""
    if x.lengths is None:
        count = ops.batch_rows() * (x.size // x.width)
        mean = ops.batch_sum(x, keep=1) / count
        return count, mean, ops.batch_squares(x, mean) / count
    count = ops.batch_sum(x.lengths) * math.prod(x.shape[1:-1])
    mean = ops.batch_sum(compose.masked(x), keep=1) / count
    return count, mean, ops.batch_sum(ops.unary("square", compose.masked(x - mean)), keep=1) / count


class LayerNorm(Layer):
    """Layer normalisation: standardise each example, step or pixel over the last axis.

    Args:
        eps: Added to the variance before its root is taken.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".

    It keeps the shape, (..., channels). Parameters: gamma and beta, both (channels,).
    """

    eps: Positive = 1e-5
    activation: str = "identity"

    def lower(self, x: Value, scope: Scope) -> Value:
        gamma, beta = scope.parameter("gamma", (x.width,), 1.0), scope.parameter("beta", (x.width,), 0.0)
        return compose.activate(self.activation, ops.layer_norm(x, gamma, beta, self.eps))
