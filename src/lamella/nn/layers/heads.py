"""The layers that a network ends in, and their losses."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import msgspec

from lamella.errors import SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer
from lamella.nn.layers.dense import dense
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, NonNegative, Positive, Share

LossName = Literal[
    "cross_entropy", "binary_cross_entropy", "squared_hinge", "focal", "mse", "mae", "huber", "quantile", "poisson",
    "tweedie",
]  # fmt: skip

_FROM_LOGITS = {
    "cross_entropy": "softmax",
    "binary_cross_entropy": "sigmoid",
    "squared_hinge": "softmax",
    "focal": "softmax",
}
_SMALLEST_PROBABILITY = 1e-10
_SOFTMAX_OF_ONE = (
    'A softmax over one output is always 1. Use loss="mse" for a real target, and two outputs '
    'or loss="binary_cross_entropy" for two classes.'
)


class Head(Layer, kw_only=True):
    """A layer whose values are compared with targets. `Output` explains the settings."""

    abstract: ClassVar[bool] = True

    if TYPE_CHECKING:  # Each subclass declares these two, to give them their positions.

        @property
        def loss(self) -> LossName: ...
        @property
        def activation(self) -> str | None: ...

    weight: NonNegative = 1.0
    label_smoothing: Share = 0.0
    delta: Positive = 1.0
    quantile: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.5
    power: Annotated[float, msgspec.Meta(gt=1, lt=2)] = 1.5
    gamma: NonNegative = 2.0
    scale_target: bool | None = None
    keep_sign: bool = False
    backtest: bool = False

    def check(self) -> None:
        if self.label_smoothing and not self.loss.endswith("entropy"):
            raise SpecError(f"label_smoothing is for the two cross-entropies, not for {self.loss}.")

    @property
    def takes_probabilities(self) -> bool:
        """Whether its targets are labels or probabilities."""
        return self.loss in _FROM_LOGITS

    @property
    def picks_one(self) -> bool:
        """Whether the loss is for exactly one class of several."""
        return _FROM_LOGITS.get(self.loss) == "softmax"

    @property
    def is_for_amounts(self) -> bool:
        """Whether its targets are never below 0, and its answers always above."""
        return self.loss in ("poisson", "tweedie")

    @property
    def has_temperature(self) -> bool:
        """Whether it has trained parameters of its own that scale the logits of its probabilities."""
        usual = self.final_activation == _FROM_LOGITS.get(self.loss)
        return isinstance(self, Output) and usual and not self.frozen

    @property
    def final_activation(self) -> str:
        """The activation, which follows the loss unless it is given."""
        return self.activation or _FROM_LOGITS.get(
            self.loss, "softplus" if self.is_for_amounts else "identity"
        )

    @property
    def has_own_loss(self) -> bool:
        """Whether a subclass has replaced `errors` or `losses`."""
        return type(self).errors is not Head.errors or type(self).losses is not Head.losses

    def losses(self, output: Value, target: Value) -> tuple[Value, float]:
        """The terms whose sum, times the factor beside them, is an example's loss.

        Replace it for a custom loss on classes, and keep `loss="cross_entropy"`. Give `self.weight` as the
        factor.

        Args:
            output: The layer's values, which for classes are probabilities.
            target: The targets in the same shape, which for classes are one-hot rows.
        """
        if self.label_smoothing:
            classes = output.width if self.loss == "cross_entropy" else 2
            target = target * (1 - self.label_smoothing) + self.label_smoothing / classes
        own_errors = type(self).errors is not Head.errors
        if not self.takes_probabilities:
            # Past a sequence's end the targets are 0, where a user's loss may have no finite slope.
            errors = self.errors(compose.masked(output) if own_errors else output, target)
            return errors, self.weight / output.width
        if own_errors and type(self).losses is Head.losses:
            raise SpecError(
                f"{self.title()} defines errors, which {self.loss} does not use. For numbers, declare "
                'loss: str = "mse" in the class. For classes, define losses(output, target) instead.'
            )
        losses = self._log_losses(output, target)
        if self.loss == "focal":
            losses *= _power(1.0 - compose.mean(output * target, -1) * output.width, self.gamma)
        return losses, self.weight

    def errors(self, output: Value, target: Value) -> Value:
        """The loss of each real value. Replace it for a custom loss on numbers, and set `loss` to "mse".

        Args:
            output: The layer's values.
            target: The targets, in the same shape.
        """
        error = output - target
        if self.loss == "mse":
            return ops.unary("square", error)
        if self.loss == "quantile":
            return ops.unary("relu", error) - error * self.quantile
        if self.loss == "poisson":
            return error + target * (_log(target) - _log(output))
        if self.loss == "tweedie":
            low, high = 1 - self.power, 2 - self.power
            own = target * _power(target, low) * (1 / (low * high))
            return own + _power(output, low) * (output * (1 / high) - target * (1 / low))
        distance = ops.unary("abs", error)
        if self.loss == "huber":
            near = ops.binary("minimum", distance, self.delta)
            distance = near * (distance - near * 0.5)
        return distance

    def _log_losses(self, output: Value, target: Value) -> Value:
        # A user's own `lower` may have changed the probabilities.
        if self.final_activation == _FROM_LOGITS[self.loss] == output.attrs.get("function", output.op):
            logits = output.inputs[0]
            if self.loss in ("cross_entropy", "focal"):
                return ops.cross_entropy(logits, target)
            if self.loss == "squared_hinge":
                short, over = (
                    ops.unary("square", ops.unary("relu", 1.0 + logits * sign)) for sign in (-1, 1)
                )
                return (target * short + (1.0 - target) * over) * 0.5
            return ops.unary("softplus", logits) - logits * target
        likelihood = target * _log(output)
        if self.loss == "binary_cross_entropy":
            likelihood += (1.0 - target) * _log(1.0 - output)
        return -likelihood


def _log(probability: Value) -> Value:
    return ops.unary("log", ops.binary("maximum", probability, _SMALLEST_PROBABILITY))


def _power(x: Value, exponent: float) -> Value:
    return ops.unary("exp", _log(x) * exponent)


class Output(Head):
    """A dense layer with a loss, which a network ends in: to (units,), or to (time, units) for a sequence.

    Args:
        units: The number of classes or targets. By default the first `fit` gives it.
        loss: For classes "cross_entropy", "focal" or "squared_hinge"; for several labels
            "binary_cross_entropy"; for numbers "mse", "mae", "huber", "quantile", "poisson" or "tweedie".
        activation: By default softmax for classes, sigmoid for several labels, softplus for poisson and
            tweedie, and else identity.
        bias: The bias's starting value, or False for no bias.
        weight: How much its loss counts beside those of the network's other outputs.
        label_smoothing: For the two cross-entropies, the share of each label's probability that is spread
            evenly over the classes.
        delta: The error at which the huber loss turns from square to straight.
        quantile: The share of the targets that the quantile loss wants below the answer.
        power: The tweedie loss's power, between Poisson's 1 and the gamma distribution's 2.
        gamma: How little the focal loss cares about examples that are right already. With 0 it is the
            cross-entropy.
        scale_target: Train on standardised targets, and answer in their own units. With the identity
            activation it is on by default for tables and series, and for targets whose root mean square
            passes 30 if the input is a data frame or is preprocessed.
        keep_sign: If no target in training is negative, give no negative answer.
        backtest: Have the first `fit` test on a table's later rows whether the level, the slope and the
            seasons of its dates last, and use only those that do.

    Parameters: weight (features, units), bias (units,).

    >>> import lamella as lm
    >>> net = lm.Network([lm.Output(loss="mse")], updater=lm.Sgd(0.1))
    >>> history = net.fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], epochs=200)
    >>> round(float(net.predict([[3.0]])[0]), 2)
    7.0
    """

    units: Count | None = None
    loss: LossName = "cross_entropy"
    activation: str | None = None
    bias: float | bool = 0.0

    def check(self) -> None:
        super().check()
        if self.takes_probabilities and self.final_activation not in _FROM_LOGITS.values():
            raise SpecError(
                f"{self.loss} needs probabilities, which {self.activation} does not give. Leave out the "
                'activation, or use loss="mse" for real targets.'
            )
        if self.units == 1 and self.final_activation == "softmax":
            raise SpecError(_SOFTMAX_OF_ONE)

    def lower(self, x: Value, scope: Scope) -> Value:
        if self.units is None:
            raise SpecError("its size is not known yet. Give it units, or call fit first.")
        return dense(x, scope, self.units, self.final_activation, self.bias)


class Loss(Head):
    """A loss without weights, over the last axis of any shape, which it keeps.

    Args:
        loss: Any loss of `Output`.
        activation: By default it follows the loss, as in `Output`. With a cross-entropy and "identity", the
            input is taken to be probabilities already.
        weight, label_smoothing, delta, quantile, power, gamma, scale_target, keep_sign, backtest: As in
            `Output`.
    """

    loss: LossName = "cross_entropy"
    activation: str | None = None

    def lower(self, x: Value, scope: Scope) -> Value:
        if x.width == 1 and self.final_activation == "softmax":
            raise SpecError(_SOFTMAX_OF_ONE)
        if self.activation is None and x.op == self.final_activation == "softmax":
            raise SpecError(
                'its input has had a softmax already. Leave that out, or give it activation="identity".'
            )
        return compose.activate(self.final_activation, x)
