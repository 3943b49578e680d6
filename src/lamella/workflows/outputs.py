"""Where results are written, so that none takes the place of an input."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from lamella.data.binary import opened
from lamella.errors import FileError, public_name
from lamella.files import StrPath, check_writable, expanded

_NOT_CSV = ".gz .html .json .lamella .npy .npz .ods .onnx .parquet .png .svg .xls .xlsx .zip"
_ANSWERS = re.compile(rb'$|"?(?:prediction|reconstruction_error|unit 0|column,importance)"?[,\r\n]')
_LONGEST_HEADER = 1 << 16


def default_output(source: StrPath, earlier: StrPath | None = None) -> Path:
    """A model file in the current folder, named after the data: iris.lamella for data/iris.csv.gz.

    It is never the `earlier` model that training goes on from.
    """
    # A link keeps the name that the user knows it by.
    path = Path(os.path.abspath(public_name(os.fspath(source))))  # noqa: PTH100
    name = path.name
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name too long)
        name = Path(re.sub(r"\.(gz|bz2|xz)$|(?<=\.csv)\.zip$", "", name)).stem
    if "*" in str(path) and not os.path.lexists(path):  # A glob is named after the folder that it searches.
        name = next((folder.name for folder in path.parents if "*" not in str(folder)), "")
    out = Path(f"{name or 'model'}.lamella")
    if earlier and _same_file(out, earlier):
        return out.with_suffix(".retrained.lamella")
    return out.with_suffix(".model.lamella") if _same_file(out, source) else out


def check_output(path: StrPath, inputs: Iterable[object]) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    check_writable(path)
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _same_file(path, source):
            raise FileError(f"Cannot write {path}: it would replace the input {source}. Choose another name.")


def check_csv_name(path: StrPath) -> None:
    """Refuse to write CSV under another format's name."""
    if expanded(path).suffix.lower() in _NOT_CSV.split():
        raise FileError(f"Cannot write {path}: the answers are CSV. End the name in .csv.")


def check_answers(path: StrPath, header: str | None = None) -> None:
    """Refuse to write over a file that holds anything but earlier answers.

    Those may have this `header` in place of a usual one, with an interval or without.
    """
    if not expanded(path).is_file():
        return
    with opened(expanded(path)) as earlier:
        start = earlier.read(_LONGEST_HEADER)
    first = start.partition(b"\n")[0].decode(errors="replace")
    if not (_ANSWERS.match(start) or (header and _without_bounds(first) == _without_bounds(header))):
        raise FileError(f"Cannot write {path}: the file that is there holds no answers. Choose another name.")


def _without_bounds(header: str) -> list[str]:
    return [name for name in header.strip().split(",") if not re.match(r"(lower|upper)\b", name)]


def _same_file(first: StrPath, second: StrPath) -> bool:
    try:
        return expanded(first).samefile(expanded(second))
    except (OSError, ValueError):
        return False
