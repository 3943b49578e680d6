"""The gated recurrent unit as it was first published, which old Keras models have."""

from typing import ClassVar

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.recurrent import Recurrent
from lamella.nn.scope import Scope

_MOST_STEPS = 1024


class ClassicGRU(Recurrent):
    """A GRU whose reset gate multiplies the state before the recurrent product, as Keras's `reset_after=False`.

    Args:
        units: The size of the state, and so of the output.
        sequences: Give the output of every step, and not only that of the last.
        activation: The activation of the candidate.
        gate_activation: The activation of the gates.

    (time, features) to (units,), or to (time, units). It is unrolled, so it needs a fixed number of steps, up
    to 1,024, and is slower than `GRU`.

    Parameters: weight (features, 3 * units) and bias (3 * units,) as in `GRU`, recurrent (units, 2 * units)
    for the reset and update gates, candidate (units, units).
    """

    cell: ClassVar[ops.Cell] = "gru"

    gate_activation: str = "sigmoid"

    def lower(self, x: Value, scope: Scope, reverse: bool = False) -> Value:
        """As `Layer.lower`.

        Args:
            x: The input. Its shape is one example's, without the batch.
            scope: Where parameters, random keys and state come from.
            reverse: Run from the last step to the first.
        """
        lengths, units = compose.lengths_of(x), self.units
        if len(x.shape) != 2 or x.shape[0] > _MOST_STEPS:
            raise ShapeError(
                f"expected (time, features) with up to {_MOST_STEPS:,} steps, but got {x.shape}."
            )
        scope.ledger.fixed_steps = True
        bias = scope.parameter("bias", (3 * units,), 0.0)
        projected = ops.matmul(x, scope.weight("weight", (x.width, 3 * units)), bias)
        gating, proposing = (
            scope.weight("recurrent", (units, 2 * units)),
            scope.weight("candidate", (units, units)),
        )
        steps = list(enumerate(_pieces(ops.reshape(projected, (projected.size,)), x.shape[0])))
        state, states = ops.filled((units,), 0.0), {}
        for time, step in reversed(steps) if reverse else steps:
            summed = compose.columns(step, 0, 2 * units) + ops.matmul(state, gating)
            reset, update = _pieces(ops.unary(self.gate_activation, summed), 2)
            summed = compose.columns(step, 2 * units, 3 * units) + ops.matmul(reset * state, proposing)
            change = (1.0 - update) * (ops.unary(self.activation, summed) - state)
            state = states[time] = state + ops.binary("keep", change, ops.binary("less", time, lengths))
        if not self.sequences:
            return state
        return ops.reshape(ops.concat([states[time] for time, _ in steps]), (len(steps), units), lengths)


def _pieces(x: Value, count: int) -> list[Value]:
    """Equal parts of a row. They are cut by halves, since each cut's gradient is as large as what it cuts."""
    if count == 1:
        return [x]
    middle = x.width // count * (count // 2)
    front, back = compose.columns(x, 0, middle), compose.columns(x, middle, x.width)
    return _pieces(front, count // 2) + _pieces(back, count - count // 2)
