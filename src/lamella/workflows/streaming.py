"""Training on data that stays in its files."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.streams.shards import find_shards, is_sharded
from lamella.data.streams.stream import DataStream
from lamella.data.streams.survey import joined
from lamella.data.tables.schema import TableSchema, Task
from lamella.data.tables.table import Options
from lamella.defaults.plan import Plan, Spec
from lamella.errors import DataError, SpecError
from lamella.workflows.choices import Choices, Method
from lamella.workflows.dividing import HOLDOUT, chooses
from lamella.workflows.matching import match_schema
from lamella.workflows.opening import split_folders
from lamella.workflows.scoring import require_targets
from lamella.workflows.sources import Source, among, locate, only

_MOST_ROWS_FOR_A_RECIPE = 1_000_000
_OF_ANY_STREAM = (*Choices.__annotations__, "stream", "buffer", "holdout", "test", "task")


def streaming_shards(source: Source, settings: Mapping[str, Any]) -> Any:
    """The settings, with `stream` set where they leave it open and the source can only be shards."""
    left_open = all(settings.get(name) is None for name in ("stream", "sequences", "id", "labels"))
    return {**settings, "stream": True} if left_open and is_sharded(source) else settings


def open_stream(
    source: Source, chosen: dict[str, Any], method: Method
) -> tuple[DataStream, Dataset | None, str]:
    """The stream, the rows to score on if there are any, and the task."""
    kind, found = ("table", source) if is_sharded(source) else locate(source)
    if kind not in ("table", "table folder", "pictures") or not isinstance(found, str | Path):
        raise DataError("Only CSV files, Parquet files and folders of pictures can be streamed.")
    if chooses(method):
        raise SpecError("A stream has no rows to choose a threshold on. Give --threshold as a number.")
    folders = split_folders(found) if isinstance(found, Path) and found.is_dir() else None
    found, test = folders or (found, None)
    test, task = chosen.get("test", test), chosen.get("task", "autoencode" * (method.model == "autoencoder"))
    if test is not None and "holdout" in chosen:
        raise DataError("There is a test set, so no rows need holding out. Leave out --holdout (holdout=).")
    reading = {name: value for name, value in chosen.items() if name not in _OF_ANY_STREAM}
    holdout = chosen.get("holdout", HOLDOUT * (test is None or task == "autoencode"))
    shared: dict[str, Any] = {"holdout": holdout, "seed": method.seed, "buffer": chosen.get("buffer")}
    if kind == "pictures":
        from lamella.data.images.listing import find_images
        from lamella.data.streams.images import stream_images

        only(
            reading | ({"task": task} if task == "regress" else {}), ("size", "channels"), source, "a stream"
        )
        pictures = replace(find_images(found), labels=None) if task == "autoencode" else found
        stream = stream_images(pictures, **reading, **shared)
    else:
        from lamella.data.streams.tables import stream_table

        only(reading, (*Options.__annotations__, "target", "drop", "kinds"), source, "a stream")
        task = task or ("regress" if method.wants_numbers else None)
        stream = stream_table(found, task=cast("Task | None", task), **reading, **shared)
    if task != "autoencode":
        require_targets(stream.sample, source)
        task = "classify" if stream.classes else "regress"
    return stream, stream.held_out if test is None else _read_test(test, stream, task, chosen), task


def _read_test(source: Source, stream: DataStream, task: str, chosen: dict[str, Any]) -> Dataset:
    schema, options, wanted = stream.schema, among(chosen, Options), task != "autoencode"
    if not isinstance(schema, TableSchema) or not (is_sharded(source) or locate(source)[0] == "table folder"):
        return match_schema(schema, stream.classes, source, wanted, options).data
    from lamella.data.tables.applying import apply_schema

    pieces = []
    for shard in find_shards(source):
        with shard.opened(options, schema) as table:
            if next(table.blocks(), None):
                pieces.append(apply_schema(table, schema, wanted).dataset(wanted))
    if not pieces:
        raise DataError(f"{source} has no rows of data.")
    classes = tuple(dict.fromkeys(label for piece in pieces for label in piece.classes or ())) or None
    return joined([replace(piece, classes=classes) for piece in pieces])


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
