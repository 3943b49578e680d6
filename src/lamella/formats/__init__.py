"""Model files. Each format maps the saved-model record to or from a file, and is imported on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from lamella.errors import ModelFileError, ShapeError, SpecError, unknown
from lamella.files import StrPath
from lamella.formats import native
from lamella.nn.record import SavedModel
from lamella.nn.spec import Label

InputShape = int | Sequence[int | None]

_OF_THE_FILE = ("params", "input_shape", "release")


class LoadOptions(TypedDict, total=False):
    """What a DL4J model's file may leave unsaid. A model that is saved again needs none of them.

    params: the file of weights beside a JSON configuration.
    normalizer: a file that NormalizerSerializer wrote.
    input_shape: one example's, channels last; for several inputs a dict by name.
    scale: the factor from raw input to what the model was trained on, such as 1/255, or 1.
    classes: names in the order of the outputs; for several outputs a dict by name.
    columns: the features' names in the model's order, and perhaps then the target's.
    release: the DL4J that saved it, asked for only where that matters and the file does not show it.
    channel_order: "bgr", as DL4J's image loader gives, or "rgb". Once it is stated, the model takes RGB.
    """

    params: StrPath | None
    normalizer: StrPath | None
    input_shape: InputShape | Mapping[str, InputShape] | None
    scale: float | None
    classes: Sequence[Label] | Mapping[str, Sequence[Label]] | None
    columns: Sequence[str] | None
    release: str | None
    channel_order: Literal["rgb", "bgr"] | None


def write(model: SavedModel, path: StrPath) -> None:
    """Save in the format that the suffix names: .onnx, .zip for DL4J, and any other for Lamella's own."""
    suffix = Path(path).suffix.lower()
    if suffix == ".onnx":
        from lamella.formats import onnx

        onnx.write(model, path)
    elif suffix == ".zip":
        from lamella.formats.dl4j import writing

        writing.write(model, path)
    else:
        native.write(model, path)


def read(path: StrPath, **options: Unpack[LoadOptions]) -> SavedModel:
    """Open a model file, going by its content. The options also serve a DL4J model that was converted."""
    from lamella.formats.dl4j import container

    for name in options.keys() - LoadOptions.__annotations__.keys():
        raise SpecError(unknown("load option", name, [*LoadOptions.__annotations__, "engine", "threads"]))
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    model = None if container.is_model(path) else native.read(path)
    if model and not given:
        return model
    try:
        return _read_with(path, model, dict(given))
    except (ModelFileError, ShapeError, SpecError) as error:
        raise (type(error) if given else ModelFileError)(f"Cannot open {path}. {error}") from None


def _read_with(path: StrPath, model: SavedModel | None, options: dict[str, Any]) -> SavedModel:
    from lamella.formats.dl4j import container, describing, normalizers, reading

    params, shape, release, file = (options.pop(name, None) for name in (*_OF_THE_FILE, "normalizer"))
    normalizer = file and normalizers.read_normalizer(container.read_file(file), str(file))
    description = describing.Description(**options)
    if model is None:
        return reading.read(path, description, normalizer, params=params, input_shape=shape, release=release)
    if any(option is not None for option in (params, shape, release)):
        raise SpecError(f"It is no DL4J file. Leave out {', '.join(_OF_THE_FILE)}.")
    return replace(model, blueprint=describing.described(model.blueprint, description, normalizer))
