"""What a recipe may know about the data: its size and kinds, never its values."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.tables.schema import TableSchema, Windows
from lamella.errors import DataError, SpecError, unknown
from lamella.nn.layers import Output

TASKS = ("classify", "regress", "autoencode")

_MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True)
class Profile:
    """shape: one example's. numbers: how many columns are numbers, not categories.

    pixels: the values are pixels of a known scale. marks: they show centred strokes, as digits do.
    divisible: there are rows, groups and times enough to hold a tenth out for validation.
    past_target: in a series, the target's own past's place among the numbers. horizon: the steps forecast.
    """

    kind: Literal["table", "images", "sequences", "series"]
    task: str
    rows: int
    shape: tuple[int, ...]
    output: Output
    numbers: int
    pixels: bool
    marks: bool
    divisible: bool
    past_target: int | None = None
    horizon: int = 1

    @classmethod
    def of(cls, data: Dataset, task: str | None) -> "Profile":
        """For `task`, or for the one that the targets suggest."""
        if not isinstance(data, Dataset):
            raise DataError(f"A recipe needs a Dataset, not {type(data).__name__}. Pass Dataset(x, y).")
        if not len(data):
            raise DataError("The data has no rows to train on.")
        task, shape, schema = task or _task(data), data.x.shape[1:] or (1,), data.schema
        if task not in TASKS:
            raise SpecError(unknown("task", task, TASKS))
        if data.y is None and task != "autoencode":
            raise DataError(f"There are no targets to {task} by. Name a target, or choose autoencode.")
        features = schema.features if isinstance(schema, TableSchema) else ()
        numbers = shape[-1] - sum(feature.categories is not None for feature in features)
        pixels = isinstance(schema, ImageSchema)
        marks = isinstance(schema, ImageSchema) and schema.marks is not None
        output = _output(data, task)
        profile = cls(_kind(data), task, len(data), shape, output, numbers, pixels, marks, _divisible(data))
        if isinstance(schema, TableSchema) and isinstance(schema.steps, Windows) and task == "regress":
            names = [feature.name for feature in features if feature.categories is None]
            place = names.index(schema.target) if schema.target in names else None
            return replace(profile, past_target=place, horizon=schema.steps.horizon)
        return profile


def _divisible(data: Dataset) -> bool:
    keys = data.groups if data.groups is not None else data.times
    if len(data) < 100 or (keys is not None and len(np.unique(keys.reshape(len(data), -1)[:, 0])) < 10):
        return False
    try:
        Dataset(np.arange(len(data)), groups=data.groups, times=data.times).split(0.1)
    except DataError:  # Such as windows whose targets all reach into the last tenth.
        return False
    return True


def _kind(data: Dataset) -> Literal["table", "images", "sequences", "series"]:
    if isinstance(data.schema, TableSchema) and isinstance(data.schema.steps, Windows):
        return "series"
    if data.lengths is not None or (data.x.ndim == 3 and not isinstance(data.schema, ImageSchema)):
        return "sequences"
    return "images" if data.x.ndim > 2 else "table"


def _task(data: Dataset) -> str:
    if isinstance(data.schema, TableSchema) and data.schema.task:
        return data.schema.task
    if data.y is None:
        return "autoencode"
    if data.classes is not None or data.y.dtype.kind not in "iuf":
        return "classify"
    values = np.unique(data.y)
    most = _MOST_NUMBERED_CLASSES if data.y.size == len(data) else 2
    return "classify" if len(values) <= most and not (values % 1).any() else "regress"


def _output(data: Dataset, task: str) -> Output:
    if task == "autoencode":
        return Output(loss="mse")
    if task == "regress":
        return Output(loss="mse", scale_target=True)
    y = np.asarray(data.y)
    several = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf" and not np.allclose(y.sum(axis=1), 1)
    return Output(loss="binary_cross_entropy") if several else Output()
