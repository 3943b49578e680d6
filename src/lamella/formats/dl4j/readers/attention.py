"""The attention layers and the attention vertex. None has a bias in its projections, or applies dropout."""

from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j import dialects
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Array, Piece, as_is, vector
from lamella.formats.dl4j.readers.dense import bias_of
from lamella.formats.dl4j.readers.registry import merges, own_activation, reads
from lamella.formats.dl4j.readers.sequences import SEQUENCE, channels_first
from lamella.nn import layers

# A step of a RecurrentAttention has ops of its own, which take as much memory as so many numbers.
_STEP_COST = 4096


def _projections(net: Builder, conf: Conf, widths: list[int]) -> tuple[dict[str, Any], list[Piece]]:
    """The settings and weights that project queries, keys and values of these `widths`; none if it does not."""
    if not conf.get("projectInput", bool, False):
        return {}, []

    def turned(stored: Array) -> Array:
        return stored.T

    heads, units = net.count(conf, "nHeads"), net.count(conf, "nOut")
    size = net.count(conf, "headSize", heads)
    pieces = [
        Piece((heads * size, width), {f"{name}.weight": turned})
        for name, width in zip(("query", "key", "value"), widths, strict=True)
    ]
    output = Piece((heads * size, units), {"output.weight": as_is})
    return {"heads": heads, "head_size": size, "units": units}, [*pieces, output]


def _taken(net: Builder, conf: Conf, flow: Flow, sized: bool = True) -> Flow:
    return channels_first(net.taking(conf, flow, SEQUENCE, sized))


def _attended(net: Builder, conf: Conf, query: Flow, key: Flow, value: Flow) -> Flow:
    settings, pieces = _projections(net, conf, [query.width, key.width, value.width])
    if not pieces:
        return net.add(layers.Attend(scale=query.width**-0.5), query, key, value)
    flows = [query] if query.source == key.source == value.source else [query, value, key]
    return net.add(layers.MultiHeadAttention(bias=False, **settings), *flows, conf=conf, pieces=pieces)


@reads("SelfAttentionLayer")
def _self_attention(net: Builder, conf: Conf, flow: Flow) -> Flow:
    return _attended(net, conf, *[_taken(net, conf, flow)] * 3)


@merges("AttentionVertex")
def _vertex(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    if len(flows) != 3:
        raise ModelFileError(f"it reads queries, keys and values, not {len(flows)} layers.")
    conf = Conf(conf.kind, dialects.modern_layer(conf.fields))
    return _attended(net, conf, *(_taken(net, conf, flow, sized=False) for flow in flows))


@reads("LearnedSelfAttentionLayer")
def _learned(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = _taken(net, conf, flow)
    count, (settings, pieces) = (
        net.count(conf, "nQueries", flow.width),
        _projections(net, conf, [flow.width] * 3),
    )
    queries = Piece((count, flow.width), {"queries": as_is}, "F")
    layer = layers.LearnedAttention(count, project=bool(pieces), **settings)
    return net.add(layer, flow, conf=conf, pieces=[queries, *pieces])


@reads("RecurrentAttentionLayer")
def _recurrent(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, units = _taken(net, conf, flow), net.count(conf, "nOut")
    net.need_steps("it is for one number of steps")
    net.afford((flow.value.shape[0], _STEP_COST))
    settings, projections = _projections(net, conf, [units, flow.width, flow.width])
    pieces = [
        Piece((flow.width, units), {"weight": as_is}),
        Piece((units, units), {"recurrent": as_is}),
        *projections,
        *[vector("bias", units)] * (bias_of(conf) is not False),
    ]
    settings |= {"units": units, "activation": own_activation(conf), "bias": bias_of(conf)}
    return net.add(
        layers.RecurrentAttention(project=bool(projections), **settings), flow, conf=conf, pieces=pieces
    )
