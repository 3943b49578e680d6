"""`lamella evaluate`."""

from pathlib import Path

from lamella.cli.console import notify, show
from lamella.cli.options import EngineFlags, FileFlags, Flag, ModelFlags
from lamella.workflows import scoring


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    labels: Path | None = None,
    json: Flag = False,
    file: FileFlags | None = None,
    engine: EngineFlags | None = None,
    imported: ModelFlags | None = None,
) -> None:
    """Score a model on data that has the answers.

    Parameters
    ----------
    model
        A model file.
    data
        As for train. Of data that has a test set, that set is scored.
    labels
        A file with the labels of sequences, arrays or IDX pictures.
    json
        Print the results as JSON.
    """
    network = (imported or ModelFlags()).open(model, engine)
    result = scoring.evaluate(network, data, labels=labels, **(file or FileFlags()).settings())
    notify(result.notices)
    show(result, json)
