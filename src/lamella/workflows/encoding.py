"""One layer's values for each example, as a table and as a picture."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from lamella.data.tables.cells import GAPS, fold, parse_number
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import ColumnKey
from lamella.data.tables.targets import MAX_NUMBERED_CLASSES
from lamella.errors import DataError
from lamella.labels import counted
from lamella.network import Network
from lamella.workflows.anomalies import is_autoencoder
from lamella.workflows.columns import Columns, beside
from lamella.workflows.matching import Matched, check_network, match
from lamella.workflows.sources import FileSettings, Source

if TYPE_CHECKING:
    from lamella.charts import Chart


@dataclass(frozen=True, repr=False, kw_only=True)
class Encoded(Columns):
    """The `values` (rows, units) of `layer`, which are the first columns: "unit 0", "unit 1" and so on.

    labels: (rows,) the targets, if the data has them. legend: their name.
    """

    layer: str
    values: NDArray[np.float32]
    labels: NDArray[Any] | None
    legend: str

    def chart(self) -> "Chart":
        """A scatter plot, coloured by the labels, and projected if there are more than two units."""
        from lamella.charts import scatter

        units = list(self.columns)[: self.values.shape[1]]
        title = f"Activations of layer {self.layer}"
        return scatter(self.values, self.labels, title=title, columns=units, legend=self.legend)


def encode(
    network: Network,
    source: Source,
    *,
    layer: int | str | None = None,
    target: ColumnKey | None = None,
    keep: str | Iterable[ColumnKey] = (),
    **settings: Unpack[FileSettings],
) -> Encoded:
    """A layer's activations for each example of any source of `open_data`.

    layer: a name or a position. By default an autoencoder's narrowest, or else the one before the output.
    target: the column that colours the chart, in place of the model's own target.
    keep: columns of a table to copy, as they are spelled.
    """
    check_network(network)
    kept: list[ColumnKey] = [keep] if isinstance(keep, str) else list(keep)
    matched, coloured = _match(network, source, target, kept, settings)
    data, names, legend, labels = matched.data, matched.names, "label", None
    key = _default_layer(network) if layer is None else network.blueprint.wiring.find(layer)
    values = network.activations(data, key).reshape(len(data), -1)
    if coloured:
        legend, cells = next(iter(names.items()))
        labels = _colours(cells)
    elif data.y is not None and data.y.ndim == 1:
        legend, labels = getattr(data.schema, "target", None) or legend, data.y
        names = {legend: labels} | names
    units = {f"unit {unit}": column for unit, column in enumerate(values.T)}
    return Encoded(
        columns=beside(units, names),
        notices=(*data.notices, f"These are the {counted(len(units), 'value')} of layer {key!r}."),
        layer=key,
        values=values,
        labels=labels,
        legend=legend,
    )


def _match(
    network: Network, source: Source, target: ColumnKey | None, kept: list[ColumnKey], settings: FileSettings
) -> tuple[Matched, bool]:
    """The examples, and whether the first kept column is the one to colour by, in which gaps do no harm."""
    if target is not None:
        return match(network, source, False, settings, [target, *kept]), True
    schema = network.blueprint.inputs[0].schema if network.blueprint.inputs else None
    if isinstance(schema, TableSchema) and schema.target and not schema.steps:
        with suppress(DataError):  # The table need not have its target. Any other fault is met again below.
            return match(network, source, False, settings, [schema.target, *kept]), True
    return match(network, source, None, settings, kept), False


def _default_layer(network: Network) -> str:
    wiring = network.blueprint.wiring
    hidden = [row for row in network.summary().layers if row.key not in (*wiring.inputs, *wiring.outputs)]
    if is_autoencoder(network) and hidden:
        return min(hidden, key=lambda row: math.prod(size or 1 << 30 for size in row.shape)).key
    key = wiring.outputs[0]
    # An ensemble's head has no weights, so walk back to the layer that makes the answers, and one beyond.
    counts = {row.key: row.parameters for row in network.summary().layers}
    while wiring.sources[key] and not counts[key]:
        key = wiring.sources[key][0]
    return (wiring.sources[key] or (key,))[0]


def _colours(cells: list[str]) -> NDArray[Any]:
    """Numbers if that is what the cells hold, so that they can be drawn as a gradient."""
    values = {cell for cell in set(cells) if fold(cell) not in GAPS}
    for decimal in ".,":
        numbers = {cell: parse_number(cell, decimal) for cell in values}
        if len(numbers) > MAX_NUMBERED_CLASSES and None not in numbers.values():
            return np.array([numbers.get(cell, math.nan) for cell in cells])
    return np.char.strip(cells)
