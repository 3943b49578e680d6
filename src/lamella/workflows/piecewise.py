"""A model's answers for files too large for memory, a piece at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO, Unpack

from lamella.data.images.schema import ImageSchema
from lamella.data.streams.shards import find_shards, is_sharded
from lamella.data.streams.stream import read_ahead
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import ColumnKey, Options, Table
from lamella.data.tables.write import write_csv
from lamella.errors import DataError
from lamella.files import StrPath
from lamella.network import Network
from lamella.workflows.columns import beside
from lamella.workflows.predicting import Predictions, predict
from lamella.workflows.sources import given, locate

_LARGE_FILE_BYTES = 1 << 25
_PICTURES_AT_ONCE = 1024


def is_large(network: Network, sources: Iterable[StrPath]) -> bool:
    """Whether the network takes plain tables, and some source is shards or a table of more than 32 MB."""

    if not isinstance(_schema(network), TableSchema):
        return False
    found = [("table folder", source) if is_sharded(source) else locate(source) for source in sources]
    if any(kind not in ("table", "table folder") for kind, _ in found):
        return False
    return any(kind != "table" or Path(path).stat().st_size > _LARGE_FILE_BYTES for kind, path in found)


def predict_pieces(
    network: Network, *sources: StrPath, keep: Iterable[ColumnKey] = (), **settings: Unpack[Options]
) -> Iterator[Predictions]:
    """As `predict`, in pieces of bounded size. A table may be anything that `stream_table` takes."""
    schema, kept = _schema(network), (keep,) if isinstance(keep, str) else tuple(keep)
    if schema is None:
        raise DataError(
            "Only a model that was trained on a table's rows or on pictures can be given a stream."
        )
    if isinstance(schema, ImageSchema):
        from lamella.data.images.listing import find_images

        paths = find_images(sources).paths
        for start in range(0, len(paths), _PICTURES_AT_ONCE):
            yield predict(network, *paths[start : start + _PICTURES_AT_ONCE], keep=kept, **settings)
        return
    from lamella.data.streams.tables import table_pieces

    options: Any = given(settings, Options.__annotations__)
    shards = [shard for source in sources for shard in find_shards(source)]
    pieces = (piece for shard in shards for piece in table_pieces(shard, options, schema, kept))
    for data, names in read_ahead(_read(piece, schema, kept) for piece in pieces):
        answers = predict(network, data)
        yield Predictions(columns=beside(answers.columns, names), notices=answers.notices)


def write_pieces(
    pieces: Iterator[Predictions], destination: StrPath | TextIO, notify: Callable[[list[str]], None]
) -> None:
    """Write one CSV. Of the notices that begin with the same word, the first is passed on."""
    first, told = next(pieces, None), set()
    if first is None:
        raise DataError("There is nothing to predict: the data has no rows.")

    def rows() -> Iterator[tuple[str, ...]]:
        done = 0
        for piece in itertools.chain([first], pieces):
            for notice in piece.notices:
                if (kind := notice.split()[0]) not in told:
                    told.add(kind)
                    notify([f"In rows {done + 1:,} to {done + len(piece):,}, and perhaps later: {notice}"])
            done += len(piece)
            yield from piece.rows()

    write_csv(destination, list(first.columns), rows())


def _schema(network: Network) -> TableSchema | ImageSchema | None:
    """How the network reads files, if each row or picture is an example by itself."""
    ports = network.blueprint.inputs
    schema = ports[0].schema if len(ports) == 1 and not ports[0].unstated else None
    return None if isinstance(schema, TableSchema) and schema.steps else schema


def _read(piece: Table, schema: TableSchema, keep: tuple[ColumnKey, ...]) -> tuple[Any, dict[str, list[str]]]:
    from lamella.data.tables.applying import apply_schema, match_columns
    from lamella.data.tables.cells import texts

    for name, index in ({} if piece.header else match_columns(piece, schema)).items():
        piece.names[index] = name
    names = {piece.names[index]: texts(piece.sample.column(index)) for index in map(piece.index, keep)}
    return apply_schema(piece, schema, False).dataset(False), names
