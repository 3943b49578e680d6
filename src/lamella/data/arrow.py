"""Columns as Arrow arrays, and the ways between those and NumPy or Python.

They go through buffers, since `pa.array` and `to_numpy` import pandas if it is installed, which takes longer
than reading most tables.
"""

import re
from collections.abc import Sequence
from typing import TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from lamella.data import zones
from lamella.data.cells import cell_text, cell_texts
from lamella.data.store import Array
from lamella.errors import DataError

Cells: TypeAlias = pa.Array
"""Part of a column: text, whole or real numbers, timestamps, or text coded by a dictionary. Gaps are null."""

TEXT, REAL = pa.string(), pa.float64()
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def strings(texts: Sequence[str], empty: str | None = None) -> Cells:
    """Text as an array. Empty text is null, unless `empty` is "" too."""
    data = (joined := "".join(texts)).encode(errors="replace")
    encoded = texts if len(data) == len(joined) else (text.encode(errors="replace") for text in texts)
    lengths = np.fromiter(map(len, encoded), np.int64, len(texts))
    offsets = np.zeros(len(texts) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    valid = _bits(lengths > 0) if empty is None else None
    return pa.Array.from_buffers(TEXT, len(texts), [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def literal(text: str) -> pa.Scalar:
    """Text as an argument of Arrow's functions."""
    return strings([text], empty="")[0]


def from_numpy(array: Array, present: Array | None = None) -> Cells:
    """Numbers, booleans or datetime64 of shape (rows,). Those that are not `present` are null."""
    array = np.ascontiguousarray(array)
    data = _bits(array) if array.dtype == bool else pa.py_buffer(array.view(np.uint8))
    valid = None if present is None else _bits(present)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [valid, data])


def from_objects(cells: Sequence[object]) -> Cells:
    """Python's own values: numbers stay numbers, so that no decimal mark has to be guessed, and the rest is text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds > {str} and not any(cell for cell in cells if type(cell) is str):
        cells, kinds = [None if type(cell) is str else cell for cell in cells], kinds - {str}
    if kinds and all(issubclass(kind, int | float | np.number) and kind is not bool for kind in kinds):
        whole = all(issubclass(kind, int | np.integer) for kind in kinds)
        present = np.array([cell is not None for cell in cells])
        try:
            if whole:
                return from_numpy(np.array([cell or 0 for cell in cells], np.int64), present)
            return from_numpy(np.array(cells, np.float32 if kinds == {np.float32} else np.float64))
        except OverflowError:
            pass
    return strings(cell_texts(cells))


def _bits(mask: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def as_cells(array: pa.Array | pa.ChunkedArray) -> Cells:
    """A column of any type as one of the few that readers take."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return as_cells(array.dictionary).take(array.indices)
    if kind == TEXT or types.is_integer(kind) or kind in (REAL, pa.float32()) or types.is_timestamp(kind):
        return array
    if types.is_date(kind):
        return array.cast(pa.timestamp("ms"))
    if types.is_duration(kind):
        return from_numpy(floats(array))
    if types.is_boolean(kind):
        return strings(["False", "True"]).take(array.cast(pa.int8()))
    if types.is_float16(kind):
        return array.cast(pa.float32())
    if types.is_decimal(kind) and kind.scale > 0:
        return array.cast(TEXT).cast(REAL)
    if (
        types.is_large_string(kind)
        or types.is_string_view(kind)
        or types.is_null(kind)
        or types.is_decimal(kind)
    ):
        return array.cast(TEXT)
    return from_objects(array.to_pylist())


def is_text(cells: Cells) -> bool:
    """Whether the cells are text, coded or not."""
    return bool(cells.type == TEXT or pa.types.is_dictionary(cells.type))


def view(cells: Cells, dtype: DTypeLike, count: int | None = None) -> Array:
    """The values of cells of a fixed width, or the offsets of text, without a copy. Those of nulls are arbitrary."""
    start = cells.offset * np.dtype(dtype).itemsize
    return np.frombuffer(cells.buffers()[1] or b"", dtype, len(cells) if count is None else count, start)


def mask(flags: pa.Array) -> Array:
    """(rows,) booleans, of which a null is False."""
    found = _unpacked(flags, 1)
    return found & _unpacked(flags, 0) if flags.null_count else found


def _unpacked(cells: Cells, buffer: int) -> Array:
    start, skipped = divmod(cells.offset, 8)
    bits = np.frombuffer(cells.buffers()[buffer] or b"", np.uint8)[start:]
    return np.unpackbits(bits, count=skipped + len(cells), bitorder="little")[skipped:].view(bool)


def floats(cells: Cells) -> Array:
    """(rows,) float64, with NaN for a gap. Timestamps and durations give seconds."""
    if unit := getattr(cells.type, "unit", None):
        values = view(cells, np.int64) / _PER_SECOND[unit]
    else:
        values = view(cells if cells.type == REAL else cells.cast(REAL, safe=False), np.float64)
    return np.where(_unpacked(cells, 0), values, np.nan) if cells.null_count else values


def ahead_of_utc(cells: Cells) -> Array:
    """(rows,) int32 seconds by which the clock is ahead, for timestamps with a zone."""
    if fixed := re.fullmatch(r"UTC|([-+])(\d\d):?(\d\d)", cells.type.tz):
        ahead = int(fixed[2] or 0) * 3600 + int(fixed[3] or 0) * 60
        return np.full(len(cells), -ahead if fixed[1] == "-" else ahead, np.int32)
    try:
        zone = ZoneInfo(cells.type.tz)
    except (KeyError, ValueError, OSError):
        raise DataError(
            f"The time zone {cells.type.tz!r} is not known. Give one such as Europe/Oslo."
        ) from None
    seconds, found = floats(cells), np.zeros(len(cells), np.int32)
    known = ~np.isnan(seconds)
    found[known] = zones.offsets(seconds[known], zone)
    return found


def text_bytes(cells: Cells) -> tuple[Array, Array]:
    """The bytes of all the text, and the (rows + 1,) offsets of each cell in them."""
    offsets = view(cells, np.int32, len(cells) + 1)
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def holds(cells: Cells, characters: bytes) -> bool:
    """Whether any text holds one of these ASCII characters."""
    data = text_bytes(cells)[0].tobytes()
    return any(character in data for character in characters)


def coded(cells: Cells) -> Cells:
    """With each distinct value once, in the order in which they first occur."""
    return (
        cells if pa.types.is_dictionary(cells.type) else pc.dictionary_encode(cells, null_encoding="encode")
    )


def codes(cells: Cells) -> Array:
    """(rows,) each one's place among the distinct values."""
    return view(coded(cells).indices, np.int32)


def distinct(cells: Cells) -> tuple[list[str], Array]:
    """The different cells as a person would write them, as they first occur, and each row's place among them."""
    cells = coded(cells)
    return texts(cells.dictionary), codes(cells)


def texts(cells: Cells) -> list[str]:
    """Each cell as a person would write it, and a gap as empty text."""
    if is_text(cells) or pa.types.is_integer(cells.type):
        found = cells.cast(TEXT).to_pylist()
        return [text or "" for text in found] if cells.null_count or cells.type != TEXT else found
    if pa.types.is_timestamp(cells.type):
        times = view(cells, f"datetime64[{cells.type.unit}]")
        found = np.datetime_as_string(times, "auto")
        if cells.type.tz and (ahead := ahead_of_utc(cells)).any():
            suffix = {
                s: f"{'-' if s < 0 else '+'}{abs(s) // 3600:02}:{abs(s) // 60 % 60:02}" for s in set(ahead)
            }
            clocks = np.datetime_as_string(times + ahead.astype("m8[s]"), "auto")
            found = [
                f"{at}{'' if 'T' in at else 'T00:00'}{suffix[s]}" for at, s in zip(clocks, ahead, strict=True)
            ]
        return list(np.where(mask(cells.is_valid()), found, "").tolist())
    values = floats(cells)
    return list(map(cell_text, values.tolist() if cells.type == REAL else values.astype(np.float32)))


def as_text(cells: Cells) -> Cells:
    """Cells of any type as plain text."""
    if is_text(cells) or pa.types.is_integer(cells.type):
        return cells.cast(TEXT)
    spellings, rows = distinct(cells)
    return strings(spellings).take(from_numpy(rows))


def joined(parts: Sequence[Cells]) -> Cells:
    """One part after another; as text, if their types differ."""
    if len(parts) > 1 and any(part.type != parts[0].type for part in parts):
        parts = list(map(as_text, parts))
    return pa.concat_arrays(parts) if len(parts) > 1 else parts[0]


def cast_if_all(cells: Cells, kind: pa.DataType) -> Cells | None:
    """Text as numbers or timestamps, if Arrow can read every cell so."""
    try:
        if len(cells) > 1024:  # Each cell that fails costs twenty that do not.
            cells.slice(0, 32).cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
