"""IDX files, the format of MNIST and its many relatives."""

import gzip
import math
import os
import re
import struct
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.binary import check_size, check_unpacking, opened
from lamella.data.dataset import Dataset
from lamella.data.interpret import as_dataset, as_splits
from lamella.errors import DataError
from lamella.files import StrPath, expanded

PARTS = ("train-images", "train-labels", "t10k-images", "t10k-labels")

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_BEST_COMPRESSION = 1032  # No deflate stream unpacks to more than this many times its size.
_CHUNK = 1 << 20
_NAME = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.IGNORECASE)


def read_idx(images: StrPath, labels: StrPath | None = None) -> Dataset:
    """Read files in IDX, the format of MNIST, of any number type, plain or gzipped.

    Args:
        images: The file of examples.
        labels: The file of their labels, if any.

    Pictures come as uint8 (rows, height, width, channels) with their schema, and anything else as float32.
    """
    x = read_idx_array(images)
    if x.ndim == 1:
        raise DataError(
            f"{images} holds one number for each example, so it has labels. Give the images first."
        )
    return as_dataset(x, None if labels is None else _read_labels(labels), images, labels)


def read_idx_folder(folder: StrPath) -> tuple[Dataset, Dataset | None]:
    """Read a training set and its test set, or None, from IDX files.

    Args:
        folder: It holds files that are named as MNIST's are, such as train-images-idx3-ubyte.gz.
    """
    files = find_idx_files(folder)
    for part in PARTS if files.keys() & PARTS[2:] else PARTS[:2]:
        if part not in files:
            raise DataError(f"{folder} lacks the IDX file for {part}. Name files singly with read_idx.")
    sets = [
        (read_idx_array(files[images]), _read_labels(files[labels]))
        for images, labels in (PARTS[:2], PARTS[2:])
        if images in files
    ]
    return as_splits(sets[0], sets[1] if sets[1:] else None, folder)


def find_idx_files(folder: StrPath) -> dict[str, Path]:
    """The files of `PARTS` that a folder has, under any of their usual spellings; unpacked ones first."""
    found: dict[str, Path] = {}
    prefixes = set()
    for path in sorted(expanded(folder).glob("[!.]*")):
        if (match := _NAME.search(path.name)) and path.is_file():
            found.setdefault(f"{match[1]}-{match[2]}".lower().replace("test", "t10k"), path)
            prefixes.add(path.name[: match.start()])
    if len(prefixes) > 1:
        raise DataError(f"{folder} holds several IDX data sets: {sorted(prefixes)}. Give each a folder.")
    return found


def read_idx_array(path: StrPath) -> NDArray[Any]:
    """The array in an IDX file, read straight into place."""
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        return parse_idx(file, size, path, packed=file.peek(2).startswith(_GZIP))


def parse_idx(file: BufferedIOBase, size: int, name: object, *, packed: bool) -> NDArray[Any]:
    """The array in an IDX file of `size` bytes, which are gzipped if `packed`."""
    stream = gzip.GzipFile(fileobj=file) if packed else file
    dtype, shape = _header(stream, name)
    promise = f"{name} is cut short or damaged: its header promises shape {shape}, but it holds"
    promised = math.prod(shape) * dtype.itemsize
    if promised > size * (_BEST_COMPRESSION if packed else 1):
        raise DataError(f"{promise} less. Copy or download it again.")
    check_unpacking(size, promised, name)
    check_size(shape, dtype.itemsize, name)
    array = np.empty(shape, dtype)
    space = array.reshape(-1).view(np.uint8).data
    filled = 0
    while count := stream.readinto(space[filled : filled + _CHUNK]):
        filled += count
    if filled < len(space) or stream.read(1):
        raise DataError(f"{promise} {'less' if filled < len(space) else 'more'}. Copy or download it again.")
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder())


def _header(stream: BufferedIOBase, name: object) -> tuple[np.dtype[Any], tuple[int, ...]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
        raise DataError(f"{name} is not an IDX file, such as train-images-idx3-ubyte: it starts {magic!r}.")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise DataError(f"{name} is cut short inside its header. Copy or download it again.")
    shape = struct.unpack(f">{magic[3]}I", sizes)
    if 0 in shape:
        raise DataError(f"{name} holds no examples: its shape is {shape}.")
    return np.dtype(_TYPES[magic[2]]), shape


def _read_labels(path: StrPath) -> NDArray[Any]:
    labels = read_idx_array(path)
    if labels.ndim > 2:
        raise DataError(f"{path} has shape {labels.shape}, so it holds images. Give the labels second.")
    return labels
