"""Picking, padding, joining and reducing along any axis of a tensor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import tensor
from lamella.formats.importing.arithmetic import combined, finite
from lamella.formats.importing.builder import Array, Builder, Node
from lamella.formats.importing.tensor import Factor, Operand, Tensor, applied
from lamella.graph import ops
from lamella.nn import layers

Reduction = Literal["sum", "mean", "max"]

# Exporters write the largest integer of some type for "to the end".
_TO_THE_END = (1 << 31) - 1
_POOLS = {"sum": layers.GlobalSumPool, "mean": layers.GlobalAvgPool, "max": layers.GlobalMaxPool}


def in_shape(net: Builder, x: Operand, shape: Sequence[int]) -> Operand:
    """A tensor or an array, reshaped."""
    if isinstance(x, Tensor):
        return tensor.reshaped(net, x, shape)
    if not x.flags.c_contiguous and [size for size in shape if size != 1] != [
        size for size in x.shape if size != 1
    ]:
        net.afford(shape)
    return x.reshape(shape)


def turned(x: Operand, order: Sequence[int]) -> Operand:
    """A tensor or an array, transposed."""
    return tensor.transposed(x, order) if isinstance(x, Tensor) else x.transpose(order)


def expanded(net: Builder, x: Operand, shape: Sequence[int]) -> Operand:
    """A tensor or an array, broadcast to a shape."""
    shape = np.broadcast_shapes(x.shape, tuple(shape))
    if not isinstance(x, Tensor):
        net.afford(shape)
        return np.broadcast_to(x, shape)
    x = tensor.reshaped(net, x, (1,) * (len(shape) - x.ndim) + x.shape)
    for axis, size in enumerate(shape):
        if size != x.shape[axis]:
            x = selected(net, x, axis, np.broadcast_to(0, size))
    return x


def need_fixed_steps(net: Builder, x: Tensor) -> None:
    """Call before doing to a sequence what is right only for some numbers of steps."""
    if net.free_steps and x.node.value.lengths and x.node.value.lengths.op != "filled":
        raise tensor.tied()


def selected(net: Builder, x: Tensor, axis: int, positions: Sequence[int] | Array) -> Tensor:
    """These positions of an axis, in this order."""
    ops.check_listed(len(positions))
    chosen = np.asarray(positions, np.int64)
    if not len(chosen) or chosen.min() < 0 or chosen.max() >= x.shape[axis]:
        raise ModelFileError(f"it takes nothing from axis {axis} of shape {x.shape}, or what that lacks.")
    if len(chosen) == x.shape[axis] and (chosen == np.arange(len(chosen))).all():
        return x
    if x.shape[axis] == 1 and len(x.held) == 1 and not x.stored(*range(axis, x.ndim)) and x.stored():
        repeated = net.append(layers.RepeatSteps(len(chosen)), x.node)
        return tensor.resized(x, repeated, axis, Factor(1, x.held[0]), len(chosen))
    x, factor, held = _located(net, x, axis)
    inner = factor.stride // math.prod(x.held[held + 1 :])
    outer = x.held[held] // (inner * factor.size)
    ops.check_listed(outer * len(chosen) * inner)
    net.afford([outer * len(chosen) * inner, 4])
    places = (np.arange(outer)[:, None, None] * factor.size + chosen[:, None]) * inner + np.arange(inner)
    return tensor.resized(x, _taken(net, x.node, held, places.ravel()), axis, factor, len(chosen))


def sliced(net: Builder, x: Tensor, axis: int, chosen: slice) -> Tensor:
    """A slice of an axis."""
    is_time = x.axes[axis] == (Factor(x.held[0], math.prod(x.held[1:])),)
    if is_time and any(x.shape[axis] < abs(end or 0) < _TO_THE_END for end in (chosen.start, chosen.stop)):
        # It is whole for the stand-in for a free number of steps, and would not be for a larger one.
        need_fixed_steps(net, tensor.view(tensor.unshaped(net, x.node), ()))
    return selected(net, x, axis, range(x.shape[axis])[chosen])


def padded(net: Builder, x: Tensor, amounts: Sequence[ops.Pair], value: float = 0.0) -> Tensor:
    """With `value` before and after each axis. A negative amount cuts."""
    for axis, (before, after) in enumerate(amounts):
        if not (before or after):
            continue
        x, factor, held = _located(net, x, axis, alone=True)
        margins = [(0, 0)] * len(x.held)
        margins[held] = (before, after)
        node = _bordered(net, x.node, margins, value)
        x = tensor.resized(x, node, axis, factor, factor.size + before + after)
    return x


def joined(net: Builder, parts: Sequence[Operand], axis: int) -> Tensor:
    """Tensors and arrays, one after the other along an axis."""
    parts = [part for part in parts if part.shape[axis]]
    if len({(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ModelFileError(f"it cannot join shapes {[part.shape for part in parts]} along axis {axis}.")
    lead = max((part for part in parts if isinstance(part, Tensor)), key=lambda x: x.shape[axis])
    if len(parts) == 1:
        return lead
    lead, factor, held = _located(net, lead, axis)
    # Every part is laid out like the lead, with one axis for each of the lead's factors.
    flat = [own for at, factors in enumerate(lead.axes) for own in ([factor] if at == axis else factors)]
    place = sum(map(len, lead.axes[:axis]))
    others = sorted(
        (at for at, own in enumerate(flat) if own.stride and at != place), key=lambda at: -flat[at].stride
    )
    slower = [at for at in others if flat[at].stride >= factor.stride * factor.size]
    faster = [at for at in others if at not in slower]
    front = math.prod(flat[at].size for at in slower)
    leading = lead.held[:-1] if math.prod(lead.held[:-1]) == front else (front,) * (front > 1)
    nodes = []
    for part in parts:
        sizes = [part.shape[axis] if at == place else own.size for at, own in enumerate(flat)]
        if isinstance(part, Tensor):
            fine = tensor.reshaped(net, part, sizes)
        else:
            fine = stored(
                net, lead, part.reshape(sizes), [not own.stride for own in flat], [*slower, place, *faster]
            )
        order = [own for at in (*slower, place, *faster) for own in fine.own(at)]
        shape = (*leading, fine.node.value.size // front)
        if len(tensor.merged(order)) > 1:
            fine = tensor.arranged(net, fine, [order])
        nodes.append(tensor.shaped(net, fine.node, shape))
    size = sum(part.shape[axis] for part in parts)
    node = net.append(layers.Concat(), *nodes)
    shape = (*lead.held[:held], lead.held[held] // factor.size * size, *lead.held[held + 1 :])
    return tensor.resized(lead, tensor.shaped(net, node, shape), axis, factor, size)


def reduced(net: Builder, x: Tensor, function: Reduction, axes: Sequence[int]) -> Tensor:
    """The sum, mean or largest value over some axes, which become 1."""
    gone = sorted((factor for axis in set(axes) for factor in x.own(axis)), key=lambda factor: -factor.stride)
    kept = x.stored(*axes)
    if not gone:
        return x
    if tensor.is_last(x, gone):
        node = net.append(layers.Reduce(function), x.node)
    elif tensor.is_last(x, kept) and len(x.held) < 4:
        node = net.append(_POOLS[function](), x.node)
    elif not kept:
        node = net.append(layers.Reduce(function), tensor.arranged(net, x, [gone]).node)
    elif len(x.held) == 4 and tensor.merged(gone) == (Factor(x.held[1] * x.held[2], x.held[3]),):
        node = net.append(layers.TimeDistributed([_POOLS[function]()]), x.node)
    elif gone[0].stride < kept[-1].stride:
        node = net.append(layers.Reduce(function), tensor.arranged(net, x, [kept, gone]).node)
    else:
        node = net.append(_POOLS[function](), tensor.arranged(net, x, [gone, kept]).node)
    placed = {factor: Factor(factor.size, tensor.size_of(kept[at + 1 :])) for at, factor in enumerate(kept)}
    left = (
        () if at in axes else tuple(placed.get(own, own) for own in axis) for at, axis in enumerate(x.axes)
    )
    return replace(x, node=node, axes=tuple(left))


def unit_length(net: Builder, x: Tensor, axes: Sequence[int], least: float) -> Tensor:
    """Divided by its Euclidean length over some axes, whose square is held to at `least` this."""
    squares = reduced(net, combined(net, "multiply", x, x), "sum", axes)
    length = applied(net, combined(net, "maximum", squares, np.array(least)), layers.Elementwise("sqrt"))
    return combined(net, "divide", x, length)


def softmax(net: Builder, x: Tensor, axis: int, log: bool = False) -> Tensor:
    """Probabilities over an axis, or their logarithms."""
    if log or not x.node.value.lengths or len(x.held) != 2 or x.own(axis) != (Factor(*x.held),):
        x = tensor.with_last(net, x, axis)
        return applied(net, x, layers.Elementwise("log_softmax") if log else layers.Activation("softmax"))
    # Over time, where pooling honours each sequence's length.
    centred = combined(net, "subtract", x, reduced(net, x, "max", [axis]))
    powers = applied(net, centred, layers.Elementwise("exp"))
    return combined(net, "divide", powers, reduced(net, powers, "sum", [axis]))


def _located(net: Builder, x: Tensor, axis: int, alone: bool = False) -> tuple[Tensor, Factor, int]:
    """The tensor with an axis as one factor, and the held axis that has the factor: `alone`, or among others."""
    if len(x.own(axis)) > 1:
        fastest, others = min(factor.stride for factor in x.axes[axis]), x.stored(axis)
        slower = [factor for factor in others if factor.stride > fastest]
        together = tensor.arranged(net, x, [[*slower, *x.axes[axis], *others[len(slower) :]]])
        x = replace(together, node=tensor.shaped(net, together.node, x.held))
    if x.axes[axis]:
        (factor,) = x.axes[axis]
    else:  # An axis of one value may be put anywhere: where the held shape has one, else where its order says.
        later = [own.stride * own.size for axis in x.axes[axis:] for own in axis if own.stride]
        ones = [math.prod(x.held[at:]) for at, size in enumerate(x.held) if size == 1]
        ones = [
            stride
            for stride in ones
            if all(not own.stride < stride < own.stride * own.size for own in x.stored())
        ]
        stride = max(later, default=1)
        factor = Factor(1, stride if stride in ones or not ones else ones[-1])
    for held in reversed(range(len(x.held))):
        low, high = math.prod(x.held[held + 1 :]), math.prod(x.held[held:])
        within = factor.stride % low == 0 and high % (factor.stride * factor.size) == 0
        if (low, high) == (factor.stride, factor.stride * factor.size) or (within and not alone):
            return x, factor, held
    before = x.node.value.size // (factor.stride * factor.size)
    shape = (before, factor.size, factor.stride)[before == 1 :]
    return replace(x, node=tensor.shaped(net, x.node, shape)), factor, len(shape) - 2


def _taken(net: Builder, node: Node, axis: int, places: Array) -> Node:
    shape, first, last = node.value.shape, int(places[0]), int(places[-1])
    is_time = axis == 0 and len(shape) == 2
    if is_time and len(places) == 1 and first in (0, shape[0] - 1):
        return net.append(layers.LastStep() if first else layers.FirstStep(), node)
    if (np.diff(places) == 1).all():
        margins = [(-first, last + 1 - size) if at == axis else (0, 0) for at, size in enumerate(shape)]
        return _bordered(net, node, margins, 0.0)
    if is_time and np.array_equal(places, np.arange(shape[0])[::-1]):
        return net.append(layers.ReverseSteps(), node)
    times = len(places) // shape[axis]
    if axis + 1 < len(shape) < 4 and np.array_equal(places, np.arange(shape[axis]).repeat(times)):
        larger = (
            layers.Upsample1D(times) if is_time else layers.Upsample2D((1, times) if axis else (times, 1))
        )
        return net.append(larger, node)
    if axis == len(shape) - 1:
        return net.append(layers.SelectColumns(tuple(places.tolist())), node)
    return net.append(layers.Take(tuple(places.tolist()), axis), node)


def _bordered(net: Builder, node: Node, margins: Sequence[ops.Pair], value: float) -> Node:
    """By the layer for images or sequences, where one does it."""
    amounts = np.array(margins[:-1], np.int64)
    if len(margins) not in (2, 3) or any(margins[-1]) or value or amounts.min() < 0 < amounts.max():
        return net.append(layers.Pad(tuple(margins), value), node)
    grows, sides = amounts.max() > 0, abs(amounts)
    if len(margins) == 2:
        return net.append((layers.Pad1D if grows else layers.Crop1D)(sides[0].tolist()), node)
    kind, built = layers.Pad2D if grows else layers.Crop2D, net.maker(node)
    if built and isinstance(built.layer, kind) and built.origin == net.origin:
        node, sides = built.inputs[0], sides + built.layer.amount
    return net.append(kind(sides.tolist()), node)


def stored(
    net: Builder, beside: Tensor, array: Array, is_batch: Sequence[bool], order: Sequence[int]
) -> Tensor:
    """An array as a tensor that is held in the `order` of its axes."""
    if any(batch and not tensor.is_uniform(array, axis) for axis, batch in enumerate(is_batch)):
        raise tensor.mixing()
    batch = [axis for axis in range(array.ndim) if axis not in order]
    one = array.transpose(*batch, *order)[(0,) * len(batch)]
    net.afford(one.shape)
    fixed = one.dtype.kind != "f" or not net.is_learned(beside.node)
    node = net.append(layers.LearnedArray((one.size,), fixed=fixed), beside.node, values=finite(one).ravel())
    held = tensor.view(node, (), one.shape).axes[1:]
    return Tensor(
        node, tuple(held[order.index(at)] if at in order else beside.rows for at in range(array.ndim))
    )
