"""Re-expressing a Dataset that was read on its own in the terms of a saved schema."""

from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from lamella.data.cells import Gaps, cell_text, is_currency, parse_number
from lamella.data.dataset import Dataset, changed
from lamella.data.dates import DAY, date_features
from lamella.data.encoders.steps import Sequences, Windows
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.notices import Notices
from lamella.data.source import Heading
from lamella.data.store import Array
from lamella.data.tables.category import recode
from lamella.data.tables.encode import match_columns
from lamella.data.tables.target import match_labels
from lamella.data.text.inputs import columns_of
from lamella.errors import DataError
from lamella.labels import Label

_NAME = "The data"
_Table = TypeVar("_Table", bound=TableEncoder)


class _Terms(NamedTuple):
    """The data's `own` schema, the model's, and which of the first's columns each of the second's is."""

    own: TableEncoder
    schema: TableEncoder
    at: dict[str, Column]
    gaps: Gaps
    notices: Notices


def conform(dataset: Dataset, schema: TableEncoder) -> Dataset:
    """A table that was read on its own, as it would have been read for a model: its column order, codes and labels.

    Args:
        dataset: What `read_table` gave. One with that schema, or with none, is returned as it is.
        schema: That of the model's training data.

    Where the first reading has lost what the schema needs, the error says to read the source again with the
    schema.
    """
    own = dataset.schema
    if own is None or own == schema:
        return dataset
    if not isinstance(own, TableEncoder) or _shape(own) != _shape(schema):
        raise _lost("it is another kind of data, or is cut into other examples")
    if schema.ahead:
        raise _lost("what is known ahead is in other terms")
    dataset = changed(columns_of(dataset), texts=None)
    terms = _Terms(own, schema, _matched(own, schema), Gaps(schema.missing), Notices())
    terms.notices.extend(dataset.notices)
    if schema.steps == Sequences("rows"):
        x = (dataset.x + np.float64(own.inputs[0].offset - schema.inputs[0].offset)).astype(np.float32)
    else:
        x = _inputs(dataset, terms)
    if dataset.lengths is not None:
        x[np.arange(x.shape[1]) >= dataset.lengths[:, None]] = 0
    y, classes = _targets(dataset, terms)
    conformed = dataset.replace(
        x=x,
        y=y,
        classes=classes,
        schema=schema,
        notices=terms.notices.worded(),
        places=dataset.held.get("places"),
    )
    return changed(conformed, vetted=False)


def retargeted(schema: _Table, own: TableEncoder) -> _Table:
    """See `Encoder.retargeted`. The inputs stay as they are, so a target that is one of them is not taken."""
    same = schema.targets == own.targets and {*(own.classes or ())} <= {*(schema.classes or ())}
    taken = {column.name for column in (*schema.inputs, *schema.prose)} & {*own.targets}
    if same or taken or schema.steps or not (own.targets and own.header and schema.header):
        return schema
    columns = {column.name: column for column in schema.columns}
    columns |= {name: Column(name, "dropped", "it was the earlier target") for name in schema.targets}
    columns |= {column.name: column for column in own.columns if column.name in own.targets}
    fields = {name: getattr(own, name) for name in ("task", "target", "more_targets", "tags", "classes")}
    return msgspec.structs.replace(schema, columns=tuple(columns.values()), **fields)


def prose_places(dataset: Dataset, schema: TableEncoder) -> list[int]:
    """Which of a data set's columns of prose each of the schema's is."""
    own = dataset.schema
    assert isinstance(own, TableEncoder)
    found = [_matched(own, schema)[column.name] for column in schema.prose]
    for column in (column for column in found if column not in own.prose):
        raise _lost(f"{column.name!r} is not read as text here")
    return [own.prose.index(column) for column in found]


def _matched(own: TableEncoder, schema: TableEncoder) -> dict[str, Column]:
    heading = Heading(_NAME, [column.name for column in own.columns], own.header)
    return {name: own.columns[index] for name, index in match_columns(heading, schema).items()}


def _shape(schema: TableEncoder) -> object:
    steps = schema.steps
    return (steps.window, steps.horizon) if isinstance(steps, Windows) else steps and steps.layout


def _lost(cause: str) -> DataError:
    return DataError(
        f"This data set was not read as the model's training data was: {cause}. "
        "Read the source again and pass schema=, the model's schema."
    )


def _units_differ(one: Column, other: Column) -> bool:
    plain_beside_money = not (one.unit and other.unit) and is_currency(one.unit + other.unit)
    return one.unit != other.unit and not plain_beside_money


def _inputs(dataset: Dataset, terms: _Terms) -> Array:
    own, schema, at, gaps, notices = terms
    held = {feature.name: dataset.x[..., i] for i, feature in enumerate(own.features)}
    x = np.full((*dataset.x.shape[:-1], len(schema.features)), np.nan, np.float32)
    place = {feature.name: i for i, feature in enumerate(schema.features)}
    for column in schema.inputs:
        source = at[column.name]
        if source.kind == "empty":
            continue
        if source.name == own.target and source.name not in held and dataset.y is not None and not own.steps:
            source, held[source.name] = _target_as_input(dataset, dataset.y, source)
        if source.reason or source.kind == "text" or source.features[0].name not in held:
            raise _lost(f"it leaves out {source.name!r}, which the model needs")
        if source.blank_is_zero:
            filled = held[source.name]
            held[source.name] = np.where(filled == np.float32(source.blank), np.nan, filled)
        if (source.kind == "date") != (column.kind == "date"):
            raise _lost(f"{source.name!r} is a {source.kind} here, and was a {column.kind} in training")
        if column.kind == "date":
            if source.zoned and schema.edition == 1:
                raise _lost(
                    f"the times in {source.name!r} are as they were written, and the model takes them in UTC"
                )
            arrays = _dates(held, source, column)
        elif column.kind == "number":
            marks = {source.decimal, column.decimal} if own.delimiter == schema.delimiter else set()
            if marks == {".", ","} or _units_differ(source, column):
                raise _lost(f"{source.name!r} differs from training in its decimal separator, unit or % sign")
            values = _numbers(held[source.name], source)
            values = np.where(np.isin(values, gaps.numbers), np.nan, values)
            arrays = [(np.nan_to_num(values) if column.blank_is_zero else values) - column.offset]
        else:
            spellings, rows = _spelled(held[source.name], source)
            arrays = [recode(column, spellings, np.bincount(rows.ravel()), gaps, notices)[rows]]
        for feature, array in zip(column.features, arrays, strict=True):
            x[..., place[feature.name]] = array
    return x


def _target_as_input(dataset: Dataset, y: Array, source: Column) -> tuple[Column, Array]:
    """A file with no header and no target has had its last input taken for the target."""
    if dataset.classes is None:
        return source, y
    labels, codes = np.unique(y, return_inverse=True)
    return Column(source.name, "category", categories=tuple(map(str, labels))), codes.astype(np.float32)


def _spelled(values: Array, source: Column) -> tuple[list[str], Array]:
    """Distinct spellings, and the position of each value among them."""
    distinct, rows = np.unique(values, return_inverse=True)
    if source.kind == "number":
        spellings = [cell_text(float(v) + source.offset if source.offset else v) for v in distinct]
    else:
        if (distinct < 0).any():
            raise _lost(f"{source.name!r} has categories that were new to another model")
        spellings = ["" if np.isnan(v) else source.categories[int(v)] for v in distinct]
    return spellings, rows.reshape(values.shape)


def _numbers(values: Array, source: Column) -> Array:
    if source.kind == "number":
        return values.astype(np.float64) + source.offset
    spellings, rows = _spelled(values, source)
    numbers = [parse_number(text, ".") if text else np.nan for text in spellings]
    if None in numbers:
        word = spellings[numbers.index(None)]
        raise _lost(f"{source.name!r} held numbers in training, and here holds {word!r}")
    return np.array(numbers)[rows]


def _dates(held: dict[str, Array], source: Column, column: Column) -> list[Array]:
    arrays = [held[feature.name] for feature in source.features]
    if "trend" in source.parts:
        days = arrays[0].astype(np.float64)
        if source.parts != column.parts:
            return date_features(np.round(days * DAY + source.offset), column.parts, column.offset)
        return [days + (source.offset - column.offset) / DAY, *arrays[1:]]
    if source.parts != column.parts:
        raise _lost(f"the dates in {source.name!r} are finer or coarser than in training")
    return arrays


def _targets(dataset: Dataset, terms: _Terms) -> tuple[Array | None, tuple[Label, ...] | None]:
    own, schema, at, gaps, notices = terms
    y, target = dataset.y, at.get(schema.target or "")
    if y is None or schema.task == "autoencode":
        return y, dataset.classes
    if schema.more_targets or schema.tags or own.more_targets or own.tags:
        if (own.targets, own.classes) != (schema.targets, schema.classes):
            raise _lost("its targets or their labels are other ones")
        return y, dataset.classes
    if (target and target.name) != own.target:
        if target is None and any(at[column.name].name == own.target for column in schema.inputs):
            return None, None
        if target is not None or schema.target is not None:
            raise _lost(f"its target is {own.target!r}, and the model's is {schema.target!r}")
    saved = next((column for column in schema.columns if column.name == schema.target), None)
    if target and saved and _units_differ(target, saved):
        raise _lost(f"{target.name!r} differs from training in its unit or % sign")
    if schema.classes is None and dataset.classes is None:
        return y, None
    distinct, rows = np.unique(y, return_inverse=True)
    spellings = list(map(cell_text, distinct.tolist()))
    if schema.classes is None:
        return _numbers(rows, Column(str(own.target), "category", categories=tuple(spellings))), None
    counts = np.bincount(rows)
    classes, codes = match_labels(_NAME, str(schema.target), spellings, counts, schema.classes, gaps, notices)
    return np.array(classes)[np.maximum(codes, 0)[rows]], classes
