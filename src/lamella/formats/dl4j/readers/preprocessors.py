"""DL4J's changes of shape between layers. Lamella's layers make most of them by themselves."""

from dataclasses import replace

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow, channels_last, shown
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers.registry import reads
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


@reads("FeedForwardToCnnPreProcessor")
def _unflatten(net: Builder, conf: Conf, flow: Flow) -> Flow:
    if flow.rank == 3:
        return flow
    if flow.rank == 2:
        raise ModelFileError("Lamella cannot run image layers on each step of a sequence.")
    if (shape := stated_image(conf)) is None:
        raise ModelFileError(f"its {conf.kind} states no shape.")
    return net.shaped(flow, shape, last=False)


@reads("RnnToFeedForwardPreProcessor")
def _by_step(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return flow if flow.rank == 1 else replace(net.taking(conf, flow, 2), channels_last=None, flat=True)


@reads("FeedForwardToRnnPreProcessor", "CnnToRnnPreProcessor")
def _as_steps(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Rows that did not come from a sequence become sequences of one step."""
    if flow.rank != 2:
        flow = net.shaped(_checked(conf, flow), (1, flow.value.size), last=False)
    return replace(flow, channels_last=channels_last(conf, 2), flat=False)
