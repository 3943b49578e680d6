"""A network for pictures as one for clips."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from lamella.nn.layers import Concat, GlobalAvgPool, LayerNorm, Motion, TimeDistributed

if TYPE_CHECKING:
    from lamella.pretrained.backbone import Backbone

MOTION = Motion(20, name="motion", inputs="input")
"""Its few values are made large, to be heard beside the picture's many."""


def on_frames(backbone: "Backbone", tuned: set[str | None]) -> "Backbone":
    """Its features, averaged over the frames, beside their motion, of which those show nothing."""
    inner = [layer.replace(frozen=layer.name not in tuned) for layer in backbone.layers]
    layers = (
        TimeDistributed(inner, name="frames", inputs="input"),
        GlobalAvgPool(name="mean"),
        LayerNorm(name="looks"),
        MOTION,
        GlobalAvgPool(name="moves"),
        Concat(name="features", inputs=("looks", "moves")),
    )
    port = msgspec.structs.replace(
        backbone.port, shape=(None, *backbone.port.shape), sequence=True, schema=None
    )
    params = {f"frames.{name}": array for name, array in backbone.params.items()}
    return replace(backbone, layers=layers, params=params, port=port)
