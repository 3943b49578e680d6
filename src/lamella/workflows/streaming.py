"""Training on data that stays in its files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.streams.places import is_url
from lamella.data.streams.shards import is_sharded
from lamella.data.streams.stream import DataStream
from lamella.data.streams.survey import Rows, joined
from lamella.data.tables.schema import TableSchema, Task
from lamella.data.tables.table import Options
from lamella.engines import team_of
from lamella.errors import DataError, SpecError
from lamella.fitting.plan import Plan, Spec
from lamella.workflows.choices import Choices, Method
from lamella.workflows.dividing import HOLDOUT, chooses, refuse_needless_holdout
from lamella.workflows.matching import match_schema
from lamella.workflows.opening import split_folders
from lamella.workflows.pieces import is_large_table, picture_pieces, streamable, table_pieces
from lamella.workflows.scoring import require_targets
from lamella.workflows.sources import Source, among, given, only, own_settings

_MOST_ROWS_FOR_A_RECIPE = 1_000_000
_OF_ANY_STREAM = (*Choices.__annotations__, "stream", "buffer", "holdout", "test", "task")
_OF_TABLES = (*Options.__annotations__, "target", "drop", "kinds", "group", "time")
_OF_PICTURES = ("size", "channels")


def streaming_shards(source: Source, settings: Mapping[str, Any]) -> Any:
    """The settings, with `stream` set where they leave it open and the source calls for it.

    Shards always do. So do pictures and large tables that several processes can divide among them.
    """
    if any(settings.get(name) is not None for name in ("stream", "sequences", "id", "labels")):
        return settings
    return {**settings, "stream": True} if is_sharded(source) or _divisible(source, settings) else settings


def _divisible(source: Source, settings: Mapping[str, Any]) -> bool:
    if not team_of(settings.get("engine") or "native"):
        return False
    chosen = given(settings, settings)
    kind, found = streamable(source)
    if chosen.keys() - {*_OF_ANY_STREAM, *_OF_TABLES, *_OF_PICTURES}:
        return False
    method = Method.of(among(chosen, Choices))
    if chooses(method) or (method.spec is not None and Plan.of(method.spec).validation):
        return False
    return (kind == "pictures" and chosen.get("task") != "regress") or is_large_table(kind, found)


def open_stream(
    source: Source, chosen: dict[str, Any], method: Method
) -> tuple[DataStream, Dataset | None, str]:
    """The stream, the rows to score on if there are any, and the task. Of several processes, rank 0 scores."""
    (kind, found), team = streamable(source), team_of(method.engine)
    if kind is None:
        raise DataError("Only CSV files, Parquet files and folders of pictures can be streamed.")
    if chooses(method):
        raise SpecError("A stream has no rows to choose a threshold on. Give --threshold as a number.")
    chosen = {**own_settings(found), **chosen}
    task = chosen.get("task", "autoencode" * (method.model == "autoencoder"))
    found, test = _with_test_set(kind, found)
    test = chosen.get("test", test)
    refuse_needless_holdout(chosen, test is not None)
    reading = {name: value for name, value in chosen.items() if name not in _OF_ANY_STREAM}
    holdout = chosen.get("holdout", HOLDOUT * (test is None or task == "autoencode"))
    shared = {"holdout": holdout, "seed": method.seed, "buffer": chosen.get("buffer"), "team": team}
    if kind == "pictures":
        from lamella.data.streams.images import stream_images

        only(reading | ({"task": task} if task == "regress" else {}), _OF_PICTURES, source, "a stream")
        stream = stream_images(found.unlabelled() if task == "autoencode" else found, **reading, **shared)
    else:
        from lamella.data.streams.tables import stream_table

        only(reading, _OF_TABLES, source, "a stream")
        task = task or ("regress" if method.wants_numbers else None)
        stream = stream_table(found, task=cast("Task | None", task), **reading, **shared)
    if task != "autoencode":
        require_targets(stream.sample, source)
        task = "classify" if stream.classes else "regress"
    if test is None or stream.team.rank:
        return stream, stream.held_out, task
    return stream, _read_test(test, stream, task, among(chosen, Options)), task


def _with_test_set(kind: str, found: Any) -> tuple[Any, Any]:
    """What to train on, and the source's own test set if it has one."""
    if kind != "pictures":
        folders = split_folders(found) if isinstance(found, Path) and found.is_dir() else None
        return folders or (found, None)
    from lamella.data.images.listing import find_image_splits
    from lamella.data.streams.albums import find_albums

    train, *test = find_albums(found, find_image_splits)
    return train, test[0] if test else None


def _read_test(source: Source, stream: DataStream, task: str, options: Any) -> Dataset:
    from lamella.data.streams.albums import Album

    schema, classes = stream.schema, stream.classes
    if isinstance(schema, ImageSchema) and (isinstance(source, Album) or is_url(source)):
        album = (
            source
            if isinstance(source, Album)
            else next(filter(None, _with_test_set("pictures", source)[::-1]))
        )
        pieces = list(picture_pieces(album, schema, classes or ()))
    elif isinstance(schema, TableSchema) and streamable(source)[0] == "shards":
        pieces = list(table_pieces(source, schema, options))
    else:
        return match_schema(schema, classes, source, task != "autoencode", options).data
    found = dict.fromkeys([*(classes or ()), *(label for piece in pieces for label in piece.classes or ())])
    return Dataset(*joined([Rows(piece.x, piece.y) for piece in pieces]), tuple(found) or None, schema)


def spec_for(stream: DataStream, task: str, method: Method) -> Spec:
    """The recipe for so many rows, as one network without early stopping; or the spec that was given."""
    rows, first = min(len(stream), _MOST_ROWS_FOR_A_RECIPE), stream.sample[:1]
    x, y = (None if a is None else np.broadcast_to(a, (rows, *a.shape[1:])) for a in (first.x, first.y))
    assert x is not None
    plan = Plan.of(method.spec_for(Dataset(x, y, first.classes, first.schema), task))
    if method.spec is not None and plan != Plan(plan.network):
        raise SpecError(
            "A stream trains one network to its end. Take ensemble, validation and patience out of the spec."
        )
    network = plan.network
    if method.spec is None and method.epochs is None:
        epochs = math.ceil(network.fit.epochs * rows / len(stream))
        network = network.replace(fit=network.fit.replace(epochs=epochs))
    return Plan(network).spec()
