"""ONNX files, for running a trained model elsewhere. docs/onnx.md describes their inputs and outputs."""

from lamella.errors import require
from lamella.files import StrPath, replacing
from lamella.nn.record import SavedModel


def write(saved_model: SavedModel, path: StrPath) -> None:
    """Write the model's inference, from raw input to answers, as one ONNX file."""
    require("onnx", "onnx", "Writing an ONNX file")
    from lamella.formats.onnx.model import export

    content = export(saved_model).SerializeToString()
    with replacing(path) as file:
        file.write(content)
