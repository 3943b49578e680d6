"""ONNX's own recurrent operators."""

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, recurrent, tensor
from lamella.formats.importing.idioms import is_near
from lamella.formats.importing.recurrent import Cell
from lamella.formats.importing.tensor import Operand, Tensor
from lamella.formats.onnx.readers.walk import Missing, Operator, Result, reads

# Each operator's gates in its own order, and its usual activations: the gates', and then the others.
_KINDS = {
    "RNN": ("c", ["Tanh"]),
    "GRU": ("zrc", ["Sigmoid", "Tanh"]),
    "LSTM": ("iofc", ["Sigmoid", "Tanh", "Tanh"]),
}
CELL_STATE = Missing("an LSTM's cell state")


@reads(*_KINDS)
def _recurrent(op: Operator) -> tuple[Result, ...]:
    x, net = op.tensor(), op.net
    op.only("input_forget", 0)
    op.get("output_sequence", 0)
    time_first, direction = (
        not op.only("layout", 0, 1),
        op.only("direction", "forward", "reverse", "bidirectional"),
    )
    x = tensor.moved(x, 0, 1) if time_first else x
    rows, steps, _ = x.shape
    if op.given(4) and (op.array(4) != steps).any():
        raise ModelFileError("Lamella cannot run it with sequence_lens.")
    check_zeros([op.operand(at) for at in (5, 6) if op.given(at)])
    cells = _cells(op, 1 + (direction == "bidirectional"))
    units, backwards = len(cells[0].recurrent), range(steps)[::-1]
    if direction == "reverse":
        x = movement.selected(net, x, 1, backwards)
    run = recurrent.run(net, x, cells[0], op.is_wanted(0), *cells[1:])
    if not op.is_wanted(0):
        last = tensor.reshaped(net, run, (rows, len(cells), units))
        return CELL_STATE, tensor.moved(last, 1, 0) if time_first else last, CELL_STATE
    every = tensor.reshaped(net, run, (rows, steps, len(cells), units))
    ends = [
        movement.selected(net, movement.selected(net, every, 1, [step]), 2, [way])
        for way, step in enumerate([steps - 1, 0][: len(cells)])
    ]
    last = tensor.reshaped(net, movement.joined(net, ends, 2), (rows, len(cells), units))
    if direction == "reverse":
        every = movement.selected(net, every, 1, backwards)
    return (
        (tensor.moved(every, 0, 2), tensor.moved(last, 1, 0), CELL_STATE)
        if time_first
        else (every, last, CELL_STATE)
    )


def check_zeros(states: list[Operand]) -> None:
    """Refuse a starting state, unless it is the usual one."""
    if any(isinstance(state, Tensor) or state.any() for state in states):
        raise ModelFileError("it starts from a given state, and Lamella's recurrent layers start from zeros.")


def _cells(op: Operator, count: int) -> list[Cell]:
    gates, usual = _KINDS[op.kind]
    weight, inner, peepholes = op.array(1), op.array(2), op.optional(7)
    op.only("hidden_size", inner.shape[2])
    biases = op.array(3) if op.given(3) else np.zeros((count, 2 * weight.shape[1]), np.float32)
    names = np.reshape(_activations(op, usual * count), (-1, len(usual))).tolist()
    if len(weight) != count or any(len(set(own[1:])) > 1 for own in names):
        raise ModelFileError(
            "its weights do not fit its direction, or its cell and output have different activations."
        )
    resets_first = op.kind == "GRU" and not op.get("linear_before_reset", 0)
    return [
        Cell(
            gates, weight[way].T, inner[way].T, biases[way].reshape(2, -1), names[way][-1], names[way][0],
            None if peepholes is None else peepholes[way].reshape(3, -1)[[0, 2, 1]].ravel(), resets_first,
        )
        for way in range(count)
    ]  # fmt: skip


def _activations(op: Operator, usual: list[str]) -> list[str]:
    alphas, betas, names = op.get("activation_alpha", []), op.get("activation_beta", []), []
    for name in map(str.lower, op.get("activations", usual)):
        if name == "hardsigmoid":
            alpha, beta = alphas.pop(0) if alphas else 0.2, betas.pop(0) if betas else 0.5
            name = (
                "hard_sigmoid" if is_near(alpha, 0.2) else "hard_sigmoid6" if is_near(alpha, 1 / 6) else name
            )
            name = name if beta == 0.5 else "hardsigmoid"
        if name not in ("tanh", "sigmoid", "relu", "softsign", "hard_sigmoid", "hard_sigmoid6"):
            raise ModelFileError(f"Lamella's recurrent layers cannot use this activation, {name}.")
        names.append(name)
    return names
