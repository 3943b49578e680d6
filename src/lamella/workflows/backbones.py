"""Choosing a pretrained network for the data, and reading the data as that network needs it."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import msgspec

from lamella.data import reading as readers
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Bare, Encoded
from lamella.data.encoders.image import ImageEncoder
from lamella.data.encoders.table import Column
from lamella.data.encoders.video import VideoEncoder
from lamella.data.images.formats import are_pictures
from lamella.data.notices import quoted
from lamella.data.options import Reading
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.video.formats import are_clips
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
    reading, method, scoring = options
    unasked = method.backbone is None and not method.fine_tune
    if method.backbone == "none" or (unasked and not _is_left_open(options)):
        return Options(_for_own_network(options, origin), replace(method, backbone=None), scoring), []
    size, sample = _size(options), None
    if clips := bool(readers.kind_of(origin) and are_clips(origin.files)):
        from lamella.data.video.read import sampled_frames

        sample = sampled_frames(origin, reading, size)
    elif readers.kind_of(origin) and are_pictures(origin.files):
        from lamella.data.images.photographs import sampled

        sample = sampled(origin, size)
    if unasked and not (sample and sample.photographs):
        return options, []
    if method.backbone is None and not sample:
        raise SpecError(
            "--fine-tune needs a pretrained network. Name one with --backbone, such as minilm for text."
        )
    try:
        backbone = _opened(method.backbone or FOR_PICTURES, size, reading.channels)
    except (FileError, ModelFileError) as error:
        if not unasked:
            raise
        return options, [_FROM_SCRATCH.format(error)]
    reading = replace(reading, size=None, channels=None)
    if clips:
        reading = replace(reading, like=_for_clips(backbone, origin))
    elif sample:
        schema = _for_pictures(backbone, sample, origin)
        large = len(origin.files) * math.prod(schema.shape) > _MOST_BYTES_IN_MEMORY
        reading = replace(reading, like=schema, stream=reading.stream or large)
    return Options(reading, replace(method, backbone=backbone), scoring), list(backbone.notices)


def conformed(data: Dataset, backbone: "Backbone", origin: Origin) -> Dataset:
    """Data that was not read for the backbone, such as arrays of pictures, in its form."""
    if data.schema and data.schema.picture and (own := _picture_schema(backbone)):
        return data if readers.kind_of(origin) else own.conform(data)
    of_clips = len(data.shape) == 5 and backbone.port.shape[2:][-1:] == data.shape[-1:]
    if not (of_clips or _suits(data, backbone)):
        raise _unsuited(backbone, origin)
    return data


def read_any_prose(network: Network, source: Data, reading: Reading) -> Encoded:
    """For a text encoder that has learned no columns: those called text and label, or else any of prose."""
    origin, port, names = None, only_input(network), tuple[str, ...]()
    try:
        return read(network, source, reading)
    except DataError:
        with suppress(DataError):
            found = readers.learn(
                origin := locate(source), replace(reading, target=False, keep=(), splits=True)
            )[0]
            names = found.schema.prose_names if found.schema else ()
        if not (origin and names and port.schema):
            raise
    schema = msgspec.structs.replace(
        port.schema, columns=tuple(Column(name, "text") for name in names), target=None
    )
    own = msgspec.structs.replace(port, schema=schema)
    data, kept = read_for(network.blueprint, own, origin, replace(reading, targets=False))
    return Encoded(noted(changed(data, schema=port.schema), f"Took the text from {quoted(names)}."), kept)


def _is_left_open(options: Options) -> bool:
    """Whether nothing that was asked for speaks against a backbone."""
    reading, method, _ = options
    own_network = method.spec is not None or method.model is not None or reading.task == "autoencode"
    return not (own_network or reading.channels == 1 or method.team)


def _for_own_network(options: Options, origin: Origin) -> Reading:
    """Pictures are read in the shape that a spec states, as far as the flags leave that open."""
    reading, method, _ = options
    shape = Plan.of(method.spec).network.input_shape if method.spec else None
    if not (shape and shape[2:] in ((1,), (3,)) and readers.kind_of(origin) and are_pictures(origin.files)):
        return reading
    return replace(reading, size=_size(options), channels=reading.channels or shape[2])


def _size(options: Options) -> tuple[int, int] | None:
    """That of pictures, if the user or their spec has one."""
    reading, method, _ = options
    if reading.size is not None:
        from lamella.data.images.read import checked_size

        return checked_size(reading.size)
    shape = Plan.of(method.spec).network.input_shape if method.spec else None
    return (shape[-3], shape[-2]) if shape and len(shape) >= 3 and shape[-3] and shape[-2] else None


def _opened(source: object, size: tuple[int, int] | None, channels: int | None) -> "Backbone":
    from lamella.pretrained.backbone import Backbone

    backbone = Backbone.open(source, size)
    shape = backbone.port.shape
    if channels not in (None, shape[-1]) or (size and len(shape) != 3):
        option = "channels" if channels else "size"
        raise SpecError(f"{backbone.name} sets the {option} itself. Leave out --{option} ({option}=).")
    return backbone.resized(size) if size else backbone


def _suits(data: Dataset, backbone: "Backbone") -> bool:
    """Whether both are of text, or the data's numbers are as many as the backbone takes and mean the same."""
    port, features = backbone.port, data.schema.features if data.schema else ()
    if backbone.tokeniser or data.texts is not None:
        return bool(backbone.tokeniser) and data.texts is not None
    names = port.columns or tuple(feature.name for feature in port.features)
    if features and (
        any(own.offset != 0 for own in features) or names not in ((), tuple(own.name for own in features))
    ):
        return False
    return math.prod(data.shape[1:]) == math.prod(size or math.prod(data.shape[1:2]) for size in port.shape)


def _unsuited(backbone: "Backbone", origin: Origin) -> DataError:
    port = backbone.port
    takes = port.schema.noun if port.schema else f"numbers of shape {port.shape}"
    return DataError(
        f"The backbone {backbone.name} takes {takes}, and the examples in {origin.name} are not like those. "
        "Choose another, or leave out --backbone (backbone=)."
    )


def _picture_schema(backbone: "Backbone") -> ImageEncoder | None:
    if (schema := backbone.port.schema) is not None:
        return cast(ImageEncoder, schema) if schema.picture else None
    return ImageEncoder.assumed(Bare(tuple(size or 0 for size in backbone.port.shape), None, None, False))


def _for_clips(backbone: "Backbone", origin: Origin) -> VideoEncoder:
    height, width, channels = (0, 0, 0, *backbone.port.shape)[-3:]
    if not (height and width and channels in (1, 3)):
        raise _unsuited(backbone, origin)
    return VideoEncoder(height=height, width=width, channels=channels)


def _for_pictures(backbone: "Backbone", sample: "Sample", origin: Origin) -> ImageEncoder:
    """The margin that ImageNet's networks cut off is kept, since the user's subject may lie there."""
    if (schema := _picture_schema(backbone)) is None:
        raise _unsuited(backbone, origin)
    crops = schema.crop and schema.height == schema.width and sample.aspect <= _LONGEST_CROPPED
    return msgspec.structs.replace(schema, crop=1.0 if crops else msgspec.UNSET)
