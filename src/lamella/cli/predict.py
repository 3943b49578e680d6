"""`lamella predict`."""

import itertools
import sys
from pathlib import Path

from lamella import workflows
from lamella.cli.console import notify
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag, Word, Words, explained_by, items
from lamella.workflows.columns import write_pieces
from lamella.workflows.outputs import check_answers, check_csv_name


@explained_by(workflows.predict)
def predict(
    model: Path,
    /,
    *data: str,
    keep: Words = (),
    latest: Flag = False,
    long: Flag = False,
    threshold: float | None = None,
    interval: float | None = None,
    name: Word | None = None,
    stream: Flag = False,
    out: Path | None = None,
    flags: UseFlags = UseFlags(),
) -> None:
    """Write a model's answers as CSV.

    Args:
        model: A model file, or a pretrained network such as mobilenet.
        data: Tables, pictures, folders or arrays. Each example gives one row, in order.
        keep: Columns to copy beside the answers, as id,name.
        stream: Keep sequences or a series in a temporary file. Rows and pictures are always answered a batch
            at a time.
        out: A file to write, in place of standard output.
    """
    network = flags.open(model, reads=data, page=out)
    if out:
        check_csv_name(out)
    settings = flags.settings() | {"latest": latest or None, "long": long or None, "stream": stream or None}
    pieces = workflows.predict_pieces(
        network, *data, keep=items(keep), threshold=threshold, interval=interval, name=name, **settings
    )
    first = next(pieces)
    if out:  # Several targets go by their own names, so only the answers tell their header.
        from lamella.data.tables.write import row_lines  # It brings in Arrow.

        check_answers(out, row_lines([first.held]))
    notify(write_pieces(itertools.chain([first], pieces), out or sys.stdout, flags.engine.threads))
