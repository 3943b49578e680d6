"""A Loop whose body is a recurrent cell, as tf2onnx writes most of Keras 3's.

The body is run on symbols. Whatever is linear in the step's input and the states collapses to one matrix, so only the
few products and activations of the cell's formula remain to be matched, however the exporter spelled the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, recurrent, tensor
from lamella.formats.importing.builder import Array
from lamella.formats.importing.recurrent import Cell
from lamella.formats.importing.tensor import Tensor
from lamella.formats.onnx.readers.elementwise import ACTIVATIONS
from lamella.formats.onnx.readers.recurrent import CELL_STATE, check_zeros
from lamella.formats.onnx.readers.walk import READERS, Operator, Result, needed, reads


@dataclass(frozen=True, eq=False)
class _Linear:
    """[the step's input, the states, 1] @ matrix."""

    matrix: Array


@dataclass(frozen=True, eq=False)
class _Call:
    """An activation of one operand, or Add, Sub, Mul or MatMul of two."""

    kind: str
    operands: tuple[Any, ...]


class _Formula(NamedTuple):
    """The candidate is an activation of `direct` plus, in a GRU, the share of `remembered` that is not reset."""

    gates: list[Any]
    candidate: Any
    direct: Any
    remembered: Any = None
    resets_first: bool = False


def _not_a_cell() -> ModelFileError:
    return ModelFileError(
        "Lamella runs a Loop only if it is an LSTM, a GRU or a simple RNN over a whole sequence."
    )


@reads("Loop")
def _loop(op: Operator) -> tuple[Result, ...]:
    body, net = op.get("body"), op.net
    names, starts = [value.name for value in body.input], op.inputs[2:]
    outputs = [value.name for value in body.output]
    source = _source(op, body)
    steps, rows, features = source.shape
    # What is carried is a counter, a state, or a weight that is passed on as it is.
    passed = [at for at, name in enumerate(names[2:]) if _origin(body, outputs[1 + at]) == name]
    states = [at for at, start in enumerate(starts) if at not in passed and start.ndim == 2]
    counters = [at for at in range(len(starts)) if at not in passed + states]
    check_zeros([starts[at] for at in states] + [starts[at] for at in counters])
    if not 1 <= len(states) <= 2 or len({starts[at].shape for at in states}) > 1:
        raise _not_a_cell()
    units = starts[states[0]].shape[1]
    net.afford([features + 2 * units, features + 8 * units])
    x, *symbols = map(
        _Linear,
        np.split(
            np.eye(features + len(states) * units + 1, dtype=np.float32)[:, :-1],
            features + units * np.arange(len(states)),
            axis=1,
        ),
    )
    # All steps are counted at once.
    times = np.arange(steps)
    carried = (
        dict(enumerate(starts)) | dict.fromkeys(counters, times) | dict(zip(states, symbols, strict=True))
    )
    known = dict(zip(names, [times, np.array(True), *carried.values()], strict=True))
    going, *results = _symbolic(op, body, known, source, x)
    most = op.array(0).item() if op.given(0) else steps + 1
    going = np.broadcast_to(np.asarray(going, bool), steps)
    is_whole = going[:-1].all() and (most == steps or (most > steps and not going[-1]))
    if not (
        is_whole
        and op.setting(1, "", True)
        and all(np.array_equal(results[at], times + 1) for at in counters)
    ):
        raise _not_a_cell()
    cell, new = _cell(features, symbols, [results[at] for at in states])
    every = recurrent.run(net, tensor.moved(source, 0, 1), cell, sequences=True)
    last = tensor.reshaped(net, movement.selected(net, every, 1, [steps - 1]), (rows, units))
    finals = [last if result is new else CELL_STATE for result in results[: len(starts)]]
    return (
        *finals,
        *(tensor.moved(every, 1, 0) if result is new else CELL_STATE for result in results[len(starts) :]),
    )


def _origin(body: GraphProto, name: str) -> str:
    for node in reversed(body.node):
        if node.op_type == "Identity" and name in node.output:
            name = node.input[0]
    return name


def _source(op: Operator, body: GraphProto) -> Tensor:
    """The sequence, (time, batch, features), of which the body takes a step."""
    outer = op.walk.values | dict(zip((value.name for value in body.input[2:]), op.inputs[2:], strict=True))
    found = {x for node in body.node for name in node.input if isinstance(x := outer.get(name), Tensor)}
    if len(found) != 1 or next(iter(found)).ndim != 3:
        raise _not_a_cell()
    return found.pop()


def _symbolic(op: Operator, body: GraphProto, known: dict[str, Any], source: Tensor, x: _Linear) -> list[Any]:
    """The body's outputs."""

    def read(inner: Operator) -> Any:
        a, b = [*inner.inputs, ()][:2]
        if inner.kind == "Identity":
            return a
        if inner.kind == "Gather" and a is source and np.array_equal(b, np.arange(source.shape[0])):
            inner.only("axis", 0)
            return x
        return _applied(inner, a, b)

    walk = replace(op.walk, values=op.walk.values | op.walk.constants.of(body) | known, makers={})
    outputs = [value.name for value in body.output]
    for node in needed(body, outputs):
        is_constant = all(isinstance(walk.value(name), np.ndarray) for name in node.input if name)
        walk.step(node, None if is_constant else read)
    return list(map(walk.value, outputs))


def _applied(op: Operator, a: Any, b: Any) -> Any:
    if op.kind in ACTIVATIONS:
        return _Call(op.kind, (a,))
    if op.kind == "Add" and isinstance(b, _Linear):
        a, b = b, a
    if isinstance(a, _Linear):
        if op.kind == "Add" and isinstance(b, _Linear):
            return _Linear(a.matrix + b.matrix)
        if op.kind == "Add" and isinstance(b, np.ndarray) and b.shape[:-1] in ((), (1,)):
            return _Linear(np.vstack([a.matrix[:-1], a.matrix[-1] + b]))
        if op.kind == "MatMul" and isinstance(b, np.ndarray) and b.ndim == 2:
            op.net.afford([len(a.matrix), b.shape[1]])
            return _Linear(a.matrix @ b)
        if op.kind in ("Slice", "Split"):  # They are run on the matrix, whose rows they must leave be.
            op.inputs[0] = a.matrix
            parts: Any = READERS[op.kind](op)
            parts = parts if op.kind == "Split" else (parts,)
            if all(len(part) == len(a.matrix) for part in parts):
                return tuple(map(_Linear, parts))
    if op.kind in ("Add", "Sub", "Mul", "MatMul"):
        return _Call(op.kind, (a, b))
    raise _not_a_cell()


def _pairs(value: Any, kind: str) -> Iterator[tuple[Any, Any]]:
    """The operands of a sum or a product, in both orders."""
    if isinstance(value, _Call) and value.kind == kind:
        yield from (value.operands, value.operands[::-1])


def _inside(value: Any) -> Any:
    """What an activation is applied to."""
    return value.operands[0] if isinstance(value, _Call) and value.kind in ACTIVATIONS else None


def _formulas(h: _Linear, c: _Linear | None, new_h: Any, new_c: Any) -> Iterator[_Formula]:
    """Ways to read the new states as a cell's."""
    if c is None and _inside(new_h):
        yield _Formula([], new_h, _inside(new_h))
    for kept, added in _pairs(new_h if c is None else new_c, "Add"):
        for gate, state in _pairs(kept, "Mul"):
            for share, candidate in _pairs(added, "Mul"):
                if c is not None and state is c:
                    for leaving, squashed in _pairs(new_h, "Mul"):
                        if (
                            _inside(squashed) is new_c
                            and _inside(candidate)
                            and squashed.kind == candidate.kind
                        ):
                            yield _Formula([share, gate, leaving], candidate, _inside(candidate))
                elif c is None and state is h and _is_rest_of(share, gate):
                    yield from _gru_formulas(h, gate, candidate)


def _gru_formulas(h: _Linear, update: Any, candidate: Any) -> Iterator[_Formula]:
    for direct, gated in _pairs(_inside(candidate), "Add"):
        for reset, remembered in _pairs(gated, "Mul"):
            yield _Formula([reset, update], candidate, direct, remembered)
        kept, weight = next(_pairs(gated, "MatMul"), (None, None))
        for reset, state in _pairs(kept, "Mul"):
            if state is h and isinstance(weight, np.ndarray):
                yield _Formula(
                    [reset, update], candidate, direct, _Linear(h.matrix @ weight), resets_first=True
                )


def _is_rest_of(value: Any, gate: Any) -> bool:
    one, other = next(_pairs(value, "Sub"), (None, None))
    return other is gate and isinstance(one, np.ndarray) and bool((one == 1).all())


def _cell(features: int, states: list[_Linear], new: list[Any]) -> tuple[Cell, Any]:
    """The cell that these new states are, and which of them is its output."""
    units = states[0].matrix.shape[1]
    for at, h in enumerate(states):
        c, new_c = (states[1 - at], new[1 - at]) if states[1:] else (None, None)
        own = slice(features + at * units, features + (at + 1) * units)
        for gates, candidate, direct, remembered, resets_first in _formulas(h, c, new[at], new_c):
            sums = [*map(_inside, gates), direct]
            if not all(isinstance(part, _Linear) for part in (*sums, remembered or direct)):
                continue
            outer = np.hstack([part.matrix for part in sums])
            inner = np.zeros_like(outer)
            inner[own], outer[own] = outer[own], 0
            if remembered:
                if inner[:, -units:].any():
                    continue
                inner[:, -units:] = remembered.matrix
            kinds = {gate.kind for gate in gates} or {"Sigmoid"}
            if outer[features:-1].any() or np.delete(inner[:-1], own, axis=0).any() or len(kinds) > 1:
                continue
            letters, biases = {0: "c", 2: "rzc", 3: "ifoc"}[len(gates)], np.array([outer[-1], inner[-1]])
            functions = ACTIVATIONS[candidate.kind], ACTIVATIONS[kinds.pop()]
            return Cell(
                letters, outer[:features], inner[own], biases, functions[0], functions[1], None, resets_first
            ), new[at]
    raise _not_a_cell()
