"""`lamella encode`."""

import sys
from pathlib import Path

from lamella import workflows
from lamella.cli.console import notify, say
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Word, Words, explained_by, items


@explained_by(workflows.encode)
def encode(
    model: Path,
    data: str,
    /,
    *,
    layer: Word | None = None,
    plot: Path | None = None,
    target: Word | None = None,
    labels: Path | None = None,
    keep: Words = (),
    out: Path | None = None,
    flags: UseFlags = UseFlags(),
) -> None:
    """Write one layer's values as CSV, and draw them.

    Args:
        model: A model file, or a pretrained network such as mobilenet.
        data: As for train.
        plot: Draw a scatter plot as .png, .svg or .html.
        labels: A file with the labels of sequences, arrays or IDX pictures.
        keep: Columns to copy beside the values, as id,name.
        out: A file to write, in place of standard output.
    """
    network = flags.open(model, reads=[data, labels], csv=out, page=plot)
    kept, settings = items(keep), flags.settings()
    encoded = workflows.encode(
        network, data, layer=layer, target=target, keep=kept, labels=labels, **settings
    )
    notify(encoded.notices)
    if plot:
        encoded.chart().save(plot)
        say(f"Drew {plot}.")
    encoded.write_csv(out or sys.stdout)
