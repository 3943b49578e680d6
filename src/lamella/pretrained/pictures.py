"""A picture network from timm's files: its layers, the form of its input, and its classes."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from lamella.data.encoders.image import MAX_SIDE, ImageEncoder
from lamella.errors import ModelFileError
from lamella.model.trunk import BACKBONE
from lamella.nn.encoding import Encoding, Scaling
from lamella.nn.layers import Output
from lamella.nn.record import Blueprint, InputPort, Notes, OutputPort, SavedModel
from lamella.nn.spec import Label, NetworkSpec
from lamella.pretrained import convolutional
from lamella.pretrained.repository import CONFIG, Repository
from lamella.pretrained.weights import Stack, read_weights

# Their relatives, such as resnet50d or tf_efficientnet_b0, pad or pool in other ways, which weights do not show.
_FAMILIES: dict[str, Callable[[Stack], None]] = {
    r"resnet(18|34|50|101|152)": convolutional.resnet,
    r"mobilenetv3_large_(075|100)": convolutional.mobilenet_large,
    r"mobilenetv3_small_(050|075|100)": convolutional.mobilenet_small,
    r"efficientnet_b[0-4]": convolutional.efficientnet,
}

_Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIDE)]
_Positive = Annotated[float, msgspec.Meta(ge=1e-6)]


class _Input(msgspec.Struct):
    """How the training pictures were prepared."""

    input_size: tuple[Literal[3], _Side, _Side]
    mean: tuple[float, float, float]
    std: tuple[_Positive, _Positive, _Positive]
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    crop_pct: Annotated[float, msgspec.Meta(ge=0.1, le=1)] = 0.875
    crop_mode: Literal["center"] = "center"
    tag: str = ""


class _Config(msgspec.Struct):
    architecture: str
    pretrained_cfg: _Input
    global_pool: Literal["avg"] = "avg"
    label_names: list[str] | None = None
    model_args: dict[str, Any] = {}


def picture_network(repository: Repository) -> SavedModel:
    """It takes pixels from 0 to 255, and gives its classes' probabilities; without a classifier, its features."""
    config = repository.settings(CONFIG, _Config)
    family = next((own for name, own in _FAMILIES.items() if re.fullmatch(name, config.architecture)), None)
    if family is None:
        raise ModelFileError(
            f"Its architecture is {config.architecture}. Of timm's, Lamella has resnet18 to resnet152, "
            "mobilenetv3_small, mobilenetv3_large and efficientnet_b0 to b4. Export any other to ONNX, and "
            "give that file."
        )
    for name in config.model_args.keys() - {"num_classes"}:
        raise ModelFileError(f"Its {CONFIG} changes the architecture's {name}, which Lamella cannot follow.")
    stack = Stack(read_weights(repository))
    family(stack)
    outputs, note = [], Notes({"features": stack.last})
    for module in filter(stack.has, ("fc", "classifier")):
        params = stack.linear(module)
        name = stack.add(module, Output(count := len(params["bias"])), params)
        outputs.append(OutputPort(name=name, task="classes", classes=_classes(config, count), flat=True))
    stack.check_all_used()
    blueprint = Blueprint(NetworkSpec(stack.layers), (_port(config.pretrained_cfg),), tuple(outputs))
    return SavedModel(blueprint, stack.params, notes={BACKBONE: note})


def _port(form: _Input) -> InputPort:
    _, height, width = form.input_size
    schema = ImageEncoder(
        height=height, width=width, channels=3, crop=form.crop_pct, bicubic=form.interpolation == "bicubic"
    )
    scaling = Scaling.of(255 * np.array(form.mean), 1 / (255 * np.array(form.std)), 0)
    # The magnitudes are a photograph's, so that pixels which were scaled already are warned of.
    return InputPort(
        name="input",
        shape=schema.shape,
        schema=schema,
        encoding=Encoding(scaling=scaling),
        magnitudes=(128, 255),
    )


def _classes(config: _Config, count: int) -> tuple[Label, ...]:
    if config.label_names:
        return tuple(config.label_names)
    if count == 1000 and "in1k" in config.pretrained_cfg.tag:
        lines = Path(__file__).with_name("imagenet.txt").read_text("utf-8").splitlines()
        return tuple(line for line in lines if not line.startswith("#"))
    return tuple(range(count))
