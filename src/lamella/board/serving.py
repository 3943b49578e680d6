"""Running a saved model on what a request brings."""

import functools
import io
import threading
import warnings
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from lamella.board.folder import version
from lamella.data.cells import name_key
from lamella.data.dataset import Dataset
from lamella.data.options import Reading
from lamella.data.sources.files import File
from lamella.data.sources.origin import Origin
from lamella.errors import DataError, LamellaWarning
from lamella.labels import listed
from lamella.model.answers import decoded
from lamella.model.collecting import collect
from lamella.model.reading import read_for
from lamella.network import Network, load
from lamella.workflows.anomalies import find_anomalies, is_autoencoder

MAX_EXAMPLES = 10_000

T = TypeVar("T")
Cell = str | float | int | bool | None
_Axis = list[float | bool | T | None]
# Numbers alone, on up to four axes: `predict` would take a string for the path of a file.
_Array = _Axis[_Axis[_Axis[list[float | bool | None]]]]

_UPLOAD = "the upload"
_ONE_AT_A_TIME = threading.Lock()  # Catching warnings changes the state of the whole process.


class Question(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON request: `rows` by column name, or `x` as `Network.predict` takes it."""

    rows: list[dict[str, Cell]] | None = None
    x: _Array | dict[str, _Array] | None = None


def open_model(path: Path) -> Network:
    """The model in a file, which is read again only once it has changed."""
    return _loaded(path, version(path))


@functools.lru_cache(maxsize=4)
def _loaded(path: Path, version: object) -> Network:
    return load(path)


def describe(network: Network) -> dict[str, Any]:
    """What a model takes and gives, as valid JSON."""
    ports = network.blueprint.inputs
    schema = ports[0].schema if len(ports) == 1 else None
    facts: dict[str, Any] = {"takes": "array", "shapes": {port.name: port.shape for port in ports}}
    facts |= (
        {name: value for name, value in schema.describe().items() if name in ("takes", "columns")}
        if schema
        else {}
    )
    target = "reconstruction error" if is_autoencoder(network) else schema and schema.target
    return facts | {"target": target, "classes": network.classes}


def answer(network: Network, body: bytes, is_json: bool) -> dict[str, Any]:
    """The predictions for a JSON question, or for the bytes of a picture or a table."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LamellaWarning)
        x, notices = _from_json(network, body) if is_json else _from_file(network, body)
        if (count := max(map(len, x.values()), default=0) if isinstance(x, dict) else len(x)) > MAX_EXAMPLES:
            raise DataError(
                f"A request may have at most {MAX_EXAMPLES:,} examples, and this one has {count:,}."
            )
        reply = _anomalies(network, x) if is_autoencoder(network) else _predictions(network, x)
    warned = (str(warning.message) for warning in caught if issubclass(warning.category, LamellaWarning))
    return reply | {"notices": list(dict.fromkeys([*map(str, notices), *warned]))}


def _predictions(network: Network, x: Any) -> dict[str, Any]:
    key, *others = network.blueprint.wiring.outputs
    if not network.classes or others:
        return {"predictions": _plain(network.predict(x))}
    scores = network.output(x)
    port = network.blueprint.meaning(key, scores.shape[-1])
    reply = {"predictions": _plain(decoded(port, scores) if scores.ndim == 2 else network.predict(x))}
    scores = np.concatenate([1 - scores, scores], -1) if scores.shape[-1] < len(network.classes) else scores
    return reply | {"classes": network.classes, "probabilities": _plain(scores)}


def _anomalies(network: Network, x: Any) -> dict[str, Any]:
    found = find_anomalies(network, collect(network.blueprint, x).first)
    flags = {} if found.threshold is None else {"anomalies": found.flagged.tolist()}
    return {"predictions": found.error.tolist(), "worst_columns": found.worst_column.tolist(), **flags}


def _from_json(network: Network, body: bytes) -> tuple[Any, tuple[str, ...]]:
    forms = 'Send {"rows": [{"column": value}]} or {"x": [[numbers]]}.'
    try:
        question = msgspec.json.decode(body, type=Question)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"The request cannot be read: {error}. {forms}") from error
    if (question.rows is None) == (question.x is None):
        raise DataError(forms)
    if isinstance(question.x, list) and len(names := list(network.blueprint.wiring.inputs)) > 1:
        raise DataError(f"The model has several inputs, so x must be an object with {listed(names)}.")
    if question.rows is None:
        return question.x, ()
    if (facts := describe(network))["takes"] != "row":
        raise DataError("This model does not take single rows. Send x, or a file as the body.")
    if not 0 < len(question.rows) <= MAX_EXAMPLES:
        raise DataError(f"Send from 1 to {MAX_EXAMPLES:,} rows, not {len(question.rows):,}.")
    _check_keys(question.rows, [column["name"] for column in facts["columns"]])
    return _read(network, Origin("the request", "frame", value=question.rows))


def _check_keys(rows: list[dict[str, Cell]], columns: list[str]) -> None:
    """A key that is left out is more likely a slip in the caller's program than a gap."""
    for number, row in enumerate(rows):
        absent = [name for name in columns if name not in row]
        keys = set(map(name_key, row)) if absent else ()
        if absent := [name for name in absent if name_key(name) not in keys]:
            raise DataError(f"Row {number} lacks {listed(absent)}. Give null where a value is unknown.")


def _from_file(network: Network, body: bytes) -> tuple[Dataset, tuple[str, ...]]:
    if describe(network)["takes"] == "array":
        raise DataError('This model takes arrays. Send {"x": [...]} with the type application/json.')
    upload = File(_UPLOAD, size=len(body), opener=lambda: io.BytesIO(body))
    return _read(network, Origin(_UPLOAD, "file", (upload,)))


def _read(network: Network, origin: Origin) -> tuple[Dataset, tuple[str, ...]]:
    data = read_for(network.blueprint, network.blueprint.inputs[0], origin, Reading(targets=False)).data
    return data, data.notices


def _plain(values: Any) -> Any:
    if isinstance(values, dict):
        return {name: _plain(part) for name, part in values.items()}
    return [_plain(part) for part in values] if isinstance(values, list) else values.tolist()
