"""Telling which rows are the same, and whether they are copies or agree by chance."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import chunks
from lamella.data.dataset import Dataset, changed, first_input, labels_of, scratch_for
from lamella.data.keys import factorised, first_rows, mixed, repeats
from lamella.data.sparse import Sparse
from lamella.data.store import Array, Scratch

_CHUNK_VALUES = 1 << 17
_FEWEST_COPIES = 0.01
_FEWEST_ORIGINALS = 20
_MOST_COARSE_COLUMNS = 50


def row_hashes(x: Array, lengths: Array | None) -> NDArray[np.uint64]:
    """(rows,) hashes of `x`, equal for rows of equal float32 values, whatever their dtype or padding.

    Fingerprints in model files are made of these, so they must never change.
    """
    width = math.prod(x.shape[1:])
    factors = mixed(np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)
    hashes = np.empty(len(x), np.uint64)
    if isinstance(x, Sparse):  # A zero adds nothing to a hash.
        rows, columns, values = x.listed()
        bits = np.where(np.isnan(values), np.float32(np.nan), values + 0).view(np.uint32)
        hashes[:] = 0
        np.add.at(hashes, rows, (bits ^ (bits >> 16)) * factors[columns])
        return mixed(hashes + np.uint64(1))
    step = max(1, _CHUNK_VALUES // max(width, 1))
    for start in range(0, len(x), step):
        values = x[start : start + step].astype(np.float32, order="C")
        values += 0  # Turns -0 into 0.
        values[np.isnan(values)] = np.nan
        if lengths is not None:
            values[np.arange(values.shape[1]) >= lengths[start : start + step, None]] = 0
        bits = values.reshape(len(values), width).view(np.uint32)
        hashes[start : start + step] = np.einsum("ij,j->i", (bits ^ (bits >> 16)).astype(np.uint64), factors)
    return mixed(hashes + np.uint64(1))


def hashes_of(data: Dataset) -> NDArray[np.uint64]:
    """(rows,) the `row_hashes` of a data set's inputs."""
    if data.texts is not None:
        columns = changed(first_input(data), texts=None) if data.schema and data.schema.features else None
        return data.texts.hashes() if columns is None else data.texts.hashes() + hashes_of(columns)
    if data.input_names:
        return functools.reduce(lambda a, b: mixed(a) + b, map(hashes_of, data.inputs.values()))
    if len(data.shape) == 5 and data.held["x"].dtype == np.uint8:
        from lamella.data.video.shelf import digests_of

        return digests_of(data)
    hashes = scratch_for(data).empty((len(data),), np.uint64)
    for rows, chunk in chunks(data):
        hashes[rows] = row_hashes(chunk.x, chunk.lengths)
    return hashes


def copy_groups(data: Dataset) -> Array | None:
    """(rows,) numbers that are equal for the copies of one example, or None if there are hardly any.

    Where a few coarse columns make rows agree by chance, new rows will agree with old ones as well. Those are
    no copies, and a split that kept them together would be unfairly hard.
    """
    if data.texts is not None:
        from lamella.data.text.quoting import originals  # It brings in Arrow.

        prose, rows = data.texts.main, data.texts.rows
        return _copied_texts(prose.hashes(rows)[originals(prose, rows)], scratch_for(data))
    # Monthly exports of the same records differ only in their dates.
    undated = _without_dates(data)
    groups = None if undated is None else _copied_rows(undated)
    return _copied_rows(data) if groups is None else groups


def _without_dates(data: Dataset) -> Dataset | None:
    """A table's other columns, if it has both kinds. Only a date has features with names of their own."""
    if data.schema is None or len(data.shape) != 2 or data.input_names:
        return None
    kept = [at for at, own in enumerate(data.schema.features) if own.name == own.column]
    if not 0 < len(kept) < len(data.schema.features):
        return None
    x = scratch_for(data).empty((len(data), len(kept)), np.float32)
    for rows, chunk in chunks(data):
        x[rows] = chunk.x[:, kept]
    return changed(data, x=x, schema=None)


def _copied_rows(data: Dataset) -> Array | None:
    hashes, fewest, scratch = hashes_of(data), _FEWEST_COPIES * len(data), scratch_for(data)
    if len(data) < _FEWEST_ORIGINALS or repeats(hashes) < fewest:
        return None
    if (ranks := _target_ranks(data)) is not None:
        np.add(hashes, ranks, out=hashes, dtype=np.uint64, casting="unsafe")
    groups, sizes = factorised(hashes, scratch)
    copies = len(data) - len(sizes)
    if copies < fewest or len(sizes) < _FEWEST_ORIGINALS or sizes.max() > len(data) / 10:
        return None
    originals = data[np.sort(first_rows(groups, len(sizes)))]
    return groups if _nearly_alike(originals) < min(copies, len(sizes)) / 10 else None


def _copied_texts(hashes: Array, scratch: Scratch) -> Array | None:
    """Texts do not agree by chance, but for an empty one, or a stock phrase that a tenth of the rows have."""
    groups, sizes = factorised(hashes, scratch)
    alone = (hashes == 0) | (sizes[groups] > max(len(hashes) / 10, 2))
    groups = np.where(alone, len(sizes) + np.arange(len(hashes)), groups)
    return groups if repeats(groups) else None


def _target_ranks(data: Dataset) -> Array | None:
    """(rows,) each target's place among the distinct ones."""
    if (labels := labels_of(data)) is not None:
        order = np.argsort(labels.labels)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.cumsum(labels.counts()[order] > 0) - 1
        return np.asarray(ranks[labels.codes])
    if data.y is None or data.y.ndim == 1:
        return None if data.y is None else factorised(data.y, scratch_for(data))[0]
    # As `np.unique(axis=0)` would rank them, which takes twenty times as long.
    y = data.y.reshape(len(data.y), -1)
    if y.dtype == np.uint8:
        return np.unique(np.ascontiguousarray(y).view(f"V{y.shape[1]}").ravel(), return_inverse=True)[1]
    order, ranks = np.lexsort(y.T[::-1]), np.empty(len(y), np.intp)
    ranks[order] = np.cumsum(np.append(False, (y[order[1:]] != y[order[:-1]]).any(axis=1)))
    return ranks


def _nearly_alike(data: Dataset) -> float:
    """How many more rows agree once a typical column is left out. Chance makes many, copying none."""
    width = math.prod(data.shape[1:])
    if width > _MOST_COARSE_COLUMNS:  # Rows that differ only in their targets show chance too.
        return repeats(hashes_of(data)) if len(data.shape) == 2 else 0
    terms = scratch_for(data).empty((width + 1, len(data)), np.uint64)
    for rows, chunk in chunks(data):
        for at, column in enumerate(np.asarray(chunk.x).reshape(len(chunk), -1).T):
            terms[at, rows] = row_hashes(column[:, None], None) * np.uint64(2 * at + 1)
    total = np.sum(terms[:-1], axis=0, out=terms[-1])
    alike = [repeats(total - term) for term in terms[:-1] if (term != term[0]).any()]
    return float(np.median(alike)) if alike else math.inf
