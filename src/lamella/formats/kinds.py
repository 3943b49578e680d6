"""Which format a model file has, going by its content."""

import os
from pathlib import Path
from typing import Literal

from lamella.errors import ModelFileError
from lamella.files import StrPath, expanded
from lamella.formats.bounds import MAX_JSON_BYTES, member_names, refuse_pointer, start_of
from lamella.formats.dl4j import container

HDF5 = b"\x89HDF\r\n\x1a\n"
KERAS_CONFIG, KERAS_METADATA = "config.json", "metadata.json"


def kind_of(path: StrPath) -> Literal["lamella", "dl4j", "keras", "onnx"]:
    """Whatever is of no other kind is taken for Lamella's own, whose reader says what is wrong with it."""
    if os.path.isdir(folder := expanded(path)):  # noqa: PTH112 (Path.is_dir can raise)
        if (folder / "saved_model.pb").exists():
            raise ModelFileError(
                f"{path} is a TensorFlow SavedModel. Save it as .keras or .h5, or convert it with tf2onnx."
            )
        if (folder / KERAS_CONFIG).exists() and (folder / KERAS_METADATA).exists():
            return "keras"
    refuse_pointer(start := start_of(path, 256), path)
    if start.startswith(HDF5):
        return "keras"
    # An ONNX file begins with the number of its version, and then a string or its graph.
    if len(start) > 2 and start[0] == 8 and start[1] < 64 and start[2] % 8 in (0, 2):
        return "onnx"
    if container.is_model(path):
        return "dl4j"
    if container.is_json(path):
        return "keras" if b'"class_name"' in start_of(path, MAX_JSON_BYTES) else "lamella"
    if start.startswith(b"PK"):  # One that is cut short has only its first member's name to go by.
        is_keras = KERAS_CONFIG in (member_names(path) or ()) or KERAS_METADATA.encode() in start
        return "keras" if is_keras else "lamella"
    return "onnx" if Path(path).suffix.lower() == ".onnx" else "lamella"
