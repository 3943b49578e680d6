"""Notices of numbers that lie far from the others, as those in another unit or in a row of totals do."""

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema
from lamella.labels import counted
from lamella.nn.encoding import Encoding

_SPREADS = 10
_MARGIN = 0.1
_WILD = 20
_MOST_NOTICES = 3


def out_of_range(data: Dataset, encoding: Encoding | None) -> list[str]:
    """A notice for each column of a table whose values lie mostly outside those of training."""
    schema = data.schema
    if not (isinstance(schema, TableSchema) and schema.steps is None and encoding and encoding.scaling):
        return []
    columns = [column for column in schema.inputs for _ in column.features]
    numbers = range(len(columns)) if encoding.numbers is None else encoding.numbers
    edges: dict[int, list[float]] = {}
    for number, *ends in encoding.bins:
        edges.setdefault(int(number), []).extend(ends)
    notices = []
    for number, (at, shift, scale) in enumerate(
        zip(numbers, encoding.scaling.shift, encoding.scaling.scale, strict=False)
    ):
        values = data.x[:, at][~np.isnan(data.x[:, at])]
        if columns[at].kind != "number" or not scale or not values.size:
            continue
        ends = edges.get(number) or [shift - _SPREADS / scale, shift + _SPREADS / scale]
        margin = _MARGIN * (max(ends) - min(ends))
        outside = values[(values < min(ends) - margin) | (values > max(ends) + margin)]
        if 2 * outside.size > values.size:
            offset = columns[at].offset
            notices.append(
                f"{columns[at].name!r} lies far from its training values in {counted(outside.size, 'row')}: "
                f"{float(outside[0]) + offset:.6g}, against about {shift + offset:.4g}. Check its unit."
            )
    return notices[:_MOST_NOTICES]


def wild_targets(data: Dataset) -> list[str]:
    """A notice if a few quantities lie so far out that their squared errors outweigh all the rest."""
    y = np.asarray(data.y, float).ravel()
    distance = np.abs(y - (middle := np.median(y)))
    usual = np.quantile(distance, 0.9)
    if not usual or not (count := int((distance > _WILD * usual).sum())):
        return []
    return [
        f"The target lies far out in {counted(count, 'example')}, as far as {y[distance.argmax()]:.6g} where "
        f"{middle:.4g} is typical. Such values sway the model and its scores: remove any totals or slips."
    ]
