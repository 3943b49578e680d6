"""Opening any model as a backbone, with a guess for what its file leaves unsaid about pictures.

A head learns on any scale, and its score is honest, so a wrong guess here can only cost accuracy.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from lamella.errors import ModelFileError, ShapeError, SpecError
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.record import SavedModel
from lamella.pretrained import marked, read

_USUAL_SIZE = 224, 224
_LEAST_FOR_IMAGENET = 96
_IMAGENET = Scaling.of(255 * np.array([0.485, 0.456, 0.406]), 1 / (255 * np.array([0.229, 0.224, 0.225])), 0)


def read_as_backbone(source: Any, size: tuple[int, int] | None) -> tuple[SavedModel, list[str]]:
    """As `read`, or from a Network; with a notice of what had to be assumed."""
    if hasattr(source, "saved"):
        saved = marked(source.saved(), "network")
        for port in saved.blueprint.inputs:
            if port.unstated and len(port.shape) == 3:
                raise SpecError(port.unstated)
        return saved, []
    options: dict[str, Any] = {}
    try:
        saved = read(source)
    except (ModelFileError, ShapeError) as error:
        if "input_shape" not in str(error):
            raise
        options["input_shape"] = (*(size or _USUAL_SIZE), 3)  # The file leaves the pictures' size open.
        saved = read(source, **options)
    port, assumed = saved.blueprint.inputs[0], []
    if not port.unstated or len(port.shape) != 3:
        return saved, []
    with suppress(SpecError):  # Only the order of its colours is unstated.
        saved = read(source, **options, scale=1 / 255)
        options["scale"] = 1 / 255
        assumed.append("pixels from 0 to 1")
    if saved.blueprint.inputs[0].unstated:
        saved = read(source, **options, channel_order="bgr")
        assumed.append("colours as BGR")
    elif (
        str(source).lower().endswith(".onnx")
        and port.shape[2] == 3
        and (port.shape[0] or 0) >= _LEAST_FOR_IMAGENET
    ):
        saved, assumed = (
            _scaled_as_imagenet(saved),
            ["pixels less ImageNet's mean, over its deviation, as in PyTorch"],
        )
    return saved, [
        f"{source} does not say how it takes pictures, so it is given {' and '.join(assumed)}. If it was trained "
        "otherwise, state that to lamella convert, and use what that writes as the backbone."
    ]


def _scaled_as_imagenet(saved: SavedModel) -> SavedModel:
    port, *further = saved.blueprint.inputs
    encoding = msgspec.structs.replace(port.encoding or Encoding(), scaling=_IMAGENET)
    inputs = (msgspec.structs.replace(port, encoding=encoding), *further)
    return replace(saved, blueprint=replace(saved.blueprint, inputs=inputs))
