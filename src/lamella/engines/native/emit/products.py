"""Dense and convolutional layers: the forward product, and the gradient of its input.

A product runs over blocks of rows unless its weight is large beside such a block. Then each task takes
some of the weight's panels and the whole batch, and so finds those panels in its cache at every step.
If there are fewer panels than threads, it takes a band of the batch. Each number is still one sum, made by one
task, so this may go by the thread count.
"""

from collections.abc import Callable

from msgspec.structs import replace

from lamella.engines.native.emit import forms, skipping
from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.finish import finish
from lamella.engines.native.emit.movement import zeros
from lamella.engines.native.layout import Form, Panels, steps_in
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import (
    COUNT,
    ROWS,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Pointer,
    Work,
    cut,
    tiled,
)
from lamella.graph.value import Value

# In numbers: how much of the right matrix the kernel works through before it moves down the left one.
_CACHED = 32 * 1024
_SMALLEST_SPLIT_WEIGHT = 24 * 1024
_SHALLOWEST_SPLIT_WEIGHT = 48
# With this many rows in a pass, reading a weight from a distant cache costs little beside using it.
_ROWS_THAT_HIDE_A_WEIGHT = 24
# Each band fetches or transposes its panel anew, which costs about as much as multiplying this many rows by it.
_ROWS_LOST_TO_A_BAND = 8
# A band with fewer rows, or fewer multiply-adds, does not earn back the panel's journey to another core.
_FEWEST_ROWS_IN_A_BAND, _SMALLEST_BAND = 16, 200_000
_FEWEST_PIXELS_IN_A_BAND = 48
_VALUES_WORTH_A_WEIGHT = 1.5


def panel_arguments(panels: Panels) -> dict[str, Argument]:
    """What tells the matrix kernel that its right matrix lies in these panels."""
    return {"b_step": panels.width, "b_panel": panels.stride, **width_arguments(panels.width)}


def width_arguments(width: int) -> dict[str, Argument]:
    """The kernel's panel width, and how deep it should go into a panel at a time."""
    return {"width": width, "depth": _CACHED // width}


def _goes_by_columns(plan: Builder, panels: Panels, windows: int) -> bool:
    divisible = plan.division.parallel and panels.count > 1
    return divisible and (plan.division.tasks == 1 < plan.threads or _outweighs_a_pass(plan, panels, windows))


def _outweighs_a_pass(plan: Builder, panels: Panels, windows: int) -> bool:
    """A shallow weight is more readily borne, since by panels its result would be written in thin stripes."""
    enough = _ROWS_THAT_HIDE_A_WEIGHT // (1 if panels.rows >= _SHALLOWEST_SPLIT_WEIGHT else 3)
    division = plan.division
    # By rows the whole weight passes between the cores after each update, and by panels the batch's values do.
    travels_more = panels.size > _VALUES_WORTH_A_WEIGHT * division.capacity * windows * (
        panels.rows + panels.columns
    )
    is_heavy = division.job().tile * windows < enough or (
        plan.trains and travels_more and division.tasks < 16
    )
    return panels.size >= _SMALLEST_SPLIT_WEIGHT and is_heavy


def _column_jobs(
    plan: Builder, right: Panels, group: int, windows: int, calls: Callable[[Number, int, Number], list[Call]]
) -> list[Job]:
    """Jobs that take a group or else a panel at a time. `calls` is given its first column, columns and examples."""
    tile = group or right.width
    capacity, firsts = plan.division.capacity, range(0, right.columns, tile)
    # A product that skips zeros does too little with each weight to pay for sharing it.
    height = capacity if group else _band_height(plan, len(firsts), windows, right.rows * tile)
    if height == capacity:
        return tiled(right.columns, tile, lambda first, columns: calls(first, columns, ROWS))
    # As jobs over rows, the bands end where a short batch does.
    bands = replace(plan.division.job_of(height), span=len(firsts) * capacity)
    return [
        replace(bands, calls=calls(first, min(tile, right.columns - first), COUNT), offset=number * capacity)
        for number, first in enumerate(firsts)
    ]


def _band_height(plan: Builder, tiles: int, windows: int, tile_size: int) -> int:
    """How many examples a task takes, so that the busiest thread is done soonest."""
    capacity = plan.division.capacity
    if tiles >= 4 * plan.threads or tiles % plan.threads == 0:
        return capacity

    def time(height: int) -> int:
        tasks = tiles * -(-capacity // height)
        return -(-tasks // plan.threads) * (height * windows + _ROWS_LOST_TO_A_BAND)

    rows = capacity * windows
    most = min(plan.threads, rows // _FEWEST_ROWS_IN_A_BAND, rows * tile_size // _SMALLEST_BAND)
    return min((-(-capacity // bands) for bands in range(1, most + 1)), key=time, default=capacity)


def _narrowed(plan: Builder, flipped: Panels, form: Form) -> Panels:
    """Half panels, if whole ones are crossed or do not go round. Unlike bands, they transpose nothing twice."""
    # A tile of one vector loads more than it multiplies.
    if (flipped.count < plan.threads or form == "crossed") and flipped.width == 4 * plan.isa.lanes:
        return replace(flipped, width=flipped.width // 2)
    return flipped


def _claim(plan: Builder, patches: Patches, group: int, out: Pointer) -> dict[str, Argument]:
    """A dense layer's result is mostly read by other threads, and an image by the one that wrote it."""
    return {"claim": plan.claim(out)} if patches.count == 1 and plan.trains and not group else {}


def left_arguments(
    plan: Builder, x: Value, patches: Patches, examples: int, form: Form
) -> dict[str, Argument]:
    """What tells the matrix kernel that its left matrix is these patches."""
    a, patches = forms.left(plan, x, patches, form)
    tables = {"a_rows": plan.table(patches.starts(examples)), "a_steps": plan.table(patches.members())}
    return {"a": a, "form": form, **tables}


def _forward_form(plan: Builder, node: Value, panels: Panels, patches: Patches) -> Form:
    x, is_one_pixel = node.inputs[0], len(patches.cells) == 1
    form = forms.of_weight(plan, panels, patches.count, may_cross=is_one_pixel and forms.is_of_one_scale(x))
    pairable = (is_one_pixel or x.width % 2 == 0) and not (plan.trains and "sparse" in node.attrs)
    return form if pairable or form != "paired" else "plain"


@emitter("matmul", "conv2d")
def _product(plan: Builder, node: Value) -> None:
    (x, weight), patches = node.inputs[:2], Patches.of(node)
    panels = plan.store.panels[weight.attrs["name"]]
    bands = plan.bands(patches.count // _FEWEST_PIXELS_IN_A_BAND)
    if bands * plan.division.capacity < min(panels.count, plan.threads):
        bands = 1
    by_columns = bands == 1 and _goes_by_columns(plan, panels, patches.count)
    apart = by_columns or (plan.division.parallel and _outweighs_a_pass(plan, panels, patches.count))
    examples = plan.division.capacity if apart else plan.division.tile
    out = plan.result(node)
    form = _forward_form(plan, node, panels, patches)
    group = skipping.group_for(plan, node, x, panels, patches, by_columns) if form == "plain" else 0
    shared: dict[str, Argument] = {"c_panel": panels.width, "k": patches.depth}
    panels = panels.formed(form)
    # A weight that changes at each step is given its form by the task that multiplies it.
    formed_here = form != "plain" and plan.trains and by_columns
    right = Buffer(panels.stride, local=True) if formed_here else forms.right(plan, weight, form)
    if group:
        shared |= {"c_row": node.width, **skipping.rows_of(plan, x), **skipping.right(panels, group)}
    else:
        shared |= left_arguments(plan, x, patches, examples, form) | panel_arguments(panels)
        shared["c_rows"] = plan.spaced(examples * patches.count, node.width)

    def calls(first: Number, columns: int, rows: Number) -> list[Call]:
        part = {"b": right if formed_here else right + first * panels.rows, "c": out + first, "n": columns}
        part |= finish(plan, node, first) | _claim(plan, patches, group, out + first)
        product = Call("skipping_matmul" if group else "matmul", m=rows * patches.count, **part, **shared)
        return [forms.panel(plan, weight, form, first, right), product] if formed_here else [product]

    def band(first: int, pixels: int) -> list[Call]:
        (call,) = calls(0, node.width, 1)
        steps = {"a": x.width, "marks": shared["mark_row"]} if group else {"a_rows": 1}
        moved = {
            name: call.arguments[name] + first * step for name, step in {**steps, "c": node.width}.items()
        }
        call.arguments |= {"m": pixels, **moved, **finish(plan, node, top=first)}
        return [call]

    if bands > 1:
        plan.add_bands(node, [band(first, size) for first, size in cut(patches.count, bands)])
    elif by_columns:
        plan.split(_column_jobs(plan, panels, group, patches.count, calls))
    elif apart:  # One panel cannot be shared out, but it can meet many rows at once.
        rows = max(plan.division.job().block, min(-(-examples // plan.threads), _ROWS_THAT_HIDE_A_WEIGHT))
        plan.split([replace(plan.division.job_of(rows), calls=calls(0, node.width, COUNT))])
    else:
        plan.add(node, *calls(0, node.width, COUNT))


@emitter("patch_rows")
def _patch_rows(plan: Builder, node: Value) -> None:
    """Copy an image's patches into the rows of a plain matrix."""
    x, patches, out = node.inputs[0], node.attrs["patches"], plan.result(node)
    (starts, run), (down, across) = patches.runs, patches.stride
    source = {"x0": x.size, "x1": down * x.shape[1] * x.width, "x2": across * x.width}
    target = {"out0": node.size, "out1": node.shape[1] * node.width, "out2": node.width}
    shared = {"n0": COUNT, "n1": node.shape[0], "n2": node.shape[1], "run": run, **source, **target}
    plan.add(
        node,
        *(
            Call("copy", x=plan[x] + int(start), out=out + at * run, **shared)
            for at, start in enumerate(starts)
        ),
    )


def transposition(
    weight: Pointer, panels: Panels, first: Number, rows: int, out: Pointer, width: int, form: Form = "plain"
) -> Call:
    """Write some of a weight's rows as the columns of panels of `width`."""
    source = {"x": weight + first * panels.width, "x_width": panels.width, "x_panel": panels.stride}
    target = {"out": out, "out_width": width, "out_panel": width * steps_in(form, panels.columns)}
    return Call("transpose", rows=rows, columns=panels.columns, form=form, **source, **target)


def transposed(
    plan: Builder, weight: Value, flipped: Panels, form: Form = "plain"
) -> tuple[Buffer, list[Call]]:
    """A weight as one `flipped` matrix for each run of `flipped.columns` of its rows.

    With it come the calls to make in each pass before reading it. A few passes each do better to transpose a
    small weight for themselves than to fetch the result from another core.
    """
    panels, run, division = plan.store.panels[weight.attrs["name"]], flipped.columns, plan.division
    flipped = flipped.formed(form)
    small = panels.size < _SMALLEST_SPLIT_WEIGHT
    out = Buffer(
        panels.rows // run * flipped.size,
        local=division.capacity <= 2 * division.job().tile and panels.size <= 8 * _CACHED,
    )

    def calls(first: Number, rows: int) -> list[Call]:
        return [
            transposition(
                plan[weight],
                panels,
                first + part * run,
                rows,
                out + part * flipped.size + first * flipped.rows,
                flipped.width,
                form,
            )
            for part in range(panels.rows // run)
        ]

    if out.local:
        return out, calls(0, run)
    if small:
        plan.add_work(Work("once", calls(0, run), cost=8 * panels.size))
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
    examples = plan.division.capacity if by_columns else plan.division.tile
    out = plan.result(node)
    may_cross = forms.never_skips(plan, g) and "forward" not in node.attrs
    form = forms.of_weight(plan, flipped, patches.count, may_cross, transposed=True)
    group = skipping.group_for(plan, node, g, flipped, patches, by_columns) if form == "plain" else 0
    if by_columns and not group:
        flipped = _narrowed(plan, flipped, form)
    shared: dict[str, Argument] = {"k": g.width, "c_panel": flipped.width}
    if group:
        shared |= {"c_row": run, **skipping.rows_of(plan, g), **skipping.right(flipped, group)}
    else:
        shared |= {
            **left_arguments(plan, g, Patches.rows_of(g), examples, form),
            "c_rows": plan.table(patches.starts(examples)),
            "mode": "write" if patches.is_plain else "scatter",
            **panel_arguments(flipped.formed(form)),
        }

    def product(right: Pointer, first: Number, columns: int, rows: Number) -> Call:
        part = {"b": right, "c": out + first, "n": columns, **finish(plan, node, first)}
        part |= _claim(plan, patches, group, out + first)
        return Call("skipping_matmul" if group else "matmul", m=rows * patches.count, **part, **shared)

    if by_columns:
        panels, tile = plan.store.panels[weight.attrs["name"]], group or flipped.width
        right = Buffer(flipped.formed(form).rows * tile, local=True)

        def calls(first: Number, columns: int, rows: Number) -> list[Call]:
            return [
                transposition(plan[weight], panels, first, columns, right, flipped.width, form),
                product(right, first, columns, rows),
            ]

        plan.split(_column_jobs(plan, flipped, group, patches.count, calls))
    else:
        whole, transposing = transposed(plan, weight, flipped, form)
        size = flipped.formed(form).size
        products = [
            product(whole + part * size, int(start), run, COUNT) for part, start in enumerate(run_starts)
        ]
        plan.add(node, *transposing, *[zeros(out, COUNT * node.size)] * (not patches.is_plain), *products)
