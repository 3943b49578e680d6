"""The two gradients of a dense layer behind a ReLU, made together as native/kernels/both_gradients.h describes.

A task takes a part of the weight's panels and a band of their rows. Each part sums its own share of the input's
gradient, so the parts go by the shapes alone.
"""

import math

from lamella.engines.native.division import batch_cost
from lamella.engines.native.emit import forms, skipping
from lamella.engines.native.emit.builder import Builder, Consumer
from lamella.engines.native.emit.finish import finish
from lamella.engines.native.layout import LINE, Panels
from lamella.engines.native.plan import (
    COUNT,
    ROWS,
    START,
    Argument,
    Buffer,
    Call,
    Job,
    Number,
    Work,
    cut,
    tiled,
)
from lamella.engines.native.sparsity import is_half_zeros
from lamella.graph.value import Value

_TASKS = 16
# With fewer columns, turning the input's gradient back costs more than was saved.
_FEWEST_COLUMNS, _SMALLEST_WEIGHT = 192, 40 * 1024


def input_gradient_with(plan: Builder, node: Value) -> Value | None:
    """The input's gradient, if it is to be made with this gradient of a weight."""
    (x, g), panels = node.inputs, node.attrs["panels"]
    is_large = panels.columns >= _FEWEST_COLUMNS and panels.size >= _SMALLEST_WEIGHT
    gains = is_large and skipping.gains_on(plan.isa) and is_half_zeros(x)
    if not gains or forms.of_weight(plan, panels, 1, may_cross=False) == "paired":
        return None
    for other in plan.readers[g]:
        if other.op == "input_gradient" and other.inputs[1].attrs["name"] == node.attrs["weight"]:
            # A convolution's x may be a copy of its patches, whose gradient is not the one that is wanted.
            is_dense = other.shape == x.shape and other.attrs["patches"].is_plain and panels.rows == x.width
            # The weight is updated early, so only the forward product may read it besides.
            is_alone = len(plan.readers[other.inputs[1]]) == 2
            is_open = other not in plan.buffers and "activation" not in other.attrs
            return other if is_dense and is_alone and is_open else None
    return None


def _group(plan: Builder, panels: Panels) -> int:
    """How many panels the kernel takes at once."""
    return plan.isa.widest_of_both * plan.isa.lanes // panels.width


def _parts(plan: Builder, panels: Panels) -> list[tuple[int, int]]:
    """The first panel of each, and how many. Each part writes dots like x, and each band packs g anew."""
    group = _group(plan, panels)
    groups = -(-panels.count // group)
    wanted = 2 ** round(math.log2(_TASKS * panels.columns / panels.rows) / 2 - 0.25)
    return [
        (first * group, min(size * group, panels.count - first * group))
        for first, size in cut(groups, int(min(max(wanted, 2), groups, _TASKS)))
    ]


def both_in_tiles(plan: Builder, node: Value, other: Value, consume: Consumer | None) -> Work:
    """As `in_tiles`, with the dots from which `other`, the input's gradient, is made when its turn comes.

    It updates the weight before the other updates, which is safe once the forward product has read it.
    """
    (x, g), panels, count = node.inputs, node.attrs["panels"], node.attrs["patches"].count
    left, weight, parts = skipping.all_columns_of(plan, x), other.inputs[1], _parts(plan, panels)
    rows, width, group, length = panels.rows, panels.width, _group(plan, panels), left["a_row"]
    height = -(-rows // -(-_TASKS // len(parts)))
    dots = Buffer(len(parts) * rows * length)
    packed = Buffer(plan.division.capacity * count * group * width, local=True)
    out = Buffer(height * group * width, local=True) if consume else plan.result(node)
    stride = height * width if consume else panels.stride
    band = {"x": left["a"] + START * length, "rows": COUNT, **_marks(left, START, count)}
    layout = {"g": packed, "weight_panel": panels.stride, "out_panel": stride, "width": width}

    def job(part: int, begin: int, size: int) -> Job:
        calls, own = [], dots + START * length + part * rows * length
        for first in range(begin, begin + size, group):
            taken, start = min(group, begin + size - first), first * panels.stride + START * width
            source = {"x": plan[g] + first * width, "columns": min(taken * width, g.width - first * width)}
            places = {"weight": plan[weight] + start, "out": out if consume else out + start, "dots": own}
            calls += [
                Call("pack", step=g.width, out=packed, rows=ROWS * count, width=width, **source),
                Call("both_gradients", add_dots=first > begin, panels=taken, **places, **band, **layout),
            ]
            if consume:
                for panel in range(taken):
                    calls += consume(start + panel * panels.stride, COUNT * width, out + panel * stride)
        return Job(calls, range(rows), height, height, span=len(parts) * rows, offset=part * rows)

    plan.remainders[other] = lambda: _spread(plan, other, left, dots, len(parts))
    jobs = [job(part, *extent) for part, extent in enumerate(parts)]
    forward = [plan[reader] for reader in plan.readers[weight] if reader is not other]
    return Work("split", jobs=jobs, cost=2 * batch_cost(node, plan.division.capacity), waits=forward)


def _marks(left: skipping.Left, first: Number, count: int) -> dict[str, Argument]:
    """The marks from x's column `first` on, where an example has `count` rows."""
    words = left["mark_row"]
    return {
        "marks": left["marks"] + first * words,
        "words": words,
        "length": left["a_row"],
        "batch": ROWS * count,
    }


def _spread(plan: Builder, node: Value, left: skipping.Left, dots: Buffer, parts: int) -> None:
    """A task has whole columns, so it also adds them up for a bias. That spares a barrier."""
    out, count, width = plan.result(node), node.size // node.width, node.width
    biases = [
        reader for reader in plan.readers[node] if reader.op == "batch_sum" and reader.shape == (width,)
    ]
    totals = [plan.result(bias) for bias in biases]
    plan.remainders |= dict.fromkeys(biases, lambda: None)

    def calls(first: Number, columns: int) -> list[Call]:
        source = {"dots": dots + first * left["a_row"], "parts": parts, "stride": dots.size // parts}
        target = {"out": out + first, "out_row": width, "columns": columns, **finish(plan, node, first)}
        down = {"x": out + first, "outer": 1, "count": ROWS * count, "step": width, "inner": columns}
        return [
            Call("spread_dots", **source, **target, **_marks(left, first, count)),
            *(Call("sum", term="plain", out=total + first, **down) for total in totals),
        ]

    plan.add_work(Work("split", jobs=tiled(width, 2 * LINE, calls, tasks=_TASKS), cost=8 * dots.size))
