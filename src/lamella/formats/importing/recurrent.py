"""Recurrent layers, from weights with their gates in any order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import tensor
from lamella.formats.importing.builder import Array, Builder
from lamella.formats.importing.tensor import Tensor
from lamella.nn import layers
from lamella.nn.layers.recurrent import Recurrent

# By its gates in Lamella's order: input, forget, output, candidate; reset, update (z), candidate.
_KINDS: dict[str, type[Recurrent]] = {"ifoc": layers.LSTM, "rzc": layers.GRU, "c": layers.SimpleRnn}


@dataclass(frozen=True)
class Cell:
    """One direction of a recurrent layer.

    gates: their letters, in the order of the arrays' last axis.
    weight, recurrent: (features, gates * units) and (units, gates * units).
    biases: (2, gates * units): what is added to the input's product, and to the state's.
    peepholes: an LSTM's, (3 * units,), for the input, forget and output gates.
    resets_first: a GRU applies its reset gate to the state before the product, not after.
    """

    gates: str
    weight: Array
    recurrent: Array
    biases: Array
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    peepholes: Array | None = None
    resets_first: bool = False

    def layer(self, sequences: bool) -> tuple[Recurrent, dict[str, Array]]:
        """The layer and its parameters."""
        ours = next(gates for gates in _KINDS if set(gates) == set(self.gates))
        units = len(self.recurrent)
        width = len(ours) * units
        shapes = (self.weight.shape[1:], self.recurrent.shape[1:], self.biases.shape)
        if shapes != ((width,), (width,), (2, width)):
            raise ModelFileError(f"its weights do not have the shapes of {units} units.")
        order = np.arange(width).reshape(-1, units)[[self.gates.index(gate) for gate in ours]].ravel()
        outer, inner = self.biases[:, order]
        params = {
            "weight": self.weight[:, order],
            "recurrent": self.recurrent[:, order],
            "bias": outer + inner,
        }
        settings: dict[str, Any] = {} if ours == "c" else {"gate_activation": self.gate_activation}
        kind = _KINDS[ours]
        if self.resets_first:
            kind = layers.ClassicGRU
            params["recurrent"], params["candidate"] = np.split(params["recurrent"], [2 * units], axis=1)
        elif ours == "rzc":
            params["bias"][-units:], params["candidate_bias"] = outer[-units:], inner[-units:]
        if self.peepholes is not None:
            settings["peepholes"], params["peepholes"] = True, self.peepholes
        return kind(units, sequences, self.activation, **settings), params


def run(
    net: Builder, x: Tensor, cell: Cell, sequences: bool, backward: Cell | None = None, mode: Any = "concat"
) -> Tensor:
    """(batch, time, features) to (batch, time, units) or (batch, units). With a `backward` cell it runs both ways."""
    if x.ndim != 3:
        raise ModelFileError(f"it needs sequences, but is given shape {x.shape}.")
    node = tensor.held_as(net, x, [1, 2])
    layer: layers.Layer
    layer, params = cell.layer(sequences)
    if backward is not None:
        other, back = backward.layer(sequences)
        if other != layer:
            raise ModelFileError("its two directions differ in more than their weights.")
        layer = layers.Bidirectional(other, mode)
        params = {
            f"{way}.{name}": array
            for way, own in (("forward", params), ("backward", back))
            for name, array in own.items()
        }
    return tensor.view(net.append(layer, node, **params), x.rows)
