"""The files of a Keras model: a zip, a folder, one HDF5 file, or JSON with the weights beside it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from lamella.errors import ModelFileError, SpecError
from lamella.files import StrPath, expanded
from lamella.formats import bounds
from lamella.formats.keras import hdf5
from lamella.formats.keras.hdf5 import Group
from lamella.formats.kinds import HDF5, KERAS_CONFIG, KERAS_METADATA

_WEIGHTS = "model.weights.h5"

Version = tuple[int, ...]


@dataclass(frozen=True)
class Stored:
    """`weights` is None for JSON by itself. `training` is what the model was compiled with."""

    model: Any
    training: Any
    version: Version
    weights: Group | None


def opened(path: StrPath, params: StrPath | None) -> Stored:
    """A model's parts. The weights in `params` take the place of its own."""
    weights, training = None, None
    if (folder := expanded(path)).is_dir() or bounds.start_of(path, 2) == b"PK":
        names = (KERAS_CONFIG, KERAS_METADATA, _WEIGHTS)
        text, about, data = (
            [bounds.read_file(folder / name) for name in names] if folder.is_dir() else _unzipped(path, names)
        )
        weights, version = hdf5.read(data), _parsed(about).get("keras_version")
    elif bounds.start_of(path, len(HDF5)) == HDF5:
        weights = hdf5.read(bounds.read_file(path))
        text, version = weights.text("model_config").encode(), weights.text("keras_version")
        if not text:
            raise ModelFileError(
                "It holds no description of a model, at most its weights. Open the JSON from model.to_json(), "
                "and name this file with params= (--params)."
            )
        training = _parsed(weights.text("training_config").encode() or b"{}")
    else:
        text, version = bounds.read_file(path, bounds.MAX_JSON_BYTES), None
    model = _parsed(text)
    if params is not None:
        if not (data := bounds.read_file(params)).startswith(HDF5):
            raise SpecError(f"{params} is not an HDF5 file of weights, as model.save_weights writes one.")
        weights = hdf5.read(data)
    # Only Keras 3 leaves its version out of JSON, and no earlier one that does writes these keys.
    version = (
        version
        or model.get("keras_version")
        or ("3" if re.search(b'"(batch_shape|registered_name)"', text) else "1")
    )
    numbers = tuple(map(int, re.findall(r"\d{1,4}", str(version))[:3]))
    return Stored(model, training or model.get("compile_config"), numbers, weights)


def _unzipped(path: StrPath, names: tuple[str, ...]) -> list[bytes]:
    try:
        with bounds.open_zip(path) as archive:
            return [bounds.read_member(archive, name) for name in names]
    except ValueError as error:
        raise ModelFileError(f"The zip is damaged or cut short: {error}.") from error


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        bounds.check_json_size(text)
        bounds.check_depth(plain := json.loads(text), 2 * bounds.MAX_DEPTH)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"Its JSON is cut short, damaged or past a limit: {error}.") from None
    if not isinstance(plain, dict):
        raise ModelFileError("Its JSON does not describe a model.")
    return plain
