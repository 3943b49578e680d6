"""Writing CSV that a spreadsheet will not run."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.arrow import Cells
from lamella.data.cells import cell_text
from lamella.data.store import Array, Coded
from lamella.files import StrPath, replacing

Values: TypeAlias = Array | Coded | Cells
"""(rows,) one column."""

_SEPARATOR = re.compile(r"[;\t\r]")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+](?:[$€£]?[\d.,]+(?:[eE][-+]?\d+)?%?|inf)?\s*")
_NEEDS_CARE = r'[",;\t\r\n]|^[\s\pZ\x0b\x1c-\x1f\x85]*[-=+@＝＋－＠]'
_PLAIN_BELOW = 1e10  # From here Arrow writes an exponent, and a sum of money reads better without one.


def write_csv(destination: StrPath | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Args:
        destination: A path, or an open text file.
        header: The columns' names.
        rows: The cells of each row.
    """
    coming = iter(rows)
    with writing(destination) as write:
        write(row_lines([header]).encode())
        while some := list(islice(coming, 4096)):
            write(row_lines(some).encode())


@contextlib.contextmanager
def writing(destination: StrPath | TextIO) -> Iterator[Callable[[bytes | memoryview], object]]:
    """A function that writes UTF-8. A file at a path is replaced only once the block has ended without error."""
    if isinstance(destination, str | os.PathLike):
        with replacing(destination) as file:
            yield file.write
    else:
        yield lambda data: destination.write(str(data, "utf-8"))


def row_lines(rows: Iterable[Iterable[object]]) -> str:
    """Rows of any values as lines of CSV."""
    text = io.StringIO(newline="")
    writer = csv.writer(text, lineterminator="\n")
    guarded = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [_inert(cell_text(value)) for value in row]
        # A spreadsheet set to another delimiter would start a new cell at an unquoted one of these.
        (guarded if _SEPARATOR.search("".join(cells)) else writer).writerow(cells)
    return text.getvalue()


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def column_lines(columns: Sequence[Values]) -> memoryview:
    """The same from columns. Arrow joins them, and only rows that need quotes or an apostrophe go by `row_lines`."""
    parts, care, rows = [], np.zeros(len(columns[0]), bool), len(columns[0])
    for kind, run in groupby(columns, _real_type):
        if kind is not None:  # A thousand probabilities are spelled in one call, a row after another.
            block = np.stack(list(map(np.asarray, run)), axis=1)
            ends = arrow.from_numpy(np.arange(rows + 1, dtype=np.int32) * block.shape[1])
            parts.append(
                pc.binary_join(pa.ListArray.from_arrays(ends, spelled(block.ravel())), arrow.literal(","))
            )
            continue
        for values in run:
            parts.append(spelled(values))
            if isinstance(values, Coded):
                care |= _needs_care(spelled(values.labels))[values.codes]
            elif not isinstance(values, np.ndarray) or values.dtype.kind in "UO":
                care |= _needs_care(parts[-1])
    lines = pc.binary_join_element_wise(*parts, arrow.literal(","))
    lines = pc.binary_join_element_wise(lines, arrow.literal(""), arrow.literal("\n"))
    if len(columns) == 1:  # A line with nothing on it would be skipped by whoever reads it.
        care |= np.diff(arrow.text_bytes(lines)[1]) == 1
    if care.any():
        chosen = arrow.from_numpy(care)
        cells = zip(*(arrow.texts(spelled(values).filter(chosen)) for values in columns), strict=True)
        lines = pc.replace_with_mask(lines, chosen, arrow.strings([row_lines([row]) for row in cells]))
    return arrow.text_bytes(lines)[0].data


def spelled(values: Values) -> Cells:
    """A column as text without nulls. A real number has the fewest digits that read back as it."""
    if isinstance(values, Coded):
        return spelled(values.labels).take(arrow.from_numpy(values.codes))
    if not isinstance(values, np.ndarray):
        return pc.coalesce(values, arrow.literal("")) if values.null_count else values
    if values.dtype.kind in "iu" or (values.dtype.kind == "f" and (np.abs(values) < _PLAIN_BELOW).all()):
        return arrow.from_numpy(values).cast(arrow.TEXT)
    if values.dtype.kind == "f":
        plain = (
            np.format_float_positional(x, trim="-") if _PLAIN_BELOW <= abs(x) < 1e16 else "" for x in values
        )
        usual = arrow.from_numpy(values, values == values).cast(arrow.TEXT)
        return spelled(pc.coalesce(arrow.strings(list(plain)), usual))
    cells = (
        values.astype(str).tolist() if values.dtype.kind in "MUb" else list(map(cell_text, values.tolist()))
    )
    return arrow.strings(cells, empty="")


def _real_type(values: Values) -> str | None:
    return values.dtype.char if isinstance(values, np.ndarray) and values.dtype.kind == "f" else None


def _needs_care(cells: Cells) -> Array:
    return arrow.mask(pc.match_substring_regex(cells, _NEEDS_CARE))


def as_arrow(values: Values) -> pa.Array:
    """A column in the Arrow type that suits it."""
    if isinstance(values, Coded):
        return as_arrow(values.labels).take(arrow.from_numpy(values.codes))
    if not isinstance(values, np.ndarray):
        return values
    return arrow.strings(list(map(str, values))) if values.dtype == object else pa.array(np.array(values))
