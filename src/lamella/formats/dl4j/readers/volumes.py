"""The 3-D layers. A volume's depth takes the place of a clip's time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow, shown
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Piece
from lamella.formats.dl4j.readers import images
from lamella.formats.dl4j.readers.registry import reads
from lamella.formats.dl4j.readers.sequences import channels_first
from lamella.graph.value import Shape
from lamella.nn import layers

VOLUME = 4


def stated_volume(conf: Conf) -> Shape | None:
    """(depth, height, width, channels), if a preprocessor states them."""
    shape = tuple(conf.get(key, int, 0) for key in ("inputDepth", "inputHeight", "inputWidth", "numChannels"))
    return shape if min(shape) > 0 else None


def _slid(
    net: Builder, flow: Flow, reach: int, geometry: dict[str, Any], slide: Callable[[dict[str, Any]], Flow]
) -> Flow:
    """With a stride, DL4J's "same" moves the windows with the depth. Lamella's are where a multiple of it has them."""
    stride, *across = geometry["stride"]
    before = max(reach - stride, 0) // 2
    if geometry["padding"] != "same" or before == (reach - 1) // 2:
        return slide(images.brief(geometry))
    if net.steps_known and before == max(reach - (flow.value.shape[0] - 1) % stride - 1, 0) // 2:
        net.ledger.fixed_steps = True
        return slide(images.brief(geometry))
    return net.add(
        layers.CentredSteps(stride, reach), slide(images.brief(geometry | {"stride": (1, *across)}))
    )


@reads("Convolution3D")
def _convolution(net: Builder, conf: Conf, flow: Flow) -> Flow:
    flow, filters = net.taking(conf, flow, VOLUME, sized=True), net.count(conf, "nOut")
    geometry = images.window(conf, 3)
    size, channels = geometry["kernel"], flow.width
    kernel = Piece(
        (filters, channels, *size),
        {
            "weight": lambda stored: stored.transpose(3, 4, 2, 1, 0).reshape(
                *size[1:], size[0] * channels, filters
            )
        },
    )

    def slide(settings: dict[str, Any]) -> Flow:
        return images.convolved(net, conf, flow, layers.Conv3D(filters, **settings), filters, [kernel])

    return _slid(net, flow, (size[0] - 1) * geometry["dilation"][0] + 1, geometry, slide)


@reads("Subsampling3DLayer")
def _pooling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Its averages always leave the padding out."""
    flow, (kind, geometry) = net.taking(conf, flow, VOLUME), images.pooling_window(conf, 3)
    layer = layers.MaxPool3D if kind == "MAX" else layers.AvgPool3D
    return _slid(net, flow, geometry["size"][0], geometry, lambda settings: net.add(layer(**settings), flow))


@reads("ZeroPadding3DLayer", "Cropping3D")
def _borders(net: Builder, conf: Conf, flow: Flow) -> Flow:
    kind, sides = layers.Crop3D if conf.kind == "Cropping3D" else layers.Pad3D, images.borders(conf)
    amount = tuple(zip(sides[::2], sides[1::2], strict=True))
    return net.add(kind(amount), channels_first(net.taking(conf, flow, VOLUME)))


@reads("Upsampling3D")
def _upsampling(net: Builder, conf: Conf, flow: Flow) -> Flow:
    size = images.brief({"size": conf.sizes("size", 3)})
    return net.add(layers.Upsample3D(**size), net.taking(conf, flow, VOLUME))


def _has_channels_last(conf: Conf) -> bool:
    return not conf.get("isNCDHW", bool, conf.get("ncdhw", bool, True))


@reads("Cnn3DToFeedForwardPreProcessor")
def _flatten(net: Builder, conf: Conf, flow: Flow) -> Flow:
    if flow.rank == 1:
        return flow
    if stated_volume(conf) not in (None, net.taking(conf, flow, VOLUME).value.shape):
        raise ModelFileError(
            f"it expects a volume of shape {stated_volume(conf)}, but is given {shown(flow.value)}."
        )
    last = _has_channels_last(conf) if flow.channels_last is None else flow.channels_last
    return net.as_rows(replace(flow, channels_last=last))


@reads("FeedForwardToCnn3DPreProcessor")
def _unflatten(net: Builder, conf: Conf, flow: Flow) -> Flow:
    if flow.rank == VOLUME:
        return flow
    if (shape := stated_volume(conf)) is None:
        raise ModelFileError(f"its {conf.kind} states no shape.")
    return net.shaped(net.taking(conf, flow, 1), shape, _has_channels_last(conf))
