"""A dense weight's gradient, skipping the zeros of the layer's input or of its output's gradient."""

from lamella.engines.native.emit import skipping
from lamella.engines.native.emit.builder import Builder, Consumer, Parts
from lamella.engines.native.layout import Panels, odd_lines, round_up
from lamella.engines.native.plan import COUNT, ROWS, Buffer, Call, Job, Number, Work, banded, tiled
from lamella.engines.native.sparsity import is_half_zeros
from lamella.graph.value import Value
from lamella.resources import MOST_USEFUL_THREADS

_TASKS = MOST_USEFUL_THREADS // 2
_WIDEST_TRANSPOSED = 64
_SMALLEST_TASK = 400_000
# With a shorter sum, transposing the result costs what skipping has saved.
_SHALLOWEST_TRANSPOSED = 48


def skipping_part(plan: Builder, node: Value, parts: Parts) -> list[Call]:
    """The calls that add a pass's rows to their task's part, or none if skipping would not gain."""
    (x, g), count, panels = node.inputs, node.attrs["patches"].count, node.attrs["panels"]
    right = Panels(plan.division.tile * count, g.width, panels.width)
    if not _skips_input(plan, node, right):
        return []
    depth, group = COUNT * count, skipping.group_width(plan, right)
    marking, left = skipping.columns_in_a_pass(plan[x], x.width, depth, right.rows)
    target = {"c": parts.own, "c_row": panels.width, "c_panel": panels.stride, "resume": parts.add}
    sizes = {"m": panels.rows, "n": panels.count * panels.width, "k": depth}
    shared = {**left, **skipping.right(right, group), **target, **sizes}
    if g.width == group:
        as_it_lies = {"b": plan[g], "b_step": g.width, "b_panel": right.width}
        return [marking, Call("skipping_matmul", **shared | as_it_lies)]
    packed = Buffer(right.size, local=True)
    return [
        marking,
        Call("pack", x=plan[g], step=g.width, out=packed, rows=depth, columns=g.width, width=right.width),
        Call("skipping_matmul", **shared | {"b": packed, "b_panel": depth * right.width}),
    ]


def skipping_tiles(plan: Builder, node: Value, consume: Consumer | None) -> Work | None:
    """As `in_tiles`, or None if skipping would not gain."""
    (x, g), panels = node.inputs, node.attrs["panels"]
    steps = plan.division.capacity * node.attrs["patches"].count
    if _skips_input(plan, node, right := Panels(steps, g.width, panels.width)):
        return Work("split", jobs=_by_input(plan, node, right, consume))
    right = Panels.of((steps, x.width), plan.isa)
    fits = _is_dense(node) and steps >= _SHALLOWEST_TRANSPOSED and skipping.gains_at_half(plan, right)
    if not fits or panels.count < _TASKS or not is_half_zeros(g):
        return None
    overwrites = [plan.array(node.attrs["weight"])] if consume else []
    return Work("split", jobs=_by_gradient(plan, node, right, consume), overwrites=overwrites)


def _is_dense(node: Value) -> bool:
    return bool(node.attrs["patches"].is_plain and node.attrs["panels"].rows == node.inputs[0].width)


def _skips_input(plan: Builder, node: Value, right: Panels) -> bool:
    gains = is_half_zeros(node.inputs[0]) and skipping.gains_at_half(plan, right)
    return _is_dense(node) and right.width > plan.isa.lanes and (gains or "sparse" in node.attrs)


def _by_input(plan: Builder, node: Value, right: Panels, consume: Consumer | None) -> list[Job]:
    """A task takes a group of panels, and a band of their rows if there are too few groups to go round."""
    (x, g), panels = node.inputs, node.attrs["panels"]
    depth, group, width = ROWS * node.attrs["patches"].count, skipping.group_width(plan, right), panels.width
    tasks = min(_TASKS, panels.size * right.rows // _SMALLEST_TASK)
    height = -(-panels.rows // max(-(-tasks * group // round_up(g.width, group)), 1))
    left, packed = skipping.all_columns_of(plan, x), Buffer(right.rows * group, local=True)
    out = Buffer(height * group, local=True) if consume else plan.result(node)
    layout = skipping.right(right, group) | {"b": packed, "b_panel": depth * width, "c_row": width}

    def jobs(top: int, rows: int) -> list[Job]:
        def calls(first: Number, columns: int) -> list[Call]:
            start, stride = first * panels.rows + top * width, rows * width if consume else panels.stride
            band = {
                **left,
                "a": left["a"] + top * left["a_row"],
                "marks": left["marks"] + top * left["mark_row"],
                "m": rows,
                "k": depth,
            }
            target = {"c": out if consume else out + start, "c_panel": stride, "n": round_up(columns, width)}
            if consume and "sparse" not in node.attrs:  # No other thread reads the weight of a first layer.
                weight = plan.array(node.attrs["weight"]) + start
                target |= plan.claim_weight(weight) | {"claim_panel": panels.stride}
            made = [
                Call(
                    "pack",
                    x=plan[g] + first,
                    step=g.width,
                    out=packed,
                    rows=depth,
                    columns=columns,
                    width=width,
                ),
                Call("skipping_matmul", **band, **layout, **target),
            ]
            if consume:
                for panel in range(-(-columns // width)):
                    made += consume(start + panel * panels.stride, stride, out + panel * stride)
            return made

        return tiled(g.width, group, calls)

    return banded(panels.rows, height, jobs)


def _by_gradient(plan: Builder, node: Value, right: Panels, consume: Consumer | None) -> list[Job]:
    """The transposed gradient is g's transpose times x. A task takes some panels, and turns each back."""
    g, panels = node.inputs[1], node.attrs["panels"]
    depth, width = ROWS * node.attrs["patches"].count, panels.width
    tile = min((panels.count - 1) // (_TASKS - 1), _WIDEST_TRANSPOSED // width) * width
    length, steps = round_up(panels.rows, plan.isa.lanes), odd_lines(right.rows)
    turned_g, flipped = Buffer(tile * steps, local=True), Buffer(tile * length, local=True)
    out = Buffer(panels.stride, local=True) if consume else plan.result(node)
    layout = {"b": _in_panels(plan, node, right), **skipping.right(right, skipping.group_width(plan, right))}
    target = {"c": flipped, "c_row": length, "c_panel": right.width, "n": length, "k": depth}

    def calls(first: Number, columns: int) -> list[Call]:
        from_g = {"x": plan[g] + first, "x_width": g.width, "rows": depth, "columns": columns}
        marking, left = skipping.rows_in_a_pass(turned_g, columns, steps)
        made = [
            Call("transpose", out=turned_g, out_width=steps, **from_g),
            marking,
            Call("skipping_matmul", m=columns, **left, **layout, **target),
        ]
        for column in range(0, columns, width):
            start = (first + column) * panels.rows
            source = {"x": flipped + column * length, "x_width": length, "rows": min(width, columns - column)}
            turned = {"out": out if consume else out + start, "out_width": width, "columns": panels.rows}
            made += [
                Call("transpose", **source, **turned),
                *(consume(start, panels.stride, out) if consume else []),
            ]
        return made

    return tiled(g.width, tile, calls)


def _in_panels(plan: Builder, node: Value, panels: Panels) -> Buffer:
    """The layer's input, for the whole batch."""
    x, out = node.inputs[0], Buffer(panels.size)
    sizes = {"step": x.width, "rows": ROWS * node.attrs["patches"].count, "width": panels.width}

    def calls(first: Number, columns: int) -> list[Call]:
        return [Call("pack", x=plan[x] + first, out=out + first * panels.rows, columns=columns, **sizes)]

    plan.add_work(Work("split", jobs=tiled(x.width, panels.width, calls, tasks=8), cost=8 * panels.size))
    return out
