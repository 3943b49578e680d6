"""Stacking along the batch, by which a graph runs several inputs through the same weights.

The parts of a stack become the frames of a clip, and the layers on it are TimeDistributed.
"""

from dataclasses import replace

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers.registry import merges, reads
from lamella.nn import layers


@merges("StackVertex")
def _stack(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    flows = [net.plain(flow) for flow in flows]
    shape, last = flows[0].value.shape, flows[0].channels_last
    if any(flow.clip or flow.rank not in (1, 3) for flow in flows):
        raise ModelFileError("Lamella stacks rows and images, but no sequences, volumes or stacks.")
    if any(flow.value.shape != shape for flow in flows):
        raise ModelFileError("its inputs differ in shape.")
    rows = [flow if flow.rank == 1 else net.add(layers.Flatten(), flow) for flow in flows]
    joined = net.add(layers.Concat(), *rows) if len(rows) > 1 else rows[0]
    stack = net.add(layers.Reshape((len(flows), *shape)), joined)
    return replace(stack.by_frame(), channels_last=last, stacked=True)


@reads("UnstackVertex")
def _unstack(net: Builder, conf: Conf, flow: Flow) -> Flow:
    part, count = conf.get("from", int), conf.get("stackSize", int)
    if not (flow.stacked and flow.clip and 0 <= part < count == flow.clip.shape[0]):
        raise ModelFileError("Lamella unstacks only what a StackVertex has stacked, into the same parts.")
    whole, size = Flow(flow.source, flow.clip), flow.value.size
    # The parts are no steps of an input, so flattening them leaves its length free.
    fixed, rows = net.ledger.fixed_steps, net.add(layers.Flatten(), whole)
    net.ledger.fixed_steps = fixed
    one = net.add(layers.Pad(((-part * size, (part + 1 - count) * size),)), rows)
    one = one if len(flow.value.shape) == 1 else net.add(layers.Reshape(flow.value.shape), one)
    return replace(one, channels_last=flow.channels_last, flat=flow.flat, order=flow.order)
