"""Functions of one or two tensors, value by value."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import idioms, tensor
from lamella.formats.importing.builder import Array, Builder, Node
from lamella.formats.importing.tensor import Factor, Operand, Tensor, applied
from lamella.graph.functions import FUNCTIONS
from lamella.nn import layers
from lamella.nn.layers.tensors import Pairing

# Stands for infinity in a mask, since parameters are finite. Softmax gives it a weight of exactly 0.
HUGE = 1e38
# What is added to scores to mask them is at most this.
MASKING = -1e4

_MERGES = {
    "add": layers.Add,
    "subtract": layers.Subtract,
    "multiply": layers.Multiply,
    "maximum": layers.Maximum,
}
_FOLDED: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide, "maximum": np.maximum,
    "minimum": np.minimum, "less": np.less, "equal": np.equal, "keep": lambda a, b: np.where(b != 0, a, 0),
}  # fmt: skip


def activated(net: Builder, x: Tensor, name: str, alpha: float | None = None) -> Tensor:
    """After one of Lamella's activations, other than softmax."""
    if name == "identity":
        return x
    if alpha is not None and idioms.is_near(alpha, FUNCTIONS[name].alpha):
        alpha = None
    if alpha is not None and alpha <= 0:
        if name == "leaky_relu" and alpha:
            return applied(net, x, layers.Nonlinearity("thresholded_relu", 0.0, alpha))
        name, alpha = (name, alpha) if alpha else ("relu", None)
    return applied(net, x, layers.Activation(name, alpha))


def scaled(net: Builder, x: Tensor, factor: float = 1.0, offset: float = 0.0) -> Tensor:
    """x * factor + offset, as one step with the scaling before it where that loses no digits."""
    node, before, shift = idioms.unscaled(net, x.node)
    if abs(shift) <= 3 and node is not x.node:
        x, factor, offset = replace(x, node=node), before * factor, shift * factor + offset
    return (
        x if idioms.is_near(factor, 1) and not offset else applied(net, x, layers.ScaleShift(factor, offset))
    )


def clipped(net: Builder, x: Tensor, low: float, high: float) -> Tensor:
    """Held between two bounds, which may be infinite."""
    node, factor, offset = idioms.unscaled(net, x.node)
    for name, slope in (("hard_sigmoid", 0.2), ("hard_sigmoid6", 1 / 6)):
        if (
            low == 0 < high < HUGE
            and idioms.is_near(factor / high, slope)
            and idioms.is_near(offset, high / 2)
        ):
            return scaled(net, activated(net, replace(x, node=node), name), high)
    if name := {(0.0, 6.0): "relu6", (-1.0, 1.0): "hard_tanh"}.get((low, high), ""):
        return activated(net, x, name)
    if low > -HUGE:
        x = activated(net, x, "relu") if low == 0 else applied(net, x, layers.Nonlinearity("at_least", low))
    if high == 6 and (source := idioms.argument(net, x.node, "relu")):
        return clipped(net, replace(x, node=source), 0, 6)
    return applied(net, x, layers.Nonlinearity("at_most", high)) if high < HUGE else x


def unscaled(net: Builder, x: Tensor) -> tuple[Tensor, float]:
    """The tensor and the positive factor of which this one is the product."""
    node, factor, offset = idioms.unscaled(net, x.node)
    return (replace(x, node=node), factor) if factor > 0 and not offset else (x, 1.0)


def powered(net: Builder, x: Tensor, exponent: float) -> Tensor:
    """Each value to a fixed power."""
    if exponent < 0:
        return combined(net, "divide", np.array(1.0), powered(net, x, -exponent), frozen=True)
    if exponent in (0.5, 2):
        return applied(net, x, layers.Elementwise("square" if exponent == 2 else "sqrt"))
    if exponent in (1, 3):
        return x if exponent == 1 else applied(net, x, layers.Nonlinearity("cube"))
    if exponent % 2 == 1:
        return combined(net, "multiply", x, powered(net, x, exponent - 1))
    return applied(net, x, layers.Nonlinearity("power", exponent))


def leaking(net: Builder, x: Tensor, slope: Array) -> Tensor:
    """A ReLU whose negative side has these learned slopes, which broadcast."""
    slope = slope.reshape((1,) * (x.ndim - slope.ndim) + slope.shape)
    wide = [axis for axis in range(x.ndim) if slope.shape[axis] > 1]
    if not wide or (len(wide) == 1 and tensor.is_last(x, x.own(wide[0]))):
        shared = tuple(range(len(x.held) - len(wide)))
        return applied(net, x, layers.PReLU(shared=shared), slope=slope.reshape(*[1] * (len(x.held) - 1), -1))
    positive = activated(net, x, "relu")
    return combined(
        net, "add", positive, combined(net, "multiply", combined(net, "subtract", x, positive), slope)
    )


def combined(net: Builder, function: Pairing, a: Operand, b: Operand, *, frozen: bool = False) -> Tensor:
    """A function of two operands that broadcast, at least one a tensor. An array is a constant if `frozen`."""
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ModelFileError(f"it cannot {function} shapes {a.shape} and {b.shape}.") from None
    a, b = (_with_rank(x, len(shape)) for x in (a, b))
    whole = function in ("less", "equal") or all(map(is_whole, (a, b)))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        result = _of_tensors(net, function, a, b)
    elif isinstance(a, Tensor):
        result = _with_array(net, function, a, np.asarray(b), False, frozen)
    else:
        assert isinstance(b, Tensor)
        result = _with_array(net, function, b, a, True, frozen)
    return replace(tensor.reshaped(net, result, shape), whole=whole)


def chosen(net: Builder, condition: Operand, a: Operand, b: Operand) -> Operand:
    """`a` where the condition holds, and else `b`."""
    shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
    if not isinstance(condition, Tensor):
        for x, taken in ((a, condition.all()), (b, not condition.any())):
            if taken and x.shape == shape:
                return x
    parts: list[Operand] = []
    for x, mask in ((a, condition), (b, negated(net, condition))):
        if isinstance(x, Tensor):
            parts.append(combined(net, "keep", x, mask, frozen=True))
        else:
            parts.append(either(net, "multiply", mask, finite(x), frozen=True))
    result = either(net, "add", *parts, frozen=True)
    return replace(result, whole=is_whole(a)) if isinstance(result, Tensor) else result


def either(net: Builder, function: Pairing, a: Operand, b: Operand, *, frozen: bool = False) -> Operand:
    """Like `combined`, but both operands may be arrays."""
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return combined(net, function, a, b, frozen=frozen)
    net.afford(np.broadcast_shapes(a.shape, b.shape))
    return np.asarray(_FOLDED[function](a, b))


def negated(net: Builder, truth: Operand) -> Operand:
    """1 for 0, and 0 for 1."""
    return scaled(net, truth, -1.0, 1.0) if isinstance(truth, Tensor) else np.asarray(truth == 0)


def is_whole(x: Operand) -> bool:
    """Whether the source model holds it as integers or truth values."""
    return x.whole if isinstance(x, Tensor) else x.dtype.kind in "biu"


def finite(array: Array) -> Array:
    """With HUGE for infinity."""
    return np.clip(array.astype(np.float64), -HUGE, HUGE)


def _with_rank(x: Operand, rank: int) -> Operand:
    if isinstance(x, Tensor):
        return replace(x, axes=((),) * (rank - x.ndim) + x.axes)
    return x.reshape((1,) * (rank - x.ndim) + x.shape)


def _with_array(
    net: Builder, function: Pairing, x: Tensor, array: Array, first: bool, frozen: bool
) -> Tensor:
    """`first`: the array is the first operand."""
    sizes = [
        [factor.size for factor in axis] or [size] for axis, size in zip(x.axes, array.shape, strict=True)
    ]
    array = array.reshape(_spread(sizes, array.shape))
    x = tensor.reshaped(net, x, _spread(sizes, x.shape))
    # Shared values are kept once, but not channels: learned ones that happen to be equal must stay apart.
    for axis, factors in enumerate(x.axes):
        is_batch = factors == x.rows
        if factors and array.shape[axis] > 1 and (is_batch or not tensor.is_last(x, factors)):
            if tensor.is_uniform(array, axis):
                array = np.take(array, [0], axis)
            elif is_batch:
                raise tensor.mixing()
    net.afford(array.shape)
    frozen = frozen or array.dtype.kind != "f" or bool(array.min() <= MASKING) or not net.is_learned(x.node)
    array = finite(array)
    if array.size == 1 and (simple := _with_number(net, function, x, float(array.item()), first)):
        return simple
    if function in ("subtract", "divide") and not first:
        function, array = ("add", -array) if function == "subtract" else ("multiply", 1 / array)
        frozen = True
    wide = [axis for axis in range(x.ndim) if array.shape[axis] > 1]
    order = sorted(wide, key=lambda axis: -x.axes[axis][0].stride if x.axes[axis] else -math.inf)
    values = array.transpose(*order, *(axis for axis in range(x.ndim) if axis not in wide)).ravel()
    factors = tuple(itertools.chain(*(x.axes[axis] for axis in order)))
    if function in ("add", "multiply") and tensor.is_last(x, factors) and len(values) == x.held[-1]:
        if function == "add":
            return applied(net, x, layers.LearnedScale(weight=False, fixed=frozen), bias=values)
        return applied(net, x, layers.LearnedScale(fixed=frozen), weight=values, bias=np.zeros_like(values))
    if function == "add" and (placed := _with_positions(net, x, values, factors)):
        return placed
    node = net.append(layers.LearnedArray((len(values),), fixed=frozen), x.node, values=values)
    held = tensor.view(node, (), tuple(array.shape[axis] for axis in order)).axes[1:]
    other = Tensor(node, tuple(held[order.index(axis)] if axis in wide else () for axis in range(x.ndim)))
    return _paired(net, function, *((other, x) if first else (x, other)), lead=x)


def _with_number(net: Builder, function: Pairing, x: Tensor, number: float, first: bool) -> Tensor | None:
    match function:
        case "add":
            return scaled(net, x, offset=number)
        case "subtract":
            return scaled(net, x, -1.0, number) if first else scaled(net, x, offset=-number)
        case "multiply":
            return scaled(net, x, number)
        case "divide" if not first:
            return scaled(net, x, 1 / number)
        case "maximum":
            return clipped(net, x, number, math.inf)
        case "minimum":
            return clipped(net, x, -math.inf, number)
    return None


def _with_positions(net: Builder, x: Tensor, values: Array, factors: Sequence[Factor]) -> Tensor | None:
    """Where time is free, the first rows of a stored table, one for each step, are a position embedding."""
    if not (net.free_steps and x.node.value.lengths) or len(x.held) != 2 or list(factors) != x.stored():
        return None
    for table in net.tables:
        if table.shape[-1:] == x.held[1:] and np.array_equal(table.ravel()[: len(values)], values):
            rows = table.reshape(-1, x.held[1])
            return applied(net, x, layers.PositionEmbedding(len(rows)), weight=rows)
    return None


def _spread(sizes: Sequence[Sequence[int]], shape: Sequence[int]) -> list[int]:
    """A shape with each axis split into its `sizes`, or into as many ones where it is broadcast."""
    return [part if size > 1 else 1 for parts, size in zip(sizes, shape, strict=True) for part in parts]


def _of_tensors(net: Builder, function: Pairing, a: Tensor, b: Tensor) -> Tensor:
    if (a.axes, a.held) == (b.axes, b.held):
        if function == "multiply" and (product := idioms.product(net, a.node, b.node)):
            node, factor = product
            return scaled(net, replace(a, node=node), factor)
        return replace(a, node=_joined(net, function, a.node, b.node))
    if (sizes := _common_sizes(a, b)) is None:
        a, b = tensor.in_order(net, a), tensor.in_order(net, b)
        if (sizes := _common_sizes(a, b)) is None:
            raise tensor.mixing()
    a, b = (tensor.reshaped(net, x, _spread(sizes, x.shape)) for x in (a, b))
    if a.rows and a.axes.index(a.rows) != b.axes.index(b.rows):
        raise tensor.mixing()
    return _paired(net, function, a, b, lead=max(a, b, key=lambda x: (x.node.value.size, len(x.held))))


def _common_sizes(a: Tensor, b: Tensor) -> list[list[int]] | None:
    """For each axis, the sizes into which the factors of both tensors can be split."""
    sizes = []
    for axes in zip(a.axes, b.axes, strict=True):
        ends = sorted({1} | {tensor.size_of(axis[: at + 1]) for axis in axes for at in range(len(axis))})
        if any(later % earlier for earlier, later in itertools.pairwise(ends)):
            return None
        sizes.append([later // earlier for earlier, later in itertools.pairwise(ends)])
    return sizes


def _paired(net: Builder, function: Pairing, a: Tensor, b: Tensor, lead: Tensor) -> Tensor:
    """Of tensors with at most one factor to an axis. The `lead` stays as it is held, if the other can follow it."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    axes = [axis for axis, size in enumerate(shape) if size > 1 and not (lead.axes[axis] == lead.rows != ())]
    axes.sort(key=lambda axis: -lead.axes[axis][0].stride if lead.axes[axis] else 0)

    def present(axis: int) -> tuple[bool, bool]:
        return a.shape[axis] > 1, b.shape[axis] > 1

    groups = _as_held(lead, axes)
    if groups is None or any(len(set(map(present, group))) > 1 for group in groups):
        groups = [list(run) for _, run in itertools.groupby(axes, present)] or [[]]
    if len(list(itertools.groupby(axes, present))) > 3:
        # The operands broadcast along too many separate runs of axes, so those of each kind are put together.
        axes.sort(key=present)
        groups = [list(run) for _, run in itertools.groupby(axes, present)]
    nodes = []
    for x in (a, b):
        factors = [[factor for axis in group for factor in x.axes[axis]] for group in groups]
        # A sequence of one step would not broadcast over time, as a row does.
        is_row = not any(factors[:-1]) and any(groups[:-1])
        nodes.append(tensor.arranged(net, x, factors[-1:] if is_row else factors).node)
    node = _joined(net, function, *nodes)
    held = tensor.view(node, (), tuple(shape[axis] for axis in axes)).axes[1:]
    return Tensor(
        node, tuple(held[axes.index(at)] if at in axes else lead.axes[at] for at in range(len(shape)))
    )


def _as_held(x: Tensor, axes: Sequence[int]) -> list[list[int]] | None:
    """The axes in one group for each axis of the held shape, if they fall that way."""
    pending, groups = list(axes), []
    for size in x.held:
        group: list[int] = []
        while pending and math.prod(x.shape[axis] for axis in group) < size:
            group.append(pending.pop(0))
        if math.prod(x.shape[axis] for axis in group) != size:
            return None
        groups.append(group)
    return None if pending else groups


def _joined(net: Builder, function: Pairing, a: Node, b: Node) -> Node:
    if function == "divide" and (normalised := idioms.layer_norm(net, a, b)):
        return normalised
    if function in _MERGES and a.value.shape == b.value.shape:
        return net.append(_MERGES[function](), a, b)
    return net.append(layers.Broadcast(function), a, b)
