"""Where a graph begins, and where its branches meet."""

import functools
import operator
from collections.abc import Sequence
from typing import ClassVar

from lamella.errors import ShapeError, SpecError
from lamella.graph import ops
from lamella.graph.value import Value
from lamella.nn.layers.base import Layer
from lamella.nn.preprocessing import Preprocess
from lamella.nn.scope import Scope
from lamella.nn.settings import ExampleShape


class Input(Layer):
    """One of a network's several inputs. Its `name`, by default "input", is its key in the dict of data.

    Args:
        shape: One example's shape, as `input_shape` of `Network`. By default the first data gives it.
        preprocess: How this input is scaled, in place of the network's preprocessing.
    """

    name: str = "input"
    shape: ExampleShape = None
    preprocess: Preprocess | None = None

    def lower(self, x: Value, scope: Scope) -> Value:
        return x


class _Merge(Layer):
    abstract: ClassVar[bool] = True
    function: ClassVar[str]

    def connect(self, inputs: Sequence[Value], scope: Scope) -> Value:
        if len(inputs) < 2:
            raise SpecError("it joins two or more layers. Name them in inputs=[...].")
        return self._join(inputs)

    def _join(self, inputs: Sequence[Value]) -> Value:
        if len({value.shape for value in inputs}) > 1:
            raise ShapeError(f"it needs equal shapes, but got {' and '.join(str(x.shape) for x in inputs)}.")
        return functools.reduce(functools.partial(ops.binary, self.function), inputs)


class Concat(_Merge):
    """Concatenate `inputs` along the last axis. Their shapes must agree in the other axes."""

    def _join(self, inputs: Sequence[Value]) -> Value:
        return ops.concat(inputs)


class Add(_Merge):
    """The sum of `inputs`, which have one shape, as in a residual connection."""

    function: ClassVar[str] = "add"


class Subtract(_Merge):
    """The first of `inputs` less the others; they have one shape."""

    function: ClassVar[str] = "subtract"


class Multiply(_Merge):
    """The product of `inputs`, which have one shape. One of shape (channels,) scales every pixel of an image."""

    function: ClassVar[str] = "multiply"

    def _join(self, inputs: Sequence[Value]) -> Value:
        image = max(inputs, key=lambda x: len(x.shape))
        gates = [
            x for x in inputs if len(image.shape) == 3 and x.shape in ((image.width,), (1, 1, image.width))
        ]
        others = [x for x in inputs if x is image or x not in gates]
        return functools.reduce(operator.mul, (x for x in gates if x is not image), super()._join(others))


class Maximum(_Merge):
    """The largest of `inputs`, which have one shape."""

    function: ClassVar[str] = "maximum"


class Average(Add):
    """The mean of `inputs`, which have one shape."""

    def _join(self, inputs: Sequence[Value]) -> Value:
        return super()._join(inputs) * (1 / len(inputs))
