"""The source model's view of a value, which may have its axes in any order and its batch anywhere among them.

Transposing and reshaping only change the view. Numbers move when a layer needs them in an order that they are
not in, so transpositions that cancel cost nothing.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing.builder import Array, Builder, Node
from lamella.graph.value import Shape
from lamella.nn import layers


class MixesExamplesError(ModelFileError):
    """A model would make one example's answer depend on another."""


class TiedError(ModelFileError):
    """A model whose file leaves the number of steps free can be built only for one number of them."""


def mixing() -> MixesExamplesError:
    """The refusal of whatever works along the batch."""
    return MixesExamplesError("it works across the examples of a batch, and Lamella answers each by itself.")


def tied() -> TiedError:
    """The refusal of whatever depends on a number of steps that is not known."""
    return TiedError(
        "Lamella can run this only for one number of time steps. Give input_shape (--input-shape), "
        "as (time, features) or, for codes, (time,)."
    )


class Factor(NamedTuple):
    """`size` values that lie `stride` apart in an example's memory. The batch has a stride of 0."""

    size: int
    stride: int


Axis = tuple[Factor, ...]


@dataclass(frozen=True)
class Tensor:
    """A layer's result, as the source model sees it.

    axes: each is a product of factors, the slowest first. One of size 1 has none, and nor has a batch of one.
    whole: the source model holds it as integers or truth values.
    """

    node: Node
    axes: tuple[Axis, ...]
    whole: bool = False

    @property
    def shape(self) -> Shape:
        """In the source model, with the batch."""
        return tuple(map(size_of, self.axes))

    @property
    def ndim(self) -> int:
        """How many axes it has in the source model."""
        return len(self.axes)

    @property
    def held(self) -> Shape:
        """The shape in which Lamella holds one example."""
        return self.node.value.shape

    @property
    def rows(self) -> Axis:
        """The batch's factor."""
        return tuple(factor for axis in self.axes for factor in axis if not factor.stride)

    def stored(self, *skipped: int) -> list[Factor]:
        """The factors of all axes but those, in the order of memory, and without the batch."""
        factors = (factor for at, axis in enumerate(self.axes) if at not in skipped for factor in axis)
        return sorted((factor for factor in factors if factor.stride), key=lambda factor: -factor.stride)

    def own(self, axis: int) -> Axis:
        """The factors of an axis that an operation runs along, and so must not be the batch."""
        if any(not factor.stride for factor in self.axes[axis]):
            raise mixing()
        return self.axes[axis]


Operand = Tensor | Array


def size_of(factors: Iterable[Factor]) -> int:
    """How many values they span."""
    return math.prod(factor.size for factor in factors)


def view(node: Node, rows: Axis, shape: Shape | None = None) -> Tensor:
    """A layer's values in the order of memory, behind the batch, in their own shape or another."""
    shape = node.value.shape if shape is None else shape
    axes = ((Factor(size, math.prod(shape[at + 1 :])),) if size > 1 else () for at, size in enumerate(shape))
    return Tensor(node, (rows, *axes))


def axis_of(x: Operand, axis: int) -> int:
    """An axis counted from the front."""
    if not -x.ndim <= axis < x.ndim:
        raise ModelFileError(f"its input of shape {x.shape} has no axis {axis}.")
    return axis % x.ndim


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    """The axes in another order."""
    if sorted(order) != list(range(x.ndim)):
        raise ModelFileError(f"{list(order)} is no order for the axes of shape {x.shape}.")
    return replace(x, axes=tuple(x.axes[axis] for axis in order))


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """With one axis in another place."""
    order = [axis for axis in range(x.ndim) if axis != axis_of(x, source)]
    order.insert(axis_of(x, target), axis_of(x, source))
    return transposed(x, order)


def without(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Less these axes of size 1."""
    return replace(x, axes=tuple(axis for at, axis in enumerate(x.axes) if at not in axes))


def reshaped(net: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    """The same values in `shape`."""
    if math.prod(shape) != math.prod(x.shape) or min(shape, default=1) < 1:
        raise ModelFileError(f"it cannot make shape {tuple(shape)} of {x.shape}.")
    if (axes := _regrouped(x.axes, shape)) is None:
        x = in_order(net, x)
        if (axes := _regrouped(x.axes, shape)) is None:
            raise mixing()
    return replace(x, axes=axes)


def in_order(net: Builder, x: Tensor) -> Tensor:
    """With its memory in the order of its axes."""
    groups = [group for axis in x.axes if (group := [factor for factor in axis if factor.stride])]
    return arranged(net, x, groups if 1 <= len(groups) <= 4 else [list(itertools.chain(*groups))])


def arranged(net: Builder, x: Tensor, groups: Sequence[Sequence[Factor]]) -> Tensor:
    """The same tensor, held with one axis for each of the `groups`, which share out all that `x.stored()` lists."""
    order, shape = list(itertools.chain(*groups)), tuple(map(size_of, groups))
    node, runs = x.node, merged(order)
    if len(runs) > 1:
        stored = sorted(runs, key=lambda factor: -factor.stride)
        split, places = tuple(run.size for run in stored), tuple(map(stored.index, runs))
        node = net.append(layers.Permute(places), shaped(net, x.node, split))
    placed = {factor: Factor(factor.size, size_of(order[at + 1 :])) for at, factor in enumerate(order)}
    axes = tuple(merged([placed.get(factor, factor) for factor in axis]) for axis in x.axes)
    return replace(x, node=shaped(net, node, shape), axes=axes)


def held_as(net: Builder, x: Tensor, order: Sequence[int]) -> Node:
    """One example, with the axes after the first in this order. The first must be the batch."""
    groups = [x.own(axis) for axis in order]
    if x.axes[0] != x.rows:
        raise ModelFileError("it takes several pictures or sequences from one example, which Lamella cannot.")
    return arranged(net, x, groups or [()]).node


def shaped(net: Builder, node: Node, shape: Shape) -> Node:
    """A layer's values in another shape."""
    for candidate in (node, unshaped(net, node)):
        is_codes = len(shape) == 1 and candidate.value.lengths
        if candidate.value.shape == shape and not is_codes:
            return candidate
    return net.append(layers.Flatten() if len(shape) == 1 else layers.Reshape(shape), candidate)


def is_last(x: Tensor, factors: Sequence[Factor]) -> bool:
    """Whether these factors, in this order, are the last axis of the shape that is held."""
    return size_of(factors) == x.held[-1] and merged(factors) in ((), (Factor(x.held[-1], 1),))


def with_last(net: Builder, x: Tensor, axis: int) -> Tensor:
    """Held with this axis last."""
    factors, others = x.own(axis), x.stored(axis)
    if is_last(x, factors) and (others or len(x.held) == 1):
        return x
    return arranged(net, x, [others, factors] if others else [factors])


def resized(x: Tensor, node: Node, axis: int, old: Factor, size: int) -> Tensor:
    """The view of `node`, which is laid out like `x` but has `size` values for the factor `old` of an axis."""

    def scaled(factor: Factor) -> Factor:
        slower = factor.stride >= old.stride * old.size
        return Factor(factor.size, factor.stride // old.size * size) if slower else factor

    own = (Factor(size, old.stride),) if size > 1 else ()
    axes = (own if at == axis else tuple(map(scaled, factors)) for at, factors in enumerate(x.axes))
    return replace(x, node=node, axes=tuple(axes))


def applied(net: Builder, x: Tensor, layer: layers.Layer, **params: Array) -> Tensor:
    """After a layer that keeps the shape."""
    return replace(x, node=net.append(layer, x.node, **params))


def merged(factors: Sequence[Factor]) -> Axis:
    """With neighbours that are neighbours in memory too as one."""
    runs: list[Factor] = []
    for factor in factors:
        if runs and factor.stride and runs[-1].stride == factor.stride * factor.size:
            factor = Factor(runs.pop().size * factor.size, factor.stride)
        runs.append(factor)
    return tuple(runs)


def is_uniform(array: Array, axis: int) -> bool:
    """Whether an array is the same all along an axis."""
    return not array.strides[axis] or bool((array == np.take(array, [0], axis)).all())


def unshaped(net: Builder, node: Node) -> Node:
    """The same values, before any Reshape or Flatten that gave them."""
    built = net.maker(node)
    return built.inputs[0] if built and isinstance(built.layer, layers.Reshape | layers.Flatten) else node


def _regrouped(axes: Sequence[Axis], shape: Sequence[int]) -> tuple[Axis, ...] | None:
    """None if an axis would end within the batch, or within a factor that it does not divide."""
    pending, regrouped = list(reversed(merged(list(itertools.chain(*axes))))), []
    for size in shape:
        factors = []
        while size > 1:
            factor = pending.pop()
            if size % factor.size:
                if factor.size % size or not factor.stride:
                    return None
                pending.append(Factor(factor.size // size, factor.stride))
                factor = Factor(size, factor.stride * factor.size // size)
            factors.append(factor)
            size //= factor.size
        regrouped.append(tuple(factors))
    return tuple(regrouped)
