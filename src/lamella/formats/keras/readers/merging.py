"""Layers that join tensors, and the arithmetic that a model may do between its layers."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import arithmetic, movement, products, tensor
from lamella.formats.importing.tensor import Operand, Tensor, axis_of
from lamella.formats.keras.readers.walk import Flow, Step, reads
from lamella.nn.layers.tensors import Pairing

_PAIRINGS: dict[str, Pairing] = {
    "Add": "add", "Average": "add", "Subtract": "subtract", "Multiply": "multiply", "Maximum": "maximum",
    "Minimum": "minimum", "Divide": "divide", "TrueDivide": "divide",
}  # fmt: skip
_OLD_MODES = {"sum": "Add", "ave": "Average", "mul": "Multiply", "max": "Maximum", "concat": "Concatenate"}
_REDUCTIONS: dict[str, movement.Reduction] = {"Mean": "mean", "Sum": "sum", "Max": "max"}
_TENSORFLOW = {
    "__operators__.add": "Add", "math.add": "Add", "math.subtract": "Subtract", "math.multiply": "Multiply",
    "math.truediv": "Divide",
}  # fmt: skip


@reads(*_PAIRINGS)
def _pairing(step: Step, kind: str | None = None) -> Tensor:
    kind, is_layer = kind or step.conf.kind, isinstance(step.args[0], list) and len(step.args) == 1
    operands = [_operand(step, x) for x in (step.args[0] if is_layer else step.args)]
    if is_layer:  # A layer gives an input with fewer axes more after the batch.
        rank = max(x.ndim for x in operands)
        shapes = ((x.shape[0], *[1] * (rank - x.ndim), *x.shape[1:]) for x in operands)
        operands = [movement.in_shape(step.net, *pair) for pair in zip(operands, shapes, strict=True)]
    result = functools.reduce(
        functools.partial(arithmetic.either, step.net, _PAIRINGS[kind], frozen=True), operands
    )
    if not isinstance(result, Tensor) or (not is_layer and (kind == "Average" or len(operands) != 2)):
        raise ModelFileError("Lamella runs it only on two or more inputs.")
    return arithmetic.scaled(step.net, result, 1 / len(operands)) if kind == "Average" else result


@reads("Concatenate")
def _concatenate(step: Step, key: str = "axis") -> Tensor:
    parts = [step.unmasked(flow) for flow in step.flows()]
    return movement.joined(step.net, parts, axis_of(parts[0], step.conf.get(key, int)))


@reads("Merge")
def _merge(step: Step) -> Tensor:
    """Keras 1's."""
    if "layers" in step.conf.fields:
        raise ModelFileError("Lamella cannot run a Sequential model that begins with a Merge of others.")
    step.conf.ignore(
        "mode_type", "dot_axes", "concat_axis", "output_shape_type", "output_mask_type", "arguments"
    )
    kind = _OLD_MODES[step.conf.only("mode", *_OLD_MODES)]
    return _concatenate(step, "concat_axis") if kind == "Concatenate" else _pairing(step, kind)


@reads("Dot")
def _dot(step: Step) -> Tensor:
    net, parts = step.net, [step.unmasked(flow) for flow in step.flows()]
    if len(parts) != 2 or step.conf.is_operation:
        raise ModelFileError("Lamella runs it only as a layer with two inputs.")
    axes = list(map(axis_of, parts, step.conf.sizes("axes", 2)))
    if step.conf.get("normalize", bool):
        least = 1e-14 if step.conf.version >= (3,) else 1e-12
        parts = [movement.unit_length(net, x, [axis], least) for x, axis in zip(parts, axes, strict=True)]
    left, right = (
        "b" + "".join("k" if at == axis else letters[at] for at in range(1, x.ndim))
        for x, axis, letters in zip(parts, axes, ("bcde", "bfgh"), strict=True)
    )
    result = products.einsum(net, f"{left},{right}->{(left + right[1:]).replace('k', '')}", *parts)
    return result if result.ndim > 1 else replace(result, axes=(*result.axes, ()))


@reads("Softmax")
def _softmax(step: Step) -> Tensor:
    x = step.unmasked(step.flow)
    return movement.softmax(step.net, x, axis_of(x, step.conf.get("axis", int)))


@reads(*_REDUCTIONS)
def _reduce(step: Step) -> Tensor:
    x, function = step.flow.plain(), _REDUCTIONS[step.conf.kind]
    axes = [axis_of(x, axis) for axis in np.ravel(step.conf.get("axis", int | list[int])).tolist()]
    reduced = movement.reduced(step.net, x, function, axes)
    return reduced if step.conf.get("keepdims", bool) else tensor.without(reduced, axes)


@reads("TFOpLambda")
def _tensorflow(step: Step) -> Tensor:
    """It names one of TensorFlow's functions, and holds no code."""
    kind = _TENSORFLOW[step.conf.only("function", *_TENSORFLOW)]
    step.kwargs.pop("name", None)
    step.args.append(step.kwargs.pop("y"))
    return _pairing(step, kind)


@reads("GetItem", "SlicingOpLambda")
def _slice(step: Step) -> Tensor:
    step.conf.only("function", "__operators__.getitem")
    flow, *given = step.args
    x, key = flow.plain(), given[0] if given else step.kwargs.pop("slice_spec")
    keys = key if isinstance(key, list) else [key]
    if at := [
        at for at, one in enumerate(keys) if isinstance(one, dict) and one.get("class_name") == "__ellipsis__"
    ]:
        keys[at[0] : at[0] + 1] = [dict.fromkeys(("start", "stop", "step"))] * (x.ndim - len(keys) + 1)
    gone = [axis for axis, one in enumerate(keys) if isinstance(one, int)]
    for axis, one in enumerate(keys):
        if axis in gone:
            x = movement.selected(step.net, x, axis, [range(x.shape[axis])[one]])
        elif isinstance(one, dict):
            ends = one.get("config", one)
            x = movement.sliced(step.net, x, axis, slice(ends["start"], ends["stop"], ends["step"]))
        else:
            raise ModelFileError("Lamella takes only whole numbers and slices in brackets.")
    return tensor.without(x, gone)


def _operand(step: Step, value: Any) -> Operand:
    return step.unmasked(value) if isinstance(value, Flow) else np.array(value, float)
