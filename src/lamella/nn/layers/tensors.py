"""General operations on arrays, which ONNX and Keras models need between their ordinary layers."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import msgspec
import numpy as np

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.nn.layers.base import ArrayLayer, Layer, SequenceLayer
from lamella.nn.layers.convolution import Conv2D
from lamella.nn.layers.shaping import shaped
from lamella.nn.scope import Scope
from lamella.nn.settings import Count, Two, Whole

Sizes = Annotated[tuple[Count, ...], msgspec.Meta(min_length=1, max_length=3)]
Margin = Annotated[int, msgspec.Meta(ge=-(1 << 28), le=1 << 28)]
Function = Literal["exp", "log", "sqrt", "abs", "square", "sin", "cos", "floor", "truncate", "log_softmax"]
Pairing = Literal["add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "equal", "keep"]


def _whole(x: Value, scope: Scope) -> Value:
    """Make time an ordinary axis, which ties the model to one number of steps."""
    scope.ledger.fixed_steps |= x.lengths is not None
    return ops.reshape(compose.masked(x), x.shape)


def _ones_past_the_end(x: Value) -> Value:
    """Padding must stay finite, which a logarithm or a quotient of zeros would not."""
    return x if x.lengths is None else compose.masked(x) + (1.0 - compose.valid_steps(x))


def _largest(x: Value) -> Value:
    """Over the last axis, which becomes 1."""
    rows = ops.reshape(x, (x.size // x.width, x.width, 1))
    return ops.reshape(ops.pool("max", rows, (1, x.width), (1, 1)), (*x.shape[:-1], 1), x.lengths)


def log_softmax(x: Value) -> Value:
    """The logarithms of the probabilities over the last axis, finite however small those are."""
    centred = x - _largest(x)
    return centred - ops.unary("log", ops.sum_(ops.unary("exp", centred), -1))


class Elementwise(Layer):
    """A function of each value. It keeps the shape.

    Args:
        function: "exp", "log", "sqrt", "abs", "square", "sin", "cos", "floor" or "truncate"; or
            "log_softmax", which is over the last axis.
    """

    function: Function

    def lower(self, x: Value, scope: Scope) -> Value:
        if self.function == "log_softmax":
            return log_softmax(x)
        if self.function == "truncate":
            return ops.unary("floor", abs(x)) * (1.0 - ops.binary("less", x, 0.0) * 2.0)
        return ops.unary(
            self.function, _ones_past_the_end(x) if self.function in ("exp", "log", "sqrt") else x
        )


class Broadcast(Layer):
    """A function of two `inputs`, a and b, whose shapes broadcast as in NumPy.

    Args:
        function: "add", "subtract", "multiply", "divide", "maximum" or "minimum"; "less" or "equal", which
            give 1 or 0; or "keep", which gives a where b is not 0, and else 0.
    """

    function: Pairing

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) != 2:
            raise ShapeError(f"it needs two inputs, not {len(inputs)}.")
        a, b = inputs
        return ops.binary(self.function, a, _ones_past_the_end(b) if self.function == "divide" else b)


class LearnedArray(ArrayLayer):
    """The same learned array for every example, whatever its input is.

    Args:
        shape: Its one to three sizes. Two axes mean a sequence.
        fixed: Its values are constants, as an imported model's are. The layer is frozen, and no `unfreeze` thaws it.

    Parameter: values, of that shape.
    """

    shape: Sizes

    def lower(self, x: Value, scope: Scope) -> Value:
        return shaped(ops.filled(self.shape, 0.0) + scope.parameter("values", self.shape, 0.0), self.shape)


class Reduce(Layer):
    """Reduce the last axis to one value: (..., features) to (..., 1).

    Args:
        function: "sum", "mean" or "max".
    """

    function: Literal["sum", "mean", "max"]

    def lower(self, x: Value, scope: Scope) -> Value:
        if len(x.shape) == 1:
            x = _whole(x, scope)
        if self.function == "max":
            return _largest(x)
        return compose.mean(x, -1) if self.function == "mean" else ops.sum_(x, -1)


class Pad(Layer):
    """Pad or crop any axis: (..., size, ...) to (..., before + size + after, ...).

    Args:
        amounts: (before, after) for each axis. A negative amount cuts.
        value: What is added.
    """

    amounts: tuple[Two[Margin], ...]
    value: float = 0.0

    def lower(self, x: Value, scope: Scope) -> Value:
        amounts = [(before, after) for before, after in self.amounts]
        if amounts[:1] == [(0, 0)]:
            return ops.pad(x, amounts, self.value)
        padded = ops.pad(_whole(x, scope), amounts, self.value)
        return shaped(padded, padded.shape)


class Take(Layer):
    """Pick positions of any axis: (..., size, ...) to (..., len(positions), ...).

    Args:
        positions: Those to pick, from 0. They may repeat.
        axis: The axis, from 0, without the batch.
    """

    positions: tuple[Whole, ...]
    axis: Whole = 0

    def lower(self, x: Value, scope: Scope) -> Value:
        if self.axis >= len(x.shape) or max(self.positions, default=0) >= x.shape[self.axis]:
            raise ShapeError(f"shape {x.shape} lacks one of these positions on axis {self.axis}.")
        outer, (size, *inner) = x.shape[: self.axis], x.shape[self.axis :]
        run = math.prod(inner)
        ops.check_listed(len(self.positions) * run)
        columns = np.add.outer(np.array(self.positions, int) * run, np.arange(run)).ravel().tolist()
        taken = ops.take(ops.reshape(_whole(x, scope), (*outer, size * run)), columns)
        return shaped(taken, (*outer, len(self.positions), *inner))


class MatMul(Layer):
    """The matrix products of two `inputs`: (..., m, k) and (..., k, n) to (..., m, n)."""

    aligned_inputs: ClassVar[slice] = slice(0)

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) != 2:
            raise ShapeError(f"it needs two inputs, not {len(inputs)}.")
        product = ops.product(*(_whole(x, scope) for x in inputs))
        return shaped(product, product.shape)


class Attend(SequenceLayer):
    """`MultiHeadAttention` without its projections. `inputs` are the queries, the keys and the values.

    Args:
        heads: How many equal parts the last axes have: each input is (time, heads * size).
        scale: What the scores are multiplied by before the softmax.
        causal: Whether a step sees only itself and earlier ones.
    """

    aligned_inputs: ClassVar[slice] = slice(1, None)

    heads: Count = 1
    scale: float = 1.0
    causal: bool = False

    @property
    def looks_ahead(self) -> bool:
        return not self.causal

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) != 3:
            raise ShapeError(f"it needs queries, keys and values, not {len(inputs)} inputs.")
        query, key, value = inputs
        return ops.attention(query, key, value, self.heads, scale=self.scale, causal=self.causal)


class FirstStep(SequenceLayer):
    """Each sequence's first step: (time, features) to (features,)."""

    def lower(self, x: Value, scope: Scope) -> Value:
        compose.lengths_of(x)
        return compose.step_at(x, 0.0)


class SkipSteps(SequenceLayer):
    """Leave steps out of a sequence, as a mask does in Keras. The later ones move up, and the length shrinks.

    Args:
        value: A step is left out if all of its values in the second of `inputs` are this.

    It keeps the shape, (time, features).
    """

    value: float = 0.0

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        x, kept, earlier = _marked(inputs, self.value)
        across = x.shape[:1]
        moves = ops.binary("equal", ops.reshape(earlier, across), ops.step_index(x)) * ops.reshape(
            kept, across
        )
        return ops.reshape(ops.product(moves, x), x.shape, ops.reshape(ops.sum_(kept, 0), (1,)))


class RestoreSteps(SequenceLayer):
    """Undo `SkipSteps`, with the same second of `inputs`. It keeps the shape, (time, features).

    Args:
        value: That of the `SkipSteps`.
        repeat: A step that was left out repeats the one before it. Otherwise it is zeros.
    """

    aligned_inputs: ClassVar[slice] = slice(0)

    value: float = 0.0
    repeat: bool = False

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        x, kept, earlier = _marked(inputs, self.value)
        moves = ops.binary("equal", earlier + kept - 1.0, ops.reshape(ops.step_index(x), x.shape[:1]))
        return ops.reshape(
            ops.product(moves if self.repeat else moves * kept, x),
            x.shape,
            inputs[1].lengths or ops.filled((1,), x.shape[0]),
        )


def _marked(inputs: Sequence[Value], value: float) -> tuple[Value, Value, Value]:
    """A sequence, and of shape (time, 1): whether each step is kept, and how many kept ones come before it."""
    if len(inputs) != 2 or len(inputs[0].shape) != 2 or inputs[0].shape[0] != inputs[1].shape[0]:
        raise ShapeError("it needs a sequence, and then the sequence or the codes that mark its steps.")
    x, marks = inputs
    steps, down = x.shape[0], ops.step_index(x)
    marks = ops.reshape(marks, (steps, marks.size // steps), marks.lengths)
    differing = ops.sum_(1.0 - ops.binary("equal", marks, value), -1)
    kept = ops.reshape(compose.masked(ops.binary("less", 0.0, differing)), (steps, 1))
    earlier = ops.sum_(
        ops.reshape(kept, (steps,)) * ops.binary("less", ops.reshape(down, (steps,)), down), -1
    )
    return ops.reshape(compose.masked(x), x.shape), kept, earlier


class GroupedConv2D(Conv2D, kw_only=True):
    """A `Conv2D` whose filters read only their own group of channels: (height, width, channels) to (height',
    width', filters).

    Args:
        filters, kernel, stride, padding, dilation, activation, bias: As in `Conv2D`.
        groups: How many equal runs the channels and the filters are cut into, up to 1,024.

    Parameters: 0.weight (height, width, channels / groups, filters / groups) and 0.bias, then 1.weight and so
    on.
    """

    most_groups: ClassVar[int] = 1024

    groups: Count = 1

    def lower(self, x: Value, scope: Scope) -> Value:
        if x.width % self.groups or self.filters % self.groups or self.groups > self.most_groups:
            raise ShapeError(
                f"{x.width} channels and {self.filters} filters cannot form {self.groups} groups. "
                f"The most is {self.most_groups:,}."
            )
        one, run = self.replace(filters=self.filters // self.groups), x.width // self.groups
        runs = (compose.columns(x, start, start + run) for start in range(0, x.width, run))
        return ops.concat([Conv2D.lower(one, part, scope.within(str(at))) for at, part in enumerate(runs)])
