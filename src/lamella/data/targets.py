"""Whether targets are classes or quantities: the one rule, for tables, arrays and recipes alike."""

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.keys import few_values
from lamella.data.options import Task
from lamella.data.store import Array

MAX_CLASSES = 100_000
MAX_NUMBERED_CLASSES = 20
_FEW_CLASSES = 4
_MOST_LABELS = 1000


def task_of(data: Dataset, prefers_numbers: bool = False) -> Task:
    """What its reader settled, or else what its classes or its targets call for."""
    if data.schema and data.schema.task and not has_added_targets(data):
        return data.schema.task
    if data.classes and "y" in data.held and not (prefers_numbers and type(data.classes[0]) is int):
        return "classify"
    return infer_task(data.y, prefers_numbers=prefers_numbers)


def has_added_targets(data: Dataset) -> bool:
    """Whether a table that was read for an autoencoder, with no column as labels, has since been given a y."""
    schema = data.schema
    bare = schema and (schema.form, schema.task, schema.target) == ("table", "autoencode", None)
    return bool(bare) and "y" in data.held


def infer_task(y: Array | None, *, labels: bool = False, prefers_numbers: bool = False) -> Task:
    """The task that targets call for.

    autoencode: there are none.
    classify: words or booleans; several columns of only 0 and 1; or whole numbers with at most 20 values, unless
        five or more are mostly distinct and not consecutive, as a small table's prices are.
    regress: any other numbers. NaN stands for a missing value.

    labels: they were given as the labels of pictures or sequences, so integers are classes up to 1,000 values.
    prefers_numbers: the network ends in one number, so all numbers are a quantity.
    """
    if y is None:
        return "autoencode"
    if y.dtype.kind not in "iuf":
        return "classify"
    if prefers_numbers:
        return "regress"
    if y.size != len(y):
        return "classify" if ((y == 0) | (y == 1)).all() else "regress"
    if labels and y.dtype.kind != "f":
        return "regress" if few_values(y.ravel(), _MOST_LABELS) is None else "classify"
    values = few_values(y.ravel(), MAX_NUMBERED_CLASSES + 1)
    if values is None:
        return "regress"
    values = values[~np.isnan(values)]
    if len(values) > MAX_NUMBERED_CLASSES or (values % 1).any():
        return "regress"
    distinct = len(values) > max(_FEW_CLASSES, np.count_nonzero(y == y) / 2)
    return "regress" if distinct and float(values[-1]) - float(values[0]) >= len(values) else "classify"
