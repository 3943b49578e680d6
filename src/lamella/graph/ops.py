"""Every op, as a function that checks shapes and returns a Value. Shapes and axes leave out the batch."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from lamella.errors import ShapeError, SpecError, unknown
from lamella.graph.attention import attention, sinusoids
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Operand, Shape, Value, binary, constant

__all__ = [
    "affine", "attention", "bag", "batch_rows", "batch_squares", "batch_sum", "binary", "concat",
    "constant", "conv2d", "cross_entropy", "depthwise", "dropout", "filled", "final_state", "input_",
    "layer_norm", "lookup", "matmul", "pad", "permute", "pool", "product", "recurrent", "reshape",
    "sinusoids", "softmax", "spread", "step_index", "sum_", "take", "unary", "uniform", "variable", "warp",
    "window_counts",
]  # fmt: skip

Pair = tuple[int, int]
Cell = Literal["simple", "gru", "lstm"]

GATES: dict[Cell, int] = {"simple": 1, "gru": 3, "lstm": 4}

# Columns and positions that an op lists one by one, each costing memory before any data is seen.
MAX_LISTED = 1 << 22


def check_listed(count: int) -> None:
    """Refuse so many listed positions, before the list is made."""
    _need(count <= MAX_LISTED, f"it would list {count:,} positions, and the limit is {MAX_LISTED:,}.")


def _like(x: Value, op: str, *others: Value | None, shape: Shape | None = None, **attrs: object) -> Value:
    inputs = (x, *(other for other in others if other is not None))
    return Value(op, inputs, x.shape if shape is None else shape, attrs, x.batched, x.lengths)


def _need(condition: bool, message: str) -> None:
    if not condition:
        raise ShapeError(message)


def _need_image(x: Value) -> None:
    _need(x.batched and len(x.shape) == 3, f"expected (height, width, channels), but got shape {x.shape}.")


def _need_weight(x: Value, weight: Value, leading: Shape, bias: Value | None) -> None:
    _need(x.batched and weight.op == "variable", "only examples can be multiplied, and only by a parameter.")
    _need(weight.shape[:-1] == leading, f"input of shape {x.shape} does not fit a weight of {weight.shape}.")
    if bias is not None:
        _need(not bias.batched and bias.shape == (weight.width,), f"the bias needs shape ({weight.width},).")


# Sources


def input_(name: str, shape: Shape, lengths: Value | None = None) -> Value:
    """Examples that the caller feeds. The network makes these for its inputs.

    Args:
        name: What they are fed under.
        shape: One example's shape.
        lengths: For sequences, each one's number of steps.
    """
    return Value("input", (), shape, {"name": name}, lengths=lengths)


def variable(name: str, shape: Shape) -> Value:
    """An array that the model stores. A layer gets these from its `Scope`.

    Args:
        name: Its key in `Network.params`.
        shape: Its shape.
    """
    return Value("variable", (), shape, {"name": name}, batched=False)


def filled(shape: Shape, value: float) -> Value:
    """Examples that hold one number throughout.

    Args:
        shape: One example's shape.
        value: The number.
    """
    return Value("filled", (), shape, {"value": float(value)})


def batch_rows() -> Value:
    """How many examples the present batch has."""
    return Value("batch_rows", (), (), batched=False)


def step_index(x: Value) -> Value:
    """The steps' numbers 0, 1, 2 and so on, of shape (time, 1, ...).

    Args:
        x: A value whose first axis is counted.
    """
    return Value("step_index", (x,), (x.shape[0],) + (1,) * (len(x.shape) - 1), batched=False)


def uniform(shape: Shape, key: int) -> Value:
    """Random numbers from 0 to below 1, drawn anew for each example and training step.

    Args:
        shape: One example's shape.
        key: From `Scope.random_key`.
    """
    return Value("uniform", (), shape, {"key": key})


# Element by element


def unary(function: str, x: Value, alpha: float | None = None) -> Value:
    """A function of each number.

    Args:
        function: An activation other than softmax; or "exp", "log", "sqrt", "square", "abs", "sin", "cos" or
            "floor".
        x: Any value.
        alpha: The factor on the negative side of "leaky_relu" and "elu".
    """
    if function not in FUNCTIONS:
        raise SpecError(unknown("function", function, FUNCTIONS))
    if function == "identity":
        return x
    return _like(x, "unary", function=function, alpha=FUNCTIONS[function].alpha if alpha is None else alpha)


def affine(x: Value, shift: Operand, scale: Operand, offset: Operand) -> Value:
    """`(x - shift) * scale + offset`, in one pass.

    Args:
        x: Examples (..., channels).
        shift, scale, offset: Vectors (channels,) that are the same for every example.
    """
    vectors = [constant(vector) for vector in (shift, scale, offset)]
    for vector in vectors:
        fits = x.batched and not vector.batched and vector.shape == (x.width,)
        _need(fits, f"input of shape {x.shape} does not fit a scale of shape {vector.shape}.")
    return _like(x, "affine", *vectors)


def dropout(x: Value, rate: float, key: int) -> Value:
    """Zero values at random, and scale up the rest by 1 / (1 - rate). Call it only if `scope.training`.

    Args:
        x: Examples of any shape.
        rate: The share to drop.
        key: From `Scope.random_key`.
    """
    _need(x.batched, "only examples can be dropped out.")
    return _like(x, "dropout", rate=rate, key=key)


def softmax(x: Value) -> Value:
    """Probabilities over the last axis.

    Args:
        x: The logits.
    """
    return _like(x, "softmax")


def layer_norm(x: Value, gamma: Value, beta: Value, eps: float) -> Value:
    """`(x - mean) / sqrt(variance + eps) * gamma + beta`, over the last axis.

    Args:
        x: Examples (..., channels).
        gamma, beta: The gain and the bias, (channels,).
        eps: Added to the variance.
    """
    fits = x.batched and all(not vector.batched and vector.shape == (x.width,) for vector in (gamma, beta))
    _need(fits, f"input of shape {x.shape} needs a gamma and a beta of shape ({x.width},).")
    return _like(x, "layer_norm", gamma, beta, eps=eps)


def cross_entropy(logits: Value, target: Value) -> Value:
    """`-sum(target * log(softmax(logits)))` over the last axis, which becomes 1.

    Args:
        logits: Examples (..., classes).
        target: Probabilities of the same shape. They get no gradient.
    """
    fits = logits.batched and target.batched and logits.shape == target.shape
    _need(fits, f"outputs of shape {logits.shape} do not fit targets of shape {target.shape}.")
    return _like(logits, "cross_entropy", target, shape=(*logits.shape[:-1], 1))


# Weights


def matmul(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight + bias`, of shape (..., out). For two computed values, use `product`.

    Args:
        x: Examples (..., in).
        weight: A parameter (in, out).
        bias: A vector (out,), if any.
    """
    _need_weight(x, weight, (x.width,), bias)
    return _like(x, "matmul", weight, bias, shape=(*x.shape[:-1], weight.width))


def product(a: Value, b: Value) -> Value:
    """The matrix product of any two values, of shape (..., m, n). Mask a sequence before its steps are added up.

    Args:
        a: A value (..., m, k).
        b: A value (..., k, n). The leading axes of the two broadcast as in NumPy.
    """
    rank = max(len(a.shape), len(b.shape))
    mismatch = f"cannot multiply matrices of shapes {a.shape} and {b.shape}."
    _need(min(len(a.shape), len(b.shape)) >= 2 and a.width == b.shape[-2], mismatch)
    a, b = (x if len(x.shape) == rank else reshape(x, (1,) * (rank - len(x.shape)) + x.shape) for x in (a, b))
    leading = list(zip(a.shape[:-2], b.shape[:-2], strict=True))
    _need(all(min(sizes) in (1, max(sizes)) for sizes in leading), mismatch)
    shape = (*map(max, leading), a.shape[-2], b.width)
    lengths = a.lengths or (b.lengths if leading else None)
    return Value("product", (a, b), shape, {}, a.batched or b.batched, lengths)


def lookup(codes: Value, table: Value, lazy: bool = False) -> Value:
    """A table's row for each code, of shape (..., width).

    Args:
        codes: Whole numbers of any shape. One outside the table gives zeros.
        table: A parameter (vocabulary, width).
        lazy: A training step changes only the rows that were read, provided that no other op reads the table.
    """
    _need(codes.batched and table.op == "variable" and len(table.shape) == 2, "expected codes and a table.")
    return _like(codes, "lookup", table, shape=(*codes.shape, table.width), lazy=lazy)


def bag(x: Value, table: Value) -> Value:
    """The sum of a table's rows, of shape (width,). It is always lazy, as `lookup` can be.

    Args:
        x: Codes (time,), or pairs of a code and a weight (time, 2). They get no gradient.
        table: A parameter (vocabulary, width).
    """
    _need(x.batched and table.op == "variable" and len(table.shape) == 2, "expected codes and a table.")
    _need(x.shape[1:] in ((), (1,), (2,)), f"expected (time,) or (time, 2), but got shape {x.shape}.")
    return Value("bag", (x, table, x.lengths) if x.lengths else (x, table), (table.width,), {"lazy": True})


def window_counts(x: Value, size: Sequence[int], stride: Pair, dilation: Pair = (1, 1)) -> Pair:
    """How many windows fit down and across an image, as two numbers.

    Args:
        x: An image (height, width, channels).
        size: The window's (height, width).
        stride: How far the window moves, as (down, across).
        dilation: The distance between the pixels that it reads, as (down, across).
    """
    _need_image(x)
    reach = tuple((size[axis] - 1) * dilation[axis] + 1 for axis in (0, 1))
    fits = reach[0] <= x.shape[0] and reach[1] <= x.shape[1]
    _need(
        fits, f"a window of {reach} does not fit in input of shape {x.shape}. Use padding or a smaller one."
    )
    return (x.shape[0] - reach[0]) // stride[0] + 1, (x.shape[1] - reach[1]) // stride[1] + 1


def conv2d(x: Value, kernel: Value, bias: Value | None, stride: Pair, dilation: Pair) -> Value:
    """Convolve an image, without padding and without flipping the kernel.

    Args:
        x: An image (height, width, in).
        kernel: A parameter (height, width, in, out).
        bias: A vector (out,), or None.
        stride: How far the window moves, as (down, across).
        dilation: The distance between the pixels that it reads, as (down, across).
    """
    _need_weight(x, kernel, (*kernel.shape[:2], x.width), bias)
    shape = (*window_counts(x, kernel.shape, stride, dilation), kernel.width)
    return _like(x, "conv2d", kernel, bias, shape=shape, stride=stride, dilation=dilation)


def depthwise(x: Value, kernel: Value, stride: Pair, dilation: Pair) -> Value:
    """Convolve each channel of an image by itself, without padding.

    Args:
        x: An image (height, width, channels).
        kernel: A value (height, width, channels) that is the same for every example.
        stride: How far the window moves, as (down, across).
        dilation: The distance between the pixels that it reads, as (down, across).
    """
    fits = not kernel.batched and kernel.shape[2:] == (x.width,)
    _need(fits, f"input of shape {x.shape} does not fit a kernel of shape {kernel.shape}.")
    shape = (*window_counts(x, kernel.shape, stride, dilation), x.width)
    return _like(x, "depthwise", kernel, shape=shape, stride=stride, dilation=dilation)


def recurrent(
    cell: Cell,
    projected: Value,
    weight: Value,
    state: Value,
    *,
    extra: Value | None = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    reverse: bool = False,
) -> Value:
    """Run a recurrent cell over a sequence. It gives (time, units), with zeros past the length.

    Args:
        cell: "simple", "gru" or "lstm", of 1, 3 and 4 gates, in the orders of `GRU` and `LSTM`.
        projected: The inputs times their weight, (time, gates * units).
        weight: The recurrent parameter, (units, gates * units).
        state: The starting h of shape (units,); or for an LSTM h and then c, (2 * units,). It gets no
            gradient.
        extra: An LSTM's peepholes (3 * units,), or a GRU's recurrent candidate bias (units,).
        activation: The activation of the candidate.
        gate_activation: That of the gates.
        reverse: Run from each sequence's last step to its first.
    """
    units = weight.shape[0]
    if projected.lengths is None or len(projected.shape) != 2:
        raise ShapeError(f"expected a sequence of shape (time, features), but got shape {projected.shape}.")
    _need_weight(projected, weight, (projected.width // GATES[cell],), None)
    _need(weight.width == projected.width == GATES[cell] * units, f"a {cell} needs {GATES[cell]} gates.")
    _need(
        state.batched and state.shape == (units * (1 + (cell == "lstm")),), "the state has the wrong shape."
    )
    if extra is not None:
        fits = not extra.batched and extra.shape == ({"lstm": 3 * units, "gru": units}.get(cell),)
        _need(fits, f"a {cell} has no use for a vector of shape {extra.shape}.")
    for name in (activation, gate_activation):
        if name not in FUNCTIONS or FUNCTIONS[name].slope_from != "output":
            raise SpecError(f"a recurrent cell cannot use {name}. Try tanh, sigmoid, relu or softsign.")
    attrs = {"cell": cell, "activation": activation, "gate_activation": gate_activation, "reverse": reverse}
    others = (weight, state, projected.lengths, extra)
    return _like(projected, "recurrent", *others, shape=(projected.shape[0], units), **attrs)


def final_state(run: Value) -> Value:
    """The state that a recurrent cell ends in, shaped like the one it started from. It passes on no gradient.

    Args:
        run: What `recurrent` gave.
    """
    _need(run.op == "recurrent", "only a recurrent op has a final state.")
    return Value("final_state", (run,), run.inputs[2].shape)


# Windows and sums


def pool(kind: Literal["max", "sum"], x: Value, size: Pair, stride: Pair) -> Value:
    """Pool each window of an image, without padding.

    Args:
        kind: "max" for the largest value, the first of equals; or "sum".
        x: An image (height, width, channels).
        size: The window's (height, width).
        stride: How far it moves, as (down, across).
    """
    return _like(
        x, "pool", shape=(*window_counts(x, size, stride), x.width), kind=kind, size=size, stride=stride
    )


def sum_(x: Value, axis: int) -> Value:
    """Add up along an axis, which becomes 1.

    Args:
        x: Any value. Mask a sequence before adding up its steps.
        axis: The axis, without the batch. A negative one counts from the end.
    """
    axis = range(len(x.shape))[axis]
    total = _like(x, "sum", shape=(*x.shape[:axis], 1, *x.shape[axis + 1 :]), axis=axis)
    return replace(total, lengths=None) if axis == 0 else total


def batch_sum(x: Value, keep: int = 0) -> Value:
    """Add up over the batch and over the leading axes.

    Args:
        x: Examples of any shape.
        keep: How many of the last axes remain.
    """
    _need(x.batched, "only examples can be added up over the batch.")
    return Value("batch_sum", (x,), x.shape[len(x.shape) - keep :], batched=False)


def batch_squares(x: Value, centre: Value) -> Value:
    """The sum of `(x - centre) ** 2` over the batch and all axes but the last.

    Args:
        x: Examples (..., channels).
        centre: A vector (channels,).
    """
    _need(x.batched and not centre.batched and centre.shape == (x.width,), "expected one centre a channel.")
    return Value("batch_squares", (x, centre), centre.shape, batched=False)


# Moving values


def reshape(x: Value, shape: Sequence[int], lengths: Value | None = None) -> Value:
    """The same numbers in another shape.

    Args:
        x: Any value.
        shape: The new shape, with every size given.
        lengths: With these the result is a sequence, whose first axis is time. Pass `x.lengths` to keep one.
    """
    _need(math.prod(shape) == x.size, f"cannot reshape {x.shape} to {tuple(shape)}.")
    if tuple(shape) == x.shape and lengths is x.lengths:
        return x
    return Value("reshape", (x,), tuple(shape), {}, x.batched, lengths)


def permute(x: Value, axes: Sequence[int]) -> Value:
    """Put the axes in another order. A sequence stays one only if time stays first.

    Args:
        x: Any value.
        axes: Axis i of the result is axis `axes[i]` of `x`.
    """
    order = tuple(axes)
    _need(sorted(order) == list(range(len(x.shape))), f"{order} is no order of the axes of shape {x.shape}.")
    if list(order) == sorted(order):
        return x
    moved = _like(x, "permute", shape=tuple(x.shape[axis] for axis in order), axes=order)
    return replace(moved, lengths=None) if order[0] else moved


def pad(x: Value, amounts: Sequence[Pair], value: float = 0.0) -> Value:
    """Pad or crop each axis.

    Args:
        x: Any value.
        amounts: (before, after) for each axis. A negative amount crops.
        value: What is added.
    """
    _need(len(amounts) == len(x.shape), f"cannot pad shape {x.shape} by {tuple(amounts)}.")
    if not any(before or after for before, after in amounts):
        return x
    kept = [
        size + min(before, 0) + min(after, 0) for size, (before, after) in zip(x.shape, amounts, strict=True)
    ]
    _need(min(kept) > 0, f"cropping leaves nothing of shape {x.shape}.")
    if any(map(any, amounts[3:])):  # The kernels copy along three axes.
        back = x.shape[2:]
        inner = pad(reshape(x, (math.prod(x.shape[:2]), *back)), [(0, 0), *amounts[2:]], value)
        whole = reshape(inner, (*x.shape[:2], *inner.shape[1:]), x.lengths)
        return pad(whole, [*amounts[:2], *[(0, 0)] * len(back)], value)
    shape = tuple(size + sum(amount) for size, amount in zip(x.shape, amounts, strict=True))
    return _like(x, "pad", shape=shape, amounts=tuple(amounts), value=value)


def concat(parts: Sequence[Value]) -> Value:
    """Concatenate along the last axis.

    Args:
        parts: Values whose other axes agree.
    """
    first = parts[0]
    fits = all(part.shape[:-1] == first.shape[:-1] and part.batched == first.batched for part in parts)
    _need(fits, f"cannot join shapes {' and '.join(str(part.shape) for part in parts)} along the last axis.")
    shape = (*first.shape[:-1], sum(part.width for part in parts))
    return _like(first, "concat", *parts[1:], shape=shape) if len(parts) > 1 else first


def take(x: Value, columns: Sequence[int]) -> Value:
    """Pick positions of the last axis.

    Args:
        x: Any value.
        columns: The positions, from 0, in the order wanted. They may repeat.
    """
    check_listed(len(columns))
    chosen = tuple(int(column) for column in columns)
    _need(all(0 <= column < x.width for column in chosen), f"shape {x.shape} lacks one of these columns.")
    if len(chosen) == x.width and chosen == tuple(range(x.width)):
        return x
    return _like(x, "take", shape=(*x.shape[:-1], len(chosen)), columns=chosen)


def spread(x: Value, axis: int, count: int) -> Value:
    """Repeat a value along an axis.

    Args:
        x: Any value.
        axis: An axis of size 1.
        count: Its new size.
    """
    axis = range(len(x.shape))[axis]
    _need(x.shape[axis] == 1, f"axis {axis} of shape {x.shape} must have size 1.")
    return _like(x, "spread", shape=(*x.shape[:axis], count, *x.shape[axis + 1 :]), axis=axis)


def warp(x: Value, transform: Value) -> Value:
    """Resample an image bilinearly, repeating its edge. It passes on no gradient.

    Args:
        x: An image (height, width, channels).
        transform: (a, b, c, d, e, f) for each example. The pixel at (row, column) from the centre is read
            from `(a * row + b * column + c, d * row + e * column + f)`.
    """
    _need_image(x)
    _need(transform.batched and transform.shape == (6,), "a transform has six numbers for each example.")
    return _like(x, "warp", transform)
