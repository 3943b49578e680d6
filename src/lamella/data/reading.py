"""Reading any source in the way that a model's training data was read."""

import os
from pathlib import Path
from typing import Any

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.schema import Schema
from lamella.data.tables.schema import Sequences, TableSchema, Windows
from lamella.errors import DataError


def read_for(schema: Schema | None, source: Any, *, targets: bool) -> Dataset:
    """A path, a data frame or a Dataset in the form that `schema` describes.

    `targets` says whether they are wanted; a table's rows that lack one are then left out.
    """
    if isinstance(source, Dataset) and (schema is None or source.schema in (None, schema)):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".npy", ".npz"):
        from lamella.data.arrays import read_arrays

        return read_for(schema, read_arrays(source), targets=targets)
    if isinstance(schema, TableSchema):
        return _table(schema, source, targets)
    if isinstance(schema, ImageSchema) and isinstance(source, Dataset | str | os.PathLike):
        from lamella.data.images.read import conform, read_images

        return conform(source, schema) if isinstance(source, Dataset) else read_images(source, schema=schema)
    if isinstance(source, str | os.PathLike):
        raise DataError(
            f"This network has not learned how to read files. Pass read_table({str(source)!r}), or read_images."
        )
    return Dataset(source)


def _table(schema: TableSchema, source: Any, targets: bool) -> Dataset:
    from lamella.data.sequences import read_sequences
    from lamella.data.series import read_series
    from lamella.data.tables.conform import conform
    from lamella.data.tables.read import read_table

    if isinstance(source, Dataset):
        return conform(source, schema)
    wanted = targets and schema.task != "autoencode"
    if isinstance(schema.steps, Windows):
        return read_series(source, schema=schema, targets=wanted)
    reader = read_sequences if isinstance(schema.steps, Sequences) else read_table
    return reader(source, schema=schema, targets=wanted)
