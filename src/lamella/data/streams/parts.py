"""Opening the parts of one table, under the heading of the first."""

import contextlib
import functools
import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec

from lamella.data.binary import opened
from lamella.data.streams.cutting import PARQUET, Part
from lamella.data.streams.local import LocalPart
from lamella.data.streams.shards import partitions
from lamella.data.streams.team import Team
from lamella.data.tables.cells import Cells, quoted
from lamella.data.tables.schema import Column, TableSchema
from lamella.data.tables.sources import checked_options, open_table
from lamella.data.tables.table import Block, Options, Table
from lamella.errors import DataError, LamellaError

T = TypeVar("T")

_BYTES_OF_NOTHING = 1000


class Heading(msgspec.Struct, frozen=True):
    """What the first part with any text says of all: its own columns, and those that its folders add."""

    name: str
    names: list[str]
    header: bool
    delimiter: str | None
    partitions: list[str]


@dataclass(frozen=True)
class Opener:
    """How a table's parts are read. A model's `schema`, or `names` that the user gave, help to find a header."""

    options: Options
    schema: TableSchema | None = None
    names: tuple[object, ...] = ()
    heading: Heading | None = None

    def headed(self, parts: list[Part], team: Team) -> "Opener":
        """This with the heading of the first part that has one."""

        def heading(part: Part) -> Heading | None:
            with self.opened(part._replace(shard=part.shard._replace(below=()))) as table:
                if table is None:
                    return None
                added = [name for name in partitions(part.shard) if table.find(name) is None]
                return Heading(table.name, table.names, table.header, table.delimiter, added)

        return replace(
            self, heading=next(filter(None, team.map("heading", heading, parts, Heading | None)), None)
        )

    @contextlib.contextmanager
    def opened(self, part: Part) -> Iterator[Table | None]:
        """The part, or None if it is empty. What is remote or cut out is copied to the temporary folder."""
        with contextlib.ExitStack() as stack:
            copy = LocalPart(part, stack)
            try:
                table = None if _is_blank(copy.path) else self._open(copy)
                yield table and _with_partitions(copy.under_its_name(table), partitions(part.shard))
            except LamellaError as error:
                raise type(error)(copy.reworded(str(error))) from error.__cause__

    def pieces(self, part: Part, read: Callable[[Table], T]) -> Iterator[T]:
        """What `read` makes of each of the part's blocks, as a table by itself."""
        with self.opened(part) as table:
            if table is None:
                return
            tally = functools.cache(table.tally)

            def piece(block: Block) -> T:
                some = replace(table, blocks=functools.partial(iter, [block]), notices=[*table.notices])
                # What a block leaves in doubt, such as the order of day and month, the rest of its part may show.
                some.tally = lambda indices: tally(tuple(indices))  # type: ignore[method-assign]
                return read(some)

            # A loop would keep each block's cells while the part waits.
            yield from map(piece, table.blocks())

    def _open(self, copy: LocalPart) -> Table:
        with opened(copy.path) as file:
            if file.read(len(PARQUET)) != PARQUET:
                return self._continued(copy, self.heading) if self.heading else self._read(copy, {})
        from lamella.data.tables.parquet import open_parquet, query

        path, rows = Path(copy.path), copy.part.rows
        if rows is None:  # Naming them spares the small first block that a whole file is judged by.
            rows = 0, int(query(path, "num_rows FROM parquet_file_metadata(?)")["num_rows"][0])
        table = open_parquet(path, rows)
        table.options = checked_options(self.options, self.schema)
        return table

    def _continued(self, copy: LocalPart, heading: Heading) -> Table:
        """A later part may repeat the header or not, as `split` and Hadoop's jobs leave it."""
        alike = Options(delimiter=heading.delimiter) if heading.delimiter not in (None, " ") else Options()
        for options in (alike, Options()) if heading.header else ():
            with contextlib.suppress(DataError):
                table = self._read(copy, options | {"header": True}, lead=True)
                if 2 * sum(table.find(name) is not None for name in heading.names) > len(heading.names):
                    return table
        if not copy.part.lines and self.options.get("header") is not False:
            with contextlib.suppress(DataError):  # A header of other names shows only if that is left open.
                table = self._read(copy, alike | {"header": None})
                if table.header and any(table.blocks()):
                    return table
        table = self._read(copy, alike | {"header": False})
        fits = len(table.names) == len(heading.names)
        return replace(table, names=heading.names, header=heading.header) if fits else table

    def _read(self, copy: LocalPart, more: Options, lead: bool = False) -> Table:
        copy.lead(lead)
        schema = self.schema
        if self.heading:  # It gives the width, which a part whose last column is all gaps would not show.
            known = {column.name: column for column in schema.columns} if schema else {}
            columns = tuple(known.get(name) or Column(name, "text") for name in self.heading.names)
            schema = TableSchema(columns=columns, missing=schema.missing if schema else ())
        return open_table(copy.path, self.options | more, schema, self.names)


def differing(table: Table, heading: Heading) -> DataError:
    """The error for a part whose columns are not the first part's."""
    own, usual = (
        f"the columns {quoted(names, 10)}" if header else f"{len(names)} columns without a header"
        for names, header in (
            (table.names, table.header),
            (heading.names + heading.partitions, heading.header),
        )
    )
    return DataError(f"{table.name} has {own}, but {heading.name} has {usual}. Every shard needs the same.")


def _is_blank(path: str) -> bool:
    """Spark writes a part for a partition without rows, which is not of size 0 if it is gzipped."""
    with opened(path) as file:
        start = file.read(_BYTES_OF_NOTHING + 1)
    if len(start) > _BYTES_OF_NOTHING:
        return False
    with contextlib.suppress(OSError, EOFError, zlib.error):
        start = gzip.decompress(start)
    return not start.removeprefix(b"\xef\xbb\xbf").strip()


def _with_partitions(table: Table, columns: dict[str, str]) -> Table:
    added = {name: value for name, value in columns.items() if table.find(name) is None}
    width, values = len(table.names), list(added.values())

    def widened(block: Block) -> Block:
        def column(index: int) -> Cells:
            return block.column(index) if index < width else [values[index - width]] * block.rows

        return block._replace(column=column)

    return replace(table, names=[*table.names, *added], blocks=lambda: map(widened, table.blocks()))
