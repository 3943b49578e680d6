"""Choosing the target column, and reading it as labels or as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.categories import GAP, NEW, learn, match
from lamella.data.tables.cells import fold, quoted, tidy
from lamella.data.tables.kinds import value_kind
from lamella.data.tables.numbers import Numbers
from lamella.data.tables.readers import Codes, read_all
from lamella.data.tables.schema import MAX_CLASSES, Column, Task
from lamella.data.tables.table import TARGET_NAMES, Table, setting
from lamella.errors import DataError
from lamella.labels import counted

MAX_NUMBERED_CLASSES = 20
SPELLINGS = 4
"""Room for this many spellings of each category before a limit is certainly passed."""

_FEW_CLASSES = 4
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


class Targets(NamedTuple):
    """y: (rows,), meaningful where `present`. classes: None for numbers."""

    y: NDArray[Any]
    present: NDArray[Any]
    classes: tuple[int | str, ...] | None = None


def named_target(table: Table) -> int | None:
    """The one column called target, label or class, if there is just one."""
    found = [index for name in TARGET_NAMES if (index := table.find(name)) is not None]
    return found[0] if len(found) == 1 else None


def default_target(table: Table) -> int:
    """The last column of a table without a header, or else the one named as a target."""
    index = named_target(table) if table.header else len(table.names) - 1
    if index is None:
        raise DataError(
            f"{table.name} needs exactly one column called target, label or class, or else name the column "
            f"to predict with {setting('target', 'NAME')}. The candidates are {quoted(table.names, 40)}."
        )
    return index


def target_reader(table: Table, index: int, task: Task | None, tally: Counter[str]) -> Numbers | Codes:
    """Numbers where the sample settles that the target is a quantity, else codes."""
    kind, name = value_kind(table, index, tally), table.names[index]
    if task == "regress":
        return Numbers(table, index, exact=True)
    if kind == "date" and task is None:
        raise DataError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days since an event, "
            f"or take each date as a class with {setting('task', 'classify')}."
        )
    if kind == "number" and task != "classify":
        if _is_quantity(table, list(tally)) or _seldom_repeats(table, tally):
            return Numbers(table, index, exact=True)
        return Codes(table, index, SPELLINGS * MAX_CLASSES)
    if task == "autoencode":
        return Codes(table, index)
    return Codes(table, index, SPELLINGS * MAX_CLASSES, _too_many(name))


def _is_quantity(table: Table, spellings: Sequence[str]) -> bool:
    values = {fold(text) for text in spellings} - table.value_gaps
    return len(values) > MAX_NUMBERED_CLASSES or not all(re.fullmatch(r"[-+−]?\d{1,40}", v) for v in values)


def _seldom_repeats(table: Table, tally: Counter[str]) -> bool:
    """Whether whole numbers are a small table's prices or counts: mostly distinct, and no numbering of classes."""
    values = {int(key.replace("−", "-")) for key in set(map(fold, tally)) - table.value_gaps}
    return len(values) > max(_FEW_CLASSES, tally.total() / 2) and max(values) - min(values) >= len(values)


def _too_many(name: str) -> str:
    return (
        f"The target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. Merge rare classes, "
        f"choose another target or, if it is a quantity, use {setting('task', 'regress')}."
    )


def learn_targets(reader: Numbers | Codes, task: Task | None, tally: Counter[str]) -> tuple[Column, Targets]:
    """The target's column and values, once `reader` has seen the whole table."""
    table, index = reader.table, reader.index
    name = table.names[index]
    numbered = task != "classify" and value_kind(table, index, tally) == "number"
    if isinstance(reader, Codes) and numbered and _is_quantity(table, list(reader.spellings)):
        read_all(table, [reader := Numbers(table, index, exact=True)])
    if isinstance(reader, Numbers):
        y = reader.take()
        return reader.column(), Targets(y, ~np.isnan(y))
    spellings = ["" if numbered and fold(text) in table.value_gaps else text for text in reader.spellings]
    names, codes = learn(table, name, spellings, reader.take())
    if len(names) > MAX_CLASSES and task != "autoencode":
        raise DataError(_too_many(name))
    if task is None and len(names) > max(MAX_NUMBERED_CLASSES, len(codes) / 2):
        raise DataError(
            f"The target {name!r} has {len(names):,} distinct values in {len(codes):,} rows, like names or "
            f"ids ({quoted(names, 2)}). Choose another with {setting('target', 'NAME')}, or insist with "
            f"{setting('task', 'classify')}."
        )
    if numbered and task is None and len(names) > 2:
        table.notice(
            f"The target {name!r} holds {len(names)} distinct whole numbers, taken as classes. "
            f"To predict it as a quantity, use {setting('task', 'regress')}."
        )
    return Column(name, "category"), _labelled(names, codes)


def _labelled(names: Sequence[str], codes: NDArray[Any]) -> Targets:
    classes = tuple(map(int, names)) if all(map(_WHOLE.fullmatch, names)) else tuple(names)
    return Targets(np.array(classes or (0,))[np.maximum(codes, 0)], codes != GAP, classes)


def match_labels(
    table: Table, name: str, spellings: Sequence[str], rows: NDArray[Any], classes: Sequence[int | str]
) -> Targets:
    """Labels in the spelling of the saved `classes`. Labels that training never saw follow those."""
    known = [str(label) for label in classes]
    codes = match(table, name, spellings, known)
    used = np.bincount(rows, minlength=len(spellings)) > 0
    numbered = bool(classes) and isinstance(classes[0], int)
    if numbered:
        codes[[fold(text) in table.value_gaps for text in spellings]] = GAP
    new = np.flatnonzero((codes == NEW) & used).tolist()
    unseen = sorted({tidy(spellings[i]) for i in new})
    if unseen and (not (codes[used] >= 0).any() or (numbered and not all(map(_WHOLE.fullmatch, unseen)))):
        raise DataError(
            f"{table.name}: the labels in {name!r} ({quoted(unseen)}) are not those of training "
            f"({quoted(known)}). Spell them as in training, or check that this is the right column."
        )
    if unseen:
        count = counted(int((codes[rows] == NEW).sum()), "row")
        table.notice(f"{name!r} has labels that training never saw, in {count}: {quoted(unseen)}.")
    position = {label: len(known) + i for i, label in enumerate(unseen)}
    for i in new:
        codes[i] = position[tidy(spellings[i])]
    names = [*known, *unseen]
    labels = tuple(map(int, names)) if numbered else tuple(names)
    return Targets(np.array(labels or (0,))[np.maximum(codes[rows], 0)], codes[rows] != GAP, labels)
