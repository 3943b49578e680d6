"""Java's big-endian streams, and the arrays that `Nd4j.write` puts in them."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.errors import ModelFileError

JAVA_OBJECT = b"\xac\xed"

# By the allocation mode that opens a buffer, the type of its count.
_COUNTS = {"HEAP": "i", "DIRECT": "i", "JAVACPP": "i", "LONG_SHAPE": "q", "MIXED_DATA_TYPES": "q"}
_TYPES = {"FLOAT": ">f4", "DOUBLE": ">f8", "HALF": ">f2", "BFLOAT16": ">u2", "INT": ">i4", "LONG": ">i8"}
_MOST_AXES = 8
_FLOAT_FLAG, _ROW_MAJOR = 8192, ord("c")


class Stream:
    """Reads from bytes, never past their end. `name` is what errors call them."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self._left = memoryview(data)

    def number(self, code: str) -> Any:
        """One value of a `struct` format character."""
        return struct.unpack(f">{code}", self._take(struct.calcsize(f">{code}")))[0]

    def text(self) -> str:
        """A string after its length."""
        return bytes(self._take(self.number("H"))).decode(errors="replace")

    def array(self) -> NDArray[Any]:
        """An array in its own shape and precision, which may be a view of the bytes."""
        if has_oldest_layout(self._left):
            rank = self._rank(self.number("i"))
            layout = [self.number("i") for _ in range(2 * rank)]
            self.text(), self.text()
        else:
            header = self._buffer()
            rank = self._rank(header[0] if len(header) and header.dtype.kind == "i" else -1)
            if len(header) != 2 * rank + 4:
                raise self._damaged("its shape is incomplete")
            layout = header[1 : 1 + 2 * rank].tolist()
        return self._arranged(self._buffer(), layout[:rank], layout[rank:])

    def _rank(self, rank: int) -> int:
        if not 0 <= rank <= _MOST_AXES:
            raise self._damaged("it does not begin with a shape")
        return int(rank)

    def _buffer(self) -> NDArray[Any]:
        mode = self.text()
        if mode not in _COUNTS:
            raise self._damaged("it does not hold an array as Nd4j.write saves one")
        count, kind = self.number(_COUNTS[mode]), self.text()
        if kind not in _TYPES:
            raise ModelFileError(f"{self.name} holds numbers of the type {kind[:20]!r}. Save them as FLOAT.")
        values = np.frombuffer(self._take(count * np.dtype(_TYPES[kind]).itemsize), _TYPES[kind])
        return (values.astype(np.uint32) << 16).view(np.float32) if kind == "BFLOAT16" else values

    def _arranged(self, values: NDArray[Any], shape: list[int], strides: list[int]) -> NDArray[Any]:
        if math.prod(shape) != len(values) or not all(0 <= size <= max(len(values), 1) for size in shape):
            raise self._damaged(f"it has {len(values):,} numbers, but the shape {tuple(shape)}")
        slowest_first = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        return values.reshape([shape[axis] for axis in slowest_first]).transpose(np.argsort(slowest_first))

    def _take(self, count: int) -> memoryview:
        if not 0 <= count <= len(self._left):
            raise self._damaged(f"it is cut short, with {len(self._left):,} bytes where {count:,} are due")
        taken, self._left = self._left[:count], self._left[count:]
        return taken

    def _damaged(self, cause: str) -> ModelFileError:
        return ModelFileError(f"{self.name} is damaged: {cause}.")


def has_oldest_layout(data: bytes | memoryview) -> bool:
    """Up to 0.4-rc3.8 an array begins with its rank, and later with the length of a string."""
    return bytes(data[:2]) == b"\0\0"


def read_vector(data: bytes, name: str) -> NDArray[np.float32]:
    """The one row of numbers in `data`, (n,) or (1, n). Doubles too large for float32 become infinite."""
    array = Stream(data, name).array()
    if array.size != max(array.shape, default=1):
        raise ModelFileError(f"{name} holds an array of shape {array.shape}, not one row of numbers.")
    with np.errstate(all="ignore"):
        return array.astype(np.float32)


def text_bytes(text: str) -> bytes:
    """As `Stream.text` reads it."""
    return struct.pack(">H", len(text)) + text.encode("ascii")


def array_bytes(array: NDArray[Any]) -> bytes:
    """A float32 array as releases from 1.0.0-beta4 on save it."""
    strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    header = np.array([array.ndim, *array.shape, *strides, _FLOAT_FLAG, 1, _ROW_MAJOR])
    return b"".join(
        text_bytes("MIXED_DATA_TYPES")
        + struct.pack(">q", values.size)
        + text_bytes(kind)
        + values.astype(_TYPES[kind]).tobytes()
        for kind, values in (("LONG", header), ("FLOAT", array))
    )
