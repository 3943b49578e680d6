"""The file's outputs: probabilities with the class they choose, or numbers in their own units."""

from typing import Any

import numpy as np

from lamella.evaluation.thresholds import positive_position
from lamella.formats.onnx.builder import Builder, Sizes
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.encoding import Encoding
from lamella.nn.record import Blueprint, OutputPort
from lamella.nn.spec import Label


def in_own_units(blueprint: Blueprint, port: OutputPort, x: Value, source: Value) -> Value:
    """An output without the scaling it was trained in. `source` is the first input, preprocessed."""
    if port.task == "input":
        given = blueprint.inputs[0]
        x = ops.reshape(x, source.shape, source.lengths)
        x = x if given.encoding is None else _decoded(given.encoding, x, given.shape[-1] or 1)
    elif port.task == "values" and port.scaling is not None:
        x = port.scaling.inverse().lower(x)
    x = compose.masked(x if port.floor is None else ops.binary("maximum", x, port.floor))
    return ops.reshape(x, x.shape[:-1], x.lengths) if port.task == "values" and port.flat else x


def _decoded(encoding: Encoding, x: Value, width: int) -> Value:
    """What `Encoding.decode` gives, as ops."""
    numbers = list(range(width) if encoding.numbers is None else encoding.numbers)
    parts, columns = [], list(numbers)
    if numbers:
        values = compose.columns(x, 0, len(numbers))
        if encoding.soft_limit is not None:
            room = 1.0 - ops.unary("square", values / encoding.soft_limit)
            values = values / ops.unary("sqrt", ops.binary("maximum", room, 1e-6))
        parts.append(values if encoding.scaling is None else encoding.scaling.inverse().lower(values))
    likeliest: dict[int, tuple[Value, Value]] = {}
    for at, (column, code) in enumerate(encoding.categories, x.width - len(encoding.categories)):
        score = compose.columns(x, at, at + 1)
        best, chosen = likeliest.get(column) or (score, score * 0.0 + code)
        likeliest[column] = (
            ops.binary("maximum", best, score),
            chosen + (code - chosen) * ops.binary("less", best, score),
        )
    parts += [chosen for _, chosen in likeliest.values()]
    columns += likeliest
    if len(columns) < width:  # A column that had nothing but gaps comes back as one.
        parts.append(compose.columns(x, 0, 1) * np.nan)
    places = {column: place for place, column in enumerate(columns)}
    return ops.take(ops.concat(parts), [places.get(column, len(columns)) for column in range(width)])


def declare_choice(build: Builder, name: str, port: OutputPort, x: str, shape: Sizes) -> None:
    """Add the output that `predict` would give for the probabilities `x`, of `shape`."""
    if port.task == "labels":
        chosen = _reaches(build, x, 0.5 if port.threshold is None else port.threshold)
        build.output(name, build.cast(chosen, np.int64), np.int64, shape)
        return
    assert port.classes
    if shape[-1] == 1:
        x = build.node("Concat", build.node("Sub", build.constant(1), x), x, axis=-1)
    if port.class_weights:
        x = build.node("Mul", build.cast(x, np.float64), build.constant(port.class_weights, np.float64))
    if port.threshold is None:
        codes = build.node("ArgMax", x, axis=-1, keepdims=0)
    else:
        positive = positive_position(port.classes, port.positive)
        reached = _reaches(build, build.node("Gather", x, build.whole(positive), axis=-1), port.threshold)
        codes = build.node("Where", reached, build.whole(positive), build.whole(1 - positive))
    labels = _labels(port.classes)
    build.output(
        name, build.node("Gather", build.constant(labels, labels.dtype), codes), labels.dtype, shape[:-1]
    )


def _reaches(build: Builder, x: str, threshold: float) -> str:
    return build.node(
        "Not", build.node("Less", build.cast(x, np.float64), build.constant(threshold, np.float64))
    )


def _labels(classes: tuple[Label, ...]) -> Any:
    """Numbers or truth values as such, and anything else as text."""
    labels = np.array(classes)
    return labels if labels.dtype.kind in "bif" else np.array([str(label) for label in classes], object)
