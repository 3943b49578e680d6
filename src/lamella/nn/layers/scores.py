"""The head of an imported model that does not say whether its numbers are quantities or the logits of classes."""

from typing import Literal

from lamella.graph.value import Value
from lamella.nn.layers.base import Layer
from lamella.nn.layers.dense import dense
from lamella.nn.layers.heads import Head, Loss, Output
from lamella.nn.layers.tensors import log_softmax
from lamella.nn.scope import Scope
from lamella.nn.settings import Count

CrossEntropy = Literal["cross_entropy", "binary_cross_entropy"]


class Scores(Head):
    """The output of an imported model that does not say whether its numbers are quantities or logits.

    Args:
        units: It is a dense layer of this size, with the parameters weight and bias. With None it keeps its
            input.
        bias: The bias's starting value, or False for no bias.
        log: Give the logarithms of the softmax.
        trained_by: The cross-entropy that its numbers are known to be the logits for.
        weight, label_smoothing, delta, quantile, power, gamma, scale_target, keep_sign, backtest: As in
            `Output`.

    It gives (units,), or (time, units) for a sequence. It is trained by the squared error, until labels or
    `classes=` make a classifier of it.
    """

    units: Count | None = None
    bias: float | bool = 0.0
    log: bool = False
    trained_by: CrossEntropy | None = None

    @property
    def loss(self) -> Literal["mse"]:
        """Until it is a classifier."""
        return "mse"

    @property
    def activation(self) -> None:
        """It has none."""
        return None

    def lower(self, x: Value, scope: Scope) -> Value:
        x = x if self.units is None else dense(x, scope, self.units, "identity", self.bias)
        return log_softmax(x) if self.log else x

    def classifier(self, several: bool) -> Head:
        """The output layer with the same parameters that gives probabilities.

        Args:
            several: Whether an example may have several labels at once.
        """
        loss = self.trained_by or ("binary_cross_entropy" if several and not self.log else "cross_entropy")
        kept = {name: getattr(self, name) for name in (*Layer.__struct_fields__, "weight", "scale_target")}
        return Loss(loss, **kept) if self.units is None else Output(self.units, loss, bias=self.bias, **kept)
