"""Pictures as a Dataset, of a size chosen for them or in the form that a model was trained on."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.image import MAX_SIDE, ImageEncoder
from lamella.data.idx import read_idx_folder
from lamella.data.images.decode import UnreadablePictureError, decode, deep_peak, upright_size
from lamella.data.images.formats import PICTURES
from lamella.data.images.marks import Pixels, describe
from lamella.data.images.pixels import Fitted, conform, decoded, for_each, stacked
from lamella.data.labelling import for_model, of_labels, to_learn
from lamella.data.notices import Notices, few
from lamella.data.options import ColumnKey, Reading, Task
from lamella.data.sources.files import File, is_url
from lamella.data.sources.folder import Listing, labelled, split_names, unlabelled
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.store import Array, Scratch, spans
from lamella.errors import DataError, FileError, SpecError
from lamella.files import StrPath
from lamella.labels import Label

__all__ = ["Listing", "conform", "find_images", "read_image_splits", "read_images"]

DEFAULT_SIDE = 64

Size = int | tuple[int, int]

_PIXELS_AT_ONCE = 1 << 23
_SIZE_SAMPLE = 200
_DEPTH_SAMPLE = 20
_TINT = 3  # JPEG leaves this much colour in a grey picture.


def read_images(
    source: StrPath | Iterable[StrPath] | Listing,
    *,
    labels: Data | None = None,
    target: ColumnKey | None = None,
    task: Task | None = None,
    group: ColumnKey | None = None,
    size: Size | None = None,
    channels: int | None = None,
    schema: ImageEncoder | None = None,
) -> Dataset:
    """Read pictures as a `Dataset` of uint8 (rows, height, width, channels).

    Args:
        source: A folder with a subfolder for each class; or, without labels, a flat folder, a file or a list.
            Or what `find_images` gave.
        labels: A table with each picture's name and label, as a file or a data frame, in place of subfolders.
        target: Its column of labels. By default the only other one, or the one called target, label or class.
        task: "classify" or "regress". By default it follows from that column, as for `read_table`.
        group: Pictures that share this column's value stay on one side of every split.
        size: What they are resized to: a side, or (height, width). By default the typical picture's, with the
            longer side at most 64.
        channels: 1 for grey, or 3 for colour. By default 1 if every picture is grey.
        schema: A model's, in place of `size` and `channels`, to read pictures in the form that it was trained
            on.

    >>> import lamella as lm
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> for colour in ("red", "blue"):
    ...     Path("photos", colour).mkdir(parents=True)
    ...     Image.new("RGB", (40, 40), colour).save(f"photos/{colour}/1.png")
    >>> data = lm.read_images("photos", size=32)
    >>> data.shape, data.classes
    ((2, 32, 32, 3), ('blue', 'red'))
    """
    reading = Reading.of({}, labels=labels, target=target, task=task, group=group)
    reading.only(
        () if labels is None else ("task", *of_labels(reading)), "the source", "pictures without labels="
    )
    if labels is None:
        listing = source if isinstance(source, Listing) else find_images(source)
    else:
        if isinstance(source, Listing):
            origin = Origin("the listing", "glob", source.files)
        else:
            origin = locate(source if isinstance(source, str | os.PathLike) else list(source))
        if schema and target is None:
            reading = replace(reading, target=schema.target)
        listing, test = to_learn(origin, PICTURES, reading)
        if test:
            raise DataError(
                f"{origin.name} is already split. Read its sets together with workflows.open_data."
            )
    return pictures_of(listing, Reading(size=size, channels=channels), schema)


def find_images(source: StrPath | Iterable[StrPath]) -> Listing:
    """List pictures without reading them. The result's `paths` and `labels` are in the order of `read_images`'s rows.

    Args:
        source: A picture, a flat folder, or a folder with a subfolder for each class; or an archive of a
            folder. A list of files and folders gives every picture in or below them, without labels.
    """
    if isinstance(source, str | os.PathLike):
        origin = locate(source)
        if splits := split_names(origin, PICTURES):
            raise DataError(
                f"{source} is already split, into {few(splits)}. "
                "Give one of those folders, or read them together with read_image_splits."
            )
        return labelled(origin, PICTURES)[0]
    paths = list(source)
    for item in (item for item in paths if not isinstance(item, str | os.PathLike)):
        raise DataError(f"Pictures are read from paths, but this is of type {type(item).__name__}.")
    if not paths:
        raise DataError("There are no pictures to read: the list is empty.")
    return unlabelled(locate(paths), PICTURES)


def read_image_splits(
    folder: StrPath,
    *,
    size: Size | None = None,
    channels: int | None = None,
    schema: ImageEncoder | None = None,
) -> tuple[Dataset, Dataset | None]:
    """Read a training set of pictures and its test set, or None.

    Args:
        folder: One of pictures, which may have train/ and test/ above its classes; or one of IDX files.
        size, channels, schema: As for `read_images`.

    The test set has the training set's schema and classes, and then any classes of its own.
    """
    origin = locate(folder)
    if origin.form == "idx":
        return _idx_splits(folder, size, channels, schema)
    return _splits(origin, Reading(size=size, channels=channels), schema)


def learn(origin: Origin, reading: Reading) -> tuple[Dataset, Dataset | None]:
    """See `Encoder.learn`."""
    reading.only(("size", "channels", "task", *of_labels(reading)), origin.name, "pictures")
    if origin.form == "file":
        raise DataError(
            f"{origin.name} is one picture. Train on a folder that has a subfolder for each class."
        )
    return _splits(origin, reading, None)


def read_as(schema: ImageEncoder, origin: Origin, reading: Reading, classes: Sequence[Label]) -> Encoded:
    """See `Encoder.read`. With targets, a folder that is split gives its test set."""
    reading.only(of_labels(reading), origin.name, "pictures")
    listing = for_model(origin, PICTURES, reading, schema, classes)
    return Encoded(pictures_of(listing, reading, schema), {"file": file_names(listing.files)})


def encode(schema: ImageEncoder, origin: Origin, reading: Reading, notices: Notices) -> Iterator[Encoded]:
    """See `Encoder.encode`."""
    reading.only((), origin.name, "pictures")
    listing = unlabelled(origin, PICTURES)
    notices.extend(listing.notices)
    pictures = decoded(listing.files, schema, reading)
    if reading.example is not None:
        pictures = (own if at == reading.example else (own[0], None) for at, own in enumerate(pictures))
    for some in spans(len(listing.files), max(_PIXELS_AT_ONCE // math.prod(schema.shape), 1)):
        names = file_names(listing.files[some])
        with _decoding(listing.files[some.start :], reading):
            x = stacked(pictures, names.tolist(), schema.shape, notices, Scratch())
        yield Encoded(Dataset(x, schema=schema), {"file": names})


def pictures_of(
    listing: Listing, reading: Reading, schema: ImageEncoder | None, to_come: Sequence[File] = ()
) -> Dataset:
    """As `read_images`. If any file is broken, the broken ones of those `to_come` are named too."""
    if schema is not None and not (
        isinstance(schema, ImageEncoder) and reading.size is None is reading.channels
    ):
        raise SpecError(
            "schema must come from a model of pictures, and it sets the size and channels itself."
        )
    y, classes, groups, *columns = listing.answered()
    if reading.team:
        labels = np.asarray(y).tolist() if listing.answers else listing.labels
        reading.team.check_same_files([[file.below for file in listing.files], labels])
    notices, learns = Notices(), schema is None
    notices.extend(listing.notices)
    with _decoding((*listing.files, *to_come), reading):
        if schema is None:
            white = _white(listing.files, reading)
            depth = {"white": white, "deep_colour": True} if white else {}
            if isinstance(reading.like, ImageEncoder):
                schema = msgspec.structs.replace(reading.like, **depth)
                x = _read(
                    listing.files, decoded(listing.files, schema, reading), schema.shape, reading, notices
                )
            else:
                x = _read_afresh(listing.files, reading, depth, notices)
                schema = msgspec.structs.replace(describe(x), **depth)
            schema = schema.with_columns(*columns)
        else:
            x = _read(listing.files, decoded(listing.files, schema, reading), schema.shape, reading, notices)
    data = Dataset(
        x, y, classes, schema, groups=groups, notices=notices.worded(), places=file_names(listing.files)
    )
    return changed(as_read(data, reading), vetted=learns)


def _splits(origin: Origin, reading: Reading, schema: ImageEncoder | None) -> tuple[Dataset, Dataset | None]:
    first, second = to_learn(origin, PICTURES, reading)
    train = pictures_of(first, reading, schema, second.files if second else ())
    assert isinstance(train.schema, ImageEncoder)
    if second is None:
        return train, None
    known = train.classes or ()
    test = pictures_of(second.spelled_as(known), reading.for_test(origin), train.schema)
    if not (known and test.classes):
        return train, test
    if new := [label for label in test.classes if label not in known]:
        test = noted(
            test, f"The test folder has classes that the training folder lacks: {few(map(str, new))}."
        )
    return train, changed(test, classes=(*known, *new))


def file_names(files: Sequence[File]) -> Array:
    """Each file's name as text that can be written, whatever bytes it has."""
    return np.array([file.name.encode(errors="replace").decode() for file in files], object)


@contextmanager
def _decoding(files: Sequence[File], reading: Reading) -> Iterator[None]:
    """One file that cannot be read has all the others tried, so that a single run names them all."""
    with warnings.catch_warnings():
        # Pillow warns of odd metadata, which is not used, and of sizes that are refused here anyway.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            yield
        except (UnreadablePictureError, FileError) as error:
            if isinstance(error, FileError) and is_url(files[0].name):  # The server may be down.
                raise
            # Of several processes, each may have only its own files.
            faults = [] if reading.team else list(filter(None, for_each(files, _fault, reading)))
            if len(faults) < 2:
                raise
            raise DataError("\n".join([f"{len(faults):,} pictures cannot be read:", *faults])) from None


def _fault(file: File) -> str | None:
    try:
        decode(file, 1, None, True)
    except (UnreadablePictureError, FileError) as error:
        return str(error)
    except DataError:  # Its range is for a model to judge.
        pass
    return None


def _read(
    files: Sequence[File],
    fitted: Iterable[Fitted],
    shape: tuple[int, int, int],
    reading: Reading,
    notices: Notices,
) -> Pixels:
    return stacked(fitted, [file.name for file in files], shape, notices, Scratch(bool(reading.stream)))


def _read_afresh(files: Sequence[File], reading: Reading, depth: dict[str, Any], notices: Notices) -> Pixels:
    height, width = (
        _typical_size(files, reading, notices) if reading.size is None else checked_size(reading.size)
    )
    schema = ImageEncoder(
        height=height, width=width, channels=_checked_channels(reading.channels, 3), **depth
    )
    if reading.channels is None:
        with suppress(_ColourError):
            return _read(
                files, map(_as_grey, decoded(files, schema, reading)), (height, width, 1), reading, notices
            )
    return _read(files, decoded(files, schema, reading), schema.shape, reading, notices)


class _ColourError(Exception):
    """Pictures are kept as grey until one is not, nearly always the first; then reading starts again."""


def _as_grey(fitted: Fitted) -> Fitted:
    pixels, notice = fitted
    if pixels.shape[2] == 1:
        return fitted
    if np.abs(np.subtract(pixels[..., ::2], pixels[..., 1:2], dtype=np.int16)).max() > _TINT:
        raise _ColourError
    return pixels[..., 1:2], notice


def _white(files: Sequence[File], reading: Reading) -> int | None:
    """The top of the range that deep pictures use: a 12-bit camera fills a sixteenth of a 16-bit file's."""
    if all(peak is None for peak in for_each(files, deep_peak, reading, -(-len(files) // _DEPTH_SAMPLE))):
        return None
    peak = max(peak or 0 for peak in for_each(files, deep_peak, reading))
    return 1 if peak < 1.5 else 2 ** max(8, math.ceil(min(peak, 2**32 - 1)).bit_length()) - 1


def _typical_size(files: Sequence[File], reading: Reading, notices: Notices) -> tuple[int, int]:
    sizes = np.array(list(for_each(files, upright_size, reading, -(-len(files) // _SIZE_SAMPLE))))
    typical = np.median(sizes, axis=0)
    height, width = (max(1, round(side * min(1, DEFAULT_SIDE / typical.max()))) for side in typical.tolist())
    if (sizes != (height, width)).any():
        advice = "For another size, use --size N (size=N)."
        notices.say("resized", f"Resized the pictures to {height} high by {width} wide. {advice}")
    return height, width


def checked_size(size: Size) -> tuple[int, int]:
    """(height, width) from one side or from both."""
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


def _idx_splits(
    folder: StrPath, size: Size | None, channels: int | None, schema: ImageEncoder | None
) -> tuple[Dataset, Dataset | None]:
    train, test = read_idx_folder(folder)
    if schema is None and size is None and channels is None:
        return train, test
    if schema is None:
        if not isinstance(train.schema, ImageEncoder):
            raise DataError(f"The IDX files in {folder} hold no pictures, so they have no size to set.")
        height, width = train.schema.shape[:2] if size is None else checked_size(size)
        channels = _checked_channels(channels, train.schema.channels)
        train = conform(train, ImageEncoder(height=height, width=width, channels=channels))
        schema = describe(train.x)
    return conform(train, schema), None if test is None else conform(test, schema)
