"""`lamella drift`."""

from pathlib import Path

from lamella import workflows
from lamella.cli.console import notify, say, show
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag


def drift(
    model: Path,
    data: str,
    /,
    *more: str,
    plot: Path | None = None,
    json: Flag = False,
    flags: UseFlags = UseFlags(),
) -> None:
    """Compare new data with a model's training data.

    Args:
        model: A model file.
        data: As for predict. It needs no answers.
        more: Further files of the same table.
        plot: Draw the changes as .png, .svg or .html.
        json: Print the results as JSON.
    """
    network = flags.open(model, reads=[data, *more], page=plot)
    found = workflows.drift(network, [data, *more], **flags.settings())
    notify(found.notices)
    if plot:
        found.chart().save(plot)
        say(f"Drew {plot}.")
    show(found, json)
