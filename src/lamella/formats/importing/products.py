"""Dense layers, embeddings, normalisation, and products of two tensors."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import movement, tensor
from lamella.formats.importing.arithmetic import combined
from lamella.formats.importing.builder import Array, Builder, Node
from lamella.formats.importing.tensor import Factor, Operand, Tensor
from lamella.nn import layers


def with_bias(bias: Array | None) -> dict[str, Array]:
    """A layer's bias as a parameter, if it has one."""
    return {} if bias is None else {"bias": bias}


def dense(net: Builder, x: Tensor, weight: Array, bias: Array | None = None) -> Tensor:
    """The last axis times an (in, out) matrix. The matrix's rows take the order that the values are held in."""
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ModelFileError(f"its weight of shape {weight.shape} does not fit input of shape {x.shape}.")
    last, units = x.ndim - 1, weight.shape[1]
    factors, others = x.own(last), x.stored(last)
    stored = sorted(factors, key=lambda factor: -factor.stride)
    rows = weight.reshape(*(factor.size for factor in factors), units)
    weight = rows.transpose(*map(factors.index, stored), len(factors)).reshape(-1, units)
    x = replace(x, axes=(*x.axes[:last], tensor.merged(stored)))
    start = bias is not None and 0.0
    layer: layers.Layer = layers.Dense(units, "identity", start)
    if others and len(x.held) == 3 and tensor.is_last(x, stored):
        layer, weight = layers.Conv2D(units, 1, activation="identity", bias=start), weight[None, None]
    else:
        x = tensor.arranged(net, x, [others, x.axes[last]] if others else [x.axes[last]])
    node = net.append(layer, x.node, weight=weight, **with_bias(bias))
    return tensor.resized(replace(x, whole=False), node, last, Factor(x.shape[last], 1), units)


def embedded(net: Builder, codes: Tensor, table: Array) -> Tensor:
    """The table's row for each code, on a new last axis."""
    node, units = tensor.unshaped(net, codes.node), table.shape[1]
    node = net.append(layers.Embedding(len(table), units, bool(node.value.lengths)), node, weight=table)
    return tensor.resized(Tensor(node, (*codes.axes, ())), node, codes.ndim, Factor(1, 1), units)


def normalised(net: Builder, x: Tensor, axis: int, layer: layers.Layer, **params: Array) -> Tensor:
    """After a layer that keeps the shape, and has its channels on this axis."""
    return tensor.applied(net, tensor.with_last(net, x, axis), layer, **params)


def layer_norm(net: Builder, x: Tensor, axes: Sequence[int], eps: float, gain: Array, shift: Array) -> Tensor:
    """Standardised over some axes, then times `gain` plus `shift`, which broadcast."""
    size = x.shape[axes[0]]
    along = (size, *[1] * (x.ndim - 1 - axes[0]))
    if (
        len(axes) == 1
        and gain.shape[-len(along) :] == shift.shape[-len(along) :] == along
        and gain.size == shift.size == size
    ):
        return normalised(
            net, x, axes[0], layers.LayerNorm(max(eps, 1e-37)), gamma=gain.ravel(), beta=shift.ravel()
        )
    standard = over_deviation(
        net, combined(net, "subtract", x, movement.reduced(net, x, "mean", axes)), axes, eps
    )
    return combined(net, "add", combined(net, "multiply", standard, gain), shift)


def group_norm(net: Builder, x: Tensor, groups: int, eps: float, gain: Array, shift: Array) -> Tensor:
    """(batch, channels, ...) standardised within each of so many runs of channels, with a gain for each channel."""
    split = tensor.reshaped(net, x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    gain, shift = (array.reshape(*split.shape[1:3], *[1] * (x.ndim - 2)) for array in (gain, shift))
    return tensor.reshaped(net, layer_norm(net, split, range(2, split.ndim), eps, gain, shift), x.shape)


def over_deviation(net: Builder, x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    """x / sqrt(mean(x ** 2) + eps), the mean being over some axes."""
    variance = movement.reduced(net, combined(net, "multiply", x, x), "mean", axes)
    deviation = tensor.applied(net, combined(net, "add", variance, np.array(eps)), layers.Elementwise("sqrt"))
    return combined(net, "divide", x, deviation)


def matmul(net: Builder, a: Operand, b: Operand) -> Tensor:
    """As NumPy's, where at least one operand is a tensor."""
    if min(a.ndim, b.ndim) < 1 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ModelFileError(f"it cannot multiply matrices of shapes {a.shape} and {b.shape}.")
    if b.ndim == 1:
        product = matmul(net, a, movement.in_shape(net, b, (*b.shape, 1)))
        return tensor.reshaped(net, product, product.shape[:-1])
    if a.ndim == 1:
        product = matmul(net, movement.in_shape(net, a, (1, *a.shape)), b)
        return tensor.reshaped(net, product, (*product.shape[:-2], product.shape[-1]))
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*leading, a.shape[-2], b.shape[-1])
    if isinstance(a, Tensor) and not isinstance(b, Tensor) and b.size == math.prod(b.shape[-2:]):
        return tensor.reshaped(net, dense(net, a, b.reshape(b.shape[-2:])), shape)
    if isinstance(b, Tensor) and not isinstance(a, Tensor) and a.size == math.prod(a.shape[-2:]):
        turned = dense(net, tensor.moved(b, -2, -1), a.reshape(a.shape[-2:]).T)
        return tensor.reshaped(net, tensor.moved(turned, -2, -1), shape)
    if 1 in shape[-2:]:  # A weighted sum, which unlike MatMul takes any number of steps.
        a = movement.in_shape(net, a, (*a.shape, 1))
        terms = combined(net, "multiply", a, movement.in_shape(net, b, (*b.shape[:-2], 1, *b.shape[-2:])))
        return tensor.reshaped(net, movement.reduced(net, terms, "sum", [terms.ndim - 2]), shape)
    a, b = _stacked(net, [movement.expanded(net, x, (*leading, *x.shape[-2:])) for x in (a, b)])
    nodes = (tensor.arranged(net, x, [_heads(x), x.own(-2), x.own(-1)]).node for x in (a, b))
    return tensor.reshaped(net, _unstacked(a, net.append(layers.MatMul(), *nodes), shape[-2:]), shape)


def attention(net: Builder, query: Tensor, key: Tensor, value: Tensor, scale: float, causal: bool) -> Tensor:
    """softmax(query @ key.T * scale) @ value, each of shape (..., time, size) with the same leading axes."""
    shape = (*query.shape[:-1], value.shape[-1])
    parts = _stacked(net, [query, key, value])
    nodes = [tensor.arranged(net, x, [x.own(-2), [*_heads(x), *x.own(-1)]]).node for x in parts]
    heads = tensor.size_of(_heads(parts[0]))
    node = net.append(layers.Attend(heads, scale, causal), *nodes)
    sizes = (
        shape[-2],
        *(tensor.size_of(axis) for axis in parts[0].axes[:-2] if axis != query.rows),
        shape[-1],
    )
    steps, *others = tensor.view(node, (), sizes).axes[1:]
    leading = [axis if axis == query.rows else others.pop(0) for axis in parts[0].axes[:-2]]
    return tensor.reshaped(net, Tensor(node, (*leading, steps, *others)), shape)


def einsum(net: Builder, equation: str, a: Operand, b: Operand) -> Tensor:
    """A product of two operands in which no operand repeats a letter, or has a summed one to itself."""
    operands, arrow, result = equation.replace(" ", "").partition("->")
    left, _, right = operands.partition(",")
    spare = "0123456789"[
        : max(x.ndim - len(part) + 3 if "..." in part else 0 for part, x in ((left, a), (right, b)))
    ]
    left, right = (
        part.replace("...", spare[len(spare) - (x.ndim - len(part) + 3) :])
        for part, x in ((left, a), (right, b))
    )
    result = result.replace("...", spare)
    is_plain = all(len(set(part)) == len(part) for part in (left, right, result)) and "." not in left + right
    is_known = set(left) ^ set(right) <= set(result) <= set(left + right)
    if not (arrow and is_plain and is_known and (len(left), len(right)) == (a.ndim, b.ndim)):
        raise ModelFileError(f"Lamella cannot compute the equation {equation!r}.")
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    shared = [letter for letter in left if letter in right and letter in result]
    summed = [letter for letter in left if letter not in result]
    own = [[letter for letter in part if letter not in shared + summed] for part in (left, right)]

    def matrices(x: Operand, letters: str, down: list[str], across: list[str]) -> Operand:
        turned = movement.turned(x, [letters.index(letter) for letter in shared + down + across])
        sides = (math.prod(sizes[letter] for letter in side) for side in (down, across))
        return movement.in_shape(net, turned, (*(sizes[letter] for letter in shared), *sides))

    product = matmul(net, matrices(a, left, own[0], summed), matrices(b, right, summed, own[1]))
    letters = shared + own[0] + own[1]
    product = tensor.reshaped(net, product, [sizes[letter] for letter in letters])
    return tensor.transposed(product, [letters.index(letter) for letter in result])


def _stacked(net: Builder, operands: Sequence[Operand]) -> list[Tensor]:
    """Stacks of matrices as tensors whose leading axes are split alike, with the batch as one of its own."""
    lead = next(x for x in operands if isinstance(x, Tensor))
    factors = [factor for axis in lead.axes[:-2] for factor in axis]
    is_batch = [*(not factor.stride for factor in factors), False, False]
    stacks = []
    for x in operands:
        x = movement.in_shape(net, x, (*(factor.size for factor in factors), *x.shape[-2:]))
        if not isinstance(x, Tensor):
            x = movement.stored(
                net, lead, x, is_batch, [at for at, batch in enumerate(is_batch) if not batch]
            )
        if [axis == lead.rows != () for axis in x.axes] != is_batch:
            raise tensor.mixing()
        stacks.append(x)
    return stacks


def _heads(x: Tensor) -> list[Factor]:
    return [factor for axis in x.axes[:-2] for factor in axis if factor.stride]


def _unstacked(like: Tensor, node: Node, sides: Sequence[int]) -> Tensor:
    """The view of matrices of these `sides`, held in the order of the stack `like`."""
    sizes = [tensor.size_of(axis) for axis in like.axes[:-2] if axis != like.rows]
    held = list(tensor.view(node, (), (*sizes, *sides)).axes[1:])
    return Tensor(node, (*(axis if axis == like.rows else held.pop(0) for axis in like.axes[:-2]), *held))
