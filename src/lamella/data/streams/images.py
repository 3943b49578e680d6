"""A folder of pictures as a stream."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from lamella.data.dataset import Dataset
from lamella.data.images.listing import Listing, find_images
from lamella.data.images.read import Size, read_images
from lamella.data.images.schema import ImageSchema
from lamella.data.streams.stream import DataStream, check_settings
from lamella.files import StrPath

_PICTURES_IN_A_PART = 256
_PICTURES_JUDGED = 1000


def stream_images(
    source: StrPath | Listing,
    *,
    size: Size | None = None,
    channels: int | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
) -> DataStream:
    """Pictures too many for memory, as for `read_images`. The other settings are those of `stream_table`.

    The size and channels that are left open are judged from a thousand of them, evenly spread.
    """
    check_settings(holdout, buffer)
    listing = source if isinstance(source, Listing) else find_images(source)
    rows, classes = len(listing.paths), listing.classes
    like = read_images(_every(listing, 0, math.ceil(rows / _PICTURES_JUDGED)), size=size, channels=channels)
    like = replace(like, classes=classes, notices=(*listing.notices, *like.notices))
    schema = like.schema
    assert isinstance(schema, ImageSchema)
    # Training pictures keep their pixels: only new ones are redrawn in their form.
    plain = ImageSchema(height=schema.height, width=schema.width, channels=schema.channels)
    count = math.ceil(rows / _PICTURES_IN_A_PART)

    def part(first: int) -> Iterator[Dataset]:
        yield replace(
            read_images(_every(listing, first, count), schema=plain), classes=classes, schema=schema
        )

    parts = [functools.partial(part, first) for first in range(count)]
    name = "The folder" if isinstance(source, Listing) else str(source)
    return DataStream(name, parts, like, rows, holdout, seed, buffer)


def _every(listing: Listing, first: int, stride: int) -> Listing:
    """A listing goes class by class, so a stride mixes them."""
    return Listing(listing.paths[first::stride], listing.labels and listing.labels[first::stride])
