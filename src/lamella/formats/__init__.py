"""Model files. Each format maps the saved-model record to or from a file, and is imported on first use."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from lamella.errors import FileError, ModelFileError, ShapeError, SpecError, require, unknown
from lamella.files import StrPath, check_writable, expanded
from lamella.formats import native
from lamella.formats.bounds import member_names, read_file
from lamella.nn.record import SavedModel
from lamella.nn.spec import Label

InputShape = int | Sequence[int | None]

_OF_THE_FILE = ("params", "input_shape", "release")
_OTHER_PROGRAMS = (
    ".csv .tsv .txt .xls .xlsx .parquet .json .toml .yaml .yml .npy .npz "
    ".h5 .hdf5 .keras .pb .tflite .pt .pth .safetensors .pkl .pickle .joblib"
)


class LoadOptions(TypedDict, total=False):
    """What an imported model's file may leave unsaid. A model that is saved again needs none of them.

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
    try:
        _writer(_checked_suffix(path))(model, path)
    except UnicodeEncodeError as error:  # Python lets a file name's stray bytes into a string.
        raise ModelFileError(f"Not writing {path}: {error.object[:99]!r} is not valid Unicode.") from error


def check_destination(path: StrPath) -> None:
    """Raise now what `write` would raise about `path`, so that no training is spent first."""
    _checked_suffix(path)
    check_writable(path)


def rescue(model: SavedModel, name: str) -> Path | None:
    """Save a model whose own disk has failed it to the first temporary folder that has room, if any does."""
    import tempfile

    # The last is memory, and so is free when the only disk is full.
    for place in (None, "/var/tmp", "/dev/shm"):
        with suppress(OSError):
            path = Path(tempfile.mkdtemp(prefix="lamella-", dir=place), f"{name}.lamella")
            with suppress(FileError):
                native.write(model, path)
                return path
            path.parent.rmdir()
    return None


def read(path: StrPath, **options: Unpack[LoadOptions]) -> SavedModel:
    """Open a model file, going by its content. The options also serve an imported model that was converted."""
    from lamella.formats.kinds import kind_of

    for name in options.keys() - LoadOptions.__annotations__.keys():
        raise SpecError(unknown("load option", name, [*LoadOptions.__annotations__, "engine", "threads"]))
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    kind = kind_of(path)
    model = native.read(path) if kind == "lamella" else None
    if model and not given:
        return model
    try:
        return _read_with(path, kind, model, dict(given))
    except (ModelFileError, ShapeError, SpecError) as error:
        is_of_options = given and not isinstance(error, ModelFileError)
        raise (type(error) if is_of_options else ModelFileError)(f"Cannot open {path}. {error}") from None


def _writer(suffix: str) -> Callable[[SavedModel, StrPath], None]:
    if suffix == ".onnx":
        from lamella.formats import onnx

        return onnx.write
    if suffix == ".zip":
        from lamella.formats.dl4j import writing

        return writing.write
    return native.write


def _checked_suffix(path: StrPath) -> str:
    """A slip in a name must neither cost the user their data, nor pass a model off as another program's."""
    suffix = Path(path).suffix.lower()
    if suffix in _OTHER_PROGRAMS.split():
        raise FileError(
            f"A model cannot be saved as {path}. End the name in .lamella, .onnx, or .zip for DL4J."
        )
    if suffix not in (".lamella", ".onnx") and _holds_something_else(expanded(path)):
        raise FileError(f"Cannot write {path}: the file that is there is not a model. Choose another name.")
    return suffix


def _holds_something_else(path: Path) -> bool:
    from lamella.formats.dl4j.container import CONFIGURATION

    if not (os.path.isfile(path) and path.stat().st_size):  # noqa: PTH113 (Path.is_file can raise)
        return False
    return {native.MANIFEST, CONFIGURATION}.isdisjoint(member_names(path) or ())


def _read_with(path: StrPath, kind: str, model: SavedModel | None, options: dict[str, Any]) -> SavedModel:
    from lamella.formats.dl4j import normalizers
    from lamella.formats.importing import describing

    params, shape, release, file = (options.pop(name, None) for name in (*_OF_THE_FILE, "normalizer"))
    normalizer = file and normalizers.read_normalizer(read_file(file), str(file))
    description = describing.Description(**options)
    if kind == "dl4j":
        from lamella.formats.dl4j import reading

        return reading.read(path, description, normalizer, params=params, input_shape=shape, release=release)
    if model is not None and any(option is not None for option in (params, shape, release)):
        raise SpecError(f"It is no DL4J file. Leave out {', '.join(_OF_THE_FILE)}.")
    if release is not None:
        raise SpecError("It is no DL4J file. Leave out release.")
    model = model or _reader(kind)(path, params=params, input_shape=shape)
    if not (options or normalizer):
        return model
    return replace(model, blueprint=describing.described(model.blueprint, description, normalizer))


def _reader(kind: str) -> Callable[..., SavedModel]:
    if kind == "onnx":
        require("onnx", "onnx", "Opening an ONNX file")
        from lamella.formats.onnx.reading import read as read_onnx

        return read_onnx
    require("h5py", "keras", "Opening a Keras file")
    from lamella.formats.keras.reading import read as read_keras

    return read_keras
