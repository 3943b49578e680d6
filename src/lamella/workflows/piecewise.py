"""A model's answers and scores for files too large for memory, a piece at a time."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TextIO, Unpack

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.streams.ahead import read_ahead
from lamella.data.streams.places import is_url
from lamella.data.streams.survey import Reservoir
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import ColumnKey, Options, Table
from lamella.data.tables.write import write_csv
from lamella.errors import DataError, LamellaError
from lamella.evaluation import Evaluation, RegressionEvaluation, Summary
from lamella.files import StrPath
from lamella.network import Network
from lamella.workflows import scoring
from lamella.workflows.anomalies import is_autoencoder
from lamella.workflows.columns import beside
from lamella.workflows.pieces import (
    PICTURES_AT_ONCE,
    Notices,
    is_large_table,
    picture_pieces,
    streamable,
    table_pieces,
)
from lamella.workflows.predicting import Predictions, predict
from lamella.workflows.ranges import out_of_range
from lamella.workflows.sources import given, only


def is_large(network: Network, sources: Iterable[StrPath]) -> bool:
    """Whether the network can take the sources in pieces, and one is remote, shards or a table past 32 MB."""
    schema, sources = _schema(network), list(sources)
    if any(map(is_url, sources)) or not isinstance(schema, TableSchema):
        return any(map(is_url, sources))
    found = list(map(streamable, sources))
    tables = all(kind in ("table", "shards") for kind, _ in found)
    return tables and any(kind == "shards" or is_large_table(kind, path) for kind, path in found)


def predict_pieces(
    network: Network, *sources: StrPath, keep: Iterable[ColumnKey] = (), **settings: Unpack[Options]
) -> Iterator[Predictions]:
    """As `predict`, in pieces of bounded size. A source may be anything that can be streamed."""
    schema, kept = _streamed_schema(network), (keep,) if isinstance(keep, str) else tuple(keep)
    if isinstance(schema, ImageSchema):
        for source in sources:
            yield from _picture_answers(network, source, kept, settings)
        return
    from lamella.data.streams.tables import open_shards

    options: Any = given(settings, Options.__annotations__)
    opened = [open_shards(_table(source), options, schema, kept) for source in sources]
    read = functools.partial(_read, schema=schema, keep=kept)
    pieces = (opener.pieces(part, read) for parts, opener in opened for part in parts)
    for data, names in read_ahead(itertools.chain.from_iterable(pieces)):
        answers = predict(network, data)
        notices = (*answers.notices, *out_of_range(data, network.blueprint.inputs[0].encoding))
        yield Predictions(columns=beside(answers.columns, names), notices=notices)


def write_pieces(
    pieces: Iterator[Predictions], destination: StrPath | TextIO, notify: Callable[[list[str]], None]
) -> None:
    """Write one CSV. If a piece fails, a path is left as it was, and the error says what an open file has."""
    first, notices = next(pieces, None), Notices()
    if first is None:
        raise DataError("There is nothing to predict: the data has no rows.")

    def rows() -> Iterator[tuple[str, ...]]:
        try:
            for piece in itertools.chain([first], pieces):
                notify(notices.of(piece.notices, len(piece)))
                yield from piece.rows()
        except LamellaError as error:
            outcome = (
                f"The answers are incomplete: only those for the first {notices.rows:,} rows were written."
            )
            if isinstance(destination, str | os.PathLike):
                outcome = f"Nothing was written to {destination}."
            raise type(error)(f"{error} {outcome}") from error

    write_csv(destination, list(first.columns), rows())


def evaluate_pieces(network: Network, source: StrPath, **settings: Unpack[Options]) -> scoring.Scored:
    """As `evaluate`, keeping each example's answer and target but not its inputs.

    The result's `test` is a bounded random sample, which is all that the checks for flattered scores see.
    An autoencoder, or a network that gives numbers for pictures, is scored on that sample too.
    """
    schema = _streamed_schema(network)
    exact = bool(network.classes or isinstance(schema, TableSchema)) and not is_autoencoder(network)
    sample, notices, told, actual, answers = Reservoir(), Notices(), list[str](), [], []
    for piece in read_ahead(
        _scored_pieces(network, schema, source, given(settings, Options.__annotations__))
    ):
        if not is_autoencoder(network):
            scoring.require_targets(piece, source)
        told += notices.of(
            (*piece.notices, *out_of_range(piece, network.blueprint.inputs[0].encoding)), len(piece)
        )
        sample.add(piece)
        if exact:
            actual.append(piece.y)
            answers.append(network.output(piece) if network.classes else network.predict(piece))
    test = sample.rows()
    scored = scoring.evaluate(network, test)
    if len(test) == notices.rows:
        return replace(scored, notices=tuple(told))
    what = "The checks for training data and giveaway columns" if exact else "The scores and the checks"
    told.append(f"{what} see {len(test):,} of the {notices.rows:,} examples, drawn at random.")
    if exact:
        on_scores = scoring.score(network, test).notes
        on_checks = (note for note in scored.evaluation.notes if note not in on_scores)
        whole = _evaluation(network, schema, _emptied(actual), _emptied(answers))
        scored = replace(scored, evaluation=whole.with_notes(*on_checks))
    return replace(scored, notices=tuple(told))


def _scored_pieces(
    network: Network, schema: TableSchema | ImageSchema, source: StrPath, options: Any
) -> Iterator[Dataset]:
    if isinstance(schema, TableSchema):
        return table_pieces(_table(source), schema, options)
    from lamella.data.images.listing import find_image_splits
    from lamella.data.streams.albums import find_albums

    only(options, (), source, "pictures")
    *others, album = find_albums(source, find_image_splits)
    pieces = picture_pieces(album, schema, network.classes or ())
    took = (f"Took the test set of {source}.",) * len(others)
    return (piece.replace(notices=(*took, *piece.notices)) for piece in pieces)


def _evaluation(network: Network, schema: TableSchema | ImageSchema, actual: Any, answers: Any) -> Summary:
    if network.classes:
        port = network.blueprint.meaning(network.blueprint.wiring.outputs[0], answers.shape[-1])
        rule: dict[str, Any] = {"positive": port.positive, "threshold": port.threshold}
        return Evaluation.from_probabilities(actual, answers, network.classes, **rule)
    assert isinstance(schema, TableSchema)
    return RegressionEvaluation.from_values(actual, answers, [str(schema.target)])


def _emptied(arrays: list[Any]) -> Any:
    """The arrays as one, so that they are not held twice."""
    whole, arrays[:] = np.concatenate(arrays), []
    return whole


def _picture_answers(
    network: Network, source: StrPath, keep: tuple[ColumnKey, ...], settings: Options
) -> Iterator[Predictions]:
    from lamella.data.images.listing import find_images
    from lamella.data.streams.albums import find_albums

    (album,) = find_albums(source, lambda place: (find_images([place]),))
    for start in range(0, len(album.listing.paths), PICTURES_AT_ONCE):
        with album.fetched(rows := slice(start, start + PICTURES_AT_ONCE)) as some:
            answers = predict(network, *some.paths, keep=keep, **settings)
        files = {"file": np.array(album.names(rows), object)} if album.files else {}
        yield Predictions(columns=answers.columns | files, notices=(*album.listing.notices, *answers.notices))


def _table(source: StrPath) -> StrPath:
    kind, found = ("shards", source) if is_url(source) else streamable(source)
    if kind not in ("table", "shards"):
        raise DataError(f"The model takes a table, and {source} is none that can be streamed.")
    return found


def _schema(network: Network) -> TableSchema | ImageSchema | None:
    """How the network reads files, if each row or picture is an example by itself."""
    ports = network.blueprint.inputs
    schema = ports[0].schema if len(ports) == 1 and not ports[0].unstated else None
    return None if isinstance(schema, TableSchema) and schema.steps else schema


def _streamed_schema(network: Network) -> TableSchema | ImageSchema:
    if (schema := _schema(network)) is None:
        raise DataError(
            "Only a model that was trained on a table's rows or on pictures can be given a stream."
        )
    return schema


def _read(piece: Table, schema: TableSchema, keep: tuple[ColumnKey, ...]) -> tuple[Any, dict[str, list[str]]]:
    from lamella.data.tables.applying import apply_schema, match_columns
    from lamella.data.tables.cells import texts

    for name, index in ({} if piece.header else match_columns(piece, schema)).items():
        piece.names[index] = name
    names = {piece.names[index]: texts(piece.sample.column(index)) for index in map(piece.index, keep)}
    return apply_schema(piece, schema, False).dataset(False), names
