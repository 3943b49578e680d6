"""Pictures as a Dataset, of a size chosen for them or in the form that a model was trained on."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from lamella.data.dataset import Dataset
from lamella.data.idx import find_idx_files, read_idx_folder
from lamella.data.images.decode import deep_peak, upright_size
from lamella.data.images.fitting import Fitted, conform, decoded, stacked
from lamella.data.images.listing import Listing, few, find_image_splits, find_images
from lamella.data.images.marks import Pixels, describe
from lamella.data.images.schema import MAX_SIDE, ImageSchema
from lamella.errors import DataError, SpecError
from lamella.files import StrPath

__all__ = ["Listing", "conform", "find_images", "read_image_splits", "read_images"]

DEFAULT_SIDE = 64

Size = int | tuple[int, int]

_SIZE_SAMPLE = 200
_DEPTH_SAMPLE = 20
_TINT = 3  # JPEG leaves this much colour in a grey picture.


def read_images(
    source: StrPath | Iterable[StrPath] | Listing,
    *,
    size: Size | None = None,
    channels: int | None = None,
    schema: ImageSchema | None = None,
) -> Dataset:
    """Read pictures as uint8 (rows, height, width, channels).

    source: a folder with a subfolder for each class; or, without labels, a flat folder, a file or a list.
        To know each row's file, pass `find_images(source)`: its `paths` are in the order of the rows.
    size: a side or (height, width). By default the typical picture's, with the longer side at most 64.
    channels: 1 or 3. By default 1 if every picture is grey.
    schema: a model's, in place of `size` and `channels`, to read pictures in the form it was trained on.
    """
    listing = source if isinstance(source, Listing) else find_images(source)
    if schema is not None and not (isinstance(schema, ImageSchema) and size is None and channels is None):
        raise SpecError(
            "schema must come from a model of pictures, and it sets the size and channels itself."
        )
    with warnings.catch_warnings():
        # Pillow warns of odd metadata, which is not used, and of sizes that are refused here anyway.
        warnings.filterwarnings("ignore", module="PIL")
        if schema is None:
            white = _white(listing.paths)
            x, notices = _read_afresh(listing.paths, size, channels, white)
            schema = replace(describe(x), white=white)
        else:
            x, notices = stacked(decoded(listing.paths, schema), listing.paths, schema.shape)
    y = None if listing.labels is None else np.array(listing.labels)
    return Dataset(x, y, listing.classes, schema, notices=(*listing.notices, *notices))


def read_image_splits(
    folder: StrPath,
    *,
    size: Size | None = None,
    channels: int | None = None,
    schema: ImageSchema | None = None,
) -> tuple[Dataset, Dataset | None]:
    """The training set and the test set, or None, from a folder of pictures or of IDX files.

    The folder may have train/ and test/ above its classes. The test set has the training set's schema and
    classes, and then any classes of its own. The options are those of `read_images`.
    """
    if find_idx_files(folder):
        return _idx_splits(folder, size, channels, schema)
    first, second = find_image_splits(folder)
    train = read_images(first, size=size, channels=channels, schema=schema)
    assert isinstance(train.schema, ImageSchema)
    if second is None:
        return train, None
    return train, _with_classes(read_images(second, schema=train.schema), first.classes or ())


def _read_afresh(
    paths: Sequence[Path], size: Size | None, channels: int | None, white: int | None
) -> tuple[Pixels, tuple[str, ...]]:
    (height, width), notices = _typical_size(paths) if size is None else (_checked_size(size), ())
    schema = ImageSchema(height=height, width=width, channels=_checked_channels(channels, 3), white=white)
    if channels is None:
        with suppress(_ColourError):
            return stacked(map(_as_grey, decoded(paths, schema)), paths, (height, width, 1))[0], notices
    return stacked(decoded(paths, schema), paths, schema.shape)[0], notices


class _ColourError(Exception):
    """Pictures are kept as grey until one is not, nearly always the first; then reading starts again."""


def _as_grey(fitted: Fitted) -> Fitted:
    pixels, notice = fitted
    if np.abs(np.subtract(pixels[..., ::2], pixels[..., 1:2], dtype=np.int16)).max() > _TINT:
        raise _ColourError
    return pixels[..., 1:2], notice


def _white(paths: Sequence[Path]) -> int | None:
    """The top of the range that deep pictures use: a 12-bit camera fills a sixteenth of a 16-bit file's."""
    if all(deep_peak(path) is None for path in paths[:: -(-len(paths) // _DEPTH_SAMPLE)]):
        return None
    peak = max(deep_peak(path) or 0 for path in paths)
    return 1 if peak < 1.5 else 2 ** max(8, math.ceil(min(peak, 2**32 - 1)).bit_length()) - 1


def _typical_size(paths: Sequence[Path]) -> tuple[tuple[int, int], tuple[str, ...]]:
    sizes = np.array([upright_size(path) for path in paths[:: -(-len(paths) // _SIZE_SAMPLE)]])
    typical = np.median(sizes, axis=0)
    height, width = (max(1, round(side * min(1, DEFAULT_SIDE / typical.max()))) for side in typical.tolist())
    notice = (
        f"Resized the pictures to {height} high by {width} wide. For another size, use --size N (size=N)."
    )
    return (height, width), () if (sizes == (height, width)).all() else (notice,)


def _checked_size(size: Size) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2 or not all(isinstance(n, int | np.integer) and 1 <= n <= MAX_SIDE for n in sides):
        raise SpecError(
            f"size must be a side or (height, width), from 1 to {MAX_SIDE:,}, but it is {size!r}."
        )
    return int(sides[0]), int(sides[1])


def _checked_channels(channels: int | None, default: int) -> int:
    if channels not in (None, 1, 3):
        raise SpecError(f"channels must be 1 for grey or 3 for colour, but it is {channels!r}.")
    return int(channels or default)


def _with_classes(test: Dataset, known: tuple[str, ...]) -> Dataset:
    """Match by name. Letter case may differ, where it does not tell the training classes apart."""
    if test.y is None or not known:
        return test
    folded = {name.casefold(): name for name in known}
    folded = folded if len(folded) == len(known) else {}
    labels = [folded.get(name.casefold(), name) for name in test.y.tolist()]
    classes = tuple(dict.fromkeys([*known, *labels]))
    new = list(classes[len(known) :])
    notices = (f"The test folder has classes that the training folder lacks: {few(new)}.",) if new else ()
    return test.replace(y=np.array(labels), classes=classes, notices=(*test.notices, *notices))


def _idx_splits(
    folder: StrPath, size: Size | None, channels: int | None, schema: ImageSchema | None
) -> tuple[Dataset, Dataset | None]:
    train, test = read_idx_folder(folder)
    if schema is None and size is None and channels is None:
        return train, test
    if schema is None:
        if not isinstance(train.schema, ImageSchema):
            raise DataError(f"The IDX files in {folder} hold no pictures, so they have no size to set.")
        height, width = train.schema.shape[:2] if size is None else _checked_size(size)
        channels = _checked_channels(channels, train.schema.channels)
        train = conform(train, ImageSchema(height=height, width=width, channels=channels))
        schema = describe(train.x)
    return conform(train, schema), None if test is None else conform(test, schema)
