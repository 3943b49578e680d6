"""Products with ramps, and finding each row's place on them."""

import numpy as np

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.plan import COUNT, Buffer, Call
from lamella.graph.value import Value


@emitter("ramp_places")
def _places(plan: Builder, node: Value) -> None:
    x, attrs = node.inputs[0], node.attrs
    known = {name: plan.table(attrs[name]) for name in ("sources", "starts")}
    known |= {name: plan.constant(attrs[name]) for name in ("edges", "feet", "scales")}
    found = {"shares": plan.result(node), "ramps": plan.by_product(node, "ramps", node.size)}
    plan.add(
        node, Call("place_on_ramps", x=plan[x], x_row=x.width, rows=COUNT, runs=node.size, **known, **found)
    )


@emitter("ramp_matmul")
def _product(plan: Builder, node: Value) -> None:
    numbers, weight, places, *base = node.inputs
    panels, starts = plan.store.panels[weight.attrs["name"]], places.attrs["starts"]
    call = Call(
        "ramp_matmul",
        a=plan[numbers],
        k=numbers.width,
        ramps=plan.buffers[places, "ramps"],
        shares=plan[places],
        starts=plan.table(starts),
        middles=plan.table(places.attrs["middles"]),
        runs=places.size,
        b=plan[weight],
        b_panel=panels.stride,
        width=panels.width,
        base=plan.optional(node, 3),
        base_row=node.width if base and base[0].batched else 0,
        c=plan.result(node),
        m=COUNT,
        n=node.width,
        sums=Buffer(plan.division.tile * panels.width, local=True),
        passed=Buffer(int(np.diff(starts).max()) * panels.width, local=True),
    )
    plan.add(node, call)
