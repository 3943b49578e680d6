"""Recurrent layers. Each sequence stops at its own length."""

from typing import ClassVar, Literal

import numpy as np

from lamella.errors import SpecError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.initializers import Fans
from lamella.nn.layers.base import SequenceLayer
from lamella.nn.scope import Scope
from lamella.nn.settings import Count


class Recurrent(SequenceLayer):
    """(time, features) to the last step's (units,), or with `sequences=True` to (time, units).

    Parameters: weight (features, gates * units), recurrent (units, gates * units), bias (gates * units,).
    """

    abstract: ClassVar[bool] = True
    needs_whole_sequences: ClassVar[bool] = False
    cell: ClassVar[ops.Cell]

    units: Count
    sequences: bool = False
    activation: str = "tanh"

    def lower(self, x: Value, scope: Scope, reverse: bool = False) -> Value:
        """As `Layer.lower`.

        Args:
            x: The input. Its shape is one example's, without the batch.
            scope: Where parameters, random keys and state come from.
            reverse: Run from the last step to the first.
        """
        lengths = compose.lengths_of(x)
        if len(x.shape) == 1:
            x = ops.reshape(x, (x.size, 1), lengths)
        width = ops.GATES[self.cell] * self.units
        fans = Fans(self.units, x.width + self.units)
        weight = scope.weight("weight", (x.width, width), fans=fans)
        recurrent = scope.weight("recurrent", (self.units, width), fans=fans)
        projected = ops.matmul(x, weight, scope.parameter("bias", (width,), self._bias_start()))
        run = ops.recurrent(
            self.cell,
            self._gated(x, projected),
            recurrent,
            scope.starting_state(self.units * (1 + (self.cell == "lstm"))),
            extra=self._extra(scope),
            activation=self.activation,
            gate_activation=getattr(self, "gate_activation", "sigmoid"),
            reverse=reverse,
        )
        scope.carry(ops.final_state(run))
        return run if self.sequences else compose.step_at(run, self._last(x, scope, reverse))

    def _gated(self, x: Value, projected: Value) -> Value:
        return projected

    def _last(self, x: Value, scope: Scope, reverse: bool) -> Value | float:
        return 0.0 if reverse else compose.lengths_of(x) - 1.0

    def _bias_start(self) -> list[float]:
        return [0.0]

    def _extra(self, scope: Scope) -> Value | None:
        return None


class SimpleRnn(Recurrent):
    """A plain recurrent layer: (time, features) to the last step's (units,), or to (time, units).

    Args:
        units: The size of the state, and so of the output.
        sequences: Give the output of every step, and not only that of the last.
        activation: Applied at each step: `h = activation(x @ weight + h @ recurrent + bias)`.

    Parameters: weight (features, units), recurrent (units, units), bias (units,).
    """

    cell: ClassVar[ops.Cell] = "simple"


class GRU(Recurrent):
    """A gated recurrent unit: (time, features) to the last step's (units,), or to (time, units).

    Args:
        units: The size of the state, and so of the output.
        sequences: Give the output of every step, and not only that of the last.
        activation: The activation of the candidate.
        gate_activation: The activation of the gates.

    The gates are in the order reset, update, candidate. The reset gate multiplies
    `h @ recurrent + candidate_bias`.

    Parameters: weight (features, 3 * units), recurrent (units, 3 * units), bias (3 * units,), candidate_bias
    (units,).
    """

    cell: ClassVar[ops.Cell] = "gru"

    gate_activation: str = "sigmoid"

    def _extra(self, scope: Scope) -> Value | None:
        return scope.parameter("candidate_bias", (self.units,), 0.0)


class LSTM(Recurrent):
    """Long short-term memory: (time, features) to the last step's (units,), or to (time, units).

    Args:
        units: The size of the state, and so of the output.
        sequences: Give the output of every step, and not only that of the last.
        activation: The activation of the candidate, and of the cell on its way out.
        gate_activation: The activation of the gates.
        peepholes: Let the input, forget and output gates see the cell, as DL4J's GravesLSTM does.
        forget_bias: The starting value of the forget gate's bias.

    The gates are in the order input, forget, output, candidate. Each sequence stops at its own length.

    Parameters: weight (features, 4 * units), recurrent (units, 4 * units), bias (4 * units,) and, if asked
    for, peepholes (3 * units,).

    >>> import numpy as np
    >>> import lamella as lm
    >>> sequences = [np.ones((5, 3)), np.ones((9, 3))]
    >>> lm.Network([lm.LSTM(8)]).output(sequences).shape
    (2, 8)
    """

    cell: ClassVar[ops.Cell] = "lstm"

    gate_activation: str = "sigmoid"
    peepholes: bool = False
    forget_bias: float = 1.0

    def _bias_start(self) -> list[float]:
        return list(np.repeat([0.0, self.forget_bias, 0.0, 0.0], self.units))

    def _extra(self, scope: Scope) -> Value | None:
        fans = Fans(self.units, 2 * self.units)
        return scope.weight("peepholes", (3 * self.units,), fans=fans) if self.peepholes else None


class Bidirectional(SequenceLayer):
    """Run a recurrent layer both ways and join the results: (time, features) to the shape that it gives.

    Args:
        layer: A `SimpleRnn`, `GRU` or `LSTM`. Set `name`, `updater` and the like on this layer, not on that
            one.
        mode: How the two are joined: "concat", which doubles the last axis and has forward first; "add",
            "multiply" or "average".

    Parameters: those of `layer`, under `forward.` and `backward.`.
    """

    layer: Recurrent
    mode: Literal["concat", "add", "multiply", "average"] = "concat"

    def check(self) -> None:
        for setting in SequenceLayer.__struct_fields__:
            if (own := getattr(self.layer, setting)) is not None and own is not False:
                raise SpecError(f"Set {setting} on Bidirectional itself, not on the layer inside it.")

    def lower(self, x: Value, scope: Scope) -> Value:
        forward = self.layer.lower(x, scope.within("forward"))
        backward = self.layer.lower(x, scope.within("backward"), reverse=True)
        if self.mode == "concat":
            return ops.concat([forward, backward])
        if self.mode == "average":
            return (forward + backward) * 0.5
        return ops.binary(self.mode, forward, backward)


class LastStep(SequenceLayer):
    """Each sequence's own last step: (time, features) to (features,)."""

    needs_whole_sequences: ClassVar[bool] = False

    def lower(self, x: Value, scope: Scope) -> Value:
        return compose.step_at(x, compose.lengths_of(x) - 1.0)
