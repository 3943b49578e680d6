"""The recurrent op, forward and backward. native/kernels/recurrent.h describes the buffers."""

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.movement import copy, zeros
from lamella.engines.native.emit.products import transposed
from lamella.engines.native.layout import Panels
from lamella.engines.native.plan import COUNT, Argument, Buffer, Call
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Value


def _cell(plan: Builder, node: Value, weight: Value) -> tuple[dict[str, Argument], int]:
    """The arguments that both directions share, and the size of the state."""
    units = weight.shape[0]
    state = units * (1 + (node.attrs["cell"] == "lstm"))
    alphas = {
        "alpha": FUNCTIONS[node.attrs["activation"]].alpha,
        "gate_alpha": FUNCTIONS[node.attrs["gate_activation"]].alpha,
    }
    tables = {"state_rows": plan.spaced(plan.division.tile, state), "counting": plan.spaced(weight.width)}
    return {**node.attrs, **alphas, **tables, "rows": COUNT, "steps": node.shape[0], "units": units}, state


@emitter("recurrent")
def _forward(plan: Builder, node: Value) -> None:
    projected, weight, start, lengths = node.inputs[:4]
    cell, state_size = _cell(plan, node, weight)
    state = plan.by_product(node, "state", state_size)
    sizes = {"gates": projected.size, "memory": node.size * (3 if node.attrs["cell"] == "lstm" else 1)}
    if plan.is_saved(node):
        kept = {
            what: plan.by_product(node, what, size) for what, size in {**sizes, "previous": node.size}.items()
        }
    else:
        kept = {what: Buffer(size // node.shape[0], local=True) for what, size in sizes.items()}
    inputs = {
        "projected": plan[projected],
        "weight": plan[weight],
        "lengths": plan[lengths],
        "extra": plan.optional(node, 4),
    }
    product = {
        "product": Buffer(weight.width, batched=True),
        "product_rows": plan.spaced(plan.division.tile, weight.width),
    }
    width = plan.store.panels[weight.attrs["name"]].width
    recur = Call(
        "recur", state=state, out=plan.result(node), width=width, **inputs, **kept, **product, **cell
    )
    plan.add(node, copy(plan[start], state, COUNT * state_size), recur)


@emitter("recurrent_gradient")
def _backward(plan: Builder, node: Value) -> None:
    g, weight, gates, memory, previous, lengths = node.inputs[:6]
    cell, state_size = _cell(plan, node, weight)
    flipped = Panels.of(weight.shape[::-1], plan.isa, few_rows=True)
    carried, out = Buffer(state_size, batched=True), plan.result(node)
    d_product = plan.by_product(node, "product", node.size) if node.attrs["cell"] == "gru" else out
    inputs = {
        "g": plan[g],
        "gates": plan[gates],
        "memory": plan[memory],
        "previous": plan[previous],
        "lengths": plan[lengths],
    }
    flipped_weight, transposing = transposed(plan, weight, flipped)
    right = {
        "transposed": flipped_weight,
        "width": flipped.width,
        "extra": plan.optional(node, 6),
    }
    outputs = {"carried": carried, "d_projected": out, "d_product": d_product}
    rows = plan.spaced(plan.division.tile, node.size)
    plan.add(
        node,
        *transposing,
        zeros(carried, COUNT * state_size),
        Call("recur_gradient", sequence_rows=rows, **inputs, **right, **outputs, **cell),
    )
