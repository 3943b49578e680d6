"""`lamella predict`."""

import sys
from pathlib import Path

from lamella.cli.console import notify
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag, Words, items
from lamella.workflows import predict_pieces
from lamella.workflows.columns import write_pieces


def predict(
    model: Path,
    /,
    *data: str,
    keep: Words = (),
    latest: Flag = False,
    stream: Flag = False,
    out: Path | None = None,
    flags: UseFlags = UseFlags(),
) -> None:
    """Write a model's answers as CSV.

    Parameters
    ----------
    model
        A model file, or a pretrained network such as mobilenet.
    data
        Tables, pictures, folders or arrays. Each example gives one row, in order.
    keep
        Columns to copy beside the answers, as id,name.
    latest
        For a series, give only the forecast past its end.
    stream
        Keep sequences or a series in a temporary file. Rows and pictures are always answered a batch at a time.
    out
        A file to write, in place of standard output.
    """
    network = flags.open(model, reads=data, csv=out)
    settings = flags.settings() | {"latest": latest or None, "stream": stream or None}
    pieces = predict_pieces(network, *data, keep=items(keep), **settings)
    notify(write_pieces(pieces, out or sys.stdout, flags.engine.threads))
