"""Rewrites that give the same numbers for less work."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from lamella.engines.native.finish import can_finish, extras_of, finished
from lamella.engines.native.layout import LINE, round_up
from lamella.engines.native.maxima import operands, pooled_early
from lamella.engines.native.patches import Pair, Patches
from lamella.engines.native.picking import picked_early
from lamella.engines.native.recomputing import recompute
from lamella.engines.native.sparsity import is_half_zeros
from lamella.engines.native.tables import into_lookup
from lamella.engines.native.transposed import without_spaces
from lamella.engines.native.winograd import Tiling, blocks_for
from lamella.graph import ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value

ReadOnce = Callable[[Value], bool]

# What a term of a gradient behind a max pool costs, beside one of a plain product.
_COST_OF_A_POOLED_TERM = 2.5
_FULL_ENOUGH, _CLEAR_GAIN = 0.9, 0.85
_ANY_LENGTH = 420  # Tiles of every size fill it.
_FEWEST_FILTERS_TO_SKIP, _LARGEST_COPIED = 96, 1 << 20
# With fewer rows, the projection does better as a product of its own, which threads can share.
_FEWEST_ROWS_TO_PROJECT = 8
_FEWEST_PIXELS_TO_SUM_APART = 16


def simplify(outputs: Sequence[Value]) -> list[Value]:
    """The rewrites that come before the backward pass is derived."""

    def simpler(node: Value, read_once: ReadOnce) -> Value:
        node = without_spaces(picked_early(node))
        return pooled_early(_with_codes(_into_norm(node, read_once)), read_once)

    return rewrite(outputs, simpler)


def _into_norm(node: Value, read_once: ReadOnce) -> Value:
    """A layer norm takes on the ReLU that follows it."""
    is_relu = node.op == "unary" and node.attrs["function"] == "relu"
    fits = is_relu and node.inputs[0].op == "layer_norm" and read_once(node.inputs[0])
    return _with(node.inputs[0], relu=True) if fits else node


def _with_codes(node: Value) -> Value:
    """Give a cross-entropy the classes' codes in place of their one-hot rows."""
    target = node.inputs[1] if node.op == "cross_entropy" else node
    if target is node or target.op != "binary" or target.attrs["function"] != "equal":
        return node
    codes, classes = target.inputs
    counts = classes.op == "constant" and np.array_equal(classes.attrs["array"], np.arange(target.width))
    fits = codes.shape == node.shape and target.width > 1
    return _with(node, node.inputs[0], codes) if counts and fits else node


class Use(NamedTuple):
    """What a plan is for: batches of up to `rows`, and kernels that gain or not from skipping half of their terms.

    chooses: whether the kernels have the chosen form.
    """

    rows: int
    trains: bool
    skips: bool
    chooses: bool


def fuse(outputs: Sequence[Value], use: Use) -> list[Value]:
    """Fold ops into the kernels next to them, once the graph is complete."""
    if not use.trains:
        return rewrite(outputs, functools.partial(_fuse, use))
    seen: dict[tuple[Any, ...], Value] = {}

    def once(node: Value, _: ReadOnce) -> Value:
        shared = node.op in ("batch_sum", "batch_rows")
        return seen.setdefault((node.op, node.inputs, node.shape), node) if shared else node

    fused = rewrite(rewrite(outputs, once), functools.partial(_fuse, use))
    return recompute(rewrite(fused, functools.partial(_by_example, {})), use.rows)


def _with(node: Value, *inputs: Value, **attrs: Any) -> Value:
    return replace(node, inputs=inputs or node.inputs, attrs={**node.attrs, **attrs})


def _is_one(value: Value) -> bool:
    return value.op == "constant" and value.shape == () and float(value.attrs["array"]) == 1


def _fuse(use: Use, node: Value, read_once: ReadOnce) -> Value:
    first = node.inputs[0] if node.inputs else node
    is_relu = node.attrs.get("function") == "relu"
    match node.op:
        case "unary" if can_finish(first, "activation") and read_once(first):
            if is_relu or _fills_its_vectors(node):
                return _with(first, activation=(node.attrs["function"], node.attrs["alpha"]))
        case "unary" if is_relu and first.op == "affine" and read_once(first):
            return _with(first, relu=True)
        case "slope" if is_relu and can_finish(first, "activation") and read_once(first):
            return finished(first, extras_of(first) | {"gate": node.inputs[1]})
        case "slope" if first.op == "input_gradient" and can_finish(first, "activation") and read_once(first):
            if _fills_its_vectors(node):
                function = node.attrs["function"], node.attrs["alpha"]
                return finished(first, extras_of(first) | {"gate": node.inputs[1]}, activation=function)
        case "affine" if can_finish(first, "scale") and read_once(first):
            return _folded(node)
        case "binary" if _scales_a_gradient(node) and read_once(first):
            scale = np.full(node.width, node.inputs[1].attrs["array"])
            return finished(first, {"scale": ops.constant(scale), "offset": ops.constant(0 * scale)})
        case "binary":
            return into_lookup(node) or _into_neighbour(_without_idle_work(node), read_once)
        case "sum" if node.attrs["axis"] == 0 and read_once(first):
            return _as_one_step(node)
        case "batch_sum" if first.op == "unpool" and len(node.shape) <= 1:
            return _with(node, first.inputs[0])
        case "weight_gradient" if use.chooses and _gains_by_choices(*node.inputs):
            return _by_choices(node)
        case "conv2d" | "input_gradient" | "weight_gradient":
            found = _by_winograd(node, use.rows if use.trains else None) or _past_pooling(node)
            return _as_plain_product(found) if use.skips else found
        case "recurrent" if first.op == "matmul" and read_once(first) and use.rows >= _FEWEST_ROWS_TO_PROJECT:
            if first.attrs.keys() <= {"extras"} and extras_of(first).keys() == {"bias"}:
                return _with(node, first.inputs[0], *node.inputs[1:], *first.inputs[1:], projects=True)
        case "depthwise" | "window_products" | "pool" if node.attrs.get("kind") != "max":
            x, before = _unpadded(first)
            patches = node.attrs.get("patches") or Patches.of(node)
            return _with(node, x, *node.inputs[1:], before=before, patches=patches)
        case "pad" if first.op in ("winograd", "window_scatter") and read_once(first):
            return _cropped(node)
    return node


def _fills_its_vectors(node: Value) -> bool:
    """Functions other than ReLU cost too much to spend on the empty lanes of a narrow row."""
    return node.width >= _FULL_ENOUGH * round_up(node.width, LINE)


def _as_one_step(total: Value) -> Value:
    """A sum over a sequence of which one step is kept, as `compose.step_at` writes it, is that step."""
    x, mask = operands(total.inputs[0], "keep")
    steps, index = operands(mask, "equal")
    if not (x and steps and index) or steps.op != "step_index" or index.size > 1:
        return total
    fits = x.batched and x.shape == total.inputs[0].shape and steps.shape == (x.shape[0], 1)
    return replace(total, op="one_step", inputs=(x, index), attrs={}) if fits and len(x.shape) == 2 else total


def _scales_a_gradient(node: Value) -> bool:
    product, factor = node.inputs
    by_a_number = node.attrs["function"] == "multiply" and factor.op == "constant" and factor.shape == ()
    return by_a_number and product.op == "input_gradient" and can_finish(product, "bias")


def _without_idle_work(node: Value) -> Value:
    """Skip multiplying by 1, and spreading what the kernel can broadcast by itself."""
    a, b = node.inputs
    if node.attrs["function"] == "multiply" and (_is_one(a) or _is_one(b)):
        return b if _is_one(a) else a
    return _with(node, *(x.inputs[0] if x.op == "spread" else x for x in (a, b)))


def _folded(affine: Value) -> Value:
    """Batch normalisation with fixed statistics becomes the last step of the product before it."""
    product, shift, scale, offset = affine.inputs
    bias = extras_of(product).get("bias")
    return finished(product, {"bias": bias - shift if bias else -shift, "scale": scale, "offset": offset})


def _into_neighbour(node: Value, read_once: ReadOnce) -> Value:
    """Have the op before an addition make it: a product, or an affine op as around batch normalisation."""
    if node.op != "binary" or node.attrs["function"] != "add":
        return node
    for first, other in (node.inputs[::-1], node.inputs):
        if first.shape != node.shape or not read_once(first):
            continue
        is_vector = not other.batched and other.shape == (node.width,)
        if not is_vector and not (other.batched and other.shape == node.shape):
            continue
        step = "bias" if is_vector else "added"
        if can_finish(first, step):
            return finished(first, extras_of(first) | {step: other})
        if first.op == "affine" and not first.attrs.get("relu") and (is_vector or len(first.inputs) == 4):
            return _into_affine(first, other, read_once)
    return node


def _into_affine(affine: Value, other: Value, read_once: ReadOnce) -> Value:
    x, shift, scale, offset, *added = affine.inputs
    if not other.batched:
        return _with(affine, x, shift, scale, offset + other, *added)
    scaled = other.attrs.get("function") == "multiply" and other.op == "binary" and read_once(other)
    if scaled and [(y.batched, y.shape) for y in other.inputs] == [(True, x.shape), (False, offset.shape)]:
        return _with(affine, *affine.inputs, *other.inputs)
    return _with(affine, *affine.inputs, other)


def _unpadded(x: Value) -> tuple[Value, Pair]:
    """An image without its margins of zeros, and those above it and to its left."""
    if x.op != "pad" or x.attrs["value"] or np.min(x.attrs["amounts"]) < 0 or any(x.attrs["amounts"][2]):
        return x, (0, 0)
    return x.inputs[0], (x.attrs["amounts"][0][0], x.attrs["amounts"][1][0])


def _cropped(crop: Value) -> Value:
    """The gradient of a padded image, computed for the image alone."""
    whole, amounts = crop.inputs[0], crop.attrs["amounts"]
    is_gradient = whole.op == "window_scatter" or whole.attrs["tiling"].flipped
    if not is_gradient or len(whole.inputs) > 2 or np.max(amounts) > 0 or any(amounts[2]):
        return crop
    (top, left), down, across = whole.attrs.get("before", (0, 0)), -amounts[0][0], -amounts[1][0]
    whole = replace(whole, shape=crop.shape)
    if whole.op == "window_scatter":
        return _with(whole, before=(top + down, left + across))
    stride = whole.attrs["tiling"].stride
    tiling = replace(whole.attrs["tiling"], result=crop.shape[:2], margin=(down % stride, across % stride))
    return _with(whole, before=(top - down // stride, left - across // stride), tiling=tiling)


def _by_winograd(node: Value, rows: int | None) -> Value | None:
    """A convolution or one of its gradients by Winograd's method, if that is the cheapest way."""
    patches, (first, second) = node.attrs.get("patches") or Patches.of(node), node.inputs[:2]
    is_sequence = node.op == "conv2d" and node.lengths is not None
    if not (blocks := blocks_for(patches)) or (patches.is_plain and not is_sequence):
        return None
    if rows and node.op == "conv2d" and patches.taps == (5, 5) and patches.stride == (1, 1):
        # Its rounding would turn max pooling's close choices, and a run from DL4J would go astray.
        return None
    flipped = node.op == "input_gradient"
    g, result = first if flipped else second, second if node.op == "weight_gradient" else node
    # The margins of an input's gradient are about to be cropped.
    (height, width, _), windows = patches.unpadded if flipped else result.shape, patches.count
    if is_sequence:
        if first.op == "pad" and first.attrs["amounts"][0][1] == 0:
            return None  # It is causal, so no step may feel a later one, even in its rounding.
        height, windows = (
            _ANY_LENGTH,
            _ANY_LENGTH * width,
        )  # A sequence's bits do not go by how far it is padded.
    rival = windows * len(patches.cells) * first.width * round_up(result.width, LINE)
    if flipped and patches.stride != (1, 1):  # The plain way fills its vectors with a window's whole rows.
        rival = windows * patches.taps[0] * first.width * round_up(patches.taps[1] * result.width, LINE)
    if _is_pooled(g):
        rival *= min(_COST_OF_A_POOLED_TERM / math.prod(g.attrs["stride"]), 1)
    tilings = (
        Tiling(patches.taps, own, (height, width), patches.stride[0], flipped, patches.dilation)
        for own in blocks
    )
    prices = {tiling: tiling.price((first.width, result.width), rows) for tiling in tilings}
    if prices[tiling := min(prices, key=prices.__getitem__)] > _CLEAR_GAIN * rival:
        return None
    down, across = ((taps - 1) * apart for taps, apart in zip(tiling.taps, tiling.dilation, strict=True))
    x, before = (first, (down, across)) if flipped else _unpadded(first)
    tiling = replace(tiling, result=result.shape[:2])
    found = _with(node, x, *node.inputs[1:], tiling=tiling, before=before)
    return replace(found, op="winograd_weight_gradient" if node.op == "weight_gradient" else "winograd")


def _as_plain_product(node: Value) -> Value:
    """A convolution of a ReLU's result, or its weight's gradient, as a plain product, which can skip the zeros."""
    if node.op not in ("conv2d", "weight_gradient"):
        return node
    (x, *others), patches = node.inputs, node.attrs.get("patches") or Patches.of(node)
    result = node if node.op == "conv2d" else others[0]
    if patches.is_plain or result.width < _FEWEST_FILTERS_TO_SKIP or not is_half_zeros(x):
        return node
    if patches.count * patches.depth > _LARGEST_COPIED:
        return node
    rows = Value("patch_rows", (x,), (*result.shape[:2], patches.depth), {"patches": patches})
    if node.op == "conv2d":
        return replace(node, op="matmul", inputs=(rows, *others), attrs={})
    return _with(node, rows, *others, patches=Patches.rows_of(rows))


def _is_pooled(g: Value) -> bool:
    """Whether this gradient is mostly zeros, having come through a max pool whose windows do not overlap."""
    if g.op != "unpool":
        return False
    size, stride = np.array(g.attrs["size"]), np.array(g.attrs["stride"])
    return bool(stride.prod() >= 4 and (size <= stride).all())


def _gains_by_choices(x: Value, g: Value) -> bool:
    """With few channels, the runs of a patch are too short for the kernel that visits the chosen pixels."""
    return _is_pooled(g) and math.prod(g.attrs["size"]) == 4 and x.width < LINE


def _by_choices(node: Value) -> Value:
    """A weight's gradient from the pooled one, in the chosen form of native/kernels/forms.h."""
    (x, g), patches = node.inputs, node.attrs["patches"]
    pool = Patches.of(Value("pool", (g,), g.inputs[0].shape, g.attrs))
    offsets = patches.corners[pool.cells] * patches.channels
    fours = Value(
        "in_fours", (Value("after", (x, g.inputs[0]), x.shape),), (*x.shape, 4), {"offsets": offsets}
    )
    marked = Value("with_choices", g.inputs, g.inputs[0].shape, {"patches": pool})
    return _with(
        node,
        fours,
        marked,
        patches=Patches(patches.shape, patches.corners[pool.corners], patches.cells, spacing=4),
    )


def _past_pooling(node: Value) -> Value:
    """Take a convolution's gradient from the pooled one."""
    at = int(node.op == "weight_gradient")
    if node.op == "conv2d" or not _is_pooled(node.inputs[at]) or node.attrs["patches"].is_plain:
        return node
    return replace(node, op=f"pooled_{node.op}", inputs=(node.inputs[1 - at], *node.inputs[at].inputs))


def _by_example(sums: dict[Value, Value], node: Value, _: ReadOnce) -> Value:
    """Take an image's moments about its own mean while it is in the cache, and join those of the batch afterwards.

    Batch normalisation then needs no pass over the batch between finding the mean and applying it.
    """
    if node.op not in ("batch_sum", "batch_squares") or len(node.shape) != 1:
        return node
    x = node.inputs[0]
    if (pixels := x.size // x.width) < _FEWEST_PIXELS_TO_SUM_APART:
        return node
    own = sums.setdefault(x, ops.sum_(ops.reshape(x, (pixels, x.width)), 0))
    if node.op == "batch_sum":
        return _with(node, own)
    means = own * (1 / pixels)
    within = ops.batch_sum(Value("own_squares", (x, means), own.shape), keep=1)
    return within + replace(_with(node, means, node.inputs[1]), op="whole_batch_squares") * pixels
