"""`lamella convert`."""

from pathlib import Path

from lamella.cli.console import notify, say
from lamella.cli.flags.models import ModelFlags
from lamella.errors import SpecError
from lamella.workflows.outputs import check_output

_FORMATS = {".lamella": "Lamella", ".onnx": "ONNX", ".zip": "DL4J"}


def convert(model: Path, out: Path, /, *, flags: ModelFlags = ModelFlags()) -> None:
    """Save a model in another format, with whatever the flags say about it.

    Parameters
    ----------
    model
        A Lamella, ONNX, Keras or DL4J model.
    out
        The file to write. Its suffix picks the format: .lamella, .onnx, or .zip for DL4J.
    """
    suffix = out.suffix.lower()
    if suffix not in _FORMATS:
        raise SpecError(f"The suffix of {out} names no format. Use .lamella, .onnx, or .zip for DL4J.")
    check_output(out, [model, *flags.files])
    network = flags.open(model)
    network.save(out)
    say(f"Saved as {out}, for {_FORMATS[suffix]}.")
    if suffix != ".zip":
        unstated = {port.unstated for port in network.blueprint.inputs if port.unstated}
        notify(f"It takes arrays as they are. {cause}" for cause in sorted(unstated))
