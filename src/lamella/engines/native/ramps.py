"""Products with a table's bins, in a forward pass: each column adds two rows of the weight, and not all of its bins'.

The sums are taken in another order than in training, which changes last bits, but not with the number of rows.
"""

from collections.abc import Sequence

import numpy as np

from lamella.graph import ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value

_FEWEST_IN_A_RUN = 8  # On average. With fewer, the plain product is as fast.


def with_ramps(outputs: Sequence[Value]) -> list[Value]:
    """`outputs`, with each product of numbers, their ramps and any further columns taken as a `ramp_matmul`."""
    known: dict[Value, tuple[Value, Value | None] | None] = {}

    def product(node: Value, _: object) -> Value:
        if node.op != "matmul" or node.inputs[0].op != "concat" or len(node.shape) > 1:
            return node
        x, weight, *base = node.inputs
        numbers, ramps, *rest = x.inputs
        if x not in known:
            places = _places(ramps)
            known[x] = (places, ops.concat(rest) if rest else None) if places else None
        if not (found := known[x]):
            return node
        places, others = found
        if others:
            base = [
                Value("matmul", (others, weight, *base), node.shape, {"from_row": x.width - others.width})
            ]
        return Value("ramp_matmul", (numbers, weight, places, *base), node.shape)

    return rewrite(outputs, product)


def _places(ramps: Value) -> Value | None:
    """The op that finds each column's place, if these are ramps that rise in turn, away from a middle."""
    rising = _within(_within(ramps, "minimum", 1), "maximum", 0)
    if rising is None or rising.op != "affine" or (taken := rising.inputs[0]).op != "take":
        return None
    if any(vector.op != "constant" for vector in rising.inputs[1:]):
        return None
    feet, scales, offsets = (vector.attrs["array"].astype(np.float32) for vector in rising.inputs[1:])
    columns, falls = np.array(taken.attrs["columns"]), scales < 0
    follows, steps = columns[1:] == columns[:-1], np.diff(feet)
    starts = np.flatnonzero([True, *~follows, True])
    # Of two neighbours on one side of the middle, the inner one must have reached 1 at the other's foot.
    reached = steps * np.where(falls[1:], -scales[1:], scales[:-1]) > 1 - 1e-6
    in_turn = np.where(falls[:-1] == falls[1:], reached, falls[:-1] & (steps >= 0))
    if offsets.any() or not in_turn[follows].all() or len(columns) < _FEWEST_IN_A_RUN * (len(starts) - 1):
        return None
    attrs = {"sources": columns[starts[:-1]], "starts": starts, "feet": feet, "scales": scales}
    attrs["edges"] = np.where(np.roll(falls, 1), np.roll(feet, 1), feet)
    attrs["middles"] = np.add.reduceat(falls.astype(int), starts[:-1])
    return Value("ramp_places", taken.inputs, (len(starts) - 1,), attrs)


def _within(value: Value | None, function: str, bound: float) -> Value | None:
    """What this value holds to a bound, if that is what it does."""
    if value is None or value.op != "binary" or value.attrs["function"] != function:
        return None
    x, other = value.inputs
    return x if other.op == "constant" and other.shape == () and other.attrs["array"] == bound else None
