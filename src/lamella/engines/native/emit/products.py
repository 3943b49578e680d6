"""Dense and convolutional layers: the forward product, and the gradient of its input.

A product runs over blocks of rows unless its weight is large beside such a block. Then each task takes
some of the weight's panels and the whole batch, and so finds those panels in its cache at every step.
"""

import numpy as np
from msgspec.structs import replace

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.movement import zeros
from lamella.engines.native.layout import Panels
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, ROWS, Argument, Buffer, Call, Number, Pointer, Work, tiled
from lamella.graph.value import Value

# In numbers: how much of the right matrix the kernel works through before it moves down the left one.
_CACHED = 32 * 1024
_SMALLEST_SPLIT_WEIGHT = 24 * 1024
_SHALLOWEST_SPLIT_WEIGHT = 48
# With this many rows in a pass, reading a weight from a distant cache costs little beside using it.
_ROWS_THAT_HIDE_A_WEIGHT = 24
# The sparse kernel holds this many vectors of a row in registers.
_SPARSE_VECTORS = 8
# In numbers: what fits in the L1 cache beside what streams through it.
_NEAREST = 6 * 1024


def panel_arguments(panels: Panels) -> dict[str, Argument]:
    """What tells the matrix kernel that its right matrix lies in these panels."""
    return {"b_step": panels.width, "b_panel": panels.stride, **width_arguments(panels.width)}


def width_arguments(width: int) -> dict[str, Argument]:
    """The kernel's panel width, and how deep it should go into a panel at a time."""
    return {"width": width, "depth": _CACHED // width}


def sparse_tile(plan: Builder, panels: Panels) -> int:
    """How many columns the sparse kernel best takes at once: whole panels."""
    return _SPARSE_VECTORS * plan.isa.lanes // panels.width * panels.width


def _sparse_parts(plan: Builder, depth: int) -> tuple[int, int]:
    """How many rows of its right matrix the sparse kernel takes at a time, and how many such parts there are."""
    parts = -(-depth // max(_NEAREST // (_SPARSE_VECTORS * plan.isa.lanes), 64))
    return -(-depth // parts), parts


def vector_offsets(plan: Builder, panels: Panels, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """For each vector of a row of `columns`: its first column, and where it lies in the panels."""
    column = np.arange(0, columns, plan.isa.lanes)
    return column, column // panels.width * panels.stride + column % panels.width


def strips(
    plan: Builder, source: np.ndarray, target: np.ndarray, room: np.ndarray | int
) -> dict[str, Argument]:
    """The sparse kernel's description of a row."""
    return {
        "strips": plan.table(np.stack(np.broadcast_arrays(source, target, room), -1)),
        "strip_count": source.size,
    }


def _goes_by_columns(plan: Builder, panels: Panels, windows: int) -> bool:
    divisible = plan.division.parallel and panels.count > 1
    return divisible and (plan.division.tasks == 1 or _outweighs_a_pass(plan, panels, windows))


def _outweighs_a_pass(plan: Builder, panels: Panels, windows: int) -> bool:
    """A shallow weight is more readily borne, since by panels its result would be written in thin stripes."""
    enough = _ROWS_THAT_HIDE_A_WEIGHT // (1 if panels.rows >= _SHALLOWEST_SPLIT_WEIGHT else 3)
    return panels.size >= _SMALLEST_SPLIT_WEIGHT and plan.division.tile * windows < enough


@emitter("matmul", "conv2d")
def _product(plan: Builder, node: Value) -> None:
    (x, weight), patches = node.inputs[:2], Patches.of(node)
    panels = plan.store.panels[weight.attrs["name"]]
    by_columns = _goes_by_columns(plan, panels, patches.count)
    apart = by_columns or (plan.division.parallel and _outweighs_a_pass(plan, panels, patches.count))
    rows, examples = ROWS if by_columns else COUNT, plan.division.capacity if apart else plan.division.tile
    out = plan.result(node)
    vectors = dict(zip(("bias", "scale", "offset"), map(plan.__getitem__, node.inputs[2:]), strict=False))
    shared: dict[str, Argument] = {
        "c_rows": plan.spaced(examples * patches.count, node.width),
        "relu": node.attrs.get("relu"),
    }
    sparse = node.attrs.get("sparse")
    if sparse:
        shared |= {"lists": rows * patches.count, **_list_rows(plan, x, panels)}
    else:
        left = {
            "a": plan[x],
            "a_rows": plan.table(patches.starts(examples)),
            "a_steps": plan.table(patches.members()),
        }
        shared |= {
            "m": rows * patches.count,
            "k": panels.rows,
            "c_panel": panels.width,
            **left,
            **panel_arguments(panels),
        }

    def calls(first: Number, columns: int) -> list[Call]:
        part = {
            "b": plan[weight] + first * panels.rows,
            "c": out + first,
            **{name: vector + first for name, vector in vectors.items()},
            **shared,
        }
        if not sparse:
            return [Call("matmul", n=columns, **part)]
        column, packed = vector_offsets(plan, panels, columns)
        return [Call("sparse_matmul", **part, **strips(plan, packed, column, columns - column))]

    if by_columns:
        plan.split(tiled(node.width, sparse_tile(plan, panels) if sparse else panels.width, calls))
    elif apart:  # One panel cannot be shared out, but it can meet a task's rows all at once.
        plan.split([replace(plan.division.job(), calls=calls(0, node.width), tile=plan.division.block)])
    else:
        plan.add(node, *calls(0, node.width))


def _list_rows(plan: Builder, x: Value, panels: Panels) -> dict[str, Argument]:
    rows, capacity = x.size // x.width, x.width + 1
    span, parts = _sparse_parts(plan, x.width)
    lists = {
        "entries": Buffer(2 * rows * capacity, batched=True),
        "counts": Buffer(rows * parts, batched=True),
        "parts": parts,
        "capacity": capacity,
    }
    sizes = {
        "list_step": x.width,
        "item_step": 1,
        "lists": COUNT * rows,
        "items": x.width,
        "spacing": panels.width,
    }
    plan.add_work(
        Work(
            "rows",
            [Call("list_nonzeros", x=plan[x], span=span, **sizes, **lists)],
            cost=20 * x.size * plan.division.capacity,
        )
    )
    return {"part_size": span * panels.width, **lists}


def transposition(
    weight: Pointer, panels: Panels, first: Number, rows: int, out: Pointer, width: int
) -> Call:
    """Write some of a weight's rows as the columns of panels of `width`."""
    source = {"x": weight + first * panels.width, "x_width": panels.width, "x_panel": panels.stride}
    target = {"out": out, "out_width": width, "out_panel": width * panels.columns}
    return Call("transpose", rows=rows, columns=panels.columns, **source, **target)


def transposed(plan: Builder, weight: Value, flipped: Panels) -> tuple[Buffer, list[Call]]:
    """A weight as one `flipped` matrix for each run of `flipped.columns` of its rows.

    With it come the calls to make in each pass before reading it. A few passes each do better to transpose a
    small weight for themselves than to fetch the result from another core.
    """
    panels, run, division = plan.store.panels[weight.attrs["name"]], flipped.columns, plan.division
    small = panels.size < _SMALLEST_SPLIT_WEIGHT
    out = Buffer(panels.rows // run * flipped.size, local=small and division.capacity <= 2 * division.tile)

    def calls(first: Number, rows: int) -> list[Call]:
        return [
            transposition(
                plan[weight],
                panels,
                first + part * run,
                rows,
                out + part * flipped.size + first * flipped.rows,
                flipped.width,
            )
            for part in range(panels.rows // run)
        ]

    if out.local:
        return out, calls(0, run)
    if small:
        plan.add_work(Work("once", calls(0, run)))
    else:
        plan.add_work(Work("split", jobs=tiled(run, flipped.width, calls), cost=8 * panels.size))
    return out, []


@emitter("input_gradient")
def _input_gradient(plan: Builder, node: Value) -> None:
    """g times the transposed weight. Overlapping windows add up, one contiguous run of each at a time."""
    (g, weight), patches = node.inputs[:2], node.attrs["patches"]
    run_starts, run = patches.runs
    flipped = Panels.of((g.width, run), plan.isa)
    by_columns = patches.is_plain and _goes_by_columns(plan, flipped, patches.count)
    rows, examples = (ROWS, plan.division.capacity) if by_columns else (COUNT, plan.division.tile)
    out, gate = plan.result(node), plan.optional(node, 2)
    left = {
        "a": plan[g],
        "a_rows": plan.spaced(examples * patches.count, g.width),
        "a_steps": plan.spaced(g.width),
    }
    target = {"c_rows": plan.table(patches.starts(examples)), "c_panel": flipped.width}
    mode = "write" if patches.is_plain else "scatter"
    shared = {
        "m": rows * patches.count,
        "k": g.width,
        "mode": mode,
        **left,
        **target,
        **panel_arguments(flipped),
    }

    def product(right: Pointer, first: Number, columns: int) -> Call:
        return Call("matmul", b=right, c=out + first, gate=gate and gate + first, n=columns, **shared)

    if by_columns:
        panels, panel = plan.store.panels[weight.attrs["name"]], Buffer(flipped.stride, local=True)

        def calls(first: Number, columns: int) -> list[Call]:
            return [
                transposition(plan[weight], panels, first, columns, panel, flipped.width),
                product(panel, first, columns),
            ]

        plan.split(tiled(run, flipped.width, calls))
    else:
        whole, transposing = transposed(plan, weight, flipped)
        products = [
            product(whole + part * flipped.size, int(start), run) for part, start in enumerate(run_starts)
        ]
        plan.add(node, *transposing, *[zeros(out, COUNT * node.size)] * (not patches.is_plain), *products)
