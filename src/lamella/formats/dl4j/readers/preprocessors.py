"""DL4J's changes of shape between layers. Lamella's layers make most of them by themselves."""

from dataclasses import replace

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow, channels_last, shown
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers.registry import reads
from lamella.formats.importing.builder import FREE_SIZE
from lamella.graph.value import Shape


def stated_image(conf: Conf) -> Shape | None:
    """(height, width, channels), if a preprocessor states them."""
    shape = tuple(conf.get(key, int, 0) for key in ("inputHeight", "inputWidth", "numChannels"))
    return shape if min(shape) > 0 else None


def _checked(conf: Conf, flow: Flow) -> Flow:
    if flow.rank == 3 and stated_image(conf) not in (None, flow.value.shape):
        raise ModelFileError(
            f"it expects an image of shape {stated_image(conf)}, but is given {shown(flow.value)}."
        )
    return flow


@reads("CnnToFeedForwardPreProcessor")
def _flatten(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return flow if flow.rank == 1 else net.as_rows(_checked(conf, net.taking(conf, flow, 3)))


@reads("TensorFlowCnnToFeedForwardPreProcessor")
def _flatten_channels_last(net: Builder, conf: Conf, flow: Flow) -> Flow:
    if flow.rank == 1:
        return flow
    if flow.channels_last:
        raise ModelFileError(f"its {conf.kind} moves channels that are last already.")
    return net.as_rows(replace(net.taking(Conf("", {}), flow, 3), channels_last=True))


@reads("KerasFlattenRnnPreprocessor")
def _flatten_steps(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return net.as_rows(flow)


@reads("ReshapePreprocessor")
def _reshape(net: Builder, conf: Conf, flow: Flow) -> Flow:
    shape = conf.get("targetShape", tuple[int, ...])[conf.get("hasMiniBatchDimension", bool, False) :]
    return _in_shape(net, net.as_rows(_with_known_axes(net, flow)), shape)


@reads("PermutePreprocessor")
def _permute(net: Builder, conf: Conf, flow: Flow) -> Flow:
    # Once it has run, it saves the batch's axis too.
    axes = [axis - 1 for axis in conf.get("permutationIndices", list[int]) if axis]
    if sorted(axes) != list(range(flow.rank)):
        raise ModelFileError(f"its permutationIndices do not fit shape {shown(flow.value)}.")
    if flow.rank == 1:
        return flow
    if flow.value.size > max(net.budget, FREE_SIZE):
        raise ModelFileError("it reorders far more values than the file's parameters explain.")
    *places, width = flow.value.shape
    shape = (*places, width) if flow.channels_last else (width, *places)
    moved = np.arange(flow.value.size).reshape(shape).transpose(axes)
    rows = net.flattened(net.as_rows(_with_known_axes(net, flow)))
    columns = moved.ravel() if rows.order is None else np.argsort(rows.order)[moved.ravel()]
    return _in_shape(net, net.selected(rows, columns), moved.shape)


def _with_known_axes(net: Builder, flow: Flow) -> Flow:
    """Keras's layers move values by position, so it matters on which axis DL4J has the channels."""
    if flow.flat and flow.rank == 2:
        raise ModelFileError("Lamella cannot reshape each step of a sequence.")
    if flow.rank > 1 and flow.channels_last is None and (net.layouts or not net.placed):
        raise ModelFileError("it rearranges an input whose order of axes no earlier layer shows.")
    return flow


def _in_shape(net: Builder, rows: Flow, shape: Shape) -> Flow:
    """Rows in DL4J's `shape`. Its channels are taken to be where the file's layers look for them."""
    if shape == (rows.value.size,):
        return rows
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise ModelFileError(f"it cannot make shape {shape} of {rows.value.size:,} values.")
    last = net.layouts.get(len(shape), False)
    return net.shaped(rows, shape if last else (*shape[1:], shape[0]), last)


@reads("FeedForwardToCnnPreProcessor", "RnnToCnnPreProcessor")
def _unflatten(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Each step of a sequence becomes an image. An input that is a clip has them already."""
    flow = flow.by_frame() if flow.value.lengths else flow
    if flow.rank == 3:
        return flow if flow.clip is None else _checked(conf, flow)
    if (shape := stated_image(conf)) is None:
        raise ModelFileError(f"its {conf.kind} states no shape.")
    return net.shaped(flow, shape, last=False)


@reads("RnnToFeedForwardPreProcessor")
def _by_step(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return flow if flow.rank == 1 else replace(net.taking(conf, flow, 2), channels_last=None, flat=True)


@reads("FeedForwardToRnnPreProcessor", "CnnToRnnPreProcessor")
def _as_steps(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Rows that did not come from a sequence become sequences of one step."""
    if flow.clip:
        flow = net.as_steps(net.as_rows(_checked(conf, flow)))
    elif flow.rank != 2:
        flow = net.shaped(_checked(conf, flow), (1, flow.value.size), last=False)
    return replace(flow, channels_last=channels_last(conf, 2), flat=False)
