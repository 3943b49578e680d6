"""Choosing a pretrained network for the data, and reading the data as that network needs it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from lamella.data import reading as readers
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Bare, Encoded
from lamella.data.encoders.image import ImageEncoder
from lamella.data.encoders.table import Column
from lamella.data.encoders.text import TextEncoder
from lamella.data.notices import quoted
from lamella.data.options import Reading
from lamella.data.sources.origin import Data, Origin, locate
from lamella.errors import DataError, FileError, ModelFileError, SpecError
from lamella.fitting.plan import Plan
from lamella.model.reading import read_for
from lamella.network import Network
from lamella.workflows.options import Options
from lamella.workflows.reading import only_input, read

if TYPE_CHECKING:
    from lamella.data.images.photographs import Sample
    from lamella.pretrained.backbone import Backbone

FOR_PICTURES = "mobilenet"

_LONGEST_CROPPED = 1.55  # As a multiple of the shorter side. Of wider pictures, a square would lose too much.
_MOST_BYTES_IN_MEMORY = 1 << 29
_FROM_SCRATCH = (
    "Training from scratch, since the pretrained network cannot be had. Expect far more mistakes: on a few hundred "
    "photographs, several times as many. {} To train from scratch without this notice, use --backbone none."
)


def with_backbone(options: Options, origin: Origin) -> tuple[Options, list[str]]:
    """The options with their backbone open, if they have one, and with the reading that suits it; and notices."""
    reading, method, _ = options
    shape = Plan.of(method.spec).network.input_shape if method.spec and method.backbone else None
    if shape and len(shape) == 3 and shape[0] and shape[1] and reading.size is None:
        reading = replace(reading, size=(shape[0], shape[1]))
    unasked = method.backbone is None and not method.fine_tune
    if method.backbone == "none" or (unasked and not _is_left_open(options)):
        return options._replace(method=replace(method, backbone=None)), []
    pictures, count, sample = readers.kind_of(origin) is ImageEncoder, len(origin.files), None
    if pictures:
        from lamella.data.images.photographs import SMALLEST_SIDE, sampled
        from lamella.data.images.read import checked_size

        sample = sampled(origin)
        small = reading.size is not None and min(checked_size(reading.size)) < SMALLEST_SIDE
        pictures = not unasked or (sample.photographs and not small)
    if method.backbone is None and not pictures:
        if method.fine_tune:
            raise SpecError(
                "--fine-tune (fine_tune=) needs a pretrained network. Name one with --backbone, as minilm for text."
            )
        return options, []
    try:
        backbone = _opened(method.backbone or FOR_PICTURES, reading)
    except (FileError, ModelFileError) as error:
        if not unasked:
            raise
        return options, [_FROM_SCRATCH.format(error)]
    if reading.channels not in (None, backbone.port.shape[-1]):
        raise SpecError(f"{backbone.name} sets the channels itself. Leave out --channels (channels=).")
    reading = replace(reading, size=None, channels=None)
    if sample:
        schema = _for_pictures(backbone, sample, origin)
        large = count * math.prod(schema.shape) > _MOST_BYTES_IN_MEMORY
        reading = replace(reading, like=schema, stream=reading.stream or large)
    return options._replace(reading=reading, method=replace(method, backbone=backbone)), list(
        backbone.notices
    )


def conformed(data: Dataset, backbone: "Backbone", origin: Origin) -> Dataset:
    """Data that was not read for the backbone, such as arrays of pictures, in its form."""
    port, schema = backbone.port, data.schema
    if backbone.tokeniser and data.texts is not None:  # It has been given the backbone's tokeniser.
        return data
    if schema and schema.picture and (own := _picture_schema(backbone)):
        return data if origin.files and readers.kind_of(origin) else own.conform(data)
    if (
        schema is None
        and not backbone.tokeniser
        and math.prod(data.shape[1:]) == math.prod(size or data.shape[1] for size in port.shape)
    ):
        return data
    plain = schema and schema.features and all(feature.offset == 0 for feature in schema.features)
    if (
        schema
        and plain
        and data.texts is None
        and len(schema.features) == port.shape[-1]
        and len(data.shape[1:]) == len(port.shape)
    ):
        names = port.columns or tuple(feature.name for feature in port.features)
        if names in ((), tuple(feature.name for feature in schema.features)):
            return data
    takes = port.schema.noun if port.schema else f"numbers of shape {port.shape}"
    raise DataError(
        f"The backbone {backbone.name} takes {takes}, and the examples in {origin.name} are not like those. "
        "Choose another, or leave out --backbone (backbone=)."
    )


def read_any_prose(network: Network, source: Data, reading: Reading) -> Encoded:
    """For a text encoder that has learned no columns: those called text and label, or else any of prose."""
    try:
        return read(network, source, reading)
    except DataError as refusal:
        try:
            found = readers.learn(
                origin := locate(source), replace(reading, target=False, keep=(), splits=True)
            )[0].schema
        except DataError:
            raise refusal from None
        port, tokens = only_input(network), network.blueprint.tokeniser
        if not (isinstance(found, TextEncoder) and tokens):
            raise
    columns = tuple(
        own if own in found.prose else Column(own.name, "dropped", "it is no text") for own in found.columns
    )
    schema = msgspec.structs.replace(found, columns=columns, tokens=tokens)
    data, names = read_for(
        network.blueprint,
        msgspec.structs.replace(port, schema=schema),
        origin,
        replace(reading, targets=False),
    )
    return Encoded(
        noted(changed(data, schema=port.schema), f"Took the text from {quoted(found.prose_names)}."), names
    )


def _is_left_open(options: Options) -> bool:
    """Whether nothing that was asked for speaks against a backbone."""
    reading, method, _ = options
    own_network = method.spec is not None or method.model is not None or reading.task == "autoencode"
    return not (own_network or reading.channels == 1 or method.team)


def _opened(source: object, reading: Reading) -> "Backbone":
    from lamella.pretrained.backbone import Backbone

    if reading.size is None:
        return Backbone.open(source)
    from lamella.data.images.read import checked_size

    backbone = Backbone.open(source, size := checked_size(reading.size))
    if len(backbone.port.shape) != 3:
        raise SpecError(f"{backbone.name} sets the size itself. Leave out --size (size=).")
    return backbone.resized(size)


def _picture_schema(backbone: "Backbone") -> ImageEncoder | None:
    if (schema := backbone.port.schema) is not None:
        return schema if isinstance(schema, ImageEncoder) else None
    return ImageEncoder.assumed(Bare(tuple(size or 0 for size in backbone.port.shape), None, None, False))


def _for_pictures(backbone: "Backbone", sample: "Sample", origin: Origin) -> ImageEncoder:
    """The margin that ImageNet's networks cut off is kept, since the user's subject may lie there."""
    if (schema := _picture_schema(backbone)) is None:
        raise DataError(
            f"The backbone {backbone.name} takes no pictures, and {origin.name} holds pictures. Try {FOR_PICTURES}."
        )
    shorter, longer = sample.sides
    crops = schema.crop and schema.height == schema.width and longer <= _LONGEST_CROPPED * shorter
    return msgspec.structs.replace(schema, crop=1.0 if crops else msgspec.UNSET)
