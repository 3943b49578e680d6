"""Opening any data in the form that a model was trained on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import msgspec

from lamella.data.dataset import Dataset
from lamella.data.images.schema import ImageSchema
from lamella.data.reading import read_for
from lamella.data.schema import Schema
from lamella.data.tables.schema import Sequences, TableSchema, Windows
from lamella.data.tables.table import ColumnKey, Options
from lamella.errors import DataError, ModelFileError, SpecError
from lamella.labels import Label
from lamella.network import Network
from lamella.nn.record import InputPort
from lamella.workflows.bare import assumed_schema, in_dl4j_colours, on_training_scale
from lamella.workflows.opening import label_values, open_arrays, split_folders
from lamella.workflows.ranges import out_of_range
from lamella.workflows.sources import (
    CALLED,
    FileSettings,
    PictureList,
    Source,
    given,
    locate,
    name_of,
    only,
)


@dataclass(frozen=True)
class Matched:
    """Examples for a model, and `names`: columns (rows,) that say which is which, such as each picture's file."""

    data: Dataset
    names: dict[str, Any]


def open_for(
    network: Network, source: Source, *, targets: bool | None = None, **settings: Unpack[FileSettings]
) -> Dataset:
    """Any source of `open_data`, read as the network's training data was; of one with a test set, that set.

    targets: True needs them and skips rows without one, False ignores them, None gives them if all are there.
    """
    return match(network, source, targets, settings).data


def match(
    network: Network,
    source: Source,
    targets: bool | None,
    settings: FileSettings,
    keep: Iterable[ColumnKey] = (),
    latest: bool = False,
) -> Matched:
    """As `open_for`, with the columns `keep` as they are spelled, and for a series perhaps only its `latest`."""
    port, (kind, found) = _only_input(network), locate(source)
    if port.unstated and kind != "dataset":
        from lamella.formats.dl4j.describing import scaling_is_unstated

        if scaling_is_unstated(port):
            raise DataError(port.unstated)
    if isinstance(port.schema, TableSchema) and kind != "dataset":
        _check_fit(port, port.schema)
    schema = port.schema or assumed_schema(network, port, kind)
    matched = match_schema(schema, network.classes, source, targets, settings, keep, latest)
    for notice in out_of_range(matched.data, port.encoding) if port.schema and kind != "dataset" else ():
        matched = replace(matched, data=_noted(matched.data, notice))
    if port.unstated and kind != "dataset":
        return replace(matched, data=in_dl4j_colours(matched.data, kind))
    if port.schema is None and isinstance(matched.data.schema, ImageSchema):
        return replace(matched, data=on_training_scale(matched.data, port, kind, found))
    return matched


def match_schema(
    schema: Schema | None,
    classes: tuple[Label, ...] | None,
    source: Source,
    targets: bool | None,
    settings: FileSettings,
    keep: Iterable[ColumnKey] = (),
    latest: bool = False,
) -> Matched:
    """As `match`, for the schema and classes of training data."""
    kind, found = locate(source)
    options = given(settings, FileSettings.__annotations__)
    options |= given({"keep": list(keep), "latest": latest or None}, ["keep", "latest"])
    if kind in ("table", "table folder") and isinstance(schema, TableSchema):
        return _table(schema, source, found, targets, options)
    if kind == "pictures" and isinstance(schema, ImageSchema):
        only(options, (), source, kind)
        return _pictures(schema, classes or (), found, targets)
    if kind in ("table", "table folder", "pictures"):
        wanted = "arrays" if schema is None else "a table" if kind == "pictures" else "pictures"
        raise DataError(f"The model takes {wanted}, and {name_of(source)} is read as {CALLED[kind]}.")
    first, test = open_arrays(source, kind, found, options)
    data = first if test is None else _noted(test, f"Took the test set of {name_of(source)}.")
    if isinstance(schema, TableSchema) and isinstance(data.schema, ImageSchema):
        raise DataError(f"The model takes a table, and {name_of(source)} is read as pictures.")
    if isinstance(schema, TableSchema) and kind != "dataset":
        for column in (column for column in schema.inputs if column.kind != "number" or column.offset):
            raise DataError(
                f"The model takes a table, since an array cannot stand for its column {column.name!r}."
            )
    return Matched(read_for(schema, data, targets=bool(targets)), {})


def check_network(network: object) -> None:
    """Refuse a model's path, or the result of a training, in place of the network."""
    if not isinstance(network, Network):
        raise SpecError(
            f"The first argument is a network, not a {type(network).__name__}. "
            "Give lamella.load(path), or a training result's .network."
        )


def _noted(data: Dataset, notice: str) -> Dataset:
    return data.replace(notices=(*data.notices, notice))


def _only_input(network: Network) -> InputPort:
    check_network(network)
    if not network.blueprint.inputs:
        raise SpecError("The network has seen no data yet. Train it first.")
    if len(network.blueprint.inputs) > 1 or len(network.blueprint.wiring.outputs) > 1:
        raise SpecError("The network has several inputs or outputs, so use its own methods, from Python.")
    return network.blueprint.inputs[0]


def _check_fit(port: InputPort, schema: TableSchema) -> None:
    """A network may have been trained on some of a table's columns, or its file may be damaged."""
    features, names = schema.features, {column.name for column in schema.columns}
    named = {schema.target, schema.group, schema.steps and schema.steps.id} - {None}
    codes = port.encoding.categories if port.encoding else ()
    if (
        not named <= names
        or any(column.name == schema.target and column.kind == "date" for column in schema.columns)
        or len(features) not in (port.shape[-1], math.prod(size or 0 for size in port.shape))
        or not all(at < len(features) and code < len(features[at].categories or ()) for at, code in codes)
    ):
        raise ModelFileError("The model's record of its columns does not fit its input. Give it arrays.")


def _table(
    schema: TableSchema, source: Source, found: Any, targets: bool | None, options: dict[str, Any]
) -> Matched:
    from lamella.data.tables.read import read_table, read_text

    steps = schema.steps
    if isinstance(steps, Windows):
        only(options, (*Options.__annotations__, "latest"), source, "a series")
        return _series(schema, steps, found, targets, options)
    by_rows = steps in (None, Sequences("rows"))
    allowed = [*Options.__annotations__, *["keep"] * by_rows, *["labels"] * (steps is not None)]
    only(options, allowed, source, "sequences" if steps else "table")
    keep, labels = options.pop("keep", ()), options.pop("labels", None)
    if steps is None:
        data = read_table(found, schema=schema, targets=targets, **options)
    else:
        data = _sequences(schema, steps, found, targets, {**options, "labels": label_values(labels)})
    names: dict[str, Any] = dict(read_text(found, keep, schema=schema, **options)) if keep else {}
    if steps and not by_rows:
        names["file" if steps.layout == "files" else str(steps.id)] = data.groups
    return Matched(data, names)


def _sequences(
    schema: TableSchema, steps: Sequences, found: Any, targets: bool | None, options: dict[str, Any]
) -> Dataset:
    from lamella.data.sequences import read_sequences

    if targets and schema.target is None and options["labels"] is None and schema.task != "autoencode":
        raise DataError(
            "The model's labels came from a file of their own. Give these theirs with --labels FILE."
        )
    folders = (
        split_folders(found)
        if steps.layout == "files" and isinstance(found, Path) and found.is_dir()
        else None
    )
    # Without the group column, `groups` names each sequence.
    ungrouped = msgspec.structs.replace(schema, group=None)
    data = read_sequences(folders[1] if folders else found, schema=ungrouped, targets=targets, **options)
    data = data.replace(schema=schema)
    return _noted(data, f"Took the test set of {found}.") if folders else data


def _series(
    schema: TableSchema, steps: Windows, found: Any, targets: bool | None, options: dict[str, Any]
) -> Matched:
    from lamella.data.series import read_series

    data = read_series(found, schema=schema, targets=targets, **options)
    assert data.times is not None
    names = {steps.id: data.groups} if steps.id and data.groups is not None else {}
    time = schema.time.name if schema.time else "row"
    times = data.times.astype(_coarsest_unit(data.times))
    if steps.horizon == 1:
        return Matched(data, names | {time: times[:, 0]})
    return Matched(data, names | {f"first {time}": times[:, 0], f"last {time}": times[:, 1]})


def _coarsest_unit(times: Any) -> Any:
    """Dates that have no time of day are shown without one."""
    days = times.dtype.kind == "M" and (times.astype("datetime64[D]") == times).all()
    return "datetime64[D]" if days else times.dtype


def _pictures(schema: ImageSchema, classes: tuple[Label, ...], path: Any, targets: bool | None) -> Matched:
    from lamella.data.images.listing import find_image_splits, find_images
    from lamella.data.images.read import read_images

    if targets is False or not path.is_dir():
        listing = find_images(path if isinstance(path, PictureList) else [path])
    else:
        first, test = find_image_splits(path)
        listing = first if test is None else replace(test, notices=(f"Took the test set of {path}.",))
    spelled = {label.casefold(): label for label in classes if isinstance(label, str)}
    if listing.labels and len(spelled) == len(classes):
        listing = replace(
            listing, labels=tuple(spelled.get(name.casefold(), name) for name in listing.labels)
        )
    files = [str(file).encode(errors="replace").decode() for file in listing.paths]
    data = read_images(listing, schema=schema)
    return Matched(data, {"file": files})
