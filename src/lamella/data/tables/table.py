"""A source that is being read: its batches, the sample that columns are judged from, and what is settled so far."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.cells import EITHER_MARK, Gaps, decimal_shown, fold, is_number, name_key
from lamella.data.encoders.table import INPUT_KINDS, TableEncoder
from lamella.data.notices import Notices, quoted
from lamella.data.options import ColumnKey, DecimalMark, Reading
from lamella.data.places import Ledger, Lines, Places
from lamella.data.processes import Team
from lamella.data.source import EDITION, Batch, Expected, Piece, Source, Use
from lamella.data.sources import open_file
from lamella.data.sources.frame import open_frame
from lamella.data.sources.joined import open_joined
from lamella.data.sources.origin import Origin
from lamella.data.sources.relay import relayed
from lamella.data.sources.shards import partitions, shards_among
from lamella.data.store import Scratch
from lamella.errors import BadCell, DataError, Remedy, unknown
from lamella.resources import workers_for

if TYPE_CHECKING:
    from lamella.data.tables.reader import Reader

_MOST_VOTES, _MOST_CODES = 9, 20
_COORDINATE = re.compile(r"\.\d{4}")
SAMPLE_CELLS = 100_000
_MAX_DISTINCT = 50_000


def open_table(
    origin: Origin, reading: Reading, schema: TableEncoder | None = None, use: Use | None = None
) -> "Table":
    """Open a frame, a file, or several as one. A model's schema helps to recognise a header.

    use: the columns that will be read, if the settings and the schema do not tell.
    """
    known = expected(reading, schema)
    known = known._replace(use=use or known.use)
    if origin.form in ("frame", "dataset"):
        return Table(open_frame(origin.value, known.use), reading, schema)
    team = reading.team or Team()
    with team.jointly("list of files"):
        files = [
            file
            for part in origin.parts or (origin,)
            for file in (
                part.files
                if part.form == "file"
                else shards_among(part.files, part.name, part.form == "glob")
            )
        ]
    if origin.form == "file":
        team.check_same_files([files[0].size])
        with team.jointly("heading"):
            return Table(open_file(files[0], reading, known), reading, schema)
    table = Table(open_joined(origin.name, files, partitions, reading, known), reading, schema)
    table.notices.extend(origin.notices)
    return table


def expected(reading: Reading, schema: TableEncoder | None) -> Expected:
    """What the settings and the schema say of a file."""
    named = Expected.named(reading.columns)._replace(use=_use(reading, schema))
    if schema is None:
        return named
    values = schema.folded_categories
    names, width = named.names | {name_key(column.name) for column in schema.columns}, len(schema.columns)
    return Expected(
        names,
        values | set(map(fold, schema.missing)),
        (width, width - len(schema.targets)),
        named.use,
    )


def _use(reading: Reading, schema: TableEncoder | None) -> Use:
    if schema is None:
        target = None if reading.target is None else name_key(str(reading.target))
        return Use(frozenset(name_key(str(key)) for key in reading.drop), target=target)
    columns = schema.inputs if reading.targets is False else schema.columns
    needed = [*(column.name for column in columns if column.kind in INPUT_KINDS), *map(str, reading.keep)]
    needed += schema.prose_names
    return Use(
        needed=frozenset(map(name_key, needed)) if schema.header else None,
        edition=schema.edition,
        learning=False,
    )


class Table:
    """Each call of `batches` reads the source again from the start.

    measured, shortened: the columns of numbers with a unit in words, and with K, M or B for their size.
    places: where each row lies, once `read` has been through them.
    """

    def __init__(self, source: Source, reading: Reading, schema: TableEncoder | None = None) -> None:
        self.heading, self.reading, self._source = source.heading, reading, source
        self.name, self.names = source.heading.name, source.heading.names
        if not self.names:
            raise DataError(f"{self.name} has no rows or columns.")
        self.gaps = Gaps((*(schema.missing if schema else ()), *reading.missing))
        self.notices, self.scratch, self.measured = Notices(), Scratch(bool(reading.stream)), set[int]()
        self.shortened = set[int]()
        self.notices.merge(source.notices)
        self.learning, self.edition = schema is None, schema.edition if schema else EDITION
        self.workers = workers_for(reading.threads)
        self._first: tuple[Batch, Notices] | None = None
        self._noted = 0
        self.places: Places | None = None

    def read(self, readers: Iterable["Reader"]) -> list[int]:
        """Give the whole table to the readers, in one pass. Returns each batch's number of rows."""
        ordered, sizes = sorted(dict.fromkeys(readers), key=lambda reader: reader.index), []
        ledger = Ledger(self.scratch)
        for batch in self.batches(ordered):
            sizes.append(batch.rows)
            for place in batch.stretches.places:
                if isinstance(place, Lines):  # Of several processes, each knows only its own.
                    ledger.add(place)
            for reader in ordered:
                reader.add(batch)
        self.places = ledger.places()
        return sizes

    def batches(self, readers: Sequence["Reader"] = ()) -> Iterator[Batch]:
        """Every row. Other threads work ahead, and have the `readers` prepare their columns."""
        preparing = {reader.index: reader for reader in readers}
        for reader in readers:  # What suits one reader may lose what another needs.
            if type(preparing.get(reader.index)) is not type(reader):
                preparing.pop(reader.index, None)
        rows = 0
        for number, (batch, notices) in enumerate(self._results(preparing)):
            if number == self._noted:
                self.notices.merge(notices)
                self._noted += 1
            rows += batch.rows
            if batch.rows:
                yield batch
        if not rows:
            raise DataError(f"{self.name} has no rows of data.")

    def _results(self, readers: dict[int, "Reader"]) -> Iterator[tuple[Batch, Notices]]:
        team, workers = self.reading.team or Team(), self.workers if readers else 0

        def make(piece: Piece, first: bool) -> tuple[Batch, Notices]:
            if first and self._first:  # The sample has been taken from it.
                return self._first
            batch = piece(notices := Notices())
            if first:
                self._first = batch, notices
                return batch, notices
            columns = [
                readers[at].prepare(cells, batch.delimiter) if at in readers else cells
                for at, cells in enumerate(batch.columns)
            ]
            return batch._replace(columns=columns), notices

        def tasks(number: int, part: Iterable[Piece]) -> Iterator[Callable[[], tuple[Batch, Notices]]]:
            return (partial(make, piece, not (number or at)) for at, piece in enumerate(part))

        units = (partial(tasks, number, part) for number, part in enumerate(self._source.parts()))
        return relayed(team, units, workers, self._source.brief)

    @cached_property
    def sample(self) -> Batch:
        """The first rows, from which the kinds of the columns are judged."""
        wanted, found = max(256, SAMPLE_CELLS // len(self.names)), []
        for batch in self.batches():
            found.append(batch.sliced(0, wanted))
            if (wanted := wanted - batch.rows) <= 0:
                break
        return Batch.joined(found) if len(found) > 1 else found[0]

    @cached_property
    def decimals(self) -> tuple[DecimalMark | None, bool]:
        """The decimal mark that the sample's columns of numbers show, if they do; and whether any dissent."""

        def telling(cells: arrow.Cells) -> list[str]:
            if cells.type != arrow.TEXT or not arrow.holds(cells, b".,"):
                return []
            first = arrow.texts(cells.slice(0, 20))
            if 2 * sum(map(is_number, first)) <= len(first):
                return []
            return arrow.texts(cells.filter(pc.invert(pc.match_substring_regex(cells, EITHER_MARK))))

        shown = ((decimal_shown(texts), texts) for texts in map(telling, self.sample.columns))
        votes = list(islice(((mark, texts) for mark, texts in shown if mark), _MOST_VOTES))
        if dissent := len(marks := {mark for mark, _ in votes}) > 1:
            # Codes such as 4000.10, choices such as 1,3 and coordinates are written alike in every country.
            marks = {
                mark
                for mark, texts in votes
                if len(set(texts)) > _MOST_CODES and not any(map(_COORDINATE.search, texts[:20]))
            }
        return marks.pop() if len(marks) == 1 else None, dissent

    def index(self, key: ColumnKey) -> int:
        """The position of a column that the user named or numbered."""
        if isinstance(key, str):
            if (found := self.heading.find(key)) is not None:
                return found
            if not re.fullmatch(r"-?\d{1,9}", key.strip()):
                hint = "" if self.heading.header else " It has no header, so give a position from 0."
                raise DataError(f"{self.name}: {unknown('column', key, self.names)}{hint}")
        elif not isinstance(key, Integral) or isinstance(key, bool):
            raise DataError(
                f"A column is given by one name or one position from 0, not by a {type(key).__name__}."
            )
        width = len(self.names)
        if not -width <= int(key) < width:
            raise DataError(f"{self.name} has no column {key}: its positions run from 0 to {width - 1}.")
        return int(key) % width

    def tally(self, indices: Sequence[int]) -> dict[int, Counter[str]]:
        """How often each text occurs in whole columns, for when the sample leaves a question open."""
        tallies = {index: Counter[str]() for index in indices}
        for batch in self.batches() if indices else ():
            for index, tally in tallies.items():
                if len(tally) < _MAX_DISTINCT:
                    tally.update(tallied(batch.columns[index]))
        return tallies

    def locate(self, index: int, wanted: Callable[[str], bool]) -> str:
        """The start of a message about the first cell of a column that is `wanted`."""
        for batch in self.batches():
            spellings, rows = arrow.distinct(batch.columns[index])
            for code in (code for code, text in enumerate(spellings) if wanted(text)):
                return self.cell(batch, int((rows == code).argmax()), index)
        return f"{self.name}, column {self.names[index]!r} holds a value"

    def found_at(self, rows: Iterable[int]) -> Iterator[tuple[Batch, int]]:
        """For a few rows' numbers, in rising order, the batch of each and its position in that."""
        wanted, start = sorted(rows), 0
        for batch in self.batches():
            yield from ((batch, row - start) for row in wanted if start <= row < start + batch.rows)
            if (start := start + batch.rows) > wanted[-1]:
                return

    def cell(self, batch: Batch, row: int, index: int) -> str:
        """`sales.csv, line 7, column 'price' holds 'free'`."""
        return f"{batch.place(row)}, column {self.names[index]!r} holds {_shown(batch, row, index)}"

    def refusal(self, batch: Batch, row: int, index: int, fault: str, remedy: Remedy) -> DataError:
        """The error for a cell that cannot be read. `fault` follows its value, as "which is not a date" does."""
        return BadCell(
            str(batch.place(row)), self.names[index], _shown(batch, row, index), fault, remedy
        ).error()


def _shown(batch: Batch, row: int, index: int) -> str:
    return quoted([arrow.texts(batch.columns[index].slice(row, 1))[0].strip()])


def tallied(cells: arrow.Cells) -> Counter[str]:
    """How often each text occurs, in the order of their first rows."""
    spellings, rows = arrow.distinct(cells)
    tally = Counter[str]()
    for text, count in zip(spellings, np.bincount(rows).tolist(), strict=True):
        tally[text] += count
    return tally
