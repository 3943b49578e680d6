"""Running a saved model on what a request brings."""

import functools
import math
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from lamella.board.folder import version
from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.reading import read_for
from lamella.data.tables.applying import apply_schema
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import name_key
from lamella.data.tables.typed import columnar
from lamella.errors import DataError, LamellaError, LamellaWarning
from lamella.labels import listed
from lamella.model.collecting import collect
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
    schema = _schema(network)
    facts: dict[str, Any] = {"takes": "array", "shapes": {port.name: port.shape for port in ports}}
    if isinstance(schema, ImageSchema):
        facts["takes"] = "picture" if schema.marks is None else "mark"
    elif isinstance(schema, TableSchema):
        facts["takes"] = "table" if schema.steps else "row"
        facts["columns"] = [
            {"name": column.name, "kind": column.kind, "categories": column.categories}
            for column in schema.inputs
        ]
    target = "reconstruction error" if is_autoencoder(network) else getattr(schema, "target", None)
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
    return reply | {"notices": list(dict.fromkeys([*notices, *warned]))}


def _predictions(network: Network, x: Any) -> dict[str, Any]:
    reply = {"predictions": _plain(network.predict(x))}
    if not network.classes or len(network.blueprint.wiring.outputs) > 1:
        return reply
    scores = network.output(x)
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
    data = _from_rows(_schema(network), question.rows)
    return data, data.notices


def _from_rows(schema: object, rows: list[dict[str, Cell]]) -> Dataset:
    if not isinstance(schema, TableSchema) or schema.steps:
        raise DataError("This model does not take single rows. Send x, or a file as the body.")
    if not 0 < len(rows) <= MAX_EXAMPLES:
        raise DataError(f"Send from 1 to {MAX_EXAMPLES:,} rows, not {len(rows):,}.")
    cells = {column.name: np.full(len(rows), None) for column in schema.columns}
    known = {name_key(name): name for name in cells}
    for index, row in enumerate(rows):
        named = {name if name in cells else known.get(name_key(name)): cell for name, cell in row.items()}
        if absent := [column.name for column in schema.inputs if column.name not in named]:
            raise DataError(f"Row {index} lacks {listed(absent)}. Give null where a value is unknown.")
        for column in schema.inputs:
            cells[column.name][index] = named[column.name]
    columns = [_typed(column) for column in cells.values()]
    table = columnar("The request", list(cells), len(rows), lambda i, start, stop: columns[i][start:stop])
    return apply_schema(table, schema, False).dataset(False)


def _typed(cells: Any) -> Any:
    """JSON's numbers stay numbers, so that no decimal mark has to be guessed."""
    numbers = all(cell is None or (type(cell) in (int, float) and abs(cell) < 2**53) for cell in cells)
    return np.array([math.nan if cell is None else cell for cell in cells], float) if numbers else cells


def _from_file(network: Network, body: bytes) -> tuple[Dataset, tuple[str, ...]]:
    if (schema := _schema(network)) is None:
        raise DataError('This model takes arrays. Send {"x": [...]} with the type application/json.')
    with tempfile.TemporaryDirectory() as folder:
        # The readers go by content, but a suffix tells them that a broken picture was meant as one.
        path = Path(folder, "upload.png" if isinstance(schema, ImageSchema) else "upload")
        path.write_bytes(body)
        try:
            data = read_for(schema, path, targets=False)
        except LamellaError as error:
            raise DataError(str(error).replace(str(path), _UPLOAD)) from error
        return data, tuple(notice.replace(str(path), _UPLOAD) for notice in data.notices)


def _schema(network: Network) -> ImageSchema | TableSchema | None:
    ports = network.blueprint.inputs
    return ports[0].schema if len(ports) == 1 else None


def _plain(values: Any) -> Any:
    if isinstance(values, dict):
        return {name: _plain(part) for name, part in values.items()}
    return [_plain(part) for part in values] if isinstance(values, list) else values.tolist()
