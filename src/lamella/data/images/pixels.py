"""Bringing pictures to a schema's size, channels and form."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, groupby
from typing import TypeVar

import numpy as np
from PIL import Image

from lamella.data.binary import check_size
from lamella.data.dataset import Dataset
from lamella.data.encoders.image import ImageEncoder
from lamella.data.images.decode import decode, opaque
from lamella.data.images.ink import WORKING_SIDE, find_ink
from lamella.data.images.marks import DARK, Pixels, in_form
from lamella.data.images.plain import plain_pixels
from lamella.data.images.redraw import redraw
from lamella.data.interpret import as_pixels
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.processes import Team
from lamella.data.sources.files import File
from lamella.data.store import Scratch
from lamella.errors import ShapeError
from lamella.resources import workers_for

T = TypeVar("T")
Fitted = tuple[Pixels, str | None]
"""One picture (height, width, channels), and the code of any notice for it. Grey has one channel in place of three."""

PICTURES_IN_A_PART = 32
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DOWNLOADS = 8
_SAMPLE = 200
_SMALL_BYTES = 1 << 13
_BRIEF = 200e-6  # Seconds for a picture, below which threads mostly wait for the interpreter.


def conform(dataset: Dataset, schema: ImageEncoder) -> Dataset:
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
        fitted, more = (_fit(picture, schema) for picture in pictures), Notices()
        pixels = stacked(fitted, rows, schema.shape, more, Scratch())
        notices += more.worded()
    if pixels is dataset.x and dataset.schema == schema:
        return dataset
    return dataset.replace(
        x=pixels, schema=schema, notices=(*dataset.notices, *notices), places=dataset.held.get("places")
    )


def for_each(
    files: Sequence[File], work: Callable[[File], T], reading: Reading, stride: int = 1
) -> Iterator[T]:
    """The results for every so many files, in order."""
    return _by_parts(files, lambda part: list(map(work, part)), reading, stride)


def _by_parts(
    files: Sequence[File], work: Callable[[list[File]], list[T]], reading: Reading, stride: int = 1
) -> Iterator[T]:
    """Threads work ahead, and each process on its own parts."""
    chosen = groupby(range(0, len(files), stride), lambda row: row // PICTURES_IN_A_PART)
    parts = {part: [files[row] for row in rows] for part, rows in chosen}

    def tasks(part: int) -> list[Callable[[], list[T]]]:
        return [partial(work, parts[part])] if part in parts else []

    units = (partial(tasks, part) for part in range(max(parts) + 1))
    workers = _DOWNLOADS if files[0].slow and "://" in files[0].name else workers_for(reading.threads)
    is_small = not files[0].slow and (files[0].size or 0) < _SMALL_BYTES
    brief = _BRIEF * PICTURES_IN_A_PART / 2 if is_small else 0  # Every other task only ends a part.
    relayed = (reading.team or Team()).relay("pictures", units, list, workers, brief)
    return chain.from_iterable(results for _, results in relayed)


def decoded(files: Sequence[File], schema: ImageEncoder, reading: Reading) -> Iterator[Fitted]:
    """Each file's picture in turn."""
    longer = math.floor(max(schema.height, schema.width) / (schema.crop or 1))
    side = WORKING_SIDE if schema.marks else longer if schema.bicubic else 2 * longer
    deep = schema.white, bool(schema.deep_colour)

    def fitted(part: list[File]) -> list[Fitted]:
        ready = _ready(part, schema)
        return [
            (ready[file], None) if file in ready else _fit(decode(file, side, *deep), schema) for file in part
        ]

    return _by_parts(files, fitted, reading)


def _ready(files: Sequence[File], schema: ImageEncoder) -> dict[File, Pixels]:
    """Those that are stored just as the model takes them, up to the first that is not."""
    found = {}
    for file in files if schema.channels in (1, 3) and not schema.crop else ():
        if (pixels := plain_pixels(file, *schema.shape)) is None:
            break
        found[file] = pixels
    if not (schema.marks and found):
        return found
    x = np.stack([np.broadcast_to(pixels, schema.shape) for pixels in found.values()])
    return dict(compress(found.items(), in_form(x, schema.marks)))


def _fit(image: Image.Image, schema: ImageEncoder) -> Fitted:
    image = image if schema.channels == 4 else opaque(image)
    plain = np.asarray(_resized(image, schema)).reshape(schema.height, schema.width, -1)
    stretch = image.width * schema.height / (image.height * schema.width)
    if schema.marks is None or (0.8 < stretch < 1.25 and in_form(plain[None], schema.marks)[0]):
        return plain, None
    ink = find_ink(image)
    if ink is None:
        return np.zeros_like(plain), "blank"
    return redraw(ink, schema.marks, schema.height, schema.width)[..., None], "redrawn"


def _resized(image: Image.Image, schema: ImageEncoder) -> Image.Image:
    mode, size = _MODES[schema.channels], (schema.width, schema.height)
    image = image if image.mode == mode or (image.mode, mode) == ("L", "RGB") else image.convert(mode)
    resampling = Image.Resampling.BICUBIC if schema.bicubic else Image.Resampling.BILINEAR
    if not schema.crop:
        return image if image.size == size else image.resize(size, resampling)
    # The pixels of resizing the whole to whole numbers and then cutting out the middle, for less work.
    factor = max(math.floor(side / schema.crop) / own for side, own in zip(size, image.size, strict=True))
    edges = []
    for side, own in zip(size, image.size, strict=True):
        whole = max(math.floor(own * factor + 1e-9), side)
        start = round((whole - side) / 2)
        edges.append((start * own / whole, (start + side) * own / whole))
    (left, right), (top, bottom) = edges
    return image.resize(size, resampling, (left, top, right, bottom))


def stacked(
    fitted: Iterable[Fitted],
    names: Sequence[str],
    shape: tuple[int, int, int],
    notices: Notices,
    scratch: Scratch,
) -> Pixels:
    """(rows, *shape) pixels of as many pictures as have names."""
    if not scratch.mapped:
        advice = "Give a smaller size or fewer pictures, or use --stream."
        check_size((len(names), *shape), 1, f"{len(names):,} pictures", advice)
    x = scratch.empty((len(names), *shape), np.uint8)
    for row, (name, (pixels, code)) in enumerate(zip(names, fitted, strict=False)):
        x[row] = pixels
        if code:
            notices.count(code, "", 1, [name])
    return x
