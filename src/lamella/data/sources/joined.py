"""Several files with the same columns, as one table."""

import contextlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from lamella.data import arrow
from lamella.data.cells import name_key
from lamella.data.notices import Notices, quoted
from lamella.data.options import Reading
from lamella.data.processes import Team
from lamella.data.source import Batch, Expected, Heading, Piece, Source
from lamella.data.sources import open_file
from lamella.data.sources.files import File
from lamella.data.sources.regular import Pattern, is_small
from lamella.errors import DataError

Added = Callable[[File], dict[str, str]]
"""The columns that a file's place adds to each of its rows."""

_FEW_FILES = 8
_RUN_BYTES = 1 << 20
_BRIEF = 500e-6  # Seconds for a piece, below which threads mostly wait for the interpreter.


def open_joined(
    name: str,
    files: Sequence[File],
    added: Added,
    reading: Reading,
    expected: Expected,
    each_has_rows: bool = False,
) -> Source:
    """The first file that has any text names the columns. Each file is a part, which only its owner opens.

    each_has_rows: a file is an example, so one without rows is refused.
    """
    team = reading.team or Team()
    team.check_same_files([(file.below, file.size) for file in files])
    leader: dict[File, Source] = {}

    def heading_of(file: File) -> Heading | None:
        if (copy := file.at_hand()).is_blank():
            return None
        leader[file] = open_file(copy, reading, expected)
        return leader[file].heading

    headings = (
        team.by(team.owner(at), "heading", partial(heading_of, f), Heading | None)
        for at, f in enumerate(files)
    )
    first, skipped = next(((heading, at) for at, heading in enumerate(headings) if heading), (None, 0))
    if first is None:
        raise DataError(f"{name} has no rows of data.")
    more = [column for column in added(files[skipped]) if first.find(column) is None]
    later = expected._replace(
        names=expected.names | set(map(name_key, first.names)), widths=(len(first.names),)
    )

    def values_of(file: File) -> list[str]:
        values = added(file)
        if absent := [column for column in more if column not in values]:
            raise DataError(
                f"{file.name} lies in no folder that gives its {quoted(absent)}, as the others do."
            )
        return [values[column] for column in more]

    def pieces(file: File) -> Iterator[Piece]:
        if (source := leader.get(file)) is None:
            if (copy := file.at_hand()).is_blank() and not each_has_rows:
                return
            source = _continued(copy, first, reading, later)
        values = values_of(file)
        order, opening = _order(source, first), source.notices
        for piece in (piece for part in source.parts() for piece in part):
            yield partial(
                _arranged,
                piece,
                file.name,
                order,
                values,
                opening,
                each_has_rows,
            )
            opening = Notices()

    is_many = team.size == 1 and len(files) > _FEW_FILES and is_small(files[skipped])
    pattern = Pattern.of(files[skipped], first, reading, later) if is_many else None

    def parts() -> Iterator[Iterable[Piece]]:
        for found, rows in _runs(files, pattern, leader):
            if pattern and rows:
                yield [partial(_together, pattern, found, rows, list(map(values_of, found)))]
            else:
                yield pieces(found[0])

    heading = replace(first, name=name, names=[*first.names, *more])
    return Source(heading, parts, brief=_BRIEF if is_many else 0)


def _runs(
    files: Sequence[File], pattern: Pattern | None, opened: Container[File]
) -> Iterator[tuple[list[File], list[bytes]]]:
    """Adjacent files that keep to the pattern, with their rows; or else one file, with none."""
    found, rows, size = list[File](), list[bytes](), 0
    for file in files:
        if own := pattern and file not in opened and pattern.rows_of(file):
            found.append(file)
            rows.append(own)
            size += len(own)
        if found and (not own or size > _RUN_BYTES or file is files[-1]):
            yield found, rows
            found, rows, size = [], [], 0
        if not own:
            yield [file], []


def _together(
    pattern: Pattern, files: list[File], rows: list[bytes], added: list[list[str]], notices: Notices
) -> Batch:
    batch = pattern.batch(files, rows, notices)
    each = arrow.from_numpy(np.repeat(np.arange(len(files)), batch.stretches.counts))
    more = (arrow.strings(values).take(each) for values in zip(*added, strict=True))
    return batch._replace(columns=[*batch.columns, *more])


def with_columns(source: Source, added: dict[str, str]) -> Source:
    """With those of the columns that it lacks, each of which has one value throughout."""
    own = source.heading
    more = {name: value for name, value in added.items() if own.find(name) is None}

    def widened(piece: Piece, notices: Notices) -> Batch:
        batch = piece(notices)
        return batch._replace(columns=[*batch.columns, *_repeated(more.values(), batch.rows)])

    return replace(
        source,
        heading=replace(own, names=[*own.names, *more]),
        parts=lambda: ((partial(widened, piece) for piece in part) for part in source.parts()),
    )


def _repeated(values: Iterable[str], rows: int) -> list[arrow.Cells]:
    each = arrow.from_numpy(np.zeros(rows, np.int32))
    return [arrow.strings([value]).take(each) for value in values]


def _continued(file: File, first: Heading, reading: Reading, expected: Expected) -> Source:
    """A later file may repeat the header or not, as `split` and Hadoop's jobs leave it."""
    alike = replace(reading, delimiter=first.delimiter) if first.delimiter not in (None, " ") else reading
    for options in (alike, reading) if first.header else ():
        with contextlib.suppress(DataError):
            source = open_file(file, replace(options, header=True), expected)
            known = sum(source.heading.find(name) is not None for name in first.names)
            if 2 * known > len(first.names) or source.sparse:
                return source
    if reading.header is not False:
        with contextlib.suppress(DataError):  # A header of other names shows only if that is left open.
            source = open_file(file, replace(reading, header=None), expected)
            if source.heading.header or len(source.heading.names) == len(first.names):
                return source
    return open_file(file, replace(alike, header=False), expected)


def _order(source: Source, first: Heading) -> list[int | None]:
    """Where the first file's columns lie in another."""
    own = source.heading
    order = list(map(own.find, first.names)) if own.header and first.header else list(range(len(own.names)))
    found = {position for position in order if position is not None}
    if len(found) == len(own.names) and (len(found) == len(first.names) or source.sparse):
        return list(order)
    mine, usual = (
        f"the columns {quoted(one.names, 10)}" if one.header else f"{len(one.names)} columns without a header"
        for one in (own, first)
    )
    raise DataError(f"{own.name} has {mine}, but {first.name} has {usual}. Every file needs the same.")


def _arranged(
    piece: Piece,
    file: str,
    order: list[int | None],
    added: list[str],
    opening: Notices,
    needed: bool,
    notices: Notices,
) -> Batch:
    batch = piece(own := Notices())
    if needed and not batch.rows:
        raise DataError(f"{file} has no rows of data. Remove the file.")
    notices.merge(opening, file)
    notices.merge(own, file)
    columns = [pa.nulls(batch.rows, arrow.TEXT) if at is None else batch.columns[at] for at in order]
    return batch._replace(columns=[*columns, *_repeated(added, batch.rows)])
