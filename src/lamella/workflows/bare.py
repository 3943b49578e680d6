"""Files for a network that was trained on bare arrays, or imported, and so has learned no way to read them."""

import math
from typing import Any

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.schema import Schema
from lamella.data.tables.schema import Column, TableSchema
from lamella.errors import DataError
from lamella.network import Network
from lamella.nn.record import InputPort
from lamella.workflows.sources import SourceKind


def assumed_schema(network: Network, port: InputPort, kind: SourceKind) -> Schema | None:
    """The schema that its shape suggests for this kind of source. Named columns are matched by name."""
    shape = tuple(size or 0 for size in port.shape)
    if kind == "pictures" and len(shape) == 3:
        return ImageSchema(height=shape[0], width=shape[1], channels=shape[2])
    if kind == "pictures" and len(shape) == 1 and (side := math.isqrt(shape[0])) ** 2 == shape[0] > 1:
        return ImageSchema(height=side, width=side, channels=1)
    if kind != "table" or port.sequence:
        return None
    names = port.columns or [f"column {index}" for index in range(math.prod(shape))]
    classes = tuple(int(c) if type(c) is int else str(c) for c in network.classes or ()) or None
    autoencodes = any(output.task == "input" for output in network.blueprint.outputs)
    target = Column(
        "(target)" if "target" in names else "target", "category" if classes or autoencodes else "number"
    )
    return TableSchema(
        columns=(*(Column(name, "number") for name in names), target),
        header=bool(port.columns),
        task="autoencode" if autoencodes else None,
        target=target.name,
        classes=None if autoencodes else classes,
    )


def in_dl4j_colours(data: Dataset, kind: SourceKind) -> Dataset:
    """For an imported model whose order of colours is unstated. Arrays are in the order that their owner chose."""
    if kind != "pictures":
        return data.replace(schema=None)
    notice = (
        "Gave the colours as BGR, as DL4J's image loader does. For a model of RGB, add --channel-order rgb."
    )
    return data.replace(x=data.x[..., ::-1], schema=None, notices=(*data.notices, notice))


def on_training_scale(data: Dataset, port: InputPort, kind: SourceKind, found: Any) -> Dataset:
    """Pixels from 0 to 255 for a network that was trained on bare arrays, unless their scale is in doubt."""
    largest = port.magnitudes[1] if port.magnitudes else None
    if kind == "dataset" or (largest and 128 <= largest <= 255):
        return data
    if largest is None and port.encoding:  # It was imported, and its scaling was stated.
        return data
    if largest and largest <= 1 and kind == "arrays":
        notice = "The model was trained on values up to 1, so it is given pixels from 0 to 1."
        return data.replace(x=data.x / np.float32(255), schema=None, notices=(notice,))
    raise DataError(
        f"The model does not say how pixels were scaled for it, so it cannot be given {found}. Train it on a "
        "Dataset of pictures, which keeps their scale, or pass it arrays from Python."
    )
