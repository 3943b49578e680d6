"""Adding to a model's columns the categories and labels that new data has."""

import msgspec
import numpy as np

from lamella.data.chunks import steps_in
from lamella.data.dataset import Dataset
from lamella.data.encoders.table import MAX_CATEGORIES, Column, TableEncoder
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.sequences import table_of
from lamella.data.sources.origin import Origin
from lamella.data.tables import category
from lamella.data.tables.encode import match_columns
from lamella.data.tables.several import MAX_TAGS, Tags
from lamella.errors import DataError


def widened_columns(
    schema: TableEncoder, origin: Origin, reading: Reading, data: Dataset
) -> tuple[Column, ...]:
    """See `Encoder.widened`. Only columns in which `data` has new categories are read again."""
    coded = [at for at, feature in enumerate(schema.features) if feature.categories]
    new = np.any([(x[:, coded] < 0).any(axis=0) for x in steps_in(data)], axis=0) if coded else []
    columns = {column.name: column for column in schema.columns}
    names = [schema.features[at].column for at, is_new in zip(coded, new, strict=True) if is_new]
    if names and origin.form == "dataset":
        raise DataError(
            f"The data set has lost the new categories of {names[0]!r}. Give its file or its frame."
        )
    if names:
        table = table_of(origin, reading, schema)
        places = match_columns(table.heading, schema)
        table.read(readers := [category.Spellings(table, places[name]) for name in names])
        for name, reader in zip(names, readers, strict=True):
            spellings, known = list(reader.spellings), (column := columns[name]).categories
            codes = category.match(name, spellings, known, table.gaps, Notices(), column.typed == "truths")
            others = [text for text, code in zip(spellings, codes, strict=True) if code != category.NEW]
            categories = (*known, *category.learn(reader, others)[0])[:MAX_CATEGORIES]
            columns[name] = msgspec.structs.replace(column, categories=categories)
    return tuple(columns.values())


def widened_tags(schema: TableEncoder, origin: Origin, reading: Reading) -> tuple[int | str, ...]:
    """The model's labels, and then those that only this data's cells list."""
    table = table_of(origin, reading, schema)
    index = match_columns(table.heading, schema)[str(schema.target)]
    table.read((tags := Tags(table, index, schema.tags or "", schema)).readers)
    tags.finish()
    return (*(schema.classes or ()), *tags.new)[:MAX_TAGS]
