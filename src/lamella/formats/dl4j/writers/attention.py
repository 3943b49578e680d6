"""Attention, which DL4J has without biases, dropout or a causal mask."""

import math
from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Json, Listing, Signal, java
from lamella.formats.dl4j.writers.registry import same_diff, writes
from lamella.nn import layers


def _projection(out: Listing, heads: int) -> Json:
    query = out.graph.ledger.declarations.get(f"{out.key}.query.weight")
    units = out.graph.values[out.key].width
    size = query.value.width // heads if query else units
    return {"nout": units, "nheads": heads, "headSize": size, "projectInput": query is not None}


def _attended(out: Listing, heads: int, query: Signal, key: Signal, value: Signal) -> Signal:
    settings = _projection(out, heads) | same_diff(out)
    if query == key == value:
        return out.layer(
            java("layer", "SelfAttentionLayer", nin=query.value.width, **settings), query, "sequence"
        )
    widths = {"ninQueries": query.value.width, "ninKeys": key.value.width, "ninValues": value.value.width}
    return out.vertex("AttentionVertex", [query, key, value], **widths, **settings, dataType="FLOAT")


@writes(layers.MultiHeadAttention)
def _multi_head(out: Listing, layer: layers.MultiHeadAttention, *xs: Signal) -> Signal:
    declared = out.graph.ledger.declarations
    if layer.bias or layer.causal:
        raise ModelFileError(
            "DL4J's attention has no biases and no causal mask. Use bias=False and causal=False."
        )
    if len({declared[f"{out.key}.{part}.weight"].value.width for part in ("key", "value")}) > 1:
        raise ModelFileError("DL4J's attention has values of the same size as its keys.")
    if layer.dropout:
        out.notices.add("dropout within attention is left out")
    query, value, key = (xs[min(at, len(xs) - 1)] for at in range(3))
    return _attended(out, layer.heads, query, key, value)


@writes(layers.Attend)
def _unprojected(out: Listing, layer: layers.Attend, query: Signal, key: Signal, value: Signal) -> Signal:
    if layer.heads > 1 or layer.causal or not math.isclose(layer.scale, query.value.width**-0.5):
        raise ModelFileError(
            "without projections DL4J has one head, no causal mask, and only the usual scale."
        )
    return _attended(out, 1, query, key, value)


@writes(layers.LearnedAttention, layers.RecurrentAttention)
def _own_queries(out: Listing, layer: Any, x: Signal) -> Signal:
    settings = {"nin": x.value.width} | _projection(out, layer.heads)
    if isinstance(layer, layers.LearnedAttention):
        body = java(
            "layer", "LearnedSelfAttentionLayer", nqueries=layer.queries, **settings, **same_diff(out)
        )
    else:
        settings |= {"timeSteps": x.value.shape[0]} | same_diff(out, layer)
        body = java("layer", "RecurrentAttentionLayer", **settings)
    return out.layer(body, x, "sequence")
