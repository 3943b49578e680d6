"""Bringing together a pretrained text encoder, which has its tokeniser, and the first data, which has its columns."""

from dataclasses import replace

import msgspec

from lamella.data.dataset import Dataset
from lamella.data.text.inputs import with_tokeniser
from lamella.errors import DataError
from lamella.model.preparing import Request
from lamella.model.state import Model


def with_own_texts(model: Model, request: Request) -> tuple[Model, Request]:
    """The model with the schema of its first Dataset, and that Dataset with the model's tokens."""
    blueprint, data = model.blueprint, request.x
    if not (blueprint.tokeniser and isinstance(data, Dataset) and data.texts is not None):
        return model, request
    data = with_tokeniser(data, blueprint.tokeniser)
    first, *further = blueprint.inputs
    if data.input_names and not further:
        raise DataError(
            "The network has one input, for text, and the data has other columns too. Leave them out with --drop "
            "(drop=), or let the default head take both."
        )
    if further and not data.input_names:
        raise DataError("The network has an input for other columns, and the data has only text.")
    port = msgspec.structs.replace(
        first, schema=data.schema, shape=data.shape[1:] if further else first.shape
    )
    model = model.derive(replace(blueprint, inputs=(port, *further)))
    return model, msgspec.structs.replace(request, x=data)
