"""Model files. Each format maps the saved-model record to or from a file."""

from pathlib import Path

from lamella.errors import ModelFileError
from lamella.files import StrPath
from lamella.formats import native
from lamella.nn.record import SavedModel


def write(model: SavedModel, path: StrPath) -> None:
    """Save in the format that the suffix names; any suffix that names none means Lamella's own."""
    if Path(path).suffix.lower() in (".onnx", ".zip"):
        raise ModelFileError(f"Cannot write {path}: only Lamella's own format is available. Use .lamella.")
    native.write(model, path)


def read(path: StrPath) -> SavedModel:
    """Open a model file, going by its content."""
    return native.read(path)
