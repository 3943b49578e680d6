"""Where results are written, so that none takes the place of an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from lamella.errors import FileError
from lamella.files import StrPath, check_writable, expanded


def default_output(source: StrPath) -> Path:
    """A model file in the current folder, named after the data: iris.lamella for data/iris.csv.gz."""
    path = Path(os.path.abspath(source))  # noqa: PTH100 (a link keeps the name that the user knows it by)
    name = path.name if os.path.isdir(path) else Path(path.name.removesuffix(".gz")).stem  # noqa: PTH112
    name = path.parent.name if "*" in path.name else name  # A glob is named after its folder.
    name = name.replace("*", "")
    out = Path(f"{name or 'model'}.lamella")
    return out.with_suffix(".model.lamella") if _same_file(out, source) else out


def check_output(path: StrPath, inputs: Iterable[object]) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    check_writable(path)
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _same_file(path, source):
            raise FileError(f"Cannot write {path}: it would replace the input {source}. Choose another name.")


def _same_file(first: StrPath, second: StrPath) -> bool:
    try:
        return expanded(first).samefile(expanded(second))
    except (OSError, ValueError):
        return False
