"""An ONNX file's bytes, and the arrays that it stores in itself or beside it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from lamella.errors import ModelFileError
from lamella.files import StrPath, expanded
from lamella.formats.bounds import open_file, read_file, refuse_pointer
from lamella.formats.importing.builder import Array, blamed
from lamella.graph.value import MAX_VALUES

_MOST_BYTES = 1 << 31  # Protobuf's own limit.
_NUMBERS = [
    "FLOAT",
    "DOUBLE",
    "FLOAT16",
    "BFLOAT16",
    "BOOL",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
]


def parsed(path: StrPath) -> ModelProto:
    """The file's message."""
    try:
        model: ModelProto = ModelProto.FromString(read_file(path, _MOST_BYTES))
    except DecodeError:
        raise ModelFileError("It is cut short or damaged, or is not an ONNX model.") from None
    if not (model.graph.output and model.opset_import):
        raise ModelFileError("It lacks a graph or an opset, so it is cut short or is not an ONNX model.")
    return model


class Constants:
    """Each stored array is decoded once, however often the graph is read."""

    def __init__(self, path: StrPath) -> None:
        self._folder = expanded(path).parent
        self._decoded: dict[int, tuple[GraphProto, dict[str, Array]]] = {}
        self._count = 0

    def of(self, graph: GraphProto) -> dict[str, Array]:
        """A graph's initialisers by name, less any texts, such as the names of classes."""
        if id(graph) not in self._decoded:
            numbers = (stored for stored in graph.initializer if stored.data_type != TensorProto.STRING)
            self._decoded[id(graph)] = graph, {stored.name: self.array(stored) for stored in numbers}
        return self._decoded[id(graph)][1]

    def array(self, stored: TensorProto) -> Array:
        """One array. Floats of 16 bits become float32."""
        with blamed(f"Array {stored.name[-80:]}"):
            kind, count = self.number_type(stored.data_type), math.prod(stored.dims)
            if not 0 <= count <= MAX_VALUES or min(stored.dims, default=0) < 0:
                raise ModelFileError(f"its shape, {tuple(stored.dims)}, is too large for memory.")
            if stored.data_location == TensorProto.EXTERNAL:
                return self._external(stored, count).astype(kind, copy=False)
            return numpy_helper.to_array(stored).astype(kind, copy=False)

    @staticmethod
    def number_type(code: int) -> np.dtype[Any]:
        """The type in which Lamella holds constants of one of ONNX's types."""
        if (name := TensorProto.DataType.Name(code)) not in _NUMBERS:
            raise ModelFileError(f"Lamella has no values of type {name}.")
        return np.dtype(np.float32) if name.endswith("FLOAT16") else helper.tensor_dtype_to_np_dtype(code)

    def _external(self, stored: TensorProto, count: int) -> Array:
        where = {entry.key: entry.value for entry in stored.external_data}
        location, offset = where.get("location", ""), int(where.get("offset", 0))
        # Windows would connect to a \\server\share just to resolve it.
        file = None if Path(location).drive else Path(os.path.realpath(self._folder / location))
        if file is None or not file.is_relative_to(os.path.realpath(self._folder)):
            raise ModelFileError(
                f"its external data, {location}, lies outside the model's folder, and is not read."
            )
        if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file can raise)
            raise ModelFileError(
                f"its external data, {location}, is missing. Put that file beside the model."
            )
        kind = helper.tensor_dtype_to_np_dtype(stored.data_type)
        # Many arrays may name the same bytes.
        self._count += count
        if self._count > 2 * MAX_VALUES:
            raise ModelFileError(f"the external data has more than {2 * MAX_VALUES:,} values.")
        with open_file(file) as data:
            refuse_pointer(data.read(64), location)
            if not 0 <= offset <= data.seek(0, os.SEEK_END) - count * kind.itemsize:
                raise ModelFileError(f"its external data, {location}, is cut short.")
            data.seek(offset)
            return np.frombuffer(data.read(count * kind.itemsize), kind).reshape(stored.dims)
