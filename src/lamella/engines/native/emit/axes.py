"""Reordering an example's axes, and multiplying its matrices."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.plan import Argument, Buffer, Call
from lamella.graph.value import Shape, Value


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _starts(plan: Builder, sizes: Sequence[int], strides: Sequence[int]) -> Buffer:
    """The table of where each place of a grid lies."""
    steps = np.ix_(*(np.arange(size) * stride for size, stride in zip(sizes, strides, strict=True)))
    return plan.table(np.ravel(sum(steps)))


@emitter("permute")
def _permute(plan: Builder, node: Value) -> None:
    x = node.inputs[0]
    # The result's axes as (size, stride in x), with those merged that are neighbours in both.
    axes = [(1, 0), (1, 0)]
    for size, stride in ((x.shape[axis], _strides(x.shape)[axis]) for axis in node.attrs["axes"]):
        if size > 1:
            axes.append((axes.pop()[0] * size if axes[-1][1] == size * stride else size, stride))
    sizes, x_strides = zip(*axes, strict=True)
    out_strides, last = _strides(sizes), len(axes) - 1
    # A block's columns adjoin in x. Unless they do in the result too, its rows do there.
    across = x_strides.index(1) if 1 in x_strides else last
    down = last - 1 if across == last else last
    others = [axis not in (down, across) for axis in range(len(axes))]
    grid, x_steps, out_steps = (
        list(itertools.compress(row, others)) for row in (sizes, x_strides, out_strides)
    )
    source = {"x": plan[x], "x_starts": _starts(plan, grid, x_steps), "x_step": x_strides[down]}
    target = {"out_starts": _starts(plan, grid, out_steps), "out_step": out_strides[min(down, across)]}
    block = {
        "blocks": math.prod(grid),
        "rows": sizes[down],
        "columns": sizes[across],
        "turns": across != last,
    }
    whole = {"out": plan.result(node), "examples": plan.rows(node), "size": node.size}
    plan.add(node, Call("permute", **source, **target, **block, **whole))


@emitter("product")
def _product(plan: Builder, node: Value) -> None:
    *grid, m, n = node.shape
    k = node.inputs[0].width
    operands: dict[str, Argument] = {}
    for name, x in zip("ab", node.inputs, strict=True):
        strides = [stride if size > 1 else 0 for size, stride in zip(x.shape, _strides(x.shape), strict=True)]
        operands[name], operands[f"{name}_starts"] = plan[x], _starts(plan, grid, strides[:-2])
        operands[f"{name}_size"] = x.size if x.batched else 0
    tables = {"a_rows": plan.spaced(m, k), "counting": plan.spaced(k), "c_rows": plan.spaced(m, n)}
    sizes = {"examples": plan.rows(node), "matrices": math.prod(grid), "m": m, "n": n, "k": k}
    plan.add(node, Call("products", c=plan.result(node), **operands, **tables, **sizes))
