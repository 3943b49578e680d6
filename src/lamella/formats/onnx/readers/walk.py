"""Going through a graph, one operator at a time. Each reader gives tensors, or arrays where all is constant."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, helper

from lamella.errors import ModelFileError
from lamella.formats.importing.builder import Array, Builder, blamed, registrar
from lamella.formats.importing.tensor import Operand, Tensor
from lamella.formats.onnx.container import Constants

# These are computed for constants by the onnx package. None gives more values than its inputs broadcast to.
_BY_REFERENCE = frozenset(
    [
        "Abs",
        "Acos",
        "Asin",
        "Atan",
        "Ceil",
        "Clip",
        "Cos",
        "CumSum",
        "DequantizeLinear",
        "Elu",
        "Erf",
        "Exp",
        "Floor",
        "Gelu",
        "IsInf",
        "IsNaN",
        "LayerNormalization",
        "LeakyRelu",
        "Log",
        "LogSoftmax",
        "Reciprocal",
        "ReduceL2",
        "ReduceMax",
        "ReduceMean",
        "ReduceMin",
        "ReduceProd",
        "ReduceSum",
        "Relu",
        "Round",
        "ScatterElements",
        "ScatterND",
        "GatherElements",
        "GatherND",
        "Sigmoid",
        "Sign",
        "Sin",
        "Softmax",
        "Softplus",
        "Tan",
        "Tanh",
        "Trilu",
        "Xor",
    ]
)
_REQUIRED: Any = object()


class Missing(NamedTuple):
    """A result that Lamella cannot give. The model is refused only if something reads it."""

    cause: str


Result = Operand | list[Operand] | Missing
Reader = Callable[["Operator"], Result | tuple[Result, ...]]

READERS: dict[str, Reader] = {}
reads = registrar(READERS)


@dataclass
class Walk:
    """`values` has what is known so far, by name. `version` is the file's opset."""

    net: Builder
    constants: Constants
    version: int
    values: dict[str, Any]
    makers: dict[str, NodeProto] = field(default_factory=dict)
    wanted: set[str] = field(default_factory=set)

    def run(self, graph: GraphProto, outputs: Sequence[str]) -> list[Any]:
        """Read the operators that these outputs depend on, and give the outputs."""
        self.values |= self.constants.of(graph)
        nodes = needed(graph, outputs)
        self.wanted |= {*outputs, *(name for node in nodes for name in read_by(node))}
        for node in nodes:
            self.step(node)
        return [self.value(name) for name in outputs]

    def step(self, node: NodeProto, reader: Reader | None = None) -> None:
        """Read one operator. An attribute that its reader has not looked at is a refusal."""
        with blamed(title(node)):
            self.net.origin = re.sub(r"\W+", "_", node.name or node.output[0]).strip("_")[-60:]
            op = Operator(self, node, [self.value(name) if name else None for name in node.input])
            results = (reader or _reader(op))(op)
            for name in op.unread:
                raise ModelFileError(f"Lamella does not know its attribute {name}.")
        for at, name in enumerate(node.output):
            every = results if type(results) is tuple else (results,)
            self.values[name] = (
                every[at] if at < len(every) else Missing(f"output {at + 1} of {node.op_type}")
            )
            self.makers[name] = node

    def value(self, name: str) -> Any:
        """An input, a constant, or an operator's result."""
        if name not in self.values:
            raise ModelFileError(f"it reads {name!r}, which nothing before it gives.")
        if isinstance(value := self.values[name], Missing):
            raise ModelFileError(f"it reads {value.cause}, which Lamella does not give.")
        return np.asarray(value) if isinstance(value, np.generic) else value


class Operator:
    """A node with its inputs. It keeps track of which attributes have been asked for."""

    def __init__(self, walk: Walk, node: NodeProto, inputs: list[Any]) -> None:
        self.walk, self.net, self.node, self.kind, self.inputs = walk, walk.net, node, node.op_type, inputs
        self.attributes = {attribute.name: attribute for attribute in node.attribute}
        # A hint from the first opset about reusing memory.
        self.unread = self.attributes.keys() - {"consumed_inputs"}

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute: a number, a string, a list of those, an array or a graph."""
        self.unread.discard(name)
        if (attribute := self.attributes.get(name)) is None:
            if default is _REQUIRED:
                raise ModelFileError(f"it lacks the attribute {name}.")
            return default
        if attribute.type == AttributeProto.TENSOR:
            return self.walk.constants.array(attribute.t)
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in value]
        return value.decode() if isinstance(value, bytes) else value

    def only(self, name: str, *allowed: Any) -> Any:
        """An attribute that must be one of these, the first being its default."""
        if (value := self.get(name, allowed[0])) not in allowed:
            raise ModelFileError(f"Lamella cannot run it with {name}={value!r}.")
        return value

    def given(self, at: int) -> bool:
        """Whether it has this optional input."""
        return at < len(self.inputs) and self.inputs[at] is not None

    def operand(self, at: int = 0) -> Operand:
        """An input, whether it is constant or not."""
        if not self.given(at) or not isinstance(x := self.inputs[at], Tensor | np.ndarray):
            raise ModelFileError(f"it lacks input {at + 1}.")
        return x

    def tensor(self, at: int = 0) -> Tensor:
        """An input that depends on the examples."""
        if not isinstance(x := self.operand(at), Tensor):
            raise ModelFileError("Lamella cannot compute it for a constant.")
        return x

    def array(self, at: int) -> Array:
        """An input that must be constant, such as a weight."""
        if isinstance(x := self.operand(at), Tensor):
            raise ModelFileError(
                f"its input {at + 1} depends on the data, and Lamella needs a constant there."
            )
        return x

    def optional(self, at: int) -> Array | None:
        """A constant input that may be left out."""
        return self.array(at) if self.given(at) else None

    def setting(self, at: int, name: str, default: Any = _REQUIRED) -> Any:
        """What is an input in later opsets and an attribute in earlier ones, as a list or a number."""
        return self.array(at).tolist() if self.given(at) else self.get(name, default)

    def is_wanted(self, at: int) -> bool:
        """Whether anything reads this output."""
        return at < len(self.node.output) and self.node.output[at] in self.walk.wanted - {""}


def title(node: NodeProto) -> str:
    """How messages name a node."""
    return f"Operator {node.op_type}" + (f" ({node.name[-80:]})" if node.name else "")


def read_by(node: NodeProto) -> Iterator[str]:
    """The names that a node reads, within its own graphs too."""
    yield from node.input
    for graph in subgraphs(node):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from read_by(inner)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """A loop's body, or the branches of an If."""
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def needed(graph: GraphProto, outputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that some outputs depend on, in order."""
    names, nodes = set(outputs) - {""}, []
    for node in reversed(graph.node):
        if not names.isdisjoint(node.output):
            nodes.append(node)
            names.update(filter(None, read_by(node)))
    return nodes[::-1]


def check_known(nodes: Iterable[NodeProto]) -> None:
    """Refuse all operators that have no counterpart at once, before anything else about the model is asked for."""
    unknown = {
        f"{node.op_type} of {node.domain}" if node.domain else str(node.op_type)
        for node in nodes
        if node.domain not in ("", "ai.onnx")
        or not (node.op_type in READERS or node.op_type in _BY_REFERENCE)
    }
    if unknown:
        raise ModelFileError(
            f"Lamella has no counterpart of the operator {', '.join(sorted(unknown)[:20])}. "
            "Run this model with ONNX Runtime."
        )


def _reader(op: Operator) -> Reader:
    check_known([op.node])
    if op.kind in _BY_REFERENCE and not any(isinstance(x, Tensor) for x in op.inputs):
        return _by_reference
    if op.kind not in READERS:
        raise ModelFileError("Lamella can compute it only for constants.")
    return READERS[op.kind]


def _by_reference(op: Operator) -> tuple[Array, ...]:
    from onnx.reference import ReferenceEvaluator

    feeds = {name: op.array(at) for at, name in enumerate(op.node.input) if name}
    sizes = [x.size for x in feeds.values()]
    op.net.afford(sizes if op.kind == "GatherND" else [sum(sizes)])
    op.unread.clear()
    try:
        results = ReferenceEvaluator(op.node, opsets={"": op.walk.version}).run(None, feeds)
    except (RuntimeError, AssertionError, AttributeError) as error:
        raise ValueError(str(error)[:200]) from error
    return tuple(map(np.asarray, results))
