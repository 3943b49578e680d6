"""Layers that DL4J has as the vertices of a ComputationGraph."""

from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder
from lamella.formats.dl4j.listing import Listing, Signal, form_of
from lamella.formats.dl4j.readers.vertices import ELEMENTWISE
from lamella.formats.dl4j.writers.registry import writes
from lamella.nn import layers


@writes(layers.Concat, *ELEMENTWISE.values())
def merge(out: Listing, layer: layers.Layer, *xs: Signal) -> Signal:
    """Add a vertex that joins several signals."""
    if isinstance(layer, layers.Concat):
        return out.vertex("MergeVertex", list(xs))
    if len({x.value.shape for x in xs}) > 1:
        raise ModelFileError("DL4J multiplies only values of one shape.")
    if isinstance(layer, layers.Subtract) and len(xs) > 2:
        xs = (xs[0], merge(out, layers.Add(), *xs[1:]))
    return out.vertex(
        "ElementWiseVertex", list(xs), op=next(k for k, v in ELEMENTWISE.items() if type(layer) is v)
    )


@writes(layers.ScaleShift)
def _scale(out: Listing, layer: layers.ScaleShift, x: Signal) -> Signal:
    return out.vertex(
        "ShiftVertex", [out.vertex("ScaleVertex", [x], scaleFactor=layer.factor)], shiftFactor=layer.offset
    )


@writes(layers.UnitLength)
def _unit_length(out: Listing, layer: layers.UnitLength, x: Signal) -> Signal:
    return out.vertex("L2NormalizeVertex", [x], dimension=[], eps=layer.eps)


@writes(layers.Distance)
def _distance(out: Listing, layer: layers.Distance, *xs: Signal) -> Signal:
    return out.vertex("L2Vertex", list(xs), "rows", eps=1e-8)


@writes(layers.SelectColumns)
def _subset(out: Listing, layer: layers.SelectColumns, x: Signal) -> Signal:
    first, last = layer.columns[0], layer.columns[-1]
    if layer.columns != tuple(range(first, last + 1)):
        raise ModelFileError("DL4J selects only a run of neighbouring columns.")
    out.selections.add(layer.columns)
    return out.vertex("SubsetVertex", [x], **{"from": first, "to": last})


@writes(layers.Flatten, layers.Reshape)
def _reshape(out: Listing, layer: layers.Layer, x: Signal) -> Signal:
    value = out.graph.values[out.key]
    if len(value.shape) > 1 and (order := Builder(value.size).channels_first_order(value.shape)) is not None:
        _reorder_source(out, order)
    if len(x.value.shape) == 1 and x.form == "rows" and not value.lengths:
        return replace(x, value=value)
    if x.form in ("image", "volume") and len(value.shape) == 1:
        return replace(x, value=value)
    shape = [-1, value.width, *value.shape[:-1]]
    return out.vertex("ReshapeVertex", [x], form_of(value), newShape=shape, reshapeOrder="c")


def _reorder_source(out: Listing, order: np.ndarray) -> None:
    """DL4J reshapes channel by channel, so the Dense layer before must give its values in that order."""
    wiring = out.graph.blueprint.wiring
    (source,) = wiring.sources[out.key]
    readers = sum(source in sources for sources in wiring.sources.values())
    if type(wiring.layers[source]) is not layers.Dense or readers > 1 or out.graph.values[source].lengths:
        raise ModelFileError(
            "DL4J reshapes in another order, which only a Dense layer just before can make up for."
        )
    out.reordered[source] = order
    out.selections.add(tuple(order.tolist()))
