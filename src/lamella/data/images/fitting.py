"""Bringing pictures to a schema's size, channels and form."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from lamella.data.binary import check_size
from lamella.data.dataset import Dataset
from lamella.data.images.decode import decode, opaque
from lamella.data.images.ink import WORKING_SIDE, find_ink
from lamella.data.images.listing import few
from lamella.data.images.marks import DARK, Pixels, in_form
from lamella.data.images.redraw import redraw
from lamella.data.images.schema import ImageSchema
from lamella.data.interpret import as_pixels
from lamella.errors import ShapeError
from lamella.labels import counted

Fitted = tuple[Pixels, str | None]
"""One picture (height, width, channels), and the notice that it calls for, if any."""

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_THREADS = 4
_BATCH = 64
_SAMPLE = 200
_REDRAWN = "Redrew {} like the training pictures, as a light, centred mark on a dark ground: {}."
_BLANK = "Found no mark in {}, so the answer means nothing: {}."


def conform(dataset: Dataset, schema: ImageSchema) -> Dataset:
    """Bring pictures that were read on their own to a model's size, channels and form.

    Pictures of the right shape keep their pixels, unless the model expects a dark ground and they have none.
    """
    x = dataset.x
    if x.ndim == 2 and x.shape[1] == np.prod(schema.shape):
        x = x.reshape(-1, *schema.shape)
    if not len(x):
        return dataset.replace(x=np.empty((0, *schema.shape), np.uint8), schema=schema)
    pixels, notices = as_pixels(x, known=True)
    if pixels is None:
        raise ShapeError(
            f"The model takes pictures of shape {schema.shape} with values from 0 to 255, but the data has "
            f"shape {x.shape[1:]} and values from {x.min()} to {x.max()}."
        )
    sample = pixels[:: max(1, len(pixels) // _SAMPLE)]
    if pixels.shape[1:] != schema.shape or (schema.marks and np.median(sample) > 2 * DARK):
        pictures = (Image.fromarray(row[..., 0] if row.shape[2] == 1 else row) for row in pixels)
        rows = [f"row {row}" for row in range(len(pixels))]
        pixels, more = stacked((_fit(picture, schema) for picture in pictures), rows, schema.shape)
        notices += more
    if pixels is dataset.x and dataset.schema == schema:
        return dataset
    return dataset.replace(x=pixels, schema=schema, notices=(*dataset.notices, *notices))


def decoded(paths: Sequence[Path], schema: ImageSchema) -> Iterator[Fitted]:
    """Each file's picture in turn, decoded a batch ahead."""
    side = WORKING_SIDE if schema.marks else 2 * max(schema.height, schema.width)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(paths), _BATCH):
            yield from pool.map(
                lambda path: _fit(decode(path, side, schema.white), schema), paths[start : start + _BATCH]
            )


def _fit(image: Image.Image, schema: ImageSchema) -> Fitted:
    image = image if schema.channels == 4 else opaque(image)
    resized = image.convert(_MODES[schema.channels]).resize(
        (schema.width, schema.height), Image.Resampling.BILINEAR
    )
    plain = np.asarray(resized).reshape(schema.shape)
    stretch = image.width * schema.height / (image.height * schema.width)
    if schema.marks is None or (0.8 < stretch < 1.25 and in_form(plain[None], schema.marks)[0]):
        return plain, None
    ink = find_ink(image)
    if ink is None:
        return np.zeros_like(plain), _BLANK
    return redraw(ink, schema.marks, schema.height, schema.width)[..., None], _REDRAWN


def stacked(
    fitted: Iterable[Fitted], names: Sequence[object], shape: tuple[int, int, int]
) -> tuple[Pixels, tuple[str, ...]]:
    """(rows, *shape) pixels, and one notice of each kind."""
    check_size((len(names), *shape), 1, f"{len(names):,} pictures", "Give a smaller size, or fewer pictures.")
    x = np.empty((len(names), *shape), np.uint8)
    noticed: dict[str, list[str]] = {}
    for row, (pixels, notice) in enumerate(fitted):
        x[row] = pixels
        if notice:
            noticed.setdefault(notice, []).append(str(names[row]))
    return x, tuple(
        notice.format(counted(len(which), "picture"), few(which)) for notice, which in noticed.items()
    )
