"""A table as a Dataset."""

import csv
from pathlib import Path

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import Feature, TableSchema
from lamella.files import StrPath


def read_table(source: StrPath, target: int = -1) -> Dataset:
    """Read comma-separated numbers with no header, and a column of labels."""
    with Path(source).open(newline="") as file:
        cells = np.array([row for row in csv.reader(file) if row])
    x, y = np.delete(cells, target, axis=1).astype(np.float32), cells[:, target]
    if np.char.isdigit(y).all():
        y = y.astype(np.int64)
    schema = TableSchema(inputs=tuple(Feature(f"column {i}") for i in range(x.shape[1])))
    return Dataset(x, y, tuple(np.unique(y).tolist()), schema)
