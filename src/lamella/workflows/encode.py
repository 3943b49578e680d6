"""One layer's values for each example, as a table and as a picture."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.cells import GAPS, fold, parse_number
from lamella.data.encoders import base
from lamella.data.options import ColumnKey, Reading
from lamella.data.sources.origin import Data
from lamella.data.targets import MAX_NUMBERED_CLASSES
from lamella.errors import DataError
from lamella.labels import counted
from lamella.model.trunk import BACKBONE
from lamella.network import Network
from lamella.workflows.anomalies import is_autoencoder
from lamella.workflows.backbones import read_any_prose
from lamella.workflows.columns import Columns, as_array, beside
from lamella.workflows.reading import OF_NEW_DATA, only_input, read

if TYPE_CHECKING:
    from lamella.charts import Chart


@dataclass(frozen=True, repr=False, kw_only=True)
class Encoded(Columns):
    """A table of one layer's values: the columns "unit 0", "unit 1" and so on, then the target and kept columns.

    Attributes:
        layer: The layer's name or position.
        values: Its values, (rows, units).
        labels: The targets (rows,), if the data has them.
        legend: Their name.
        notices: Warnings on what the readers left out, filled in or assumed.
    """

    layer: str
    values: NDArray[np.float32]
    labels: NDArray[Any] | None
    legend: str

    def chart(self) -> "Chart":
        """A scatter plot, coloured by the labels, and projected if there are more than two units."""
        from lamella.charts import scatter

        units = list(self.held)[: self.values.shape[1]]
        title = f"Activations of layer {self.layer}"
        return scatter(self.values, self.labels, title=title, columns=units, legend=self.legend)


def encode(
    network: Network,
    source: Data,
    *,
    layer: int | str | None = None,
    target: ColumnKey | None = None,
    keep: str | Iterable[ColumnKey] = (),
    **settings: object,
) -> Encoded:
    """One layer's values for each example, such as embeddings or features, as `lamella encode` gives them.

    Args:
        network: A trained network.
        source: Any source of `workflows.open_data`.
        layer: A name or a position, as `inspect` lists them. By default a pretrained network's features, an
            autoencoder's narrowest layer, or else the one before the output, of an ensemble's first member.
        target: The column that colours the plot. By default the model's target.
        keep: Columns of a table to copy beside the values, as they are spelled.
        settings: The options of `read_table` on how a table is written; and `labels`, `stream` and `threads`,
            as for `workflows.train`.
    """
    (data, names), coloured = _read(network, source, target, Reading.of(settings, OF_NEW_DATA, keep=keep))
    legend, labels = "label", None
    key = _default_layer(network) if layer is None else network.blueprint.wiring.find(layer)
    values = network.activations(data, key).reshape(len(data), -1)
    if coloured:
        legend, cells = next(iter(names.items()))
        labels = _colours(as_array(cells).tolist())
    elif data.y is not None and data.y.ndim == 1:
        legend, labels = (data.schema and data.schema.target) or legend, data.y
        names = {legend: labels, **names}
    units = {f"unit {unit}": column for unit, column in enumerate(values.T)}
    return Encoded(
        held=beside(units, names),
        notices=(*data.notices, f"These are the {counted(len(units), 'value')} of layer {key!r}."),
        layer=key,
        values=values,
        labels=labels,
        legend=legend,
    )


def _read(
    network: Network, source: Data, target: ColumnKey | None, reading: Reading
) -> tuple[base.Encoded, bool]:
    """The examples, and whether the first kept column is the one to colour by, in which missing values do no harm."""
    schema = only_input(network).schema
    if network.blueprint.tokeniser and network.note(BACKBONE) and not network.blueprint.outputs:
        reading = reading if target is None else replace(reading, targets=False, keep=(target, *reading.keep))
        return read_any_prose(network, source, reading), target is not None
    if target is not None:
        return read(network, source, replace(reading, targets=False, keep=(target, *reading.keep))), True
    if schema and schema.target and schema.form == "table":
        with suppress(DataError):  # The table need not have its target. Any other fault is met again below.
            return _read(network, source, schema.target, reading)
    return read(network, source, reading), False


def _default_layer(network: Network) -> str:
    wiring = network.blueprint.wiring
    if (features := (network.note(BACKBONE) or {}).get("features")) in wiring.positions:
        return str(features)
    hidden = [row for row in network.summary().layers if row.key not in (*wiring.inputs, *wiring.outputs)]
    if is_autoencoder(network) and hidden:
        return min(hidden, key=lambda row: math.prod(size or 1 << 30 for size in row.shape)).key
    key = wiring.outputs[0]
    # An ensemble's head has no weights, so walk back to the layer that makes the answers, and one beyond.
    counts = {row.key: row.parameters for row in network.summary().layers}
    while wiring.sources[key] and not counts[key]:
        key = wiring.sources[key][0]
    source = (wiring.sources[key] or (key,))[0]
    # The weights of a text's terms are tens of thousands, and nearly all 0.
    return key if network.blueprint.tokeniser and source in wiring.inputs else source


def _colours(cells: list[str]) -> NDArray[Any]:
    """Numbers if that is what the cells hold, so that they can be drawn as a gradient."""
    values = {cell for cell in set(cells) if fold(cell) not in GAPS}
    for decimal in ".,":
        numbers = {cell: parse_number(cell, decimal) for cell in values}
        if len(numbers) > MAX_NUMBERED_CLASSES and None not in numbers.values():
            return np.array([numbers.get(cell, math.nan) for cell in cells])
    return np.char.strip(cells)
