"""JSON Lines, and JSON that is one array of records."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from lamella.data import arrow
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.source import Batch, Expected, Heading, Piece, Source, check_width, numbered_rows
from lamella.data.sources.blocks import MAX_ROW
from lamella.data.sources.files import File
from lamella.data.sources.records import columns_of
from lamella.data.sources.text import utf8_chunks
from lamella.errors import DataError

BLOCK_BYTES = 1 << 21
_KEPT_BYTES = 1 << 27
_RECORDS_AT_ONCE = 10_000
_FORMS = "Give one object on each line, or one array of objects."

_Block = tuple[dict[str, arrow.Cells], int, Callable[[int], str]]


def open_file(file: File, reading: Reading, expected: Expected) -> Source:
    """Any record may bring a new key, so opening reads all. The columns are kept, unless they are large."""
    filled: dict[str, bool] = {}
    notices, kept, size = Notices(), list[_Block](), 0
    for block in _blocks(file, reading, notices):
        filled |= {name: filled.get(name) or c.null_count < len(c) for name, c in block[0].items()}
        check_width(file.name, len(filled))
        size += sum(cells.nbytes for cells in block[0].values())
        kept = [*kept, block] if size <= _KEPT_BYTES and not reading.stream else []
    # A record that is null throughout one block shows no fields there.
    parents = {name.rpartition(".")[0] for name in filled}
    columns = [name for name in filled if filled[name] or name not in parents]

    def batch(block: _Block, _: Notices) -> Batch:
        found, rows, place = block
        return Batch(
            [found[name] if name in found else pa.nulls(rows, arrow.TEXT) for name in columns], place
        )

    def parts() -> Iterator[list[Piece]]:
        return ([partial(batch, block)] for block in kept or _blocks(file, reading, Notices()))

    return Source(Heading(file.name, columns), parts, notices, sparse=True)


def _blocks(file: File, reading: Reading, notices: Notices) -> Iterator[_Block]:
    chunks = utf8_chunks(file, reading.encoding, BLOCK_BYTES, notices)
    first = next(chunks)
    if first[0].lstrip().startswith(b"["):
        yield from _of_array(file.name, b"".join(chunk for chunk, _ in chain([first], chunks)))
        return
    rest, line = b"", 1
    for chunk, last in chain([first], chunks):
        data, _, rest = (rest + chunk + (b"\n" if last else b"")).rpartition(b"\n")
        if len(rest) > MAX_ROW:
            raise DataError(f"{file.name}, line {line} passes the limit of {MAX_ROW >> 20} MiB for a row.")
        if data:
            lines = {number: text for number, text in enumerate(data.split(b"\n"), line) if text.strip()}
            records = [_parsed(text, file.name, number) for number, text in lines.items()]
            yield _block(records, partial(_line, file.name, list(lines)))
            line += data.count(b"\n") + 1


def _line(name: str, lines: list[int], row: int) -> str:
    return f"{name}, line {lines[row]}"


def _of_array(name: str, data: bytes) -> Iterator[_Block]:
    records = _parsed(data, name)
    assert isinstance(records, list)
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        yield _block(records[start : start + _RECORDS_AT_ONCE], numbered_rows(name, start))


def _block(records: list[Any], place: Callable[[int], str]) -> _Block:
    for row in (row for row, record in enumerate(records) if type(record) is not dict):
        raise DataError(f"{place(row)} is no JSON object. {_FORMS}")
    return columns_of(records), len(records), place


def _parsed(text: bytes, name: str, line: int | None = None) -> object:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:  # Python's own module writes NaN for a gap, and alone reads it.
            return json.loads(text)
    except (ValueError, RecursionError) as error:
        place = f"{name}, line {line}" if line else name
        raise DataError(f"{place} is not valid JSON: {error}. {_FORMS}") from error
