"""Which of a graph's inputs and outputs have their channels first, going by the operators next to them."""

import collections
from collections.abc import Iterable, Mapping, Sequence

from onnx import NodeProto

from lamella.formats.importing.builder import Array, OpenShape

_CHANNELS_FIRST = frozenset(
    [
        "Conv",
        "ConvTranspose",
        "MaxPool",
        "AveragePool",
        "GlobalMaxPool",
        "GlobalAveragePool",
        "BatchNormalization",
        "LRN",
        "InstanceNormalization",
        "GroupNormalization",
        "DepthToSpace",
        "SpaceToDepth",
    ]
)
_REARRANGING = frozenset(
    [
        "Transpose",
        "Reshape",
        "Flatten",
        "Shape",
        "Size",
        "Gather",
        "MatMul",
        "Gemm",
        "Einsum",
        "LSTM",
        "GRU",
        "RNN",
        "Loop",
    ]
)
_PICTURE_CHANNELS = (1, 3, 4)


class Layouts:
    """It looks past operators that leave each axis in its place."""

    def __init__(self, nodes: Sequence[NodeProto], constants: Mapping[str, Array]) -> None:
        self._constants = dict(constants)
        self._readers, self._makers = collections.defaultdict(list), collections.defaultdict(list)
        for node in nodes:
            for name in node.input:
                self._readers[name].append(node)
            for name in node.output:
                self._makers[name].append(node)

    def takes_channels_first(self, name: str, shape: OpenShape, usually: bool) -> bool:
        """Of an input, with its batch. Where the operators do not tell, a picture's shape may, and else `usually`."""
        found = self._nearest(name, forward=True)
        if len(shape) not in (3, 4, 5) or self.is_convolved(name):
            return len(shape) in (3, 4, 5)
        if len(shape) == 3 or any(_order(node)[:2] == [0, len(shape) - 1] for node in found):
            return False
        first, last = shape[1] in _PICTURE_CHANNELS, shape[-1] in (1, 3)
        return usually if first == last else first

    def is_convolved(self, name: str) -> bool:
        """Whether an input goes as it is into an operator that takes channels first."""
        return any(node.op_type in _CHANNELS_FIRST for node in self._nearest(name, forward=True))

    def gives_channels_first(self, name: str, rank: int, usually: bool) -> bool:
        """Of an output."""
        found = self._nearest(name, forward=False)
        if any(node.op_type in _CHANNELS_FIRST for node in found):
            return rank in (3, 4, 5)
        return rank in (4, 5) and usually and not any(_order(node)[-1:] == [1] for node in found)

    def _nearest(self, name: str, forward: bool) -> list[NodeProto]:
        pending, seen, found = [name], {name, ""}, []
        while pending:
            for node in (self._readers if forward else self._makers)[pending.pop()]:
                if node.op_type in _CHANNELS_FIRST | _REARRANGING or not self._keeps_front(node):
                    found.append(node)
                    continue
                names: Iterable[str] = node.output if forward else node.input
                pending += (fresh := [name for name in names if name not in seen])
                seen.update(fresh)
        return found

    def _keeps_front(self, node: NodeProto) -> bool:
        """Whether the batch and the axis after it stay the first two."""
        if node.op_type.startswith("Reduce"):
            return False
        if node.op_type not in ("Squeeze", "Unsqueeze"):
            return True
        stated = [axis for attribute in node.attribute for axis in attribute.ints]
        stored = [axis for name in node.input[1:] for axis in self._constant(name)]
        return bool(stated + stored) and all(axis == -1 or axis > 1 for axis in stated + stored)

    def _constant(self, name: str) -> list[int]:
        if name in self._constants:
            return list(self._constants[name].ravel()[:8])
        stored = (attribute.t for node in self._makers[name] for attribute in node.attribute)
        return [int.from_bytes(one.raw_data[:8], "little", signed=True) for one in stored]


def _order(node: NodeProto) -> list[int]:
    return (
        [axis for attribute in node.attribute for axis in attribute.ints]
        if node.op_type == "Transpose"
        else []
    )
