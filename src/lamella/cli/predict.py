"""`lamella predict`."""

import sys
from pathlib import Path

from lamella.cli.console import notify
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag, Words, items
from lamella.workflows import piecewise, predicting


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
        A model file.
    data
        Tables, pictures, folders or arrays. Each example gives one row, in order.
    keep
        Columns to copy beside the answers, as id,name.
    latest
        For a series, give only the forecast past its end.
    stream
        Read and answer a piece at a time, as is always done for shards and for tables of more than 32 MB.
    out
        A file to write, in place of standard output.
    """
    network = flags.open(model, reads=data, csv=out)
    kept, settings = items(keep), flags.file.settings()
    if not latest and (stream or piecewise.is_large(network, data)):
        pieces = piecewise.predict_pieces(network, *data, keep=kept, **settings)
        piecewise.write_pieces(pieces, out or sys.stdout, notify)
        return
    answers = predicting.predict(network, *data, keep=kept, latest=latest, **settings)
    notify(answers.notices)
    answers.write_csv(out or sys.stdout)
