"""`lamella inspect`."""

from pathlib import Path

from lamella import workflows
from lamella.cli.console import show
from lamella.cli.flags.models import ModelFlags
from lamella.cli.flags.values import Flag


def inspect(model: Path, /, *, json: Flag = False, flags: ModelFlags = ModelFlags()) -> None:
    """Show a model's layers, and the data that it expects.

    Args:
        model: A model file.
        json: Print it as JSON, with the whole spec.
    """
    show(workflows.inspect(flags.open(model)), json)
