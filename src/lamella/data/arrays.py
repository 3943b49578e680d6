"""NumPy's .npy and .npz files."""

import math
import os
import tokenize
import zipfile
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from lamella.data.binary import check_size, check_unpacking, opened
from lamella.data.dataset import Dataset
from lamella.data.interpret import as_dataset, as_splits
from lamella.errors import DataError
from lamella.files import StrPath

_SYNONYMS = {"images": "x", "data": "x", "features": "x", "arr_0": "x"}
_SYNONYMS |= {"labels": "y", "target": "y", "targets": "y", "arr_1": "y"}


def read_arrays(path: StrPath, labels: StrPath | None = None) -> Dataset:
    """Read NumPy's .npy or .npz files. Pickled objects are never loaded.

    Args:
        path: A .npy file; or a .npz file with `x` and perhaps `y`. `images`, `data` and `features` also name
            the first, `labels` and `target` the second, and so do two unnamed arrays.
        labels: A .npy file with the labels of the one in `path`.

    Pictures come as uint8 (rows, height, width, channels) with their schema, and anything else as float32.
    """
    if labels is not None:
        return as_dataset(_only_array(path), _only_array(labels), path, labels)
    train, test = read_array_splits(path)
    if test is not None:
        raise DataError(f"{path} holds a training set and a test set. Read both with read_array_splits.")
    return train


def read_array_splits(path: StrPath) -> tuple[Dataset, Dataset | None]:
    """Read a training set and its test set, or None, from a .npz file.

    Args:
        path: As for `read_arrays`, or with Keras's `x_train`, `y_train`, `x_test` and `y_test`.
    """
    arrays = _load(path)
    names = {_role(name) if len(arrays) > 1 else "x": name for name in arrays}
    if len(names) < len(arrays) or not names.keys() & {"x", "x_test"}:
        raise DataError(
            f"{path} holds the arrays {', '.join(arrays) or '(none)'}. Name them x and y, "
            "or x_train, y_train, x_test and y_test."
        )
    pairs = [
        (arrays.pop(names[x]), arrays.pop(names[y]) if y in names else None)
        for x, y in (("x", "y"), ("x_test", "y_test"))
        if x in names
    ]
    train, test = as_splits(pairs[0], pairs[1] if pairs[1:] else None, path)
    unused = (f"Left out the arrays {', '.join(arrays)} of {path}.",) if arrays else ()
    return train.replace(notices=(*train.notices, *unused)), test


def _role(name: str) -> str:
    """The name's meaning: "x" for X, x_train and train_images, "y_test" for test_labels."""
    words = _SYNONYMS.get(name, name).lower().replace("-", "_").split("_")
    rest = "_".join(word for word in words if word not in ("train", "test"))
    return _SYNONYMS.get(rest, rest) + ("_test" if "test" in words else "")


def _only_array(path: StrPath) -> NDArray[Any]:
    arrays = _load(path)
    if len(arrays) != 1:
        raise DataError(f"{path} holds {len(arrays)} arrays. Beside a file of labels, it must hold one.")
    return arrays.popitem()[1]


def _load(path: StrPath) -> dict[str, NDArray[Any]]:
    with opened(path) as file:
        if not file.peek(2).startswith(b"PK"):
            return {"x": _read_npy(file, os.fstat(file.fileno()).st_size, path)}
        try:
            with zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                size = sum(member.file_size for member in members)
                check_size((size,), 1, path)
                check_unpacking(os.fstat(file.fileno()).st_size, size, path)
                return {m.filename[:-4]: _read_npy(archive.open(m), m.file_size, path) for m in members}
        except (RuntimeError, UnicodeError) as error:  # Encrypted, or packed in a way that zipfile lacks.
            raise DataError(f"Cannot unpack {path}: {error}. Save it with numpy.savez.") from error


def _read_npy(stream: IO[bytes], size: int, path: StrPath) -> NDArray[Any]:
    """NumPy allocates whatever a header asks for, so the header is read and checked first."""
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            raise ValueError("it holds Python objects, and loading those could run code")
        if math.prod(shape) * dtype.itemsize > size - stream.tell():
            raise ValueError(f"it is cut short of the shape {shape} that its header promises")
        check_size(shape, dtype.itemsize, path)
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
    except DataError:
        raise
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise DataError(
            f"Cannot use {path}: {error}. Save arrays of numbers or strings with numpy.save or numpy.savez."
        ) from error
