"""The vertices of a ComputationGraph that are not layers."""

from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers.registry import merges, reads
from lamella.formats.dl4j.readers.sequences import channels_first
from lamella.formats.importing.builder import FREE_SIZE
from lamella.nn import layers

ELEMENTWISE: dict[str, type[layers.Layer]] = {
    "Add": layers.Add,
    "Subtract": layers.Subtract,
    "Product": layers.Multiply,
    "Average": layers.Average,
    "Max": layers.Maximum,
}


@merges("MergeVertex")
def _merge(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    if len(flows) == 1:
        return flows[0]
    axis, rank = conf.get("mergeAxis", int, 1), flows[0].rank
    allowed = {None: (1, rank, -1), False: (1,), True: (rank, -1)}[
        flows[0].channels_last if rank > 1 else None
    ]
    if axis not in allowed:
        raise ModelFileError(f"it joins along axis {axis}, and Lamella joins only features or channels.")
    flows = [net.flattened(flow) for flow in flows]
    joined = net.add(layers.Concat(), *flows)
    if all(flow.order is None for flow in flows):
        return joined
    _check_width(net, joined)
    starts = np.cumsum([0, *(flow.width for flow in flows)])
    orders = (np.arange(flow.width) if flow.order is None else flow.order for flow in flows)
    return replace(
        joined, order=np.concatenate([order + start for order, start in zip(orders, starts, strict=False)])
    )


@merges("ElementWiseVertex")
def _elementwise(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    if (operation := conf.get("op", str)) not in ELEMENTWISE:
        raise ModelFileError(f"Lamella has no counterpart of the operation {operation}.")
    return flows[0] if len(flows) == 1 else net.add(ELEMENTWISE[operation](), *map(net.plain, flows))


@merges("L2Vertex")
def _distance(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    return net.add(layers.Distance(), *map(net.plain, flows))


@merges("DuplicateToTimeSeriesVertex")
def _duplicate(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    return net.add(layers.RepeatSteps(), *map(net.plain, map(channels_first, flows)))


@reads("PreprocessorVertex")
def _preprocessed(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return flow


@reads("ScaleVertex", "ShiftVertex")
def _scale(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return net.add_elementwise(
        layers.ScaleShift(conf.get("scaleFactor", float, 1.0), conf.get("shiftFactor", float, 0.0)), flow
    )


@reads("SubsetVertex")
def _subset(net: Builder, conf: Conf, flow: Flow) -> Flow:
    first, last = conf.get("from", int), conf.get("to", int)
    if not 0 <= first <= last < flow.width:
        raise ModelFileError(f"it takes columns {first} to {last} of {flow.width}.")
    _check_width(net, flow)
    columns = np.arange(first, last + 1) if flow.order is None else np.argsort(flow.order)[first : last + 1]
    return net.selected(net.flattened(channels_first(flow)), columns)


def _check_width(net: Builder, flow: Flow) -> None:
    if flow.width > max(net.budget, FREE_SIZE):
        raise ModelFileError(f"it has {flow.width:,} columns, far more than the file's parameters explain.")


@reads("L2NormalizeVertex")
def _unit_length(net: Builder, conf: Conf, flow: Flow) -> Flow:
    every = list(range(1, flow.rank + 1))
    if sorted(conf.get("dimension", list[int], every)) != every:
        raise ModelFileError("Lamella normalises whole examples, not single axes.")
    return net.add_elementwise(layers.UnitLength(conf.get("eps", float, 1e-8) or 1e-8), flow)


@reads("ReshapeVertex")
def _reshape(net: Builder, conf: Conf, flow: Flow) -> Flow:
    _, *shape = conf.get("newShape", list[int])
    if conf.get("reshapeOrder", str, "c") != "c" or not 1 <= len(shape) <= 3:
        raise ModelFileError(
            "Lamella reshapes only in the order 'c', and to at most three axes after the batch."
        )
    if shape.count(-1) == 1 and min(size for size in [*shape, 1] if size != -1) > 0:
        shape[shape.index(-1)] = flow.value.size // -int(np.prod(shape, dtype=object))
    if shape == [flow.value.size]:
        return net.as_rows(flow)
    if len(shape) == 1 or min(shape) < 1:
        raise ModelFileError(
            f"its newShape {shape} does not hold the {flow.value.size:,} values of an example."
        )
    return net.shaped(flow, (*shape[1:], shape[0]), last=False)


@reads("PoolHelperVertex")
def _first_row_and_column_off(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return net.add(layers.Crop2D(((1, 0), (1, 0))), channels_first(net.taking(conf, flow, 3)))


@reads("LastTimeStepVertex", "ReverseTimeSeriesVertex")
def _over_time(net: Builder, conf: Conf, flow: Flow) -> Flow:
    kind = layers.LastStep if conf.kind == "LastTimeStepVertex" else layers.ReverseSteps
    return net.add(kind(), channels_first(net.taking(conf, flow, 2)))
