"""Attention, forward and backward. native/kernels/attention.h describes the buffers."""

import itertools

import numpy as np

from lamella.engines.native.division import cost
from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.plan import COUNT, START, STEP, Argument, Buffer, Call, Job
from lamella.graph.attention import sinusoid_table
from lamella.graph.value import Value

_KEY_BLOCK = 64
# In multiply-adds: less is not worth a task of its own, and the wait for all threads before and after it.
_SMALLEST_TASK = 500_000
_TASKS_FOR_A_THREAD = 4


@emitter("sinusoids")
def _sinusoids(plan: Builder, node: Value) -> None:
    plan.buffers[node] = plan.constant(sinusoid_table(*node.shape))


@emitter("attention")
def _forward(plan: Builder, node: Value) -> None:
    heads, queries, block = node.attrs["heads"], node.shape[0], plan.isa.widest_tile * plan.isa.lanes
    outputs = {
        "out": plan.result(node),
        "kept": plan.by_product(node, "kept", heads * 2 * queries),
        "work": Buffer((node.inputs[0].width // heads + _KEY_BLOCK) * block, local=True),
    }
    _add(plan, node, "attend", heads * -(-queries // block), outputs)


@emitter("attention_gradient")
def _backward(plan: Builder, node: Value) -> None:
    """Its result is the gradient of the query, and those of the key and the value are by-products."""
    _, key, value, _, _, out, kept, g = node.inputs
    heads, block = node.attrs["heads"], plan.isa.widest_tile * plan.isa.lanes
    others = {
        "out": plan[out],
        "kept": plan[kept],
        "g": plan[g],
        "d_query": plan.result(node),
        "d_key": plan.by_product(node, "key", key.size),
        "d_value": plan.by_product(node, "value", value.size),
        "work": Buffer(((key.width + 2 * value.width) // heads + 2 * _KEY_BLOCK) * block, local=True),
    }
    _add(plan, node, "attend_gradient", heads, others)


def _add(plan: Builder, node: Value, kernel: str, items: int, others: dict[str, Argument]) -> None:
    """Have the kernel do each example's `items`. They share no sum, so their division may go by the threads."""
    (query, key, value), attrs, division = node.inputs[:3], node.attrs, plan.division
    sizes = key.width // attrs["heads"], value.width // attrs["heads"]
    dropout = int(attrs["rate"] * (1 << 24)), attrs["key"]
    shape = attrs["heads"], *sizes, query.shape[0], key.shape[0], attrs["causal"], *dropout
    names = ("query", "key", "value", "query_lengths", "key_lengths")
    shared = {
        "shape": plan.constant(shape, np.uint32),
        "counting": plan.spaced(max(*sizes, _KEY_BLOCK)),
        "scale": attrs["scale"],
        "kept_scale": 1 / (1 - attrs["rate"]),
        **dict(zip(names, map(plan.__getitem__, node.inputs), strict=False)),
        **others,
    }

    def call(first: int, stop: int) -> Call:
        return Call(kernel, step=STEP, first_row=START, rows=COUNT, first=first, count=stop - first, **shared)

    rows = division.capacity
    pieces = min(items, -(-_TASKS_FOR_A_THREAD * plan.threads // rows), int(cost(node) // _SMALLEST_TASK))
    if division.tasks >= plan.threads or pieces < 2:
        plan.add(node, call(0, items))
        return
    bounds = itertools.pairwise(items * piece // pieces for piece in range(pieces + 1))
    plan.split(
        [
            Job([call(*piece)], range(rows), span=pieces * rows, over_rows=True, offset=number * rows)
            for number, piece in enumerate(bounds)
        ]
    )
