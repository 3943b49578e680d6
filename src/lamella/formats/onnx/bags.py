"""Bags as ONNX operators, and inputs that list their tokens where a dense row would be nearly all zeros."""

import numpy as np

from lamella.engines.entries import Form, with_entries
from lamella.formats.onnx.builder import Builder
from lamella.graph.value import Value
from lamella.nn.record import Blueprint


def declare_tokens(build: Builder, name: str, prefix: str) -> str:
    """(rows, tokens, 2) from two inputs: the numbers, padded with -1, and their weights."""
    shape = ["rows", f"{prefix}tokens"]
    parts = build.cast(build.input(name, np.int64, shape)), build.input(f"{name}_weights", np.float32, shape)
    return build.node("Concat", *(build.node("Unsqueeze", x, build.whole([-1])) for x in parts), axis=-1)


def on_tokens(blueprint: Blueprint, values: list[Value]) -> list[Value]:
    """The values as they are computed from the inputs of `declare_tokens`."""
    if blueprint.tokeniser is None or blueprint.tokeniser.sequence:
        return values
    return with_entries(values, (Form(blueprint.inputs[-1].name, 8, 8, False, True, 1, 0),), prescaled=False)


def _entries(build: Builder, source: Value, x: str, lengths: str | None, end: int) -> tuple[str, str]:
    """(rows, time) codes and weights, both 0 for an entry that adds nothing."""
    paired, zero = source.op == "entries" or source.shape[1:] == (2,), build.constant(0)
    codes = build.reshape(build.columns(x, 0, 1) if paired else x, 0, 0)
    weights = build.reshape(build.columns(x, 1, 2), 0, 0) if paired else build.constant(1)
    inside = build.node("GreaterOrEqual", codes, zero), build.node("Less", codes, build.constant(end))
    used = build.node("And", *inside)
    if lengths:
        steps = build.node("Range", build.whole(0), build.reshape(build.size(x, 1)), build.whole(1))
        used = build.node("And", used, build.node("Less", build.cast(steps), lengths))
    codes, weights = (build.node("Where", used, part, zero) for part in (codes, weights))
    return build.cast(codes, np.int64), weights


def bag(build: Builder, node: Value, x: str, table: str, lengths: str | None = None) -> str:
    """(rows, width)."""
    codes, weights = _entries(build, node.inputs[0], x, lengths, node.inputs[1].shape[0])
    weighted = build.node(
        "Mul", build.node("Gather", table, codes), build.node("Unsqueeze", weights, build.whole([2]))
    )
    return build.node("ReduceSum", weighted, build.whole([1]), keepdims=0)


def scattered(build: Builder, node: Value, x: str) -> str:
    """The dense (rows, columns)."""
    shape = build.node("Concat", build.size(x, 0), build.whole([node.size]), axis=0)
    zeros = build.node("Expand", build.constant(0), shape)
    entries = _entries(build, node.inputs[0], x, None, node.size)
    return build.node("ScatterElements", zeros, *entries, axis=1, reduction="add")
