"""The file's inputs, and the operators that turn a table's raw columns into the features that a model is fed."""

import itertools
from typing import Any

import numpy as np

from lamella.data.cells import TRUTH, Gaps
from lamella.data.dates import DAY, PERIODS
from lamella.data.encoders.steps import Sequences
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.notices import Notices
from lamella.data.tables.category import recode
from lamella.formats.onnx import bags
from lamella.formats.onnx.builder import Builder, Sizes
from lamella.nn.lowering import lengths_name
from lamella.nn.record import Blueprint, InputPort

_USUAL_GAPS = ("NaN", "NaT")
# What float64 leaves out of pi.
_REST_OF_PI = 1.2246467991473532e-16


def declare(
    build: Builder, blueprint: Blueprint, port: InputPort
) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The tensors for a port's feeds, by feed name, and a description of the table columns behind them."""
    prefix = "" if len(blueprint.inputs) == 1 else f"{port.name}."
    shape = ["rows", *(size or f"{prefix}time" for size in port.shape)]
    columns: list[dict[str, Any]] = []
    tokens = blueprint.tokeniser if port is blueprint.inputs[-1] else None
    if tokens and tokens.sequence:
        x = build.cast(build.input(port.name, np.int64, shape))
    elif tokens:
        x = bags.declare_tokens(build, port.name, prefix)
    elif not isinstance(port.schema, TableEncoder):
        x = build.input(port.name, np.float32, shape)
    elif port.schema.steps == Sequences("rows"):
        x = _number(
            build, build.input(port.name, np.float64, shape), port.schema.inputs[0], port.schema.missing
        )
    else:
        x, columns = _table(build, port.schema, prefix, shape[: 1 + port.sequence])
        x = build.reshape(x, 0, *(size or -1 for size in port.shape))
    lengths = {lengths_name(port.name): _lengths(build, x, prefix)} if port.sequence else {}
    return {port.name: x} | lengths, columns


def _lengths(build: Builder, x: str, prefix: str) -> str:
    """(rows, 1). Unless the caller gives lengths, every sequence is as long as the array."""
    given = build.optional_input(
        f"{prefix}lengths", np.int64, [f"{prefix}lengths_given"], [np.iinfo(np.int32).max]
    )
    each = build.node("Expand", build.node("Min", given, build.size(x, 1)), build.size(x, 0))
    return build.cast(build.reshape(each, -1, 1))


def _table(
    build: Builder, schema: TableEncoder, prefix: str, shape: Sizes
) -> tuple[str, list[dict[str, Any]]]:
    features, described = [], []
    for column in (*schema.inputs, *schema.ahead):
        worded = column.kind in ("category", "boolean")
        x = build.input(prefix + column.name, object if worded else np.float64, shape)
        described.append(
            {"name": x, "kind": column.kind} | ({"categories": column.categories} if worded else {})
        )
        if column.kind == "date":
            features += _date(build, x, column)
        else:
            features.append((_coded if worded else _number)(build, x, column, schema.missing))
    last = build.whole([-1])
    return build.node("Concat", *(build.node("Unsqueeze", x, last) for x in features), axis=-1), described


def _number(build: Builder, x: str, column: Column, missing: tuple[str, ...]) -> str:
    """In float64 until the offset is gone, since the offset is there because float32 would blur the column."""
    shifted = build.cast(
        build.node("Sub", x, build.constant(column.offset, np.float64)) if column.offset else x
    )
    for gap in sorted(Gaps(missing).numbers):
        is_gap = build.node("Equal", x, build.constant(gap, np.float64))
        shifted = build.node("Where", is_gap, build.constant(np.nan), shifted)
    if column.blank_is_zero:
        return build.node("Where", build.node("IsNaN", shifted), build.constant(column.blank), shifted)
    return shifted


def _coded(build: Builder, x: str, column: Column, missing: tuple[str, ...]) -> str:
    """ONNX has no portable way to fold case or trim, so the usual spellings are listed, each with its code."""
    words = [
        *column.categories,
        *(TRUTH if column.kind == "boolean" else ()),
        *Gaps(missing).words,
        *_USUAL_GAPS,
        *missing,
    ]
    forms = {
        form for word in words for form in (word, word.lower(), word.upper(), word.title(), word.capitalize())
    }
    forms |= {form.removesuffix(".") + end for form in forms for end in ("", ".")}
    forms |= {word.lstrip("0") for word in words if word.isdecimal()}
    spellings = sorted(
        {before + form + after for form, before, after in itertools.product(forms, *[("", " ")] * 2)}
    )
    codes = recode(column, spellings, np.ones(len(spellings)), Gaps(missing), Notices())
    return build.node(
        "LabelEncoder",
        x,
        domain="ai.onnx.ml",
        keys_strings=spellings,
        values_floats=codes.tolist(),
        default_float=np.nan if column.kind == "boolean" else -1.0,
    )


def _date(build: Builder, seconds: str, column: Column) -> list[str]:
    """What `dates.date_features` gives."""

    def apply(kind: str, x: str, number: float) -> str:
        return build.node(kind, x, build.constant(number, np.float64))

    def past(angle: str, half_turns: float) -> str:
        return apply("Sub", apply("Sub", angle, half_turns * np.pi), half_turns * _REST_OF_PI)

    features = [apply("Div", apply("Sub", seconds, column.offset), DAY)] if "trend" in column.parts else []
    for part in column.parts:
        if part != "trend":
            period = build.constant(PERIODS[part], np.float64)
            signed = build.node("Mod", seconds, period, fmod=1)
            within = build.node("Mod", build.node("Add", signed, period), period, fmod=1)
            angle = apply("Mul", within, 2 * np.pi / PERIODS[part])
            # Not all runtimes have a cosine for float64, and their sine is exact only near 0. A model's bins may
            # part at what rounding leaves of sin(pi), so each zero of a wave is moved there.
            sine = build.node("Min", angle, build.node("Neg", past(angle, 1)))
            cosine = build.node("Max", build.node("Neg", past(angle, 0.5)), past(angle, 1.5))
            features += [build.node("Sin", sine), build.node("Sin", cosine)]
    return [build.cast(feature) for feature in features]
