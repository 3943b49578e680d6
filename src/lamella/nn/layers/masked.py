"""An LSTM that finds its padding by value, as under DL4J's MaskZeroLayer."""

import numpy as np

from lamella.errors import SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.pooling import GlobalMaxPool
from lamella.nn.layers.recurrent import LSTM
from lamella.nn.scope import Scope

# Far below anything that the state adds to a gate.
_SHUT = -1e6


class MaskedLSTM(LSTM):
    """An `LSTM` that finds its padding by value, as under DL4J's MaskZeroLayer.

    Args:
        units: The size of the state, and so of the output.
        sequences: Give the output of every step, and not only that of the last.
        activation: The activation of the candidate, and of the cell on its way out.
        gate_activation: The activation of the gates.
        peepholes: Let the input, forget and output gates see the cell, as DL4J's GravesLSTM does.
        forget_bias: The starting value of the forget gate's bias.
        mask_value: A step is padding if all of its features have this value.

    (time, features) to (units,), or to (time, units). A step of padding gives zeros and clears the state, and
    the last step is the last that is not padding. The gates must be sigmoid or hard_sigmoid. The parameters
    are an LSTM's.
    """

    mask_value: float = 0.0

    def check(self) -> None:
        if self.gate_activation not in ("sigmoid", "hard_sigmoid"):
            raise SpecError(f"MaskedLSTM needs sigmoid or hard_sigmoid gates, not {self.gate_activation}.")

    def _gated(self, x: Value, projected: Value) -> Value:
        """Shutting the three gates clears the cell and the output."""
        kept = self._kept(x)
        return ops.binary("keep", projected, kept) + (1.0 - kept) * np.repeat([_SHUT] * 3 + [0.0], self.units)

    def _last(self, x: Value, scope: Scope, reverse: bool) -> Value | float:
        place = ops.step_index(x)
        if reverse:
            lengths = compose.lengths_of(x)
            return lengths - GlobalMaxPool().lower(self._kept(x) * (lengths - place), scope)
        return GlobalMaxPool().lower(self._kept(x) * place, scope)

    def _kept(self, x: Value) -> Value:
        """Of shape (time, 1): 1 at the steps that count, and else 0."""
        differing = ops.sum_(1.0 - ops.binary("equal", x, self.mask_value), -1)
        return ops.reshape(ops.binary("less", 0.0, differing), differing.shape, x.lengths)
