"""Targets of more than one number or class: several columns, or several labels in one cell. And rows' weights."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from lamella.data import arrow
from lamella.data.cells import TRUTH, fold, tidy
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.notices import quoted
from lamella.data.options import Task
from lamella.data.store import Array
from lamella.data.tables.category import Spellings
from lamella.data.tables.detect import survey, value_kind
from lamella.data.tables.number import Numbers
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table
from lamella.data.tables.target import Targets
from lamella.errors import DataError

MAX_TAGS = 10_000


class Several:
    """Columns of numbers, or of yes and no, which are then labels that may come together.

    schema: that of a model, for new data.
    """

    def __init__(
        self, table: Table, indices: Sequence[int], task: Task | None, schema: TableEncoder | None = None
    ) -> None:
        self._table, self._names = (
            table,
            schema.targets if schema else tuple(table.names[at] for at in indices),
        )
        labels = schema.classes is not None if schema else _are_labels(table, indices, task)
        saved = {column.name: (column, schema.delimiter) for column in schema.columns} if schema else {}
        self._flags = {own.name for own in schema.columns if own.blank_is_zero} if schema else None
        self.readers: list[Reader] = [
            Spellings(table, at) if labels else Numbers(table, at, saved.get(name), exact=True)
            for at, name in zip(indices, self._names, strict=True)
        ]

    def finish(self) -> tuple[list[Column], Targets]:
        """The columns and their values. A row counts if it has them all."""
        columns, values = zip(*map(self._finished, self.readers), strict=True)
        y = np.stack(values, axis=1)
        present = ~np.isnan(y).any(axis=1)
        if columns[0].kind == "number":
            return list(columns), Targets(y, present)
        return list(columns), Targets((y == 1).astype(np.uint8), present, self._names)

    def _finished(self, reader: Reader) -> tuple[Column, Array]:
        if isinstance(reader, Numbers):
            return reader.column(), reader.whole()
        assert isinstance(reader, Spellings)
        table, known = self._table, TRUTH.keys() | self._table.gaps.values
        if any(fold(text) not in known for text in reader.spellings):
            place = table.locate(reader.index, lambda text: fold(text) not in known)
            raise DataError(f"{place}, which is neither yes nor no. Correct the cell.")
        truths = [TRUTH.get(fold(text), np.nan) for text in reader.spellings]
        spelled = {truths[at]: tidy(list(reader.spellings)[at]) for at in np.argsort(reader.counts)}
        is_flag = reader.name in self._flags if self._flags is not None else 0 not in spelled
        values = np.array(truths, np.float32)
        if is_flag and np.isnan(values).any() and self._flags is None:
            table.notices.say(
                "flag", f"{reader.name!r} never says no, so a blank is read as no.", reader.name
            )
        yes = spelled.get(1, "yes")
        words = spelled.get(0, yes.replace("1", "0") if yes.startswith("1") else "no"), yes
        column = Column(reader.name, "boolean", categories=words, blank_is_zero=is_flag)
        return column, reader.mapped(np.nan_to_num(values) if is_flag else values)


def _are_labels(table: Table, indices: Sequence[int], task: Task | None) -> bool:
    tallies = survey(table, indices)
    truths = [all(fold(text) in TRUTH.keys() | table.gaps.values for text in tallies[at]) for at in indices]
    if all(truths) and task != "regress":
        return True
    worded = [table.names[at] for at in indices if value_kind(table, at, tallies[at]) != "number"]
    if worded or task == "classify":
        names = worded or [table.names[at] for at, truth in zip(indices, truths, strict=True) if not truth]
        raise DataError(
            f"Several targets must all be numbers to predict, or all be yes or no, and so cannot include "
            f"{quoted(names)} here. Train a model for each."
        )
    return False


class Tags:
    """A column whose cells each list any number of labels. Those that differ only in letter case are one.

    new: once it is finished, the labels that the `schema` lacks.
    """

    def __init__(self, table: Table, index: int, separator: str, schema: TableEncoder | None = None) -> None:
        self._table, self._separator, self._schema = table, separator, schema
        self._cells, self.new = Spellings(table, index), list[str]()
        self.readers: list[Reader] = [self._cells]

    def finish(self) -> tuple[list[Column], Targets]:
        """The column, and a 0 or a 1 for each row and label. An empty cell has no labels."""
        table, name = self._table, self._cells.name
        cells = ["" if fold(cell) in table.gaps.words else cell for cell in self._cells.spellings]
        # A list that pandas has written has brackets and quotes.
        listed = [cell.strip("[] ").split(self._separator) for cell in cells]
        written, codes = arrow.distinct(arrow.strings(list(chain.from_iterable(listed)), ""))
        tags = [tidy(tag).strip("'\"") for tag in written]
        owners = np.repeat(np.arange(len(cells)), list(map(len, listed)))
        forms: dict[str, Counter[str]] = defaultdict(Counter)
        for tag, count in zip(tags, np.bincount(codes, self._cells.counts[owners]).tolist(), strict=True):
            if tag:
                forms[fold(tag)][tag] += int(count)
        classes = tuple(sorted((own.most_common(1)[0][0] for own in forms.values()), key=fold))
        if self._schema:
            found, classes = classes, tuple(map(str, self._schema.classes or ()))
            known = set(map(fold, classes))
            self.new = [tag for tag in found if fold(tag) not in known]
            if self.new:
                text = (
                    f"{name!r} has labels that training never saw, which are not scored: {quoted(self.new)}."
                )
                table.notices.say("new labels", text, name)
        elif not 2 <= len(classes) <= MAX_TAGS:
            raise DataError(
                f"Parted at {self._separator!r}, {name!r} has {len(classes):,} different labels. It needs from 2 "
                f"to {MAX_TAGS:,}."
            )
        places, rows = (
            {fold(tag): at for at, tag in enumerate(classes)},
            np.zeros((len(cells), len(classes)), np.uint8),
        )
        columns = np.array([places.get(fold(tag), -1) for tag in tags])[codes]
        rows[owners[columns >= 0], columns[columns >= 0]] = 1
        y = self._cells.mapped(rows)
        return [Column(name, "category")], Targets(y, np.ones(len(y), bool), classes)


def read_weights(reader: Numbers) -> Array:
    """Each row's weight, with a mean of 1: only their proportions should count against a network's penalties."""
    weights, table = reader.whole(), reader.table
    if not (weights >= 0).all():
        ((batch, row),) = table.found_at([int(np.argmin(weights >= 0))])
        raise DataError(f"{table.cell(batch, row, reader.index)}. A weight is a number from 0 up.")
    if not weights.any():
        raise DataError(f"{table.name}: every weight in {reader.name!r} is 0.")
    return table.scratch.keep(weights / weights.mean())
