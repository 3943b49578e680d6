"""Reading a table as an earlier one was read."""

import re
from collections.abc import Iterator

import numpy as np

from lamella.data.arrow import Cells
from lamella.data.cells import fold, is_number, parse_number
from lamella.data.dataset import Dataset
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.notices import quoted
from lamella.data.source import Batch, Heading
from lamella.data.tables.category import Spellings, recode
from lamella.data.tables.date import Dates, read_times
from lamella.data.tables.groups import Ids
from lamella.data.tables.number import Numbers
from lamella.data.tables.reader import Reader, Verbatim, Written
from lamella.data.tables.scan import Scan
from lamella.data.tables.several import Several, Tags, read_weights
from lamella.data.tables.table import Table, tallied
from lamella.data.tables.target import Targets, match_labels, named_target
from lamella.errors import DataError
from lamella.labels import counted

# An empty name has become the first of these, and pandas reads it back as the second.
_INDEX_NAME = re.compile("column 0|unnamed: 0", re.IGNORECASE)


def match_columns(heading: Heading, schema: TableEncoder) -> dict[str, int]:
    """Where each of the schema's columns lies in the table, for those that it has."""
    if _goes_by_position(heading, schema):
        return _by_position(heading, schema)
    exact = set(heading.names) & {column.name for column in schema.columns}
    found = {
        column.name: index
        for column in schema.columns
        if (index := heading.find(column.name)) is not None
        and (column.name in exact or heading.names[index] not in exact)
    }
    if absent := [name for name in _needed(schema) if name not in found]:
        taken, several = set(found.values()), len(absent) > 1
        spare = [name for index, name in enumerate(heading.names) if index not in taken]
        either = "one of " if len(spare) > 1 else ""
        may_be_empty = set(absent).isdisjoint(_ordering(schema))
        raise DataError(
            f"{heading.name} lacks the {'columns' if several else 'column'} {quoted(absent, 10)}, which the model "
            f"needs. Add {'them' if several else 'it'}"
            + (", with empty cells where the value is unknown" if may_be_empty else "")
            + (f", or rename {either}{quoted(spare, 10)}." if spare else ".")
        )
    return found


def columns_in(table: Table, schema: TableEncoder, target: int | None = None) -> dict[str, int]:
    """As `match_columns`, with notices of what a match by position assumes. `target`: its place, if stated."""
    heading, name = table.heading, schema.target or ""
    at = match_columns(heading, schema)
    if not _goes_by_position(heading, schema):
        return at if target is None or target in at.values() else at | {name: target}
    if 0 not in at.values():
        table.notices.say("by position", f"Left out the first column of {table.name}, as the rows' index.")
    if name not in at or schema.steps or schema.more_targets:
        return at
    if target is None and (target := _evident_target(table, schema, at)) is None:
        # A table without a header, like the one that the model learned from, needs no word.
        if heading.header or (schema.task is None and not table.reading.targets):
            table.notices.say(
                "by position",
                f"The model takes columns by position, so {table.names[at[name]]!r} is taken for the target, and "
                "is left out of its inputs. If that is wrong, call the target's column 'target'.",
            )
        return at
    if target not in at.values():
        return at
    others = (index for index in at.values() if index != target)
    return {own: target if own == name else next(others) for own in at}


def _evident_target(table: Table, schema: TableEncoder, at: dict[str, int]) -> int | None:
    """The column that is called the target, or the one that alone can hold the classes."""
    usual, named = at[schema.targets[0]], named_target(table) if table.heading.header else None
    if named == usual:
        return usual
    classes = {fold(str(label)) for label in schema.classes or ()}
    are_words = not any(map(is_number, classes))

    def values(index: int) -> set[str]:
        return set(map(fold, tallied(table.sample.columns[index]))) - table.gaps.values

    def holds_classes(index: int) -> bool:
        return bool(classes and values(index)) and values(index) <= classes

    other = min(at.values()) if named is None else named
    if schema.splitting:  # Groups and times are found by `match_columns`.
        return usual if holds_classes(usual) else None
    if table.heading.header and fold(table.names[other]) == "target":
        return other
    if holds_classes(usual):
        return usual if are_words or other == usual or not holds_classes(other) else None
    # Whole numbers might be labels that the model does not know.
    is_no_label = are_words or any((parse_number(text, ".") or 0) % 1 for text in values(usual))
    if is_no_label and holds_classes(other) and all(column.kind == "number" for column in schema.inputs):
        table.notices.say(
            "by position", f"Took {table.names[other]!r} for the target, since it holds the model's classes."
        )
        return other
    return None


def _goes_by_position(heading: Heading, schema: TableEncoder) -> bool:
    return not heading.header or not (schema.header or None not in map(heading.find, _needed(schema)))


def _ordering(schema: TableEncoder) -> set[str]:
    """The columns that say which sequence a row belongs to, and where."""
    if not schema.steps:
        return set()
    return {schema.steps.id or "", schema.time.name if schema.time else "", *dict(schema.time_parts)}


def _needed(schema: TableEncoder) -> list[str]:
    names = {column.name for column in (*schema.inputs, *schema.prose)} | _ordering(schema)
    return [column.name for column in schema.columns if column.name in names]


def _by_position(heading: Heading, schema: TableEncoder) -> dict[str, int]:
    every = [column.name for column in schema.columns]
    if heading.keyed and heading.names != [str(position) for position in range(len(heading.names))]:
        raise DataError(
            f"{heading.name} has the keys {quoted(heading.names)}, and the model was trained on columns without "
            f"names. Give it a table with its columns in order, or use the keys {quoted(_needed(schema))}."
        )
    optional = {*schema.targets} - {*_needed(schema)}
    # If the training table had such a column too, the schema has a place for it.
    skipped = int(
        heading.header
        and _INDEX_NAME.fullmatch(heading.names[0]) is not None
        and heading.names[1:2] != ["column 1"]
        and schema.columns[0].kind in ("number", "category", "boolean")
    )
    for absent in (), optional, {*optional, schema.weights}:
        if len(names := [name for name in every if name not in absent]) == len(heading.names) - skipped:
            return {name: index for index, name in enumerate(names, skipped)}
    raise DataError(
        f"{heading.name} has {counted(len(heading.names) - skipped, 'column')}{' beside its index' * skipped} "
        f"and the training table had {len(every)} "
        f"({quoted(every, 20)}). Without a header in both, columns match by position: give the same "
        "columns in the same order. Only the target may be left out."
    )


def kept_columns(table: Table, schema: TableEncoder | None) -> dict[str, Verbatim]:
    """Readers for the columns to `keep`, by name. Without a header, the training table lends its names."""
    lent = columns_in(table, schema) if schema and table.reading.keep and not table.heading.header else {}
    names = dict(enumerate(table.names)) | {index: name for name, index in lent.items()}
    indices = (lent[key] if key in lent else table.index(key) for key in table.reading.keep)
    return {names[index]: Verbatim(table, index) for index in indices}


class Matched:
    """The readers of a schema's columns in another table."""

    def __init__(self, table: Table, schema: TableEncoder) -> None:
        self._table, self._schema, self._at = table, schema, columns_in(table, schema)
        self._inputs = {column.name: self._reader(column) for column in (*schema.inputs, *schema.prose)}
        self._kept = kept_columns(table, schema)

    def pieces(self) -> Iterator[Encoded]:
        """The rows without their targets, a batch at a time."""
        readers = sorted([*self._inputs.values(), *self._kept.values()], key=lambda reader: reader.index)
        table, passed, noticed = self._table, 0, None
        for batch in table.batches(readers):
            yield self._encoded(readers, batch)
            if table.reading.example is not None and 0 <= (at := table.reading.example - passed) < batch.rows:
                noticed = batch.sliced(at, at + 1)
            passed += batch.rows
        if noticed:  # Its neighbours had a say in how it is read, so only now can it be counted alone.
            table.notices.forget_values()
            self._encoded(readers, noticed)

    def _encoded(self, readers: list[Reader], batch: Batch) -> Encoded:
        for reader in readers:
            reader.add(batch)
        scan = self._scan([batch.rows])
        found = Encoded(self._schema.applied(Dataset(scan.matrix(), texts=scan.texts())), {**self.kept()})
        for reader in readers:
            reader.forget()
        return found

    def whole(self, wanted: bool | None) -> Scan:
        """All rows. `wanted`: True needs the target column, and False ignores it."""
        table, schema, at = self._table, self._schema, self._at
        target = group = clock = weights = None
        several: Several | Tags | None = None
        absent = [name for name in schema.targets or [None] if name not in at]
        if absent and wanted and schema.task != "autoencode":
            raise DataError(f"{table.name} lacks the target column {absent[0]!r}, so there are no answers.")
        if not absent and wanted is not False:
            indices = [at[name] for name in schema.targets]
            if schema.more_targets:
                several = Several(table, indices, schema.task, schema)
            elif schema.tags:
                several = Tags(table, indices[0], schema.tags, schema)
            else:
                target = self._reader(next(c for c in schema.columns if c.name == schema.target), exact=True)
            if schema.weights in at:
                weights = Numbers(table, at[schema.weights], exact=True)
            elif schema.weights:
                table.notices.say(
                    "no weights", f"There is no column {schema.weights!r}, so all rows count alike."
                )
        if schema.group in at and wanted is not False:
            group = Ids(table, at[schema.group])
        if schema.time and schema.time.name in at and (wanted is not False or schema.steps):
            own = self._inputs.get(schema.time.name)
            clock = own if isinstance(own, Dates) else self._reader(schema.time, exact=True)
        others = [target, group, clock, weights, *(several.readers if several else ())]
        scan = self._scan(table.read(filter(None, [*self._inputs.values(), *self._kept.values(), *others])))
        scan.targets = self._targets(target, wanted) if target else several.finish()[1] if several else None
        scan.weights = read_weights(weights) if weights else None
        scan.groups = group.codes() if group else None
        # Rows that stand by themselves can be scored without their times.
        if clock and (schema.steps or not np.isnan(clock.whole()).any()):
            scan.times, scan.clock = read_times(clock), clock
        return scan

    def kept(self) -> dict[str, Cells]:
        """The columns to keep, for the rows that have been read since the last call."""
        return {name: reader.take() for name, reader in self._kept.items()}

    def _reader(self, column: Column, exact: bool = False) -> Reader:
        table, index = self._table, self._at[column.name]
        if column.kind in ("category", "boolean"):
            return Spellings(table, index)
        if column.kind == "text":
            return Written(table, index)
        if column.kind == "date":
            return Dates(table, index, column)
        return Numbers(table, index, (column, self._schema.delimiter), exact)

    def _scan(self, sizes: list[int]) -> Scan:
        table = self._table
        for column in self._schema.inputs:
            table.notices.count("gaps", column.name, 0)
            if isinstance(reader := self._inputs[column.name], Spellings):
                reader.values = recode(
                    column, list(reader.spellings), reader.counts, table.gaps, table.notices
                )
        return Scan(table, self._schema, self._inputs, sizes)

    def _targets(self, reader: Reader, wanted: bool | None) -> Targets | None:
        if not isinstance(reader, Spellings):
            return Targets.of_numbers(reader.whole())
        table, schema = self._table, self._schema
        found = list(reader.spellings), reader.counts, schema.classes or ()
        try:
            classes, codes = match_labels(table.name, str(schema.target), *found, table.gaps, table.notices)
        except DataError as error:
            if wanted and schema.task != "autoencode":
                raise
            table.notices.say("new labels", str(error), schema.target)
            return None
        return Targets.of_labels(classes, codes, reader.whole(), table.scratch)
