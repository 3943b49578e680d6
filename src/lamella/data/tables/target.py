"""Choosing the target column, and reading it as labels or as numbers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamella.data.cells import Gaps, fold, tidy
from lamella.data.encoders.table import Column
from lamella.data.notices import Notices, quoted, setting
from lamella.data.options import Task
from lamella.data.source import TARGET_NAMES
from lamella.data.store import Array, Coded, Scratch
from lamella.data.tables.category import GAP, NEW, Spellings, learn, match
from lamella.data.tables.detect import survey, value_kind
from lamella.data.tables.duration import duration_unit
from lamella.data.tables.number import Numbers
from lamella.data.tables.reader import Reader
from lamella.data.tables.table import Table
from lamella.data.targets import MAX_CLASSES, MAX_NUMBERED_CLASSES, infer_task
from lamella.data.unnamed import naming_advice
from lamella.errors import DataError
from lamella.labels import counted

SPELLINGS = 4
"""Room for this many spellings of each category before a limit is certainly passed."""

_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_DIGITS = re.compile(r"[-+−]?\d{1,40}")


class Targets(NamedTuple):
    """y: (rows,) numbers, or the codes of `classes`; meaningful where `present`.

    Of several targets or labels, it has a column for each.
    """

    y: Array
    present: Array
    classes: tuple[int | str, ...] | None = None

    @classmethod
    def of_numbers(cls, y: Array) -> "Targets":
        """Of which NaN is a missing value."""
        return cls(y, y == y)

    @classmethod
    def of_labels(
        cls, classes: tuple[int | str, ...], codes: Array, rows: Array, scratch: Scratch
    ) -> "Targets":
        """From each spelling's place among the classes, or GAP, and each row's spelling."""
        narrow = np.maximum(codes, 0).astype(np.min_scalar_type(len(classes)))
        return cls(scratch.take(narrow, rows), scratch.take(codes != GAP, rows), classes)

    @property
    def held(self) -> Array | Coded:
        """As a Dataset holds them."""
        return (
            self.y
            if self.classes is None or self.y.ndim > 1
            else Coded(self.y, np.array(self.classes or (0,)))
        )


def named_target(table: Table) -> int | None:
    """The one column called target, label or class, if there is just one."""
    found = [index for name in TARGET_NAMES if (index := table.heading.find(name)) is not None]
    return found[0] if len(found) == 1 else None


def default_target(table: Table) -> int:
    """The last column of a table without a header, or else the one named as a target."""
    if (index := named_target(table)) is not None:
        return index
    last = len(table.names) - 1
    if table.heading.header:
        raise DataError(
            f"{table.name} needs exactly one column called target, label or class, or else name the column "
            f"to predict with {setting('target', 'NAME')}. The candidates are {quoted(table.names, 40)}."
        )
    if added := [name for at, name in enumerate(table.names) if name != f"column {at}"]:
        raise DataError(
            f"{table.name} has no header, and its folders add {quoted(added)}. Name the column to "
            f"predict, or give its position, as in {setting('target', str(last - len(added)))}."
        )
    return last


class Target:
    """The column to predict. Numbers that may prove to be labels are read both ways, so that one pass will do."""

    def __init__(self, table: Table, index: int, task: Task | None) -> None:
        self._table, self._task, self._name = table, task, table.names[index]
        kind = "number" if task == "regress" else value_kind(table, index, survey(table, [index])[index])
        if kind == "date" and duration_unit(table, index):  # As a target, a time of day is a quantity too.
            kind = "number"
        if kind == "date" and task is None:
            raise DataError(
                f"The target {self._name!r} holds dates. Turn them into numbers, such as days since an event, "
                f"or take each date as a class with {setting('task', 'classify')}."
            )
        self.numbers = Numbers(table, index, exact=True) if kind == "number" and task != "classify" else None
        self._labels: Spellings | None = None
        if self.numbers and task != "regress":
            self._labels = Spellings(table, index, SPELLINGS * SPELLINGS * MAX_NUMBERED_CLASSES)
        elif task == "autoencode":
            self._labels = Spellings(table, index)
        elif not self.numbers:
            self._labels = Spellings(table, index, SPELLINGS * MAX_CLASSES, self._too_many())
        self.readers: list[Reader] = [reader for reader in (self.numbers, self._labels) if reader]

    def finish(self) -> tuple[list[Column], Targets]:
        """The target's column and values, once its readers have seen the whole table."""
        table, name, task, labels = self._table, self._name, self._task, self._labels
        if self.numbers and not (labels and self._are_labels(self.numbers, labels)):
            return [self.numbers.column()], Targets.of_numbers(self.numbers.whole())
        assert labels
        blank = [text for text in labels.spellings if self.numbers and fold(text) in table.gaps.values]
        names, codes = learn(labels, blank)
        rows = int(labels.counts.sum())
        if len(names) > MAX_CLASSES and task != "autoencode":
            raise DataError(self._too_many())
        if task is None and len(names) > max(MAX_NUMBERED_CLASSES, rows / 2):
            # Unless some recur, no held-out row would have a class that was trained on.
            insist = f", or insist with {setting('task', 'classify')}" if len(names) < 0.8 * rows else ""
            raise DataError(
                f"The target {name!r} has {len(names):,} distinct values in {rows:,} rows, like names or "
                f"ids ({quoted(names, 2)}). Choose another with {setting('target', 'NAME')}{insist}."
            )
        if self.numbers and task is None and len(names) > 2:
            table.notices.say(
                "numbered classes",
                f"The target {name!r} holds {len(names)} distinct whole numbers, taken as classes. "
                f"To predict it as a quantity, use {setting('task', 'regress')}.",
                name,
            )
        classes = tuple(map(int, names)) if all(map(_WHOLE.fullmatch, names)) else names
        return [Column(name, "category")], Targets.of_labels(classes, codes, labels.whole(), table.scratch)

    def _are_labels(self, numbers: Numbers, labels: Spellings) -> bool:
        """A sum of money or a percentage is a quantity, whatever its values."""
        if labels.overflowed:
            return False
        bare = all(map(_DIGITS.fullmatch, set(map(fold, labels.spellings)) - self._table.gaps.values))
        return (
            bare
            and infer_task(numbers.whole(), prefers_numbers=self._table.reading.prefers_numbers) == "classify"
        )

    def _too_many(self) -> str:
        return (
            f"The target {self._name!r} has more than {MAX_CLASSES:,} classes, which is the limit. Merge rare "
            f"classes, choose another target or, if it is a quantity, use {setting('task', 'regress')}."
        )


def match_labels(
    place: str,
    name: str,
    spellings: Sequence[str],
    counts: Array,
    classes: Sequence[int | str],
    gaps: Gaps,
    notices: Notices,
) -> tuple[tuple[int | str, ...], Array]:
    """The saved `classes`, then the labels that training never saw; and each spelling's place among them, or GAP."""
    known = tuple(map(str, classes))
    codes = match(name, spellings, known, gaps, notices, truths=True)
    numbered = bool(classes) and isinstance(classes[0], int)
    if numbered:
        codes[[fold(text) in gaps.values for text in spellings]] = GAP
    new = np.flatnonzero(codes == NEW).tolist()
    unseen = sorted({tidy(spellings[i]) for i in new})
    if unseen and (not (codes >= 0).any() or (numbered and not all(map(_WHOLE.fullmatch, unseen)))):
        labels = f"{place}: the labels in {name!r} ({quoted(unseen)})"
        if not classes:
            raise DataError(
                f"{labels} cannot be scored, since the model has no classes. To train a classifier on it, "
                "give it to train as the --backbone."
            )
        advice = None if (codes >= 0).any() else naming_advice(classes, unseen)
        raise DataError(
            f"{labels} are not those of training ({quoted(known)}). "
            + (advice or "Spell them as in training, or check that this is the right column.")
        )
    if unseen:
        rows = counted(int(counts[new].sum()), "row")
        notices.say(
            "new labels", f"{name!r} has labels that training never saw, in {rows}: {quoted(unseen)}.", name
        )
    position = {label: len(known) + i for i, label in enumerate(unseen)}
    codes[new] = [position[tidy(spellings[i])] for i in new]
    names = (*known, *unseen)
    return tuple(map(int, names)) if numbered else names, codes
