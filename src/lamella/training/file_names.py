"""The names of a model's checkpoint and report, and the spare names under which earlier files are kept."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path

from lamella import system
from lamella.files import StrPath, expanded, replacing


def checkpoint_of(out: StrPath) -> Path:
    """Where a run that is to end in the model file `out` keeps its progress."""
    return expanded(f"{os.fspath(out)}.checkpoint")


def name_of(out: StrPath) -> str:
    """What a model's report and record are called: iris for iris.lamella, but not for iris.v2 or a copy beside it."""
    path = expanded(out)
    foreign = path.suffix in (".onnx", ".zip") and not os.path.lexists(path.with_suffix(".lamella"))
    return path.stem if path.suffix == ".lamella" or foreign else path.name


def report_of(out: StrPath) -> Path:
    """A model's report. The longer suffix keeps it off a page of the user's own."""
    return expanded(out).parent / f"{name_of(out)}.report.html"


@contextmanager
def spare_name(path: Path) -> Iterator[Path]:
    """Claim the first of NAME.1.lamella, NAME.2.lamella and so on that no file or run has."""
    for number in count(1):
        name = path.with_suffix(f".{number}{path.suffix}")
        with name_lock(name) as free:
            if free and not any(map(os.path.lexists, (name, checkpoint_of(name), report_of(name)))):
                yield name
                return


@contextmanager
def keeping_earlier(path: Path, wanted: bool = True) -> Iterator[Path | None]:
    """Give the file that the block replaces a spare name too. It loses that again if nothing has changed."""
    if not (wanted and path.is_file()):
        yield None
        return
    with spare_name(path) as spare:
        try:
            spare.hardlink_to(path.resolve())
        except OSError:  # Some disks have no links.
            with path.open("rb") as earlier, replacing(spare) as file:
                shutil.copymode(path, file.name)
                shutil.copyfileobj(earlier, file)
        try:
            yield spare
        finally:
            if filecmp.cmp(path, spare, shallow=False):
                spare.unlink()


def name_lock(path: Path, waits: bool = False) -> AbstractContextManager[bool]:
    """Whether no other run has this name. The system takes the lock from a run that is killed."""
    target = Path(os.path.realpath(expanded(path)))
    return system.locked(target.parent / f".{target.name}.lock", waits)
