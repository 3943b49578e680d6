"""`lamella explain`."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lamella import workflows
from lamella.cli.console import notify, say
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Count, Flag, Word, Words, explained_by, items
from lamella.workflows.columns import write_pieces
from lamella.workflows.explanations import Explanations, Importance, explain_pieces


@explained_by(workflows.explain)
def explain(
    model: Path,
    /,
    *data: str,
    summary: Flag = False,
    plot: Path | None = None,
    row: Count | None = None,
    output: Word | None = None,
    effort: Count = 1,
    background: str | None = None,
    keep: Words = (),
    latest: Flag = False,
    out: Path | None = None,
    flags: UseFlags = UseFlags(),
) -> None:
    """Say why each example got its answer.

    Args:
        model: A model file.
        data: As for predict. Each example gives one row: the prediction, the base, and each column's share.
        plot: Draw the first example, or the summary, as .png, .svg or .html.
        keep: Columns to copy beside the shares, as id,name.
        latest: For a series, explain only the forecast past its end.
        out: A file to write, in place of standard output.
    """
    network = flags.open(model, reads=[*data, background], csv=out, page=plot)
    settings: dict[str, Any] = {"row": row, "output": output, "effort": effort, "background": background}
    settings |= flags.settings() | {"keep": items(keep), "latest": latest or None}
    pieces: Iterator[Explanations | Importance] = (
        iter([workflows.explain(network, *data, summary=True, **settings)])
        if summary
        else explain_pieces(network, *data, **settings)
    )
    first = next(pieces)
    if plot:
        first.chart().save(plot)
        say(f"Drew {plot}.")
    notify(write_pieces(itertools.chain([first], pieces), out or sys.stdout, flags.engine.threads))
