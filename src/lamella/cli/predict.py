"""`lamella predict`."""

import sys
from pathlib import Path

from lamella.cli.console import notify
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag, Word, Words, items
from lamella.workflows import predict_pieces
from lamella.workflows.columns import write_pieces
from lamella.workflows.outputs import check_answers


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
    long
        For a series, write a row for each date that is forecast.
    threshold
        Of two classes, the probability from which the positive one is predicted, in place of the model's.
    interval
        For numbers, add the columns lower and upper, which hold this share of the true values, such as 0.9.
    name
        For a submission file: write only the kept columns, and then the prediction under this name.
    stream
        Keep sequences or a series in a temporary file. Rows and pictures are always answered a batch at a time.
    out
        A file to write, in place of standard output.
    """
    network = flags.open(model, reads=data, page=out)
    if out:
        check_answers(out, None if name is None else [*items(keep), name])
    settings = flags.settings() | {"latest": latest or None, "long": long or None, "stream": stream or None}
    pieces = predict_pieces(
        network, *data, keep=items(keep), threshold=threshold, interval=interval, name=name, **settings
    )
    notify(write_pieces(pieces, out or sys.stdout, flags.engine.threads))
