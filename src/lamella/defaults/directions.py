"""In how many ways a table's rows vary, which sizes its autoencoder. docs/methods.md gives the reasons."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from lamella.data.chunks import sample
from lamella.data.dataset import Dataset
from lamella.data.store import Array
from lamella.model.numbers import as_numbers

_MOST_ROWS = _MOST_INPUTS = 1000
_LEAST_VARIANCE = 0.25  # An input that is independent of the rest has 1.


def directions(data: Dataset) -> tuple[int, int]:
    """Of a sample: the principal components that are more than noise, and the inputs that vary at all."""
    inputs = list(islice((own for own in _inputs(data) if own.min() < own.max()), _MOST_INPUTS))
    if len(inputs) < 2:
        return len(inputs), len(inputs)
    return int((np.linalg.eigvalsh(np.corrcoef(inputs)) > _LEAST_VARIANCE).sum()), len(inputs)


def _inputs(data: Dataset) -> Iterator[Array]:
    """As the network will see them, but for their scale. What it cannot take is left for training to refuse."""
    x = np.asarray(sample(data).x)
    rows = as_numbers(x[np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]])
    if rows is None:
        return
    features = data.schema.features if data.schema else ()
    for at, column in enumerate(rows.reshape(len(rows), -1).T):
        with np.errstate(over="ignore"):
            values = column.astype(np.float32)
        known = np.isfinite(values)
        yield ~known
        if at < len(features) and features[at].categories is not None:
            yield from (values == code for code in np.unique(values[known]))
        elif known.any():
            yield np.where(known, values, values[known].mean(dtype=float))
