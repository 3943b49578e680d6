"""`lamella inspect`."""

from pathlib import Path

from lamella.cli.console import show
from lamella.cli.options import Flag, ModelFlags
from lamella.workflows import inspecting


def inspect(model: Path, /, *, json: Flag = False, imported: ModelFlags | None = None) -> None:
    """Show a model's layers, and the data that it expects.

    Parameters
    ----------
    model
        A model file.
    json
        Print it as JSON, with the whole spec.
    """
    show(inspecting.inspect((imported or ModelFlags()).open(model)), json)
