"""`lamella predict`."""

import sys
from pathlib import Path

from lamella.cli.console import notify
from lamella.cli.options import EngineFlags, FileFlags, Flag, ModelFlags, Words, items
from lamella.workflows import piecewise, predicting
from lamella.workflows.outputs import check_output


def predict(
    model: Path,
    /,
    *data: str,
    keep: Words | None = None,
    latest: Flag = False,
    stream: Flag = False,
    out: Path | None = None,
    file: FileFlags | None = None,
    engine: EngineFlags | None = None,
    imported: ModelFlags | None = None,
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
    if out:
        check_output(out, [model, *data, *(imported.files if imported else ())])
    network, settings = (imported or ModelFlags()).open(model, engine), (file or FileFlags()).settings()
    if not latest and (stream or piecewise.is_large(network, data)):
        pieces = piecewise.predict_pieces(network, *data, keep=items(keep or ()), **settings)
        piecewise.write_pieces(pieces, out or sys.stdout, notify)
        return
    answers = predicting.predict(network, *data, keep=items(keep or ()), latest=latest, **settings)
    notify(answers.notices)
    answers.write_csv(out or sys.stdout)
