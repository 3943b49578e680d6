"""Products in bfloat16: when they gain, and their matrices in pairs, as native/kernels/bfloat16.h describes."""

from lamella.engines.native.emit.builder import Builder
from lamella.engines.native.layout import Panels
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, Buffer, Call, Job, Number, Work, tiled
from lamella.graph.value import Value

# With fewer rows or columns in the weight, rounding the matrices takes as long as it saves.
_NARROWEST = 32


def gains(plan: Builder, weight: Panels) -> bool:
    """Whether the products of this weight are to be in bfloat16. That goes by its shape alone."""
    return plan.store.bfloat16 and min(weight.rows, weight.columns) >= _NARROWEST


def left(plan: Builder, x: Value, patches: Patches) -> tuple[Buffer, Patches]:
    """A value with each two channels paired, and the same windows of that."""
    pairs, rows = -(-patches.channels // 2), x.size // patches.channels
    out = Buffer(rows * pairs, batched=True)
    call = Call(
        "pair_columns", x=plan[x], step=patches.channels, out=out, rows=COUNT * rows, columns=patches.channels
    )
    plan.add_work(Work("rows", [call], cost=4 * x.size * plan.division.capacity))
    return out, Patches((*patches.shape[:-1], pairs), patches.corners, patches.cells)


def right(plan: Builder, weight: Value) -> tuple[Buffer, Panels]:
    """A weight with each two rows paired, and its panels."""
    stored = plan.store.panels[weight.attrs["name"]]
    paired, width = stored.paired, stored.width

    def jobs(out: Buffer) -> list[Job]:
        def calls(first: Number, _: int) -> list[Call]:
            x, sizes = (
                plan[weight] + first * stored.rows,
                {"rows": stored.rows, "columns": width, "width": width},
            )
            return [Call("pack", x=x, step=width, out=out + first * paired.rows, pairs=True, **sizes)]

        return tiled(stored.columns, width, calls)

    return plan.prepared((weight.attrs["name"], "pairs"), paired.size, jobs), paired
