"""The name under which one run keeps its model, checkpoint and report, so that no other run's take their place."""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from lamella import system
from lamella.errors import FileError
from lamella.files import StrPath, expanded, replacing


@dataclass
class Destination(os.PathLike[str]):
    """Where a model is to be saved.

    chosen: the user gave the name. Otherwise an earlier model is kept, and a name that is in use gets a number.
    waits: for another run that has the name, rather than giving way to it.
    replaced: is told, once a new model is saved, under what name the earlier one is kept, if it is.
    """

    path: Path
    chosen: bool = True
    waits: bool = False
    replaced: Callable[[Path | None], None] = lambda kept: None
    _held: bool = field(default=False, init=False)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    @contextmanager
    def claimed(self, resume: bool = False) -> Iterator[None]:
        """Have the name to oneself. `path` may change."""
        if self._held:
            yield
            return
        with ExitStack() as stack:
            if not stack.enter_context(_lock(self.path, self.waits)):
                if self.chosen or resume:
                    raise FileError(
                        f"Another run is training {self.path} now. Wait for it, or give another --out (out=)."
                    )
                self.path = stack.enter_context(spare_name(self.path))
            if resume and _stamp(self.path) and not checkpoint_of(self).exists():
                raise FileError(
                    f"There is no {checkpoint_of(self)} to resume from, and {self.path} is a finished model. "
                    "To train another, leave out --resume (resume=True)."
                )
            self._held = True
            try:
                yield
            finally:
                self._held = False

    @contextmanager
    def saving(self) -> Iterator[None]:
        """The earlier report leaves before the block saves the model, so that no kill leaves it beside the new one."""
        path, report, before = expanded(self), report_of(self), _stamp(self)
        with keeping_earlier(path, not self.chosen) as kept:
            aside = report_of(kept) if kept else report.with_name(f".{report.name}")
            with suppress(OSError):
                report.replace(aside)
            try:
                yield
            finally:
                changed = not filecmp.cmp(path, kept, shallow=False) if kept else _stamp(path) != before
                with suppress(OSError):
                    if not changed:
                        aside.replace(report)
                    elif not kept:
                        aside.unlink()
                if changed:
                    self.replaced(kept)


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
        with _lock(name) as free:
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


def _lock(path: Path, waits: bool = False) -> AbstractContextManager[bool]:
    """Whether no other run has this name. The system takes the lock from a run that is killed."""
    target = Path(os.path.realpath(expanded(path)))
    return system.locked(target.parent / f".{target.name}.lock", waits)


def _stamp(path: StrPath) -> tuple[int, int] | None:
    """What tells one file of this name from the next; None if there is none, or it is empty."""
    with suppress(OSError):
        if (status := expanded(path).stat()).st_size:
            return status.st_ino, status.st_mtime_ns
    return None
