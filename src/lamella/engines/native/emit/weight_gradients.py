"""The gradient of a dense or convolutional weight, in the weight's own panels."""

from math import gcd

import numpy as np
from msgspec.structs import replace

from lamella.engines.native.division import batch_cost
from lamella.engines.native.emit import forms
from lamella.engines.native.emit.both_gradients import both_in_tiles, input_gradient_with
from lamella.engines.native.emit.builder import Builder, Consumer, Parts, emitter
from lamella.engines.native.emit.movement import transposed_batch
from lamella.engines.native.emit.products import panel_arguments, width_arguments
from lamella.engines.native.emit.skipping_gradients import skipping_part, skipping_tiles
from lamella.engines.native.layout import LINE, Form, Panels, odd_lines, round_up, steps_in
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import (
    COUNT,
    ROWS,
    UPDATING,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Pointer,
    Work,
    banded,
    cut,
    tiled,
)
from lamella.graph.value import Value
from lamella.resources import MOST_USEFUL_THREADS

# In numbers: addresses this far apart share a set of the L1 cache, so rows of such lengths are better packed.
_CACHE_WAY = 1024
_AS_THEY_LIE = ("plain", "chosen")
_SMALLEST_TASK = 200_000
_STEPS_THAT_REPAY_ALIGNING = 128
_CACHED_PART = 24 * 1024
_FEWEST_ROWS_FOR_A_PART = 16
# A large gradient in fewer parts would leave many cores idle.
_FEWEST_LARGE_PARTS = 8
# From here on, it pays to transpose the input once rather than read it across its rows for each panel.
_PANELS_THAT_REPAY_PACKING = 4


def goes_in_parts(plan: Builder, node: Value) -> bool:
    """Whether each block of rows sums a gradient of its own, rather than each panel summing the whole batch."""
    (x, g), division = node.inputs, plan.division
    smaller_than_its_rows = node.size <= 2 * division.block * (x.size + g.size)
    # Each pass reads and writes the whole sum, which must be worth it.
    worthwhile = (
        node.size <= _CACHED_PART or division.tile * node.attrs["patches"].count >= _FEWEST_ROWS_FOR_A_PART
    )
    # A wide one can also be cut by panels.
    pieces = division.tasks * (node.attrs["panels"].count if node.attrs["patches"].count > 1 else 1)
    divides = division.tasks > 1 and (node.size <= _CACHED_PART or pieces >= _FEWEST_LARGE_PARTS)
    return not division.parallel or (divides and smaller_than_its_rows and worthwhile)


def is_consumed_in_tiles(plan: Builder, node: Value) -> bool:
    """Whether this is a gradient that its updater takes tile by tile, so that the whole never reaches memory."""
    return (
        node.op == "weight_gradient"
        and not goes_in_parts(plan, node)
        and [x.op for x in plan.readers[node]] == ["update"]
    )


@emitter("weight_gradient")
def _weight_gradient(plan: Builder, node: Value) -> None:
    if not goes_in_parts(plan, node):
        if not is_consumed_in_tiles(plan, node):
            plan.add_work(in_tiles(plan, node, None))
        return
    parts = plan.parts[node] = plan.new_parts(node.size)
    if not (pieces := _formed_part(plan, node, parts)):
        pieces = [whole] if (whole := skipping_part(plan, node, parts)) else _part(plan, node, parts)
    if plan.division.finer:  # The tasks that sum are too few for the threads, so each panel gets its own.
        plan.split([replace(plan.division.job(sums=True), calls=calls) for calls in pieces])
    else:
        plan.add(node, *(call for calls in pieces for call in calls))


def _form(plan: Builder, node: Value) -> Form:
    """A form runs down the rows of both matrices here, so the input has to be a plain one."""
    patches = node.attrs["patches"]
    if node.inputs[0].op == "in_fours":
        return "chosen"
    if not patches.is_plain or "sparse" in node.attrs:
        return "plain"
    even = forms.is_of_one_scale(node.inputs[0])
    may_cross = even and all(forms.never_skips(plan, value) for value in node.inputs)
    return forms.of_weight(plan, node.attrs["panels"], patches.count, may_cross)


def _formed_input(
    plan: Builder, panels: Panels, steps: int, form: Form, local: bool
) -> tuple[Panels, dict[str, Argument]]:
    """Narrow panels for so many rows of the input in a form, and their transpose as a left matrix."""
    strips = Panels(steps_in(form, steps) | 1, panels.rows, LINE)
    columns = np.arange(panels.rows)
    starts = plan.table(columns // LINE * strips.stride + columns % LINE)
    a = Buffer(strips.size, local=local)
    return strips, {"a": a, "a_rows": starts, "a_steps": plan.spaced(strips.rows, LINE), "form": form}


def _packing(
    x: Pointer, step: int, rows: Number, columns: int, out: Pointer, panels: Panels, form: Form
) -> Call:
    target = {"out": out, "out_panel": panels.stride, "width": panels.width}
    return Call("pack", x=x, step=step, rows=rows, columns=columns, form=form, **target)


def _formed_part(plan: Builder, node: Value, parts: Parts) -> list[list[Call]]:
    """As `_part`, or no pieces if the matrices are in their form already."""
    if (form := _form(plan, node)) in _AS_THEY_LIE:
        return []
    (x, g), count, panels = node.inputs, node.attrs["patches"].count, node.attrs["panels"]
    steps, depth = plan.division.tile * count, COUNT * count
    strips, left = _formed_input(plan, panels, steps, form, local=True)
    right = Panels(steps, g.width, panels.width).formed(form)
    packed, mode = Buffer(right.stride, local=True), parts.add * plan.isa.enumerations["Mode"].index("resume")
    shared = {
        "m": panels.rows,
        "k": depth,
        "mode": mode,
        **left,
        **panel_arguments(right),
        **_into_panels(plan, panels),
    }

    def piece(first: int, count: int) -> list[Call]:
        calls = [_packing(plan[x], panels.rows, depth, panels.rows, left["a"], strips, form)]
        for column in range(first * panels.width, (first + count) * panels.width, panels.width):
            columns = min(panels.width, g.width - column)
            calls += [
                _packing(plan[g] + column, g.width, depth, columns, packed, right, form),
                Call("matmul", b=packed, c=parts.own + column * panels.rows, n=columns, **shared),
            ]
        return calls

    wanted = -(-plan.threads // plan.division.tasks) if plan.division.finer else 1
    return [piece(*part) for part in cut(panels.count, min(wanted, panels.count))]


def _part(plan: Builder, node: Value, parts: Parts) -> list[list[Call]]:
    """The calls that add a pass's rows to their task's part, in pieces that may run side by side."""
    (x, g), patches, panels = node.inputs, node.attrs["patches"], node.attrs["panels"]
    left = {
        "a": plan[x],
        "a_rows": plan.table(patches.members()),
        "a_steps": plan.table(patches.starts(plan.division.tile)),
        "form": _form(plan, node),
    }
    depth, mode = COUNT * patches.count, parts.add * plan.isa.enumerations["Mode"].index("resume")
    shared = {
        "m": panels.rows,
        "k": depth,
        "mode": mode,
        **left,
        **width_arguments(panels.width),
        **_into_panels(plan, panels),
    }
    steps = plan.division.tile * patches.count
    repays_packing = steps * gcd(g.width, _CACHE_WAY) > 4 * _CACHE_WAY or (
        steps > _STEPS_THAT_REPAY_ALIGNING and g.width % LINE > 0
    )
    in_place = not repays_packing or g.width <= 2 * panels.width or panels.rows < 24
    packed, pieces = Buffer(steps * panels.width, local=True), []
    breadth = g.width if in_place and not plan.division.finer else panels.width
    for first in range(0, g.width, breadth):
        right, columns = plan[g] + first, min(breadth, g.width - first)
        target = {"c": parts.own + first * panels.rows, "n": columns, **shared}
        if in_place:
            pieces.append([Call("matmul", b=right, b_step=g.width, b_panel=panels.width, **target)])
        else:
            packing = Call(
                "pack", x=right, step=g.width, out=packed, rows=depth, columns=columns, width=breadth
            )
            pieces.append([packing, Call("matmul", b=packed, b_step=breadth, **target)])
    return pieces


def _into_panels(plan: Builder, panels: Panels) -> dict[str, Argument]:
    return {"c_rows": plan.spaced(panels.rows, panels.width), "c_panel": panels.stride, "zero_padding": True}


def in_tiles(plan: Builder, node: Value, consume: Consumer | None) -> Work:
    """Work that computes the gradient a tile at a time, and hands each to its updater, `consume`, or else stores it."""
    if other := input_gradient_with(plan, node):
        return both_in_tiles(plan, node, other, consume)
    form = _form(plan, node)
    work = skipping_tiles(plan, node, consume) if form == "plain" else None
    work = work or Work("split", jobs=_tiles(plan, node, form, consume))
    return replace(work, cost=batch_cost(node, plan.division.capacity), phase=UPDATING if consume else 0)


def _tiles(plan: Builder, node: Value, form: Form, consume: Consumer | None) -> list[Job]:
    (x, g), patches, panels = node.inputs, node.attrs["patches"], node.attrs["panels"]
    depth, steps = ROWS * patches.count, plan.division.capacity * patches.count
    tile, height = panels.width, _tile_height(panels, steps)
    packed_g = Buffer(steps_in(form, steps) * tile, local=True)
    out = Buffer(height * tile, local=True) if consume else plan.result(node)
    left = (
        _transposed_input(plan, x, patches, panels)
        if form in _AS_THEY_LIE
        else _formed_batch(plan, node, form)
    )
    left["form"] = form

    def jobs(top: int, rows: int) -> list[Job]:
        def calls(first: Number, columns: int) -> list[Call]:
            start = first * panels.rows + top * tile
            target = out if consume else out + start
            packing = Call(
                "pack",
                x=plan[g] + first,
                step=g.width,
                out=packed_g,
                rows=depth,
                columns=columns,
                width=tile,
                form=form,
            )
            sizes = {"m": rows, "n": columns, "k": depth, "b_step": tile, **width_arguments(tile)}
            part = {**left, "a_rows": left["a_rows"] + top, **_into_panels(plan, panels)}
            if consume:
                part |= plan.claim_weight(plan.array(node.attrs["weight"]) + start)
            else:
                part["claim"] = plan.claim(target)
            product = Call("matmul", b=packed_g, c=target, **part, **sizes)
            return [packing, product, *(consume(start, rows * tile, target) if consume else [])]

        return tiled(panels.columns, tile, calls)

    return banded(panels.rows, height, jobs)


def _tile_height(panels: Panels, steps: int) -> int:
    """All of a panel's rows, unless there are too few panels to go round."""
    bands = min(
        MOST_USEFUL_THREADS // 2 // panels.count, panels.size * steps // _SMALLEST_TASK // panels.count
    )
    return round_up(-(-panels.rows // max(bands, 1)), 24)


def _formed_batch(plan: Builder, node: Value, form: Form) -> dict[str, Argument]:
    x, patches, panels = node.inputs[0], node.attrs["patches"], node.attrs["panels"]
    strips, left = _formed_input(plan, panels, plan.division.capacity * patches.count, form, local=False)

    def calls(first: Number, columns: int) -> list[Call]:
        return [
            _packing(
                plan[x] + first,
                panels.rows,
                ROWS * patches.count,
                columns,
                left["a"] + first * strips.rows,
                strips,
                form,
            )
        ]

    plan.add_work(Work("split", jobs=tiled(panels.rows, 4 * LINE, calls), cost=16 * strips.size))
    return left


def _transposed_input(plan: Builder, x: Value, patches: Patches, panels: Panels) -> dict[str, Argument]:
    capacity = plan.division.capacity
    if not patches.is_plain or panels.count < _PANELS_THAT_REPAY_PACKING or capacity * patches.count < 16:
        return {
            "a": plan[x],
            "a_rows": plan.table(patches.members()),
            "a_steps": plan.table(patches.starts(capacity)),
        }
    length = odd_lines(capacity * patches.count)
    flipped = transposed_batch(plan, x, panels.rows, length)
    return {"a": flipped, "a_rows": plan.spaced(panels.rows, length), "a_steps": plan.spaced(length)}
