"""Where a command saves its model, and what it says of the earlier one."""

from pathlib import Path

from lamella.cli.console import notify
from lamella.report.companions import retire_record
from lamella.workflows.destination import Destination


def destination(
    out: Path | None, default: Path, runs: Path | None = None, waits: bool = False
) -> Destination:
    """`out`, or else the default name. An earlier model's record goes where the model does."""

    def replaced(kept: Path | None) -> None:
        retire_record(place.path, kept, runs)
        if kept:
            notify([f"The earlier {place.path} is kept as {kept}."])

    place = Destination(out or default, out is not None, waits, replaced)
    return place
