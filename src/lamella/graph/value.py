"""A node of the graph: one op applied to earlier values."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from lamella.errors import ShapeError, SpecError

Shape = tuple[int, ...]

MAX_VALUES = 1 << 28


class _Sameness:
    """Whether two values are one, which is what `in` and `index` ask. As a bool it would pass for a mask."""

    def __init__(self, truth: bool) -> None:
        self._truth = truth

    def __bool__(self) -> bool:
        return self._truth

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise SpecError('To compare element by element, use lm.ops.binary("equal", a, b).')

    __array__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    shape = width = property(_refuse)


_YES, _NO = _Sameness(True), _Sameness(False)


class Value(msgspec.Struct, frozen=True, eq=False):
    """A float32 array that is yet to be computed. `+`, `-`, `*`, `/`, `**` and `abs` build further values.

    Attributes:
        shape: That of one example; or the whole shape of a value that is not `batched`.
        batched: Whether each example has its own, as an input has and a weight has not.
        lengths: For a sequence, whose first axis is time, each example's number of steps, of shape (1,).
            Steps past the length hold arbitrary finite numbers, so whatever mixes steps must call
            `compose.masked` first.
        op, inputs, attrs: The op that makes it, the values that this reads, and its settings.
    """

    op: str
    inputs: tuple["Value", ...]
    shape: Shape
    attrs: Mapping[str, Any] = msgspec.field(default_factory=dict)
    batched: bool = True
    lengths: "Value | None" = None

    def __post_init__(self) -> None:
        if not 0 < self.size <= MAX_VALUES or min(self.shape, default=1) < 1:
            raise ShapeError(f"shape {self.shape} must hold between 1 and {MAX_VALUES:,} values.")

    @property
    def size(self) -> int:
        """How many numbers `shape` holds."""
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The size of the last axis: features or channels."""
        return self.shape[-1] if self.shape else 1

    def __repr__(self) -> str:
        return f"<{self.attrs.get('name', self.attrs.get('function', self.op))} {self.shape}>"

    def __add__(self, other: "Operand") -> "Value":
        return binary("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return binary("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return binary("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return binary("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return binary("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return binary("divide", other, self)

    def __neg__(self) -> "Value":
        return self * -1.0

    def __abs__(self) -> "Value":
        return self._mapped("abs")

    def __eq__(self, other: object) -> Any:
        return _YES if other is self else _NO

    def __ne__(self, other: object) -> Any:
        return _NO if other is self else _YES

    __hash__ = object.__hash__  # No two are the same, so dicts and sets never call __eq__.

    def __array__(self, *_: object, **__: object) -> NoReturn:
        """Or NumPy would take a value for one number, and give it back as its own mean."""
        raise SpecError(f"NumPy cannot take {self}, which is yet to be computed. Use lm.ops and lm.compose.")

    def __pow__(self, exponent: "Operand") -> "Value":
        """A whole power up to 64 takes any values, and another needs positive ones."""
        powers = constant(exponent).attrs.get("array")
        if powers is None or (abs(powers) > 64).any() or (powers % 1).any():
            return (self._mapped("log") * exponent)._mapped("exp")
        if not powers.ndim:
            return self._whole_power(int(powers))
        total = constant(0.0)
        for power in np.unique(powers):
            own = powers == power  # The others are taken as 1, of which every power is finite.
            total += (binary("keep", self, own) + ~own)._whole_power(int(power)) * own
        return total

    def _whole_power(self, exponent: int) -> "Value":
        if exponent <= 1:
            return self if exponent == 1 else 1.0 / self**-exponent if exponent else self * 0.0 + 1.0
        even = (self ** (exponent // 2))._mapped("square")
        return even * self if exponent % 2 else even

    def _mapped(self, function: str) -> "Value":
        return Value(
            "unary", (self,), self.shape, {"function": function, "alpha": 0.0}, self.batched, self.lengths
        )

    __radd__ = __add__
    __rmul__ = __mul__
    __array_ufunc__ = None  # makes `array * value` defer to the operators above


Operand = Value | ArrayLike

# name: what it gives for operands a and b
BINARY_FUNCTIONS = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "maximum": "b where a < b, else a",
    "minimum": "b where b < a, else a",
    "less": "1 where a < b, else 0",
    "equal": "1 where a == b, else 0",
    "keep": "a where b is not 0, else 0",
    "fill": "b where a is NaN, else a",
}


def constant(array: Operand) -> Value:
    """A value that is the same for every example and never trained.

    Args:
        array: A number or an array. A `Value` is given back as it is.
    """
    if isinstance(array, Value):
        return array
    numbers = np.asarray(array, np.float64)
    return Value("constant", (), numbers.shape, {"array": numbers}, batched=False)


def binary(function: str, left: Operand, right: Operand) -> Value:
    """A function of two values, element by element.

    Args:
        function: "add", "subtract", "multiply", "divide", "maximum" or "minimum"; "less" or "equal", which
            give 1 or 0; "keep", which gives `left` where `right` is not 0, and else 0; or "fill", which gives
            `right` where `left` is NaN, and else `left`.
        left, right: Values, numbers or arrays. Their shapes broadcast as in NumPy, the batch axis apart.
    """
    a, b = constant(left), constant(right)
    if function not in BINARY_FUNCTIONS:
        raise ShapeError(f"there is no function {function!r} of two values.")
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ShapeError(f"cannot {function} shapes {a.shape} and {b.shape}.") from None
    return Value(
        "binary", (a, b), shape, {"function": function}, a.batched or b.batched, a.lengths or b.lengths
    )


def ancestry(values: Iterable[Value]) -> list[Value]:
    """`values` and all that they are computed from, each after its inputs."""
    done: dict[Value, None] = {}
    pending = [(value, False) for value in reversed(list(values))]
    while pending:
        value, expanded = pending.pop()
        if expanded:
            done[value] = None
        elif value not in done:
            pending.append((value, True))
            pending.extend((source, False) for source in reversed(value.inputs))
    return list(done)
