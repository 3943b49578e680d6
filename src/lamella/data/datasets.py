"""Well-known data sets: two that ship with the package, and two that are downloaded once."""

import hashlib
import io
import os
import struct
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.idx import PARTS, find_idx_files, parse_idx, read_idx_array
from lamella.data.interpret import as_splits
from lamella.errors import DataError, FileError
from lamella.files import StrPath, expanded, replacing

__all__ = ["digits", "fashion_mnist", "iris", "mnist"]

_BUILTIN = Path(__file__).parent / "builtin"
_FILES = {part: f"{part}-idx{3 if part.endswith('images') else 1}-ubyte.gz" for part in PARTS}


@dataclass(frozen=True)
class _Remote:
    """Four IDX files, with the SHA-256 of each once unpacked: copies are gzipped in different ways."""

    name: str
    mirrors: tuple[str, ...]
    checksums: tuple[str, ...]


_MNIST = _Remote(
    "mnist",
    ("https://storage.googleapis.com/cvdf-datasets/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"),
    (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
)
_FASHION_MNIST = _Remote(
    "fashion_mnist",
    (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    ),
    (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
)
_CLOTHES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def mnist(folder: StrPath | None = None) -> tuple[Dataset, Dataset]:
    """MNIST (LeCun, Cortes and Burges): 60,000 training and 10,000 test digits, uint8 (rows, 28, 28, 1).

    Args:
        folder: Where its four IDX files are kept. By default `$LAMELLA_DATA/mnist`, or else the user's cache.
            Those that are missing are downloaded, and all are checked.
    """
    return _splits(_fetch(_MNIST, folder), "MNIST")


def fashion_mnist(folder: StrPath | None = None) -> tuple[Dataset, Dataset]:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, of Zalando): clothes in MNIST's shapes, labelled by name.

    Args:
        folder: As for `datasets.mnist`, by default under the name `fashion_mnist`.
    """
    train, test = (
        part.replace(y=np.take(_CLOTHES, np.asarray(part.y)), classes=_CLOTHES)
        for part in _splits(_fetch(_FASHION_MNIST, folder), "Fashion-MNIST")
    )
    return train, test


def digits() -> tuple[Dataset, Dataset]:
    """5,000 training and 1,000 test digits of MNIST (LeCun, Cortes and Burges), uint8 (rows, 28, 28, 1)."""
    return _splits([read_idx_array(_BUILTIN / "digits" / name) for name in _FILES.values()], "digits")


def iris() -> Dataset:
    """Fisher's 150 irises, measured by Anderson, with their species.

    `x` is (150, 4): the length and width of the sepal, then of the petal, in centimetres.
    """
    cells = np.loadtxt(_BUILTIN / "iris.csv", str, delimiter=",", skiprows=1, encoding="utf-8")
    return Dataset(
        cells[:, :4].astype(np.float32), cells[:, 4].copy(), tuple(np.unique(cells[:, 4]).tolist())
    )


def _splits(arrays: list[NDArray[Any]], name: str) -> tuple[Dataset, Dataset]:
    train, test = as_splits((arrays[0], arrays[1]), (arrays[2], arrays[3]), name)
    assert test is not None
    return train, test


def _fetch(remote: _Remote, folder: StrPath | None) -> list[NDArray[Any]]:
    home = _home(remote.name) if folder is None else expanded(folder)
    found = find_idx_files(home)
    checksums = dict(zip(PARTS, remote.checksums, strict=True))
    arrays = {part: read_idx_array(path) for part, path in found.items()}
    for part, array in arrays.items():
        if _checksum(array) != checksums[part]:
            raise DataError(
                f"{found[part]} is not the {remote.name} file of that name: its checksum differs. Move it "
                "away to have the right one downloaded, or read it as it is with read_idx."
            )
    missing = [part for part in PARTS if part not in found]
    for index, part in enumerate(missing):
        try:
            arrays[part] = _download(remote.mirrors, home / _FILES[part], checksums[part])
        except OSError as error:
            names = ", ".join(_FILES[part] for part in missing[index:])
            raise FileError(
                f"Cannot download {remote.name}: {error}\nPut {names} "
                f"from {remote.mirrors[0]} in {home}, or set LAMELLA_DATA to a folder that has them in "
                f"{remote.name}/. The built-in digits need no network."
            ) from error
    return [arrays[part] for part in PARTS]


def _home(name: str) -> Path:
    if root := os.environ.get("LAMELLA_DATA"):
        return expanded(root) / name
    import pooch  # type: ignore[import-untyped]

    return Path(pooch.os_cache("lamella")) / name


def _download(mirrors: tuple[str, ...], path: Path, checksum: str) -> NDArray[Any]:
    """Keep the first copy that has the right content."""
    import pooch

    failures = []
    for mirror in mirrors:
        print(f"Downloading {mirror}{path.name}", file=sys.stderr)
        packed = io.BytesIO()
        try:
            pooch.HTTPDownloader(timeout=15)(mirror + path.name, packed, None)
            packed.seek(0)
            array = parse_idx(packed, packed.getbuffer().nbytes, path.name, packed=True)
        except (OSError, EOFError, zlib.error, DataError) as error:
            failures.append(f"{mirror} failed ({type(error).__name__})")
            continue
        if _checksum(array) == checksum:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(packed.getbuffer())
            return array
        failures.append(f"{mirror} sent a file with the wrong checksum")
    raise OSError(f"{'; '.join(failures)}.")


def _checksum(array: NDArray[Any]) -> str:
    """The SHA-256 of the unpacked file of bytes that `array` came from, without unpacking it again."""
    digest = hashlib.sha256(struct.pack(f">HBB{array.ndim}I", 0, 0x08, array.ndim, *array.shape))
    digest.update(array.data)
    return digest.hexdigest()
