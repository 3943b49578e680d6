"""An ONNX graph under construction. Tensors are known by their names."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Sizes = Sequence[int | str]


class Builder:
    """Collects nodes and constants, and gives each result a name that no other has."""

    def __init__(self, prefix: str = "lamella") -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._public: set[str] = set()
        self._prefix, self._numbers = prefix, count()

    def name(self, hint: str) -> str:
        """A new name for a tensor inside the graph."""
        return f"{self._prefix}/{hint}_{next(self._numbers)}"

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add an operator with one result."""
        return self.several(kind, 1, *inputs, **attributes)[0]

    def several(self, kind: str, results: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add an operator with so many results."""
        names = [self.name(kind) for _ in range(results)]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def constant(self, array: ArrayLike, dtype: DTypeLike = np.float32, hint: str = "constant") -> str:
        """A stored array."""
        self._constants.append(numpy_helper.from_array(np.asarray(array, dtype), self.name(hint)))
        return self._constants[-1].name

    def whole(self, numbers: ArrayLike) -> str:
        """Sizes, axes or positions."""
        return self.constant(numbers, np.int64)

    def cast(self, x: str, dtype: DTypeLike = np.float32) -> str:
        """The same numbers in another type."""
        return self.node("Cast", x, to=_element(dtype))

    def reshape(self, x: str, *sizes: int) -> str:
        """A size of 0 is kept as it is, and one of -1 is worked out."""
        return self.node("Reshape", x, self.whole(sizes))

    def size(self, x: str, axis: int) -> str:
        """The size that an axis has at run time, of shape (1,)."""
        return self.node("Shape", x, start=axis, end=axis + 1)

    def columns(self, x: str, start: int, stop: int) -> str:
        """A slice of the last axis."""
        return self.node("Slice", x, self.whole([start]), self.whole([stop]), self.whole([-1]))

    def input(self, name: str, dtype: DTypeLike, shape: Sizes) -> str:
        """Declare an input, and give the name that it got."""
        self._inputs.append(self._declared(name, dtype, shape))
        return self._inputs[-1].name

    def optional_input(self, name: str, dtype: DTypeLike, shape: Sizes, default: ArrayLike) -> str:
        """Declare an input that the caller may leave out, and give the tensor that holds it or else `default`.

        An initialiser of the same name would do too, but ONNX Runtime warns of those.
        """
        plain = self._declared(name, dtype, shape)
        self._inputs.append(helper.make_value_info(plain.name, helper.make_optional_type_proto(plain.type)))
        given, absent = Builder(self.name("given")), Builder(self.name("absent"))
        given.output(given.name("value"), given.node("OptionalGetElement", plain.name), dtype, shape)
        absent.output(absent.name("value"), absent.constant(default, dtype), dtype, list(np.shape(default)))
        branches = {"then_branch": given.graph("given"), "else_branch": absent.graph("absent")}
        return self.node("If", self.node("OptionalHasElement", plain.name), **branches)

    def output(self, name: str, x: str, dtype: DTypeLike, shape: Sizes) -> str:
        """Declare `x` an output, and give the name that it got."""
        self._outputs.append(self._declared(name, dtype, shape))
        self._nodes.append(helper.make_node("Identity", [x], [self._outputs[-1].name]))
        return self._outputs[-1].name

    def graph(self, name: str) -> GraphProto:
        """The finished graph, without the nodes and constants that no output needs."""
        needed, nodes = {port.name for port in self._inputs + self._outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                inner = (step for attribute in node.attribute for step in attribute.g.node)
                needed.update(node.input, *(step.input for step in inner))
        constants = [constant for constant in self._constants if constant.name in needed]
        return helper.make_graph(nodes[::-1], name, self._inputs, self._outputs, constants)

    def _declared(self, name: str, dtype: DTypeLike, shape: Sizes) -> ValueInfoProto:
        while name in self._public:  # A table may have a column called "output".
            name += "_"
        self._public.add(name)
        return helper.make_tensor_value_info(name, _element(dtype), shape)


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
