"""JSON Lines, and JSON that is one array of records, perhaps within an object."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from lamella.data import arrow
from lamella.data.cells import name_key
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.places import Lines
from lamella.data.source import Batch, Expected, Heading, Piece, Source, check_width, numbered_rows
from lamella.data.sources import typed
from lamella.data.sources.blocks import MAX_ROW
from lamella.data.sources.files import File
from lamella.data.sources.records import columns_of
from lamella.data.sources.text import utf8_chunks
from lamella.errors import DataError
from lamella.resources import thread_count

BLOCK_BYTES = 1 << 21
_KEPT_BYTES = 1 << 27
_RECORDS_AT_ONCE = 10_000
_TYPED_RECORDS = 200
_FORMS = "Give one object on each line, or one array of objects."

_ONE_DOCUMENT = re.compile(rb"\s*(?:\[|(?:\{[^\n]*)?[\[{]\s*\n)")

_Rows = tuple[list[Any], Callable[[int], str]]
_Block = tuple[dict[str, pa.Array], int, Callable[[int], str]]


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Any record may bring a new key, so opening reads all. The columns are kept, unless they are large."""
    filled: dict[str, bool] = {}
    notices, kept, size, apart = Notices(), list[_Block](), 0, set[str]()
    for block in _blocks(file, reading, expected, notices):
        filled |= {name: filled.get(name) or c.null_count < len(c) for name, c in block[0].items()}
        check_width(file.name, len(filled))
        apart |= {key for key, count in Counter(map(name_key, block[0])).items() if count > 1}
        size += sum(cells.nbytes for cells in block[0].values())
        kept = [*kept, block] if size <= _KEPT_BYTES and not reading.stream else []
    # A record that is null throughout one block shows no fields there.
    parents = {name[: dot.start()] for name in filled for dot in re.finditer(r"\.", name)}
    spellings: dict[object, list[str]] = {}
    for name in (name for name in filled if filled[name] or name not in parents):
        spellings.setdefault((name,) if name_key(name) in apart else name_key(name), []).append(name)
    heading = Heading(file.name, [names[0] for names in spellings.values()], keyed=True)

    def batch(block: _Block, _: Notices) -> Batch:
        found, rows, place = block
        gaps = pa.nulls(rows, arrow.TEXT)
        arrays = (
            next((found[name] for name in names if name in found), gaps) for names in spellings.values()
        )
        return Batch(typed.cells_of(heading, arrays, expected.use), place)

    def parts() -> Iterator[list[Piece]]:
        return ([partial(batch, block)] for block in kept or _blocks(file, reading, expected, Notices()))

    return Source(heading, parts, notices, sparse=True)


def _blocks(file: File, reading: Reading, expected: Expected, notices: Notices) -> Iterator[_Block]:
    chunks = utf8_chunks(file, reading.encoding, BLOCK_BYTES, notices)
    ahead = [next(chunks)]
    while not ahead[-1][1] and b"\n" not in ahead[-1][0].strip():
        ahead.append(next(chunks))
    whole = _ONE_DOCUMENT.match(ahead[0][0]) or b"\n" not in ahead[-1][0].strip()
    chunks = chain(ahead, chunks)
    if not whole:
        yield from _of_lines(file.name, chunks, expected, reading.threads)
        return
    for records, place in _of_document(file.name, chunks, expected):
        yield _block(records, place, expected)


def _block(records: list[Any], place: Callable[[int], str], expected: Expected) -> _Block:
    for row in (row for row, record in enumerate(records) if type(record) is not dict):
        raise DataError(f"{place(row)} is no JSON object. {_FORMS}")
    return columns_of(records, expected.use.dropped), len(records), place


def _of_lines(
    name: str, chunks: Iterable[tuple[bytes, bool]], expected: Expected, threads: int | None
) -> Iterator[_Block]:
    """Arrow reads the blocks whose keys and types are those of the last one that was read here."""
    rest, line, schema = b"", 1, None
    for chunk, last in chunks:
        data, _, rest = (rest + chunk + (b"\n" if last else b"")).rpartition(b"\n")
        if len(rest) > MAX_ROW:
            raise DataError(f"{name}, line {line} passes the limit of {MAX_ROW >> 20} MiB for a row.")
        if not data:
            continue
        lines = {number: text for number, text in enumerate(data.split(b"\n"), line) if text.strip()}
        place, line = Lines(f"{name}, line ", list(lines).copy), line + data.count(b"\n") + 1
        objects = all(text.startswith(b"{") for text in lines.values())
        if schema and objects and (columns := _by_arrow(data, len(lines), schema, threads)):
            yield columns, len(lines), place
            continue
        records = [_parsed(text, name, at) for at, text in lines.items()]
        yield (block := _block(records, place, expected))
        schema = None if last else _schema(records, block[0])


def _schema(records: list[Any], columns: dict[str, pa.Array]) -> pa.Schema | None:
    """Arrow's types for these records, if they are flat."""
    some = records[:: len(records) // _TYPED_RECORDS + 1]
    if any(type(cell) in (dict, list) for record in some for cell in record.values()):
        return None
    truths = {key for record in some for key, cell in record.items() if type(cell) is bool}
    return pa.schema(
        [(name, pa.bool_() if name in truths else cells.type) for name, cells in columns.items()]
    )


def _by_arrow(data: bytes, rows: int, schema: pa.Schema, threads: int | None) -> dict[str, pa.Array] | None:
    """The columns, unless a record has another key or type, or anything else would be read otherwise here."""
    how = pyarrow.json.ReadOptions(use_threads=thread_count(threads) > 1, block_size=BLOCK_BYTES // 4)
    what = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        (table := pyarrow.json.read_json(pa.py_buffer(data), how, what)).validate(full=True)
    except pa.ArrowException:
        return None
    columns = {name: arrow.as_cells(table[name]) for name in table.column_names}
    long_ids = any((np.abs(arrow.floats(c)) >= 2**53).any() for c in columns.values() if c.type == arrow.REAL)
    return None if long_ids or len(table) != rows else columns


def _of_document(name: str, chunks: Iterable[tuple[bytes, bool]], expected: Expected) -> Iterator[_Rows]:
    """An object is one row, unless it wraps the rows, as the answers of web services do."""
    records = _parsed(b"".join(chunk for chunk, _ in chunks), name)
    if isinstance(records, dict):
        inner = [v for v in records.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        asked = (expected.use.needed or frozenset()) & set(map(name_key, records))
        wraps = len(inner) == 1 and not asked
        if (
            not wraps
            and (asked or not expected.use.needed)
            and all(isinstance(v, dict | list) for v in records.values())
        ):
            raise DataError(f'{name} holds one object. {_FORMS} In pandas that is orient="records".')
        records = inner[0] if wraps else [records]
    if not isinstance(records, list):
        raise DataError(f"{name} is no JSON object. {_FORMS}")
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        some = records[start : start + _RECORDS_AT_ONCE]
        yield some, numbered_rows(name, start, len(some))


def _parsed(text: bytes, name: str, line: int | None = None) -> object:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:  # Python's own module writes NaN for a gap, and alone reads it.
            return json.loads(text)
    except (ValueError, RecursionError) as error:
        place = f"{name}, line {line}" if line else name
        raise DataError(f"{place} is not valid JSON: {error}. {_FORMS}") from error
