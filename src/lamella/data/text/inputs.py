"""From a data set's texts to the input that a network takes."""

from collections.abc import Sequence

import msgspec
import numpy as np

from lamella.data import arrow
from lamella.data.dataset import Dataset, changed, first_input, noted, scratch_for, with_inputs
from lamella.data.encoders.base import Encoder
from lamella.data.encoders.table import TableEncoder
from lamella.data.encoders.text import INPUT_NAMES, TextEncoder
from lamella.data.encoders.tokenisers import Tokens
from lamella.data.notices import quoted
from lamella.data.options import Reading
from lamella.data.store import Ragged, Scratch
from lamella.data.text.texts import Texts
from lamella.errors import DataError, ModelFileError
from lamella.labels import counted

_LEFT_OUT = "it is text, and the network has no input for that"


def tokenised(data: Dataset, schema: TextEncoder) -> Dataset:
    """With this schema and its tokeniser's input. Until that has a vocabulary, only the other columns are inputs."""
    tokens, texts = schema.tokens, data.texts
    assert texts is not None
    if not tokens.size or (data.schema and data.schema.tokeniser is tokens):
        return changed(data, schema=schema)
    if len(getattr(tokens, "columns", texts.columns)) != len(texts.columns):
        raise ModelFileError("The model's vocabulary does not fit its columns of text.")
    x = tokens.encode(texts, scratch_for(data))
    if schema.inputs:
        data = with_inputs(data, dict(zip(INPUT_NAMES, (data.held["x"], x), strict=True)))
    else:
        data = changed(data, x=x, lengths=x.lengths if isinstance(x, Ragged) else None)
    if count := tokens.cut_short(texts, x):
        data = noted(data, f"Read only the start of {counted(count, 'text')}. A text is {tokens.summary()}.")
    return changed(data, schema=schema)


def text_input(schema: Encoder, columns: Sequence[Sequence[str]]) -> Dataset:
    """What a network's last input is for these texts: one list for each of the schema's columns of prose."""
    assert schema.tokeniser is not None
    x = schema.tokeniser.encode(
        Texts.of([[arrow.strings(texts, "")] for texts in columns], Scratch()), Scratch()
    )
    return Dataset(x, lengths=x.lengths if isinstance(x, Ragged) else None)


def learned(data: Dataset, reading: Reading) -> Dataset:
    """What a reader gives: with a vocabulary from all rows, unless the caller is about to split them."""
    schema = data.schema
    if not isinstance(schema, TextEncoder) or reading.splits:
        return data
    return tokenised(data, schema.with_vocabulary(data))


def with_tokeniser(data: Dataset, tokens: Tokens) -> Dataset:
    """The same texts for another kind of network. A tokeniser that has no vocabulary learns one when they are split."""
    if not isinstance(data.schema, TextEncoder):
        raise DataError("The network reads text, and the data has none. Name a column with --kind NAME=text.")
    return tokenised(data, msgspec.structs.replace(data.schema, tokens=tokens))


def without_text(data: Dataset) -> Dataset:
    """The table that is left without its columns of prose, with a notice that says so."""
    if not isinstance(schema := data.schema, TextEncoder):
        return data
    fields = {name: getattr(schema, name) for name in TableEncoder.__struct_fields__}
    fields["columns"] = tuple(
        msgspec.structs.replace(c, reason=_LEFT_OUT) if c in schema.prose else c for c in schema.columns
    )
    notice = f"Left out {quoted(schema.prose_names)}: {_LEFT_OUT}."
    return noted(changed(columns_of(data), schema=TableEncoder(**fields), texts=None), notice)


def columns_of(data: Dataset) -> Dataset:
    """With the other columns as its only input, even if there are none."""
    if isinstance(data.schema, TextEncoder) and not data.schema.inputs:
        return changed(data, x=np.zeros((len(data), 0), np.float32), lengths=None)
    return first_input(data)


def conform(data: Dataset, schema: TextEncoder) -> Dataset:
    """See `Encoder.conform`."""
    from lamella.data.tables import conform as table

    if data.schema is None or data.schema == schema:
        return data
    conformed, places = table.conform(data, schema), table.prose_places(data, schema)
    assert data.texts is not None
    texts = msgspec.structs.replace(data.texts, columns=tuple(data.texts.columns[at] for at in places))
    return tokenised(changed(conformed, texts=texts, schema=None), schema)
