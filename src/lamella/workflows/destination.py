"""The name under which one run keeps its model, checkpoint and report, so that no other run's take their place."""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.training.file_names import checkpoint_of, keeping_earlier, name_lock, report_of, spare_name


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
            if not stack.enter_context(name_lock(self.path, self.waits)):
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


def _stamp(path: StrPath) -> tuple[int, int] | None:
    """What tells one file of this name from the next; None if there is none, or it is empty."""
    with suppress(OSError):
        if (status := expanded(path).stat()).st_size:
            return status.st_ino, status.st_mtime_ns
    return None
