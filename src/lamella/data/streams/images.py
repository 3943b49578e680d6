"""A folder of pictures as a stream."""

import functools
import math
from collections.abc import Iterator

import msgspec
import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.images.listing import Listing, find_images
from lamella.data.images.read import Size, read_images
from lamella.data.images.schema import ImageSchema
from lamella.data.streams.albums import Album, find_albums
from lamella.data.streams.holdout import check_settings
from lamella.data.streams.stream import DataStream
from lamella.data.streams.team import Team
from lamella.files import StrPath

_PICTURES_IN_A_PART = 256


def stream_images(
    source: StrPath | Listing | Album,
    *,
    size: Size | None = None,
    channels: int | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
    team: Team | None = None,
) -> DataStream:
    """Pictures too many for memory, as for `read_images` or at a URL. The other settings are `stream_table`'s.

    The size and channels that are left open are judged from 256 of them, evenly spread.
    """
    team = team or Team()
    with team.jointly("list of files"):
        check_settings(holdout, buffer)
        if isinstance(source, Listing | Album):
            name, album = "The folder", Album(source) if isinstance(source, Listing) else source
        else:
            name, (album,) = str(source), find_albums(source, lambda folder: (find_images(folder),))
    listing, classes = album.listing, album.listing.classes
    files = [[path.name for path in listing.paths], listing.labels]
    team.check_same("files", files, "All must see the same ones.")
    team.check_same("settings", [size, channels, holdout, seed, buffer])
    count = math.ceil(len(listing.paths) / _PICTURES_IN_A_PART)
    # A listing goes class by class, so a stride mixes them.
    parts = [slice(first, None, count) for first in range(count)]

    def judged(rows: slice) -> tuple[ImageSchema, tuple[str, ...]]:
        with album.fetched(rows) as some:
            read = read_images(some, size=size, channels=channels)
        assert isinstance(read.schema, ImageSchema)
        return read.schema, read.notices

    ((schema, notices),) = team.map("pictures' size", judged, parts[:1], tuple[ImageSchema, tuple[str, ...]])
    # Training pictures keep their pixels: only new ones are redrawn in their form.
    plain = msgspec.structs.replace(schema, marks=None)

    def pictures(rows: slice) -> Iterator[Dataset]:
        with album.fetched(rows) as some:
            read = read_images(some, schema=plain)
        yield read.replace(classes=classes, schema=schema)

    x, notices = np.zeros((1, *schema.shape), np.uint8), (*listing.notices, *notices)
    like = Dataset(x, np.array(classes[:1]) if classes else None, classes, schema, notices=notices)
    readers, rows = [functools.partial(pictures, rows) for rows in parts], len(listing.paths)
    return DataStream(
        name, readers, like, rows, holdout=holdout, seed=seed, buffer=buffer, team=team, mixed=True
    )
