"""A table that has been read, column by column, and the matrix and the examples that it makes."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset, changed
from lamella.data.encoders.table import TableEncoder
from lamella.data.store import Array, Coded, Rows
from lamella.data.tables.reader import Reader, Written
from lamella.data.tables.table import Table
from lamella.data.tables.target import Targets
from lamella.data.text.texts import Texts
from lamella.errors import DataError
from lamella.labels import counted
from lamella.resources import in_order

_VALUES_IN_CACHE = 1 << 17


@dataclass
class Scan:
    """Every row of a table, or of one batch.

    readers: for each of the schema's inputs, by its name. sizes: the rows of each batch that they keep.
    clock: the reader of the `times`.
    """

    table: Table
    schema: TableEncoder
    readers: dict[str, Reader]
    sizes: list[int]
    targets: Targets | None = None
    groups: Array | None = None
    times: Array | None = None
    clock: Reader | None = None
    weights: Array | None = None

    def matrix(self, kept: Array | None = None) -> Array:
        """(rows, features) float32, of all rows or of those in the mask `kept`. Their gaps are counted."""
        inputs, starts = self.schema.inputs, np.cumsum([0, *self.sizes]).tolist()
        firsts = np.cumsum([0, *(len(column.features) if column.kind == "date" else 1 for column in inputs)])
        masks = [None if kept is None else kept[a:b] for a, b in pairwise(starts)]
        ends = np.cumsum(
            [size if mask is None else mask.sum() for size, mask in zip(self.sizes, masks, strict=True)]
        )
        x = self.table.scratch.empty((int(ends[-1]), int(firsts[-1])), np.float32)
        if not inputs:
            return x

        def fill(batch: int) -> Array:
            block = np.empty((x.shape[1], self.sizes[batch]), np.float32)
            for column, first in zip(inputs, firsts.tolist(), strict=False):
                reader = self.readers[column.name]
                for at, feature in enumerate(reader.features(column, reader.kept[batch]), first):
                    block[at] = feature
            chosen = block if masks[batch] is None else block[:, masks[batch]]
            _transpose(chosen, x[ends[batch] - chosen.shape[1] : ends[batch]])
            return np.asarray(np.count_nonzero(np.isnan(block), axis=1))

        gaps = sum(in_order((partial(fill, at) for at in range(len(self.sizes))), self.table.workers))
        for column, count in zip(inputs, np.take(gaps, firsts[:-1], mode="clip").tolist(), strict=True):
            if column.name != self.schema.target:  # A series fills the gaps in its target's past by itself.
                self.table.notices.count("gaps", column.name, count)
        return x

    def texts(self) -> Texts | None:
        """Those of all rows, if the table has prose."""
        readers = (self.readers[column.name] for column in self.schema.prose)
        columns = [reader.batches for reader in readers if isinstance(reader, Written)]
        return Texts.of(columns, self.table.scratch, self.table.workers) if columns else None

    def dataset(self, wanted: bool | None) -> Dataset:
        """One example for each row. See `settle_targets` for `wanted`."""
        table, scratch = self.table, self.table.scratch
        kept, found = settle_targets(table, self.schema, self.targets, wanted, "row")
        if (
            wanted
            and found
            and found.classes is None
            and found.y.ndim == 1
            and (last := _total_among(found)) is not None
        ):
            target = self.schema.target
            table.notices.say(
                "totals", f"Skipped the last row, whose {target!r} is the sum of all the others."
            )
            kept = found.present.copy() if kept is not None else np.ones(len(found.y), bool)
            kept[last] = False
        x, rows = self.matrix(kept), slice(None) if kept is None else kept
        y, classes = (None, None) if found is None else (targets_at(found, rows, table), found.classes)
        groups, times, weights = (
            None if array is None else scratch.take(array, rows)
            for array in (self.groups, self.times, self.weights)
        )
        texts, notices = self.texts(), table.notices.worded()
        texts = texts and texts.take(rows, scratch)
        data = Dataset(
            x, y, classes, weights=weights, groups=groups, times=times, notices=notices, texts=texts
        )
        data = changed(data, places=table.places and table.places.take(rows, scratch))
        return self.schema.applied(as_read(data, table.reading))


def _transpose(block: Array, out: Array) -> None:
    step = max(_VALUES_IN_CACHE // len(block), 16)
    for start in range(0, len(out), step):
        out[start : start + step] = block[:, start : start + step].T


def targets_at(found: Targets, rows: Rows, table: Table) -> Array | Coded:
    """Some of the targets, as a Dataset holds them."""
    return found._replace(y=table.scratch.take(found.y, rows)).held


def _total_among(found: Targets) -> int | None:
    """The last row, if it is a total without a label, which as an example would outweigh all the rest."""
    last = len(found.y) - 1 - int(found.present[::-1].argmax())
    others, present, total = found.y[:last], found.present[:last], found.y[last]
    if np.count_nonzero(present) < 10 or abs(total) <= 2 * max(
        np.fmax.reduce(others), -np.fmin.reduce(others)
    ):
        return None
    return last if abs(others.sum(where=present) / total - 1) < 1e-3 else None


def settle_targets(
    table: Table, schema: TableEncoder, found: Targets | None, wanted: bool | None, noun: str
) -> tuple[Array | None, Targets | None]:
    """A mask of the examples to keep, or None for all; and the targets, if they are to have any.

    If targets are `wanted`, examples without one are skipped. Otherwise all are kept, and they have targets
    only if every one does. An autoencoder needs none, so it keeps all and marks a missing label with "".
    """
    if found is None or not (absent := len(found.present) - np.count_nonzero(found.present)):
        return None, found
    if schema.task == "autoencode":
        if found.classes is None:
            return None, found
        classes = (*map(str, found.classes), "")
        return None, Targets(np.where(found.present, found.y, len(found.classes)), found.present, classes)
    which = "one of the targets" if schema.more_targets else f"the target {schema.target!r}"
    lacking = f"{counted(int(absent), noun)} without a value in {which}"
    if not wanted:
        advice = "To skip those and evaluate, use targets=True."
        table.notices.say("no target", f"Kept {lacking}, so there is no y. {advice}", schema.target)
        return None, None
    if not found.present.any():
        raise DataError(f"{table.name}: the target {schema.target!r} is empty in every {noun}.")
    table.notices.say("no target", f"Skipped {lacking}.", schema.target)
    return found.present, found
