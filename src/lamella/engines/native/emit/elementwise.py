"""Sources, and ops that work on each number by itself."""

import itertools
import math

import numpy as np

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.plan import COUNT, ROWS, START, STEP, Argument, Call, Number, Pointer
from lamella.errors import ShapeError
from lamella.graph.value import Value


@emitter("variable")
def _variable(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan.array(node.attrs["name"])


@emitter("constant")
def _constant(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan.constant(node.attrs["array"])


@emitter("step_index")
def _step_index(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan.constant(np.arange(node.size))


@emitter("batch_rows")
def _batch_rows(plan: Builder, node: Value) -> None:
    plan.add(node, Call("number", value=ROWS, out=plan.result(node)))


@emitter("after")
def _after(plan: Builder, node: Value) -> None:
    """The first input, for a reader that is to wait for the second."""
    plan.buffers[node] = plan[node.inputs[0]]


@emitter("filled")
def _filled(plan: Builder, node: Value) -> None:
    plan.add(node, Call("fill", value=node.attrs["value"], out=plan.result(node), count=COUNT * node.size))


def _draws(plan: Builder, node: Value) -> dict[str, Argument]:
    place = {"index": START * node.size, "count": COUNT * node.size}
    return {"key": node.attrs["key"], "step": STEP, "out": plan.result(node), **place}


@emitter("uniform")
def _uniform(plan: Builder, node: Value) -> None:
    plan.add(node, Call("uniform", **_draws(plan, node)))


@emitter("dropout")
def _dropout(plan: Builder, node: Value) -> None:
    x, rate = plan[node.inputs[0]], node.attrs["rate"]
    plan.add(
        node,
        Call("dropout", x=x, threshold=int(rate * (1 << 24)), scale=1 / (1 - rate), **_draws(plan, node)),
    )


@emitter("unary", "slope")
def _unary(plan: Builder, node: Value) -> None:
    names = ("x",) if node.op == "unary" else ("g", "at")
    inputs = {name: plan[source] for name, source in zip(names, node.inputs, strict=True)}
    plan.add(
        node, Call(node.op, out=plan.result(node), count=plan.rows(node) * node.size, **inputs, **node.attrs)
    )


@emitter("affine")
def _affine(plan: Builder, node: Value) -> None:
    """Fusion may have added two inputs: another value to add, and a gain for it."""
    x, *vectors = node.inputs[:4]
    added = {"y": plan.optional(node, 4), "gain": plan.optional(node, 5)}
    positions, repeats = node.size // node.width, 1
    if all(vector.op == "constant" for vector in vectors) and not added["gain"]:
        # Repeating an image's few channels makes rows that fill the vectors.
        repeats = max(count for count in range(1, max(256 // node.width, 1) + 1) if positions % count == 0)
    shift, scale, offset = (
        plan.constant(np.tile(vector.attrs["array"], repeats)) if repeats > 1 else plan[vector]
        for vector in vectors
    )
    sizes = {
        "rows": COUNT * (positions // repeats),
        "width": node.width * repeats,
        "relu": node.attrs.get("relu"),
    }
    plan.add(
        node,
        Call(
            "affine",
            x=plan[x],
            shift=shift,
            scale=scale,
            offset=offset,
            out=plan.result(node),
            **added,
            **sizes,
        ),
    )


@emitter("binary")
def _binary(plan: Builder, node: Value) -> None:
    a, b = node.inputs
    plan.add(node, _broadcast(plan, node, node.attrs["function"], (a, plan[a]), (b, plan[b])))


@emitter("spread")
def _spread(plan: Builder, node: Value) -> None:
    x, one = node.inputs[0], Value("constant", (), (), batched=False)
    plan.add(node, _broadcast(plan, node, "multiply", (x, plan[x]), (one, plan.constant(1))))


def _broadcast(plan: Builder, node: Value, function: str, *operands: tuple[Value, Pointer]) -> Call:
    """Merge neighbouring axes along which the same operands move, and give the kernel the rest as strides."""
    values = [value for value, _ in operands]
    shapes = [(1,) * (len(node.shape) - len(value.shape)) + value.shape for value in values]
    axes = [(1, tuple(value.batched for value in values))] * node.batched
    axes += [
        (size, tuple(shape[axis] > 1 for shape in shapes)) for axis, size in enumerate(node.shape) if size > 1
    ]
    groups = [
        (math.prod(size for size, _ in run), moves) for moves, run in itertools.groupby(axes, lambda a: a[1])
    ]
    if len(groups) > 4:
        raise ShapeError(f"Shapes {values[0].shape} and {values[1].shape} alternate too often to broadcast.")
    arguments: dict[str, Argument] = {f"n{level}": 1 for level in range(4)}
    strides = [1, 1]
    for level, (size, moves) in zip(range(3, -1, -1), reversed(groups), strict=False):
        count: Number = plan.rows(node) * size if level == 4 - len(groups) else size
        arguments[f"n{level}"] = count
        for operand, name in enumerate("ab"):
            if moves[operand]:
                arguments[f"{name}{level}"] = strides[operand]
                strides[operand] *= size
    return Call(
        "binary", function=function, a=operands[0][1], b=operands[1][1], out=plan.result(node), **arguments
    )
