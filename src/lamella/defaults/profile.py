"""What a recipe may know about the data: its size and kinds, a skewed target, and whether text is of use."""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np

from lamella.data.chunks import bands
from lamella.data.dataset import Dataset
from lamella.data.encoders.base import Form
from lamella.data.encoders.tokenisers import Tokens
from lamella.data.keys import few_values
from lamella.data.options import Task
from lamella.data.splits import Splitter
from lamella.data.targets import task_of
from lamella.errors import DataError, SpecError, unknown
from lamella.model.numbers import as_numbers
from lamella.nn.layers import Output

_LEAST_SKEWNESS, _LEAST_SPREAD = 2.0, 0.5
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Profile:
    """shape: one example's. numbers: how many columns are numbers, not categories.

    categories: the most that a column has.
    steps: the length of nearly all sequences at most. A few far longer ones do not count.
    pixels: the values are pixels of a known scale. marks: they show centred strokes, as digits do.
    divisible: there are rows, groups and times enough to hold a tenth out for validation.
    past_target: in a series, the target's own past's place among the numbers. horizon: the steps forecast.
    outputs: how many values an answer has. tokens: how text becomes the last input, if there is text.
    each_step: there is a target for each frame of a clip.
    words_tell: text that stands beside other columns has to do with the target.
    skewed: the targets are amounts, never negative, with a long upper tail.
    """

    kind: Form
    task: str
    rows: int
    shape: tuple[int, ...]
    steps: int
    output: Output
    numbers: int
    categories: int
    pixels: bool
    marks: bool
    divisible: bool
    past_target: int | None
    horizon: int
    outputs: int
    tokens: Tokens | None
    words_tell: bool
    each_step: bool
    skewed: bool

    @property
    def has_columns(self) -> bool:
        """Whether there are other inputs than text."""
        return bool(self.numbers or self.categories)

    @classmethod
    def of(cls, data: Dataset, task: str | None, several_labels: bool = False) -> "Profile":
        """For `task`, or for the one that the targets suggest. `several_labels` is as for `recipe`."""
        if not isinstance(data, Dataset):
            raise DataError(f"A recipe needs a Dataset, not {type(data).__name__}. Pass Dataset(x, y).")
        if not len(data):
            raise DataError("The data has no rows to train on.")
        task, shape, schema, y = (
            task or task_of(data),
            data.shape[1:] or (1,),
            data.schema,
            data.held.get("y"),
        )
        if task not in get_args(Task):
            raise SpecError(unknown("task", task, get_args(Task)))
        if y is None and task != "autoencode":
            raise DataError(f"There are no targets to {task} by. Name a target, or choose autoencode.")
        features, kind = schema.features if schema else (), _kind(data)
        numbers = [feature.name for feature in features if feature.categories is None]
        forecast = schema.target if schema and kind == "series" and task == "regress" else None
        dated = kind == "table" and any(own.name == f"{own.column} (days)" for own in features)
        uneven = data.lengths is not None and len(bands(data)) > 1
        each_step = kind == "clips" and _has_step_targets(data)
        output = Output() if each_step and task == "classify" else _output(data, task, several_labels)
        return cls(
            kind=kind,
            task=task,
            rows=len(data),
            shape=shape,
            steps=int(np.quantile(np.asarray(data.lengths), 0.95)) if uneven else shape[0],
            output=output.replace(backtest=dated),
            numbers=len(numbers) + (0 if schema and schema.tokeniser else shape[-1] - len(features)),
            categories=max((len(feature.categories or ()) for feature in features), default=0),
            pixels=bool(schema and schema.scale is not None),
            marks=bool(schema and schema.picture and schema.describe().get("marks")),
            divisible=_divisible(data),
            past_target=numbers.index(forecast) if forecast in numbers else None,
            horizon=y.shape[1] if forecast and y is not None and y.shape[1:] else 1,
            outputs=_outputs(data, task),
            tokens=schema.tokeniser if schema else None,
            words_tell=bool(features) and _words_tell(data),
            each_step=each_step,
            skewed=kind == "table" and task == "regress" and _is_skewed(data),
        )


def _divisible(data: Dataset) -> bool:
    keys = data.groups if data.groups is not None else data.times
    if len(data) < 30 or (keys is not None and few_values(keys.reshape(len(data), -1)[:, 0], 9) is not None):
        return False
    try:
        if data.times is not None and data.times.ndim > 1:
            Splitter(Dataset(np.arange(len(data)), times=data.times), data.groups).split(0.1, 0)
    except DataError:  # Windows whose targets all reach into the last tenth.
        return False
    return True


def _is_skewed(data: Dataset) -> bool:
    y = as_numbers(np.asarray(data.y))
    if y is None or not y.size or not 0 <= y.min() <= y.max() < math.inf:
        return False
    y = y.reshape(len(y), -1)[:: len(y) // _SAMPLED_ROWS + 1]
    mean, deviation = y.mean(axis=0, dtype=float), y.std(axis=0, dtype=float)
    # Far from 0, as years and temperatures in kelvin are, ratios say no more than differences.
    if (deviation <= _LEAST_SPREAD * mean).any():
        return False
    return bool((np.mean(((y - mean) / deviation) ** 3, axis=0) > _LEAST_SKEWNESS).all())


def _has_step_targets(data: Dataset) -> bool:
    """One-hot rows may be as wide as a clip is long."""
    if (y := data.held.get("y")) is None or y.shape[1:2] != data.shape[1:2]:
        return False
    if data.schema or y.shape[2:] or y.dtype.kind not in "biuf":
        return True
    return not np.allclose(np.asarray(data.y).sum(axis=1), 1)


def _words_tell(data: Dataset) -> bool:
    if data.texts is None:
        return False
    from lamella.data.text.evidence import words_tell  # It would bring Arrow to those who train on arrays.

    return words_tell(data)


def _outputs(data: Dataset, task: str) -> int:
    if (y := data.held.get("y")) is None or y.shape[1:] or task != "classify":
        return 1 if y is None else math.prod(y.shape[1:])
    return len(data.classes or np.unique(np.asarray(data.y)))


def _kind(data: Dataset) -> Form:
    if data.schema and data.schema.form == "series":
        return "series"
    if len(data.shape) == 5:
        return "clips"
    if data.lengths is not None or (len(data.shape) == 3 and not (data.schema and data.schema.picture)):
        return "sequences"
    return "images" if len(data.shape) > 2 else "table"


def _output(data: Dataset, task: str, several_labels: bool) -> Output:
    if task == "autoencode":
        return Output(loss="mse")
    if task == "regress":
        return Output(loss="mse", scale_target=True, keep_sign=True)
    y = data.held["y"]
    several = len(y.shape) == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf"
    said = several_labels or (data.schema and data.schema.several_labels)
    several = several and bool(said or not np.allclose(np.asarray(data.y).sum(axis=1), 1))
    return Output(loss="binary_cross_entropy") if several else Output()
