"""The end of a one-class network, which scores how usual an example is."""

from lamella.graph import ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer
from lamella.nn.layers.dense import dense
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Share


class OneClass(Layer):
    """DL4J's OCNNOutputLayer without its loss: (features,) to (1,). A score below `boundary` is an anomaly.

    Args:
        hidden: The number of hidden units.
        activation: Their activation.
        nu: The share of the training examples that were to fall below the boundary.

    Parameters: weight (features, hidden), score (hidden, 1), boundary (1,).
    """

    hidden: Count
    activation: str = "sigmoid"
    nu: Share = 0.04

    def lower(self, x: Value, scope: Scope) -> Value:
        hidden = dense(x, scope, self.hidden, self.activation, False)
        scope.statistic("boundary", (1,), 0.1)
        return ops.matmul(hidden, scope.weight("score", (self.hidden, 1)))
