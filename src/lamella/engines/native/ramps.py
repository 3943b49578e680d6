"""Products with an encoded table, which cost one or two rows of the weight for each column, however many bins or
categories it has. native/kernels/ramps.h has the arithmetic.

The choice goes by shapes alone, so that a row gets the same bits whatever rows come with it.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.layout import LINE, round_up
from lamella.graph import ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value, ancestry

# An entry costs as much as this many inputs of a plain product; or of one that has to scale its inputs first.
_PLAIN_INPUTS, _SCALED_INPUTS = 2.5, 1.3
# In multiply-adds, to find an entry.
_LISTING = 200
# In numbers: each pass transposes the rows that learned inputs meet.
_LARGEST_TAIL = 64 * 1024


class Runs(NamedTuple):
    """Some of a product's inputs, as runs that each follow from one column of `source`.

    columns: each run's. starts: each run's first input, and then the end of the last.
    The others have a number for each input, as the kernel `list_entries` takes them.
    """

    kind: Literal["numbers", "ramps", "codes"]
    source: Value
    columns: NDArray[Any]
    starts: NDArray[Any]
    edges: NDArray[Any]
    feet: NDArray[Any]
    scales: NDArray[Any]
    heights: NDArray[Any]

    @property
    def slots(self) -> int:
        """How many entries a run has."""
        return 2 if self.kind == "ramps" else 1

    @property
    def steps_in(self) -> NDArray[Any]:
        """For each input, 1 or -1 towards the ramp that has to reach its top first, or 0 if there is none."""
        steps = np.sign(-self.scales).astype(int)
        run = np.repeat(np.arange(len(self.columns)), np.diff(self.starts))
        inner = np.clip(np.arange(len(steps)) + steps, 0, len(steps) - 1)
        joined = (run[inner] == run) & (steps[inner] == steps) & (inner != np.arange(len(steps)))
        return np.where(joined, steps, 0)


def with_ramps(outputs: Sequence[Value]) -> list[Value]:
    """`outputs`, with each product that gains by it taken as a `table_matmul`.

    Its inputs are the entries and the weight, then those that `others` names: a `bias`; a `gain` for the first
    inputs; and the `tail`, which is the inputs from the first learned one on.
    """
    listed: dict[tuple[Value, ...], Value] = {}

    def product(node: Value, _: object) -> Value:
        if node.op != "matmul" or len(node.shape) > 1 or node.inputs[0].op not in ("concat", "binary"):
            return node
        x, weight, *bias = node.inputs
        parts, gain = _parts(x)
        fixed = tuple(itertools.takewhile(_is_fixed, parts))
        if not fixed:
            return node
        entries = listed.get(fixed) or listed.setdefault(fixed, _entries(fixed))
        slots, tail = entries.size // 2, x.width - sum(part.width for part in fixed)
        worth = slots * (_SCALED_INPUTS if gain else _PLAIN_INPUTS)
        if worth > x.width - tail or tail * node.width > _LARGEST_TAIL:
            return node
        given = {"bias": bias and bias[0], "gain": gain, "tail": tail and ops.concat(parts[len(fixed) :])}
        others = {name: value for name, value in given.items() if isinstance(value, Value)}
        attrs = {"others": tuple(others), "cost": (2 * slots + tail) * round_up(node.width, LINE)}
        return Value("table_matmul", (entries, weight, *others.values()), node.shape, attrs)

    return rewrite(outputs, product)


def others_of(node: Value) -> dict[str, Value]:
    """The optional inputs of a `table_matmul`, or of one of its gradients, by name."""
    names = node.attrs["others"]
    return dict(zip(names, node.inputs[len(node.inputs) - len(names) :], strict=True))


def _parts(x: Value) -> tuple[list[Value], Value | None]:
    """What was joined to make `x`, and the parameter that scales the first of those, if there is one."""
    first, *rest = _joined(x)
    if _is(first, "multiply") and first.inputs[1].op == "variable":
        scaled, gain = first.inputs
        if gain.shape == scaled.shape:
            return [*_joined(scaled), *rest], gain
    return [first, *rest], None


def _joined(x: Value) -> list[Value]:
    return [part for source in x.inputs for part in _joined(source)] if x.op == "concat" else [x]


def _is(value: Value, function: str) -> bool:
    return value.op == "binary" and value.attrs["function"] == function


def _is_fixed(value: Value) -> bool:
    return all(node.op != "variable" for node in ancestry([value]))


def _entries(parts: Sequence[Value]) -> Value:
    runs = [_ramps(part) or _codes(part) or _numbers(part) for part in parts]
    slots = sum(len(some.columns) * some.slots for some in runs)
    attrs = {"runs": runs, "cost": _LISTING * slots}
    return Value("table_entries", tuple(some.source for some in runs), (2 * slots,), attrs)


def _numbers(part: Value) -> Runs:
    unused = np.zeros(part.width)
    return Runs("numbers", part, np.arange(part.width), np.arange(part.width + 1), *[unused] * 4)


def _codes(part: Value) -> Runs | None:
    """Runs of ascending codes, if this compares columns with such."""
    if (codes := _operand(part, "equal")) is None or (taken := part.inputs[0]).op != "take":
        return None
    columns, unused = np.array(taken.attrs["columns"]), np.zeros(part.width)
    starts = _starts(columns, np.diff(codes) > 0)
    return Runs("codes", taken.inputs[0], columns[starts[:-1]], starts, _below(codes), codes, unused, unused)


def _ramps(part: Value) -> Runs | None:
    """Runs of ramps that rise in turn, away from a middle, if this is made of ramps."""
    heights = _operand(part, "minimum")
    if heights is None or (floors := _operand(part.inputs[0], "maximum")) is None:
        return None
    rising = part.inputs[0].inputs[0]
    if rising.op != "affine" or (taken := rising.inputs[0]).op != "take":
        return None
    if any(vector.op != "constant" for vector in rising.inputs[1:]):
        return None
    feet, scales, offsets = (vector.attrs["array"].astype(np.float32) for vector in rising.inputs[1:])
    if floors.any() or offsets.any() or (heights <= 0).any() or not scales.all():
        return None
    columns, falls = np.array(taken.attrs["columns"]), scales < 0
    # Of two neighbours on one side of the middle, the inner one must be at its top past the other's foot.
    down, up = (_below(feet[:-1]) - feet[1:]) * scales[1:], (-_below(-feet[1:]) - feet[:-1]) * scales[:-1]
    reached = (np.where(falls[1:], down, up) > heights[1:] * (1 - 1e-6)) & (np.diff(heights) == 0)
    in_turn = np.where(falls[:-1] == falls[1:], reached, falls[:-1]) & (np.diff(feet) >= 0)
    starts = _starts(columns, in_turn)
    edges = np.where(np.roll(falls, 1), _below(np.roll(feet, 1)), feet)
    return Runs("ramps", taken.inputs[0], columns[starts[:-1]], starts, edges, feet, scales, heights)


def _operand(value: Value, function: str) -> NDArray[np.float32] | None:
    """For each column, the constant that this function takes, if that is what the value is."""
    if not _is(value, function) or value.inputs[1].op != "constant" or value.inputs[0].shape != value.shape:
        return None
    return np.broadcast_to(value.inputs[1].attrs["array"], value.shape).astype(np.float32)


def _starts(columns: NDArray[Any], follows: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.flatnonzero([True, *~(follows & (np.diff(columns) == 0)), True])


def _below(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The next number down. Denormal ones would count as 0 in the kernel."""
    return np.asarray(np.minimum(np.nextafter(values, -np.inf), values - np.finfo(np.float32).tiny))
