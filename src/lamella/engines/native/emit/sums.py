"""Sums within an example and over the batch, and the softmax."""

import math

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.plan import COUNT, Buffer, Call
from lamella.graph.value import Value


@emitter("sum")
def _sum(plan: Builder, node: Value) -> None:
    x, axis = node.inputs[0], node.attrs["axis"]
    inner = math.prod(x.shape[axis + 1 :])
    sizes = {
        "outer": plan.rows(node) * math.prod(x.shape[:axis]),
        "count": x.shape[axis],
        "step": inner,
        "inner": inner,
    }
    plan.add(node, Call("sum", term="plain", x=plan[x], out=plan.result(node), **sizes))


@emitter("squared_norm")
def _squared_norm(plan: Builder, node: Value) -> None:
    x = node.inputs[0]
    plan.add(
        node,
        Call("sum", term="square", x=plan[x], out=plan.result(node), outer=1, count=x.size, step=1, inner=1),
    )


_BATCH_SUMS = {
    "batch_sum": ("plain", ("x",)),
    "batch_products": ("product", ("x", "y", "centre")),
    "batch_squares": ("square", ("x", "centre")),
}


@emitter(*_BATCH_SUMS)
def _batch_sum(plan: Builder, node: Value) -> None:
    term, names = _BATCH_SUMS[node.op]
    inputs = {name: plan[source] for name, source in zip(names, node.inputs, strict=True)}
    parts = plan.parts[node] = plan.new_parts(node.size)
    sizes = {
        "outer": 1,
        "count": COUNT * (node.inputs[0].size // node.size),
        "step": node.size,
        "inner": node.size,
    }
    plan.add(node, Call("sum", term=term, out=parts.own, add=parts.add, **inputs, **sizes))


@emitter("softmax")
def _softmax(plan: Builder, node: Value) -> None:
    work, rows = Buffer(node.size, node.batched), plan.rows(node) * (node.size // node.width)
    x = plan[node.inputs[0]]
    plan.add(node, Call("softmax", x=x, work=work, out=plan.result(node), rows=rows, width=node.width))


@emitter("cross_entropy")
def _cross_entropy(plan: Builder, node: Value) -> None:
    logits, target = node.inputs
    work = Buffer(2 * (logits.size + node.size), batched=True)
    outputs = {
        "work": work,
        "loss": plan.result(node),
        "gradient": plan.by_product(node, "gradient", logits.size),
    }
    sizes = {"rows": COUNT * node.size, "width": logits.width}
    plan.add(node, Call("cross_entropy", logits=plan[logits], target=plan[target], **outputs, **sizes))
