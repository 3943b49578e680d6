"""The forms in which a product takes its matrices, as native/kernels/forms.h describes, and when each gains.

A form changes a result's last bits. So it goes by the graph and its shapes, never by the data or the threads,
and outside training not by the rows either.
"""

from lamella.engines.native.emit.builder import Builder
from lamella.engines.native.finish import extras_of
from lamella.engines.native.layout import Form, Panels, steps_in
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, Buffer, Call, Job, Number, Pointer, Work, tiled
from lamella.engines.native.sparsity import is_half_zeros
from lamella.graph.value import Value

# With fewer rows or columns in the weight, rounding the matrices takes as long as it saves.
_NARROWEST_PAIRED = 32
# The same for crossing them, and the rows that a training step needs to make up for it.
_NARROWEST_CROSSED, _FEWEST_CROSSED_ROWS = 96, 96
# A weight that is transposed anyway takes the form at less cost, so from this width on fewer rows will do.
_AMPLE_WIDTH, _FEWEST_ROWS_IF_TRANSPOSED = 192, 32
_BOUNDED = ("tanh", "sigmoid", "softsign", "hard_tanh", "hard_sigmoid", "hard_sigmoid6")
_SMOOTH = ("gelu", "gelu_tanh", "swish")


def of_weight(plan: Builder, weight: Panels, windows: int, may_cross: bool, transposed: bool = False) -> Form:
    """The form for a weight that meets so many rows of each example."""
    narrowest = min(weight.rows, weight.columns)
    if plan.store.bfloat16 and narrowest >= _NARROWEST_PAIRED:
        return "paired"
    fewest = _FEWEST_ROWS_IF_TRANSPOSED if transposed and narrowest >= _AMPLE_WIDTH else _FEWEST_CROSSED_ROWS
    repays = not plan.trains or plan.division.capacity * windows >= fewest
    gains = plan.isa.has_free_adders and narrowest >= _NARROWEST_CROSSED and repays
    return "crossed" if gains and may_cross else "plain"


def is_of_one_scale(value: Value) -> bool:
    """Whether a layer has brought all of a value's numbers near 1, whatever the data. Only such are crossed.

    In the crossed form the largest numbers set the rounding error even if they meet tiny ones, as the weights of a
    table's unscaled column are, and the gradients of a sequence's padding. ReLU's results are left to the kernel
    that skips their zeros.
    """

    def mixes(product: Value) -> bool:
        is_plain = product.op == "matmul" and extras_of(product).keys() <= {"bias"}
        return is_plain and is_of_one_scale(product.inputs[0])

    match value.op:
        case "reshape" | "dropout" | "concat":
            return all(map(is_of_one_scale, value.inputs))
        case "saved":
            return value.inputs[0].op == "recurrent" and is_of_one_scale(value.inputs[0])
        case "recurrent":
            return value.attrs["activation"] in _BOUNDED and value.attrs["gate_activation"] in _BOUNDED
        case "layer_norm":
            return not value.attrs.get("relu")
        case "attention":
            return mixes(value.inputs[2])
        case "unary":
            function, source = value.attrs["function"], value.inputs[0]
        case _:
            function, source = value.attrs.get("activation", ("identity",))[0], value
    return function in _BOUNDED or (function in _SMOOTH and mixes(source))


def never_skips(plan: Builder, value: Value) -> bool:
    """Whether no product will skip this value's zeros, which has to give the plain form's bits."""
    return value in plan.learned and not is_half_zeros(value)


def left(plan: Builder, x: Value, patches: Patches, form: Form) -> tuple[Buffer, Patches]:
    """A value with each pixel's channels in this form, and the same windows of that."""
    if form == "plain":
        return plan[x], patches
    steps, rows = steps_in(form, patches.channels), x.size // patches.channels
    out = Buffer(rows * steps, batched=True)
    sizes = {"step": patches.channels, "rows": COUNT * rows, "columns": patches.channels}
    call = Call("form_rows", x=plan[x], out=out, form=form, **sizes)
    plan.add_work(Work("rows", [call], cost=4 * x.size * plan.division.capacity))
    return out, Patches((*patches.shape[:-1], steps), patches.corners, patches.cells)


def panel(plan: Builder, weight: Value, form: Form, first: Number, out: Pointer) -> Call:
    """Write the weight's panel that begins at column `first` in this form."""
    stored = plan.store.panels[weight.attrs["name"]]
    sizes = {"step": stored.width, "rows": stored.rows, "columns": stored.width, "width": stored.width}
    return Call("pack", x=plan[weight] + first * stored.rows, out=out, form=form, **sizes)


def right(plan: Builder, weight: Value, form: Form) -> Buffer:
    """A whole weight in this form."""
    formed = plan.store.panels[weight.attrs["name"]].formed(form)

    def jobs(out: Buffer) -> list[Job]:
        return tiled(
            formed.columns,
            formed.width,
            lambda first, _: [panel(plan, weight, form, first, out + first * formed.rows)],
        )

    return plan[weight] if form == "plain" else plan.prepared((weight.attrs["name"], form), formed.size, jobs)
