"""Ops that move numbers: in from the caller's arrays, around, and out again."""

import math
from collections.abc import Callable

import numpy as np

from lamella.engines.native.assembly import Slot
from lamella.engines.native.emit.builder import PIECE, Builder, emitter
from lamella.engines.native.layout import LINE
from lamella.engines.native.plan import (
    COUNT,
    DATA_ROWS,
    EPOCH,
    POSITION,
    ROWS,
    START,
    Argument,
    Buffer,
    Call,
    Number,
    Pointer,
    Work,
    tiled,
)
from lamella.graph.value import Value


def copy(x: Pointer, out: Pointer, count: Number) -> Call:
    """Copy a run of numbers."""
    return Call("copy", x=x, out=out, n0=1, n1=1, n2=1, run=count)


def zeros(out: Pointer, count: Number) -> Call:
    """Clear a run of numbers."""
    return Call("fill", out=out, count=count)


def transposed_batch(
    plan: Builder,
    x: Value,
    width: int,
    length: int,
    then: Callable[[Pointer, Number, int], Call] | None = None,
) -> Buffer:
    """Turn the batch's rows of `width` into `width` rows that lie `length` apart.

    `then` makes a call for each tile while it is in the cache, from its place, first row and number of rows.
    """
    turned, sizes = Buffer(width * length), {"x_width": width, "rows": ROWS * (x.size // width)}

    def calls(first: Number, columns: int) -> list[Call]:
        out = turned + first * length
        turning = Call("transpose", x=plan[x] + first, columns=columns, out=out, out_width=length, **sizes)
        return [turning, then(out, first, columns)] if then else [turning]

    plan.add_work(Work("split", jobs=tiled(width, 2 * LINE, calls, tasks=8), cost=8 * turned.size))
    return turned


def row_order(plan: Builder, node: Value) -> Buffer:
    """Which row of the data each row of the batch is."""
    if "order" not in plan.buffers:
        order = plan.buffers["order"] = Buffer(1, batched=True)
        shuffle = {"shuffle": plan.shuffle_key is not None, "key": plan.shuffle_key, "epoch": EPOCH}
        plan.add(
            node,
            Call("row_order", position=POSITION + START, rows=DATA_ROWS, order=order, count=COUNT, **shuffle),
        )
    return plan.buffers["order"]


@emitter("input")
def _input(plan: Builder, node: Value) -> None:
    data, stride, item_bytes = plan.slot(("feed", node.attrs["name"]), Slot(node.size))
    source = {"data": data, "stride": stride, "item_bytes": item_bytes, "order": row_order(plan, node)}
    plan.add(node, Call("gather", out=plan.result(node), rows=COUNT, size=node.size, **source))


def _callers_rows(plan: Builder, output: Value) -> Pointer:
    address, _, _ = plan.slot(("output", output.attrs["number"]), Slot(output.size, written=True))
    return Buffer(0, address=address) + (POSITION + START) * output.size


def destination(plan: Builder, node: Value) -> Pointer:
    """Where a kernel that never reads its result is to write: in the caller's array, if no other op wants it."""
    reader, *others = plan.readers[node]
    return _callers_rows(plan, reader) if reader.op == "output" and not others else plan.result(node)


@emitter("output")
def _output(plan: Builder, node: Value) -> None:
    if node.inputs[0] in plan.buffers:
        plan.add(node, copy(plan[node.inputs[0]], _callers_rows(plan, node), COUNT * node.size))


@emitter("reshape", "fold", "unfold")
def _reshape(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan[node.inputs[0]]


@emitter("saved", "final_state")
def _saved(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan.buffers[node.inputs[0], node.attrs.get("what", "state")]


@emitter("pad")
def _pad(plan: Builder, node: Value) -> None:
    x, out, amounts = node.inputs[0], plan.result(node), node.attrs["amounts"]
    source: Pointer = plan[x]
    target: Pointer = out
    levels: list[tuple[Number, int, int]] = [(plan.rows(node), x.size, node.size)]
    last = max(axis for axis, amount in enumerate(amounts) if amount != (0, 0))
    for axis, (before, after) in enumerate(amounts[: last + 1]):
        x_step, out_step = math.prod(x.shape[axis + 1 :]), math.prod(node.shape[axis + 1 :])
        source, target = source + max(-before, 0) * x_step, target + max(before, 0) * out_step
        levels.append((x.shape[axis] + min(before, 0) + min(after, 0), x_step, out_step))
    count, step, _ = levels.pop()
    arguments: dict[str, Argument] = {"x": source, "out": target, "run": count * step}
    for level, (count, x_step, out_step) in enumerate([(1, 0, 0)] * (3 - len(levels)) + levels):
        arguments |= {f"n{level}": count, f"x{level}": x_step, f"out{level}": out_step}
    whole = {"value": node.attrs["value"], "whole": out, "size": plan.rows(node) * node.size}
    plan.add(node, Call("pad", **arguments, **whole))


@emitter("one_step")
def _one_step(plan: Builder, node: Value) -> None:
    x, index = node.inputs
    sizes = {"rows": COUNT, "steps": x.shape[0], "width": node.size, "chosen_step": index.batched}
    plan.add(node, Call(node.op, x=plan[x], chosen=plan[index], out=plan.result(node), **sizes))


@emitter("concat")
def _concat(plan: Builder, node: Value) -> None:
    out, start, calls = plan.result(node), 0, []
    rows = {"n0": 1, "n1": 1, "n2": plan.rows(node) * (node.size // node.width)}
    for part in node.inputs:
        calls.append(
            Call(
                "copy", x=plan[part], x2=part.width, out=out + start, out2=node.width, run=part.width, **rows
            )
        )
        start += part.width
    plan.add(node, *calls)


@emitter("take", "untake")
def _take(plan: Builder, node: Value) -> None:
    x, out, columns = node.inputs[0], plan.result(node), node.attrs["columns"]
    rows = plan.rows(node) * (node.size // node.width)
    shared = {"columns": plan.table(np.array(columns)), "rows": rows, "count": len(columns)}
    if node.op == "take":
        plan.add(node, Call("take", x=plan[x], out=out, width=x.width, **shared))
    else:
        plan.add(
            node,
            zeros(out, rows * node.width),
            Call("untake", g=plan[x], x_gradient=out, width=node.width, **shared),
        )


@emitter("lookup")
def _lookup(plan: Builder, node: Value) -> None:
    codes, table = node.inputs[:2]
    inputs = {"codes": plan[codes], "table": plan[table], "lengths": plan.optional(node, 2)}
    sizes = {"rows": COUNT, "steps": codes.size, "vocabulary": table.shape[0], "width": table.width}
    plan.add(node, Call("lookup", out=plan.result(node), **inputs, **sizes))


@emitter("lookup_gradient")
def _lookup_gradient(plan: Builder, node: Value) -> None:
    (codes, g), out = node.inputs, plan.result(node)
    source = {"codes": plan[codes], "g": plan[g], "count": ROWS * codes.size, "width": node.width}

    def calls(first: Number, rows: int) -> list[Call]:
        part = out + first * node.width
        return [
            zeros(part, rows * node.width),
            Call("lookup_gradient", out=part, low=first, rows=rows, **source),
        ]

    plan.split(tiled(node.shape[0], max(-(-node.shape[0] // 16), PIECE // node.width), calls))


@emitter("warp")
def _warp(plan: Builder, node: Value) -> None:
    (x, transforms), (height, width, channels) = map(plan.__getitem__, node.inputs), node.shape
    sizes = {"images": COUNT, "height": height, "width": width, "channels": channels}
    plan.add(node, Call("warp", x=x, transforms=transforms, out=plan.result(node), **sizes))
