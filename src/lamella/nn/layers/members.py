"""The two halves of a user's own output layer. An ensemble takes its members' mean between them."""

import copy
from collections.abc import Sequence

import msgspec

from lamella.graph.value import Value
from lamella.nn.layers.base import Layer, Reads
from lamella.nn.layers.heads import Head, Loss
from lamella.nn.scope import Scope


class MemberAnswer(Layer):
    """What an output layer computes, in that layer's shape, with its parameters and without its loss.

    Args:
        head: That layer.
    """

    head: Head

    @property
    def reads(self) -> Reads:
        return self.head.reads

    @property
    def looks_ahead(self) -> bool:
        return self.head.looks_ahead

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        return self.head.connect(inputs, scope)


class MemberLoss(Loss, kw_only=True):
    """The loss of an output layer, on answers that are already computed. It keeps their shape.

    Args:
        head: That layer.
        loss, activation, weight, label_smoothing, delta, quantile, power, gamma, scale_target, keep_sign,
            backtest: As in `Loss`.
    """

    head: Head

    def losses(self, output: Value, target: Value) -> tuple[Value, float]:
        head = copy.copy(self.head)
        if head.takes_probabilities:  # A mean has no logits. `replace` would refuse this activation.
            msgspec.structs.force_setattr(head, "activation", "identity")
        return head.losses(output, target)
