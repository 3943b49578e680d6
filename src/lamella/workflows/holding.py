"""Keeping what only held-out rows show out of the model."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema


def learned_from(train: Dataset, *held_out: Dataset | None) -> list[Any]:
    """The same parts, with a schema that has only the categories and classes that occur in `train`.

    A reader sees the whole file before it is split. After this a category that only held-out rows have is as
    new to the model as it would be in another file. Fills and scales are fitted later, on `train` alone.
    """
    classes = train.classes
    if classes and train.y is not None and train.y.ndim == 1:
        present = set(np.unique(train.y).tolist())
        classes = tuple(label for label in classes if label in present)
    schema = train.schema
    recoded: dict[int, NDArray[np.intp]] = {}
    if isinstance(schema, TableSchema):
        schema, recoded = _narrowed(schema, train)
        if schema.classes and schema.task != "autoencode":
            schema = msgspec.structs.replace(schema, classes=classes)
    parts = (train.replace(classes=classes), *held_out)
    return [None if part is None else part.replace(x=_recode(part, recoded), schema=schema) for part in parts]


def _narrowed(schema: TableSchema, train: Dataset) -> tuple[TableSchema, dict[int, NDArray[np.intp]]]:
    """The schema and, for each feature that loses categories, the old codes of those that stay."""
    kept, recoded = {}, {}
    for position, feature in enumerate(schema.features):
        if feature.categories:
            values = train.x[..., position][unpadded(train)]
            codes = np.unique(values[values >= 0]).astype(np.intp)
            if len(codes) < len(feature.categories):
                kept[feature.name] = tuple(feature.categories[code] for code in codes)
                recoded[position] = codes
    columns = (msgspec.structs.replace(c, categories=kept.get(c.name, c.categories)) for c in schema.columns)
    return msgspec.structs.replace(schema, columns=tuple(columns)), recoded


def _recode(data: Dataset, recoded: dict[int, NDArray[np.intp]]) -> NDArray[Any]:
    x = data.x.copy() if recoded else data.x
    for position, codes in recoded.items():
        old = x[..., position]
        new = np.where(np.isin(old, codes), np.searchsorted(codes, old), -1)
        x[..., position] = np.where(unpadded(data) & ~np.isnan(old), new, old)
    return x


def unpadded(data: Dataset) -> NDArray[np.bool_]:
    """Like `x` without its last axis: where it holds values and not padding."""
    if data.lengths is None:
        return np.ones(data.x.shape[:-1], bool)
    return np.arange(data.x.shape[1]) < data.lengths[:, None]
