"""The locally connected layers."""

import math
from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow, shown
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Piece, as_is, vector
from lamella.formats.dl4j.readers import images
from lamella.formats.dl4j.readers.dense import bias_of
from lamella.formats.dl4j.readers.registry import own_activation, reads
from lamella.formats.dl4j.readers.sequences import SEQUENCE, channels_first
from lamella.nn import layers


def _settings(net: Builder, conf: Conf, flow: Flow, axes: int) -> tuple[dict[str, Any], list[Piece]]:
    renamed = {"kernelsize": conf.fields.get("kernel"), "convolutionmode": conf.fields.get("cm")}
    geometry, filters = images.window(Conf(conf.kind, conf.fields | renamed), axes), net.count(conf, "nOut")
    if max(geometry.pop("dilation")) > 1 or geometry["padding"] == "causal":
        raise ModelFileError("Lamella's locally connected layers have no dilation and no causal padding.")
    if (sides := conf.sizes("inputSize", axes)) != flow.value.shape[:axes]:
        raise ModelFileError(f"its inputSize is {sides}, but it is given shape {shown(flow.value)}.")
    shape = (math.prod(conf.sizes("outputSize", axes)), flow.width * math.prod(geometry["kernel"]), filters)
    net.afford(
        (math.prod(sides) // math.prod(geometry["stride"]) + 1, shape[1])
    )  # The layer lists the place of each value in each window.
    pieces = [Piece(shape, {"weight": as_is}), *[vector("bias", filters)] * (bias_of(conf) is not False)]
    settings = {"filters": filters, "activation": own_activation(conf), "bias": bias_of(conf)}
    return settings | images.brief(geometry), pieces


@reads("LocallyConnected1D")
def _along_time(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = channels_first(net.taking(conf, flow, SEQUENCE, sized=True))
    net.need_steps("it is for one number of steps")
    settings, pieces = _settings(net, conf, flow, 1)
    return net.add(layers.LocallyConnected1D(**settings), flow, conf=conf, pieces=pieces)


@reads("LocallyConnected2D")
def _over_pixels(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow = net.taking(conf, flow, images.IMAGE, sized=True)
    settings, pieces = _settings(net, conf, flow, 2)
    layer = layers.LocallyConnected2D(by_columns=_goes_by_columns(net, conf), **settings)
    return net.add(layer, flow, conf=conf, pieces=pieces)


def _goes_by_columns(net: Builder, conf: Conf) -> bool:
    """1.0.0-M1 changed the order of the windows. Before it, only a square output or a single row could run."""
    down, across = conf.sizes("outputSize", 2)
    if not conf.has("format") or down != across or down == 1:
        return conf.has("format")
    if net.from_m1_on is None:
        raise ModelFileError(
            "1.0.0-beta7 and 1.0.0-M1 put its outputs in different orders, and the file does not say which saved "
            "it. Name the release with release= (--release)."
        )
    return net.from_m1_on
