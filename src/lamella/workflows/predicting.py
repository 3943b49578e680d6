"""A model's answers for new files."""

import math
from collections.abc import Iterable
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import Windows
from lamella.data.tables.table import ColumnKey, Options
from lamella.errors import DataError, SpecError
from lamella.network import Network
from lamella.workflows.anomalies import find_anomalies, is_autoencoder
from lamella.workflows.columns import Columns, beside
from lamella.workflows.matching import match
from lamella.workflows.sources import FileSettings, PictureList, Source, locate, name_of


class Predictions(Columns):
    """One row for each example, in order: the answers, then kept columns, files, ids or times.

    The answers are "prediction" and "p(CLASS)" for each class; for a horizon past 1, "prediction",
    "prediction +2" and so on; for an autoencoder, "reconstruction_error", "anomaly" and "worst_column".
    """


def predict(
    network: Network,
    *sources: Source,
    keep: str | Iterable[ColumnKey] = (),
    latest: bool = False,
    **settings: Unpack[Options],
) -> Predictions:
    """Answer for every example of every source, each read as the network's training data was.

    keep: columns of a table to copy, as they are spelled.
    latest: for a series, only the forecast past its end, and not one from every window.
    """
    if not sources:
        raise DataError("There is nothing to predict. Give a table, a picture or a folder after the model.")
    if len(sources) > 1 and all(locate(source)[0] == "pictures" for source in sources):
        sources = (PictureList(sources),)
    kept = [keep] if isinstance(keep, str) else list(keep)
    parts: list[dict[str, NDArray[Any]]] = []
    notices: list[str] = []
    for source in sources:
        matched = match(network, source, False, cast(FileSettings, settings), kept, latest)
        parts.append(beside(_answers(network, matched.data), matched.names))
        named = len(sources) > 1 and "file" not in matched.names
        notices += [f"{name_of(source)}: " * named + notice for notice in matched.data.notices]
    if len({len(part) for part in parts}) > 1:
        raise DataError(
            "These sources are of different kinds, so their rows differ. Give one kind at a time."
        )
    joined = map(np.concatenate, zip(*(part.values() for part in parts), strict=True))
    columns = dict(zip(parts[0], joined, strict=True))
    return Predictions(columns=columns, notices=(*notices, *_explained(network, columns, latest)))


def _answers(network: Network, data: Dataset) -> dict[str, NDArray[Any]]:
    if is_autoencoder(network):
        found = find_anomalies(network, data)
        flags = {} if found.threshold is None else {"anomaly": found.flagged}
        error = np.minimum(found.error, np.finfo(np.float32).max).astype(np.float32)
        return {"reconstruction_error": error, **flags, "worst_column": found.worst_column}
    answers = network.predict(data)
    if isinstance(answers, list) or answers.ndim > 2:
        raise SpecError(
            "The network answers for each step or pixel, which is no table. Use its predict method."
        )
    if answers.dtype.kind == "f" and network.classes is None:
        values = _rounded(network, answers.reshape(len(data), -1))
        ahead = "+" * isinstance(getattr(data.schema, "steps", None), Windows)
        names = ["prediction", *(f"prediction {ahead}{n}" for n in range(2, values.shape[1] + 1))]
        return dict(zip(names, values.T, strict=True))
    scores = network.output(data)
    if scores.ndim > 2:
        raise SpecError(
            "The network answers for each step or pixel, which is no table. Use its predict method."
        )
    scores = np.hstack([1 - scores, scores]) if scores.shape[1] == 1 and answers.ndim == 1 else scores
    classes = network.classes or tuple(range(scores.shape[1]))
    if answers.ndim == 2:
        answers = np.array(["; ".join(str(classes[i]) for i in np.flatnonzero(row)) for row in answers])
    return {"prediction": answers} | {f"p({label})": p for label, p in zip(classes, scores.T, strict=True)}


def _rounded(network: Network, values: NDArray[Any]) -> NDArray[Any]:
    """Without the digits that the network cannot know: those past a millionth of the targets' spread."""
    scaling = next((port.scaling for port in network.blueprint.outputs), None)
    if scaling is None or not all(scaling.scale):
        return values
    return values.round(6 + math.ceil(math.log10(max(scaling.scale))))


def _explained(network: Network, columns: dict[str, NDArray[Any]], latest: bool) -> list[str]:
    if isinstance(getattr(network.blueprint.inputs[0].schema, "steps", None), Windows) and not latest:
        return ["The last row of a series is the forecast past its end. For that alone, use --latest."]
    if not is_autoencoder(network):
        return []
    if "anomaly" not in columns:
        return ["Nothing is flagged, since the model has no threshold from held-out data."]
    return [f"Flagged {columns['anomaly'].sum():,} of {len(columns['anomaly']):,} as anomalies."]
