"""Reading any data for a model's input, as its training data was read. Every interface comes through here."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from lamella.data import reading as readers
from lamella.data.chunks import chunks, steps_in
from lamella.data.dataset import Dataset, changed, last_of_each_series, noted
from lamella.data.encoders import Schema
from lamella.data.encoders.base import Bare, Encoded
from lamella.data.notices import Notices
from lamella.data.options import ColumnKey, Reading
from lamella.data.sources.origin import Data, Origin, locate
from lamella.errors import DataError, ModelFileError, warn
from lamella.model.ranges import RangeCheck
from lamella.nn.record import Blueprint, InputPort


def read_for(blueprint: Blueprint, port: InputPort, origin: Origin, reading: Reading) -> Encoded:
    """All the examples, with every notice among theirs."""
    bare = _bare(blueprint, port)
    schema, said = _schema(port, bare, origin), tuple[str, ...]()
    if reading.targets and port.schema is None:
        schema, said = named_schema(blueprint, port, origin, reading)
    data, names = readers.read_as(schema, origin, reading, bare.classes or ())
    data, check = _as_trained(noted(data, *said), port, origin), RangeCheck(port)
    if not data.vetted:
        check.add(data)
    return Encoded(changed(noted(data, *check.notices()), vetted=True), names)


def named_schema(
    blueprint: Blueprint, port: InputPort, origin: Origin, reading: Reading, target: ColumnKey | None = None
) -> tuple[Schema | None, tuple[str, ...]]:
    """The schema for data with targets, under the names that a table gives its columns; and notices."""
    bare = _bare(blueprint, port)
    schema, kind = _schema(port, bare, origin), readers.kind_of(origin)
    if schema is None or schema.form != "table" or kind is not type(schema):
        return schema, ()
    from lamella.data.tables.naming import named  # It would slow `import lamella`.

    return named(schema, origin, reading, target, learns_labels=not (blueprint.outputs or bare.classes))


def encode_for(
    blueprint: Blueprint,
    port: InputPort,
    origin: Origin,
    reading: Reading,
    notices: Notices,
    answered: bool = True,
) -> Iterator[Encoded]:
    """The examples without their targets, a batch at a time. The `notices` are whole once the last has been taken.

    answered: the model's answers are what the caller is after, so data that they would be wrong for is refused.
    """
    schema, check, later = _schema(port, _bare(blueprint, port), origin), RangeCheck(port), Notices()
    passed = 0
    for data, names in readers.encode(schema, origin, reading, notices):
        data = _as_trained(data, port, origin)
        if answered:
            data = _with_floor_checked(blueprint, port, data)
        if not data.vetted:
            if reading.example is None:
                check.add(data)
            elif 0 <= reading.example - passed < len(data):
                check.add(data[reading.example - passed])
        passed += len(data)
        later.extend(data.notices)
        yield Encoded(changed(data, vetted=True), names)
    notices.extend([*later.worded(), *check.notices()])


def read_and_warn(blueprint: Blueprint, port: InputPort | None, source: Data, targets: bool) -> Dataset:
    """For a network's own methods, which have no result to hold notices, and so give them as warnings.

    Missing values get no notice where the training data had them too, since the model has learned what they mean.
    """
    origin = locate(source) if targets else readers.located(source, port.schema if port else None)
    if port is None:
        if origin.form != "arrays":
            example = f"read_table({origin.name!r})" if origin.files else "read_table(...)"
            raise DataError(
                f"This network has not learned how to read files. Pass {example}, or read_images."
            )
        return readers.read_as(None, origin, Reading()).data
    wanted = targets and not (port.schema and port.schema.task == "autoencode")
    data = read_for(blueprint, port, origin, Reading(targets=wanted)).data
    data = _with_floor_checked(blueprint, port, data)
    for notice in data.notices:
        known = isinstance(source, Dataset) and notice in source.notices
        if not known and (getattr(notice, "code", "") != "gaps" or _has_new_gaps(data, port)):
            warn(notice)
    return data


def _with_floor_checked(blueprint: Blueprint, port: InputPort, data: Dataset) -> Dataset:
    """A model with a floor forecasts 0 for a series that has gone below it. A refund or two are no sign of that."""
    has_floor = any(output.floor is not None for output in blueprint.outputs)
    if not (has_floor and port.schema and port.schema.form == "series") or "y" in data.held:
        return data
    from lamella.model.intervals import past_of

    def fallen(some: Dataset, most: int) -> str | None:
        latest = past_of(port, np.asarray(some.x)[:, -3:])
        for at in np.flatnonzero((latest < 0).sum(axis=1) >= most)[:1]:
            which = "" if some.groups is None else f" in {str(some.groups[at])!r}"
            return (
                f"{port.schema and port.schema.target!r} falls to {np.nanmin(latest[at]):.6g}{which}, but the model "
                "was trained on no negative value, and never forecasts one."
            )
        return None

    if cause := fallen(last_of_each_series(data), 3):
        raise DataError(f"{cause} Train a new model on these rows.")
    return noted(data, *islice(filter(None, (fallen(some, 2) for _, some in chunks(data))), 1))


def _has_new_gaps(data: Dataset, port: InputPort) -> bool:
    flagged = list(port.encoding.flagged) if port.encoding else []
    return any(np.delete(np.isnan(x).any(axis=0), flagged).any() for x in steps_in(data))


def _bare(blueprint: Blueprint, port: InputPort) -> Bare:
    classes = next((output.classes for output in blueprint.outputs if output.classes), blueprint.spec.classes)
    shape = (0, *port.shape[1:]) if port.sequence else port.shape
    autoencodes = any(output.task == "input" for output in blueprint.outputs)
    return Bare(tuple(size or 0 for size in shape), port.columns, classes, autoencodes)


def _schema(port: InputPort, bare: Bare, origin: Origin) -> Schema | None:
    """The model's own, or else the one that its shape suggests for this kind of data."""
    if origin.form == "dataset":
        return port.schema
    if port.unstated:
        from lamella.formats.importing.describing import scaling_is_unstated

        if scaling_is_unstated(port):
            raise DataError(port.unstated)
    # A network may have been trained on some of a table's columns, or its file may be damaged.
    if port.features:
        features, codes = port.features, port.encoding.categories if port.encoding else ()
        if len(features) not in (port.shape[-1], math.prod(bare.shape)) or not all(
            at < len(features) and code < len(features[at].categories or ()) for at, code in codes
        ):
            raise ModelFileError("The model's record of its columns does not fit its input. Give it arrays.")
    if port.schema or not (kind := readers.kind_of(origin)):
        return port.schema
    return kind.assumed(bare)


def _as_trained(data: Dataset, port: InputPort, origin: Origin) -> Dataset:
    """Pixels for a model that never read a picture, unless their scale is in doubt."""
    if origin.form == "dataset" or port.schema is not None:
        return data
    if port.unstated and origin.files and data.schema and data.schema.picture:
        notice = "Gave the colours as BGR, as DL4J's image loader does. For a model of RGB, add --channel-order rgb."
        return noted(changed(data, x=data.x[..., ::-1], schema=None), notice)
    if port.unstated:  # Arrays are in the order of colours that their owner chose.
        return changed(data, schema=None)
    largest = port.magnitudes[1] if port.magnitudes else None
    imported = largest is None and port.encoding is not None and port.encoding.scaling is not None
    if not (data.schema and data.schema.picture) or imported or (largest and 128 <= largest <= 255):
        return data
    if largest and largest <= 1 and origin.form == "arrays":
        notice = "The model was trained on values up to 1, so it is given pixels from 0 to 1."
        return changed(data, x=data.x / np.float32(255), schema=None, notices=(notice,))
    raise DataError(
        f"The model does not say how pixels were scaled for it, so it cannot be given {origin.name}. Train it on a "
        "Dataset of pictures, which keeps their scale, or pass it arrays from Python. An imported model can be "
        "opened with scale= (--scale): 1/255 for pixels from 0 to 1, or 1 for pixels as they are."
    )
