"""The recurrent op, forward and backward. native/kernels/recurrent.h describes the buffers."""

import numpy as np

from lamella.engines.native.emit import forms
from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.movement import copy, zeros
from lamella.engines.native.emit.products import transposed
from lamella.engines.native.layout import Form, Panels, steps_in
from lamella.engines.native.patches import Patches, grid_of
from lamella.engines.native.plan import COUNT, Argument, Buffer, Call
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Value

# The inputs of so many steps are projected at once as make a product of about this many rows.
_PROJECTED_ROWS = 48


def _cell(plan: Builder, node: Value, weight: Value) -> tuple[dict[str, Argument], int]:
    """The arguments that both directions share, and the size of the state."""
    units = weight.shape[0]
    alphas = {
        "alpha": FUNCTIONS[node.attrs["activation"]].alpha,
        "gate_alpha": FUNCTIONS[node.attrs["gate_activation"]].alpha,
    }
    sizes = {"rows": COUNT, "steps": node.shape[0], "units": units}
    sizes["counting"] = plan.spaced(steps_in("crossed", max(weight.width, node.inputs[0].width)))
    settings = {name: node.attrs[name] for name in ("cell", "activation", "gate_activation", "reverse")}
    return {**settings, **alphas, **sizes}, units * (1 + (node.attrs["cell"] == "lstm"))


def _left(plan: Builder, depth: int, spacing: int, form: Form) -> dict[str, Argument]:
    """Where the rows of a step's left matrix lie: `spacing` apart, or in room for them in their form."""
    rows, size = plan.division.tile, steps_in(form, depth)
    room = None if form == "plain" else Buffer(rows * size, local=True)
    return {"form": form, "room": room, "left_rows": plan.spaced(rows, size if room else spacing)}


def _projection(plan: Builder, node: Value) -> dict[str, Argument]:
    """What lets the kernel project its inputs a few steps at a time, so that the result stays in the cache."""
    (x, *_, weight, bias), steps, rows = node.inputs, node.shape[0], plan.division.tile
    panels, chunk = plan.store.panels[weight.attrs["name"]], min(-(-_PROJECTED_ROWS // rows), steps)
    form = forms.of_weight(plan, panels, steps, forms.is_of_one_scale(x))
    left, patches = forms.left(plan, x, Patches.rows_of(x), form)
    return {
        "projected": left,
        "x_rows": plan.table(grid_of(np.arange(rows) * steps, np.arange(chunk)) * patches.channels),
        "input_weight": forms.right(plan, weight, form),
        "bias": plan[bias],
        "input_width": panels.width,
        "input_form": form,
        "features": x.width,
        "chunk": chunk,
    }


@emitter("recurrent")
def _forward(plan: Builder, node: Value) -> None:
    projected, weight, start, lengths = node.inputs[:4]
    cell, state_size = _cell(plan, node, weight)
    state = plan.by_product(node, "state", state_size)
    extra = plan[node.inputs[4]] if len(node.inputs) in (5, 7) else None
    sizes = {
        "gates": node.shape[0] * weight.width,
        "memory": node.size * (2 if node.attrs["cell"] == "lstm" and extra else 1),
        "previous": node.size,
    }
    kept = {what: plan.by_product(node, what, size) for what, size in sizes.items() if plan.is_saved(node)}
    panels = plan.store.panels[weight.attrs["name"]]
    form = forms.of_weight(plan, panels, node.shape[0], forms.is_of_one_scale(node))
    inputs = {
        "projected": plan[projected],
        "weight": forms.right(plan, weight, form),
        "width": panels.width,
        "lengths": plan[lengths],
        "extra": extra,
        **_left(plan, node.width, state_size, form),
        **(_projection(plan, node) if "projects" in node.attrs else {"chunk": 0}),
    }
    product = {
        "product": Buffer((1 + inputs["chunk"]) * weight.width, batched=True),
        "product_rows": plan.spaced(plan.division.tile * max(inputs["chunk"], 1), weight.width),
    }
    recur = Call("recur", state=state, out=plan.result(node), **inputs, **kept, **product, **cell)
    plan.add(node, copy(plan[start], state, COUNT * state_size), recur)


@emitter("recurrent_gradient")
def _backward(plan: Builder, node: Value) -> None:
    g, weight, gates, memory, previous, lengths = node.inputs[:6]
    cell, state_size = _cell(plan, node, weight)
    flipped = Panels.of(weight.shape[::-1], plan.isa, few_rows=True)
    carried = Buffer(state_size, batched=True)
    out = plan.buffers[node] = plan[gates]  # Nothing else reads them, and their lines are at hand.
    d_product = plan.by_product(node, "product", node.size) if node.attrs["cell"] == "gru" else out
    inputs = {
        "g": plan[g],
        "gates": plan[gates],
        "memory": plan[memory],
        "previous": plan[previous],
        "lengths": plan[lengths],
    }
    form = forms.of_weight(plan, flipped, node.shape[0], may_cross=True)
    flipped_weight, transposing = transposed(plan, weight, flipped, form)
    right = {"transposed": flipped_weight, "width": flipped.width, "extra": plan.optional(node, 6)}
    outputs = {"carried": carried, "d_projected": out, "d_product": d_product}
    rows = {
        "state_rows": plan.spaced(plan.division.tile, state_size),
        **_left(plan, weight.width, node.size, form),
    }
    through_time = Call("recur_gradient", **rows, **inputs, **right, **outputs, **cell)
    plan.add(node, *transposing, zeros(carried, COUNT * state_size), through_time)
