"""The recurrent op: ONNX's own RNN, GRU or LSTM where they have the activations, and otherwise a Scan."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lamella.formats.onnx import functions
from lamella.formats.onnx.builder import Builder
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Value
from lamella.nn.record import Arrays

# Those that ONNX requires of every runtime.
_ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu"}
# Each cell's operator, and which of Lamella's gates stands at each of ONNX's places.
_OPERATORS = {"simple": ("RNN", [0]), "gru": ("GRU", [1, 0, 2]), "lstm": ("LSTM", [0, 2, 1, 3])}


def run(build: Builder, node: Value, names: Mapping[Value, str], params: Arrays) -> tuple[str, str]:
    """Every step's h, (rows, time, units), and the final state. `names` has the node's inputs."""
    standard = {node.attrs["activation"], node.attrs["gate_activation"]} <= _ACTIVATIONS.keys()
    outputs, final = _fused(build, node, names) if standard else _scanned(build, node, names)
    return _swapped(build, outputs), final


def _swapped(build: Builder, x: str) -> str:
    return build.node("Transpose", x, perm=[1, 0, 2])


def _fused(build: Builder, node: Value, names: Mapping[Value, str]) -> tuple[str, str]:
    projected, recurrent, state, lengths, *extra = node.inputs
    cell, units, width = node.attrs["cell"], node.width, projected.width
    operator, gates = _OPERATORS[cell]
    order = np.arange(width).reshape(-1, units)[gates].ravel()

    def matrix(weight: str) -> str:
        """Runtimes work this out when they load the file, which so keeps the parameter as it is."""
        ordered = build.node("Gather", build.node("Transpose", weight, perm=[1, 0]), build.whole(order))
        return build.node("Unsqueeze", ordered, build.whole([0]))

    # The operator projects its input itself, so it takes over the product before it.
    x, weight, *bias = projected.inputs if projected.op == "matmul" else (projected, None)
    inner = build.constant(np.eye(width)) if weight is None else names[weight]
    outer = (
        build.node("Gather", names[bias[0]], build.whole(order)) if bias else build.constant(np.zeros(width))
    )
    biases = [outer, build.constant(np.zeros(width))]
    settings: dict[str, Any] = {
        "hidden_size": units,
        "direction": "reverse" if node.attrs["reverse"] else "forward",
    }
    starts = [
        build.reshape(build.columns(names[state], start, start + units), 1, -1, units)
        for start in range(0, state.width, units)
    ]
    peepholes = []
    if cell == "gru":
        settings["linear_before_reset"] = 1
        biases[1:] = [build.constant(np.zeros(2 * units)), names[extra[0]]] if extra else biases[1:]
    elif extra:
        peepholes = [build.node("Gather", names[extra[0]], build.whole(order[None, : 3 * units]))]
    own, gate = (_ACTIVATIONS[node.attrs[name]] for name in ("activation", "gate_activation"))
    outputs, *finals = build.several(
        operator,
        1 + len(starts),
        _swapped(build, names[x]),
        matrix(inner),
        matrix(names[recurrent]),
        build.reshape(build.node("Concat", *biases, axis=0), 1, -1),
        build.cast(build.reshape(names[lengths], -1), np.int32),
        *starts,
        *peepholes,
        activations={"simple": [own], "gru": [gate, own], "lstm": [gate, own, own]}[cell],
        **settings,
    )
    final = build.reshape(build.node("Concat", *finals, axis=-1), -1, state.width)
    return build.node("Squeeze", outputs, build.whole([1])), final


def _scanned(build: Builder, node: Value, names: Mapping[Value, str]) -> tuple[str, str]:
    projected, weight, start, lengths, *extra = (names[source] for source in node.inputs)
    prefix, units, state_shape = build.name("step"), node.width, ("rows", node.inputs[2].width)
    body = Builder(prefix)
    state = body.input(f"{prefix}/state", np.float32, state_shape)
    x = body.input(f"{prefix}/x", np.float32, ("rows", node.inputs[0].width))
    running = body.node("Less", body.input(f"{prefix}/time", np.float32, ()), lengths)
    new = _cell(body, node, x, body.node("MatMul", body.columns(state, 0, units), weight), state, *extra)
    body.output(f"{prefix}/next", body.node("Where", running, new, state), np.float32, state_shape)
    h = body.node("Where", running, body.columns(new, 0, units), body.constant(0))
    body.output(f"{prefix}/h", h, np.float32, ("rows", units))

    times = build.node("Range", build.whole(0), build.reshape(build.size(projected, 1)), build.whole(1))
    direction = int(node.attrs["reverse"])
    final, outputs = build.several(
        "Scan",
        2,
        start,
        _swapped(build, projected),
        build.cast(times),
        body=body.graph(prefix),
        num_scan_inputs=2,
        scan_input_directions=[direction] * 2,
        scan_output_directions=[direction],
    )
    return outputs, final


def _cell(build: Builder, node: Value, x: str, recurrence: str, state: str, extra: str | None = None) -> str:
    units, summed = node.width, build.node("Add", x, recurrence)

    def apply(setting: str, values: str) -> str:
        return functions.unary(build, node.attrs[setting], values, FUNCTIONS[node.attrs[setting]].alpha)

    def part(values: str, index: int) -> str:
        return build.columns(values, index * units, (index + 1) * units)

    def gate(index: int, cell: str | None = None) -> str:
        values = part(summed, index)
        if cell and extra:
            values = build.node("Add", values, build.node("Mul", cell, part(extra, index)))
        return apply("gate_activation", values)

    if node.attrs["cell"] == "simple":
        return apply("activation", summed)
    if node.attrs["cell"] == "gru":
        remembered = build.node("Add", part(recurrence, 2), extra) if extra else part(recurrence, 2)
        candidate = apply("activation", build.node("Add", part(x, 2), build.node("Mul", gate(0), remembered)))
        return build.node("Add", candidate, build.node("Mul", gate(1), build.node("Sub", state, candidate)))
    before = part(state, 1)
    entering = build.node("Mul", gate(0, before), apply("activation", part(summed, 3)))
    cell = build.node("Add", build.node("Mul", gate(1, before), before), entering)
    return build.node("Concat", build.node("Mul", gate(2, cell), apply("activation", cell)), cell, axis=-1)
