"""Dense and convolutional layers: the forward product, and the gradient of its input.

A product runs over blocks of rows unless its weight is large beside such a block. Then each task takes
some of the weight's panels and the whole batch, and so finds those panels in its cache at every step.
"""

from msgspec.structs import replace

from lamella.engines.native.emit import skipping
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


def panel_arguments(panels: Panels) -> dict[str, Argument]:
    """What tells the matrix kernel that its right matrix lies in these panels."""
    return {"b_step": panels.width, "b_panel": panels.stride, **width_arguments(panels.width)}


def width_arguments(width: int) -> dict[str, Argument]:
    """The kernel's panel width, and how deep it should go into a panel at a time."""
    return {"width": width, "depth": _CACHED // width}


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
    shared = {"m": rows * patches.count, "c_panel": panels.width, "relu": node.attrs.get("relu")}
    group = skipping.group_for(plan, node, x, panels, patches, by_columns)
    if group:
        shared |= {"c_row": node.width, **skipping.rows_of(plan, x), **skipping.right(panels, group)}
    else:
        shared |= {
            "a": plan[x],
            "a_rows": plan.table(patches.starts(examples)),
            "a_steps": plan.table(patches.members()),
            "c_rows": plan.spaced(examples * patches.count, node.width),
            **panel_arguments(panels),
        }

    def calls(first: Number, columns: int) -> list[Call]:
        part = {name: vector + first for name, vector in {"c": out, **vectors}.items()}
        right = {"b": plan[weight] + first * panels.rows, "n": columns, "k": panels.rows}
        return [Call("skipping_matmul" if group else "matmul", **right, **part, **shared)]

    if by_columns:
        plan.split(tiled(node.width, group or panels.width, calls))
    elif apart:  # One panel cannot be shared out, but it can meet a task's rows all at once.
        plan.split([replace(plan.division.job(), calls=calls(0, node.width), tile=plan.division.block)])
    else:
        plan.add(node, *calls(0, node.width))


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
    shared: dict[str, Argument] = {"m": rows * patches.count, "k": g.width, "c_panel": flipped.width}
    group = skipping.group_for(plan, node, g, flipped, patches, by_columns)
    if group:
        shared |= {"c_row": run, **skipping.rows_of(plan, g), **skipping.right(flipped, group)}
    else:
        shared |= {
            "a": plan[g],
            "a_rows": plan.spaced(examples * patches.count, g.width),
            "a_steps": plan.spaced(g.width),
            "c_rows": plan.table(patches.starts(examples)),
            "mode": "write" if patches.is_plain else "scatter",
            **panel_arguments(flipped),
        }

    def product(right: Pointer, first: Number, columns: int) -> Call:
        part = {"b": right, "c": out + first, "gate": gate and gate + first, "n": columns}
        return Call("skipping_matmul" if group else "matmul", **part, **shared)

    if by_columns:
        panels, tile = plan.store.panels[weight.attrs["name"]], group or flipped.width
        right = Buffer(flipped.rows * tile, local=True)

        def calls(first: Number, columns: int) -> list[Call]:
            return [
                transposition(plan[weight], panels, first, columns, right, flipped.width),
                product(right, first, columns),
            ]

        plan.split(tiled(run, tile, calls))
    else:
        whole, transposing = transposed(plan, weight, flipped)
        products = [
            product(whole + part * flipped.size, int(start), run) for part, start in enumerate(run_starts)
        ]
        plan.add(node, *transposing, *[zeros(out, COUNT * node.size)] * (not patches.is_plain), *products)
