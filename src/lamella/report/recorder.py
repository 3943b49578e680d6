"""The listener that writes a run to a folder."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from lamella import system
from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.formats import native
from lamella.network import Network
from lamella.report.events import EVENTS, FILES, LOCK, MODEL, PAGE, SAVED, Event, Job, Saved, Stamp, Start
from lamella.report.jobs import job_of_fit
from lamella.report.recording import Recording, is_held
from lamella.report.watcher import Watcher
from lamella.training.run import Run


class Recorder(Watcher):
    """Appends a run to `folder` as it trains, for `lamella board` and for a Report.

    A network that goes on training continues its record. Any other earlier run moves to a subfolder.

    Args:
        folder: Where to write. Only one run at a time can record there.
        model: Whether to leave a copy of the model there at the end, for the board to try.
    """

    def __init__(self, folder: StrPath, *, model: bool = True) -> None:
        self.folder, self.model = expanded(folder), model

    def job(self, run: Run) -> Job:
        return job_of_fit(run)

    def open(self, start: Start) -> None:
        if is_held(self.folder):
            raise FileError(f"Another run is recording in {self.folder}. Give this one a folder of its own.")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if (self.folder / EVENTS).exists() and not self._continues(start):
                self.move_aside()
            with ExitStack() as stack:
                stack.enter_context(system.locked(self.folder / LOCK, waits=True))
                (self.folder / PAGE).unlink(missing_ok=True)
                self._file = (self.folder / EVENTS).open("ab")
                if self._file.tell():
                    self._file.write(b"\n")  # A kill may have left half a line.
                self._lock = stack.pop_all()
        except OSError as error:
            raise FileError(f"Cannot record the run in {self.folder}: {error.strerror or error}.") from error

    def write(self, events: list[Event]) -> None:
        self._file.write(msgspec.json.Encoder().encode_lines(events))
        self._file.flush()
        os.utime(self._file.name)  # This is all that readers on other machines have to go by.

    def close(self, run: Run) -> None:
        with self._lock:
            self._file.close()
            if self.model and not run.failed:
                keep_model(run.network, self.folder)

    def earlier(self) -> dict[int, Path]:
        """The subfolders that earlier runs have moved to, by their number."""
        found = {path.name.removeprefix("earlier-"): path for path in self.folder.glob("earlier-*")}
        return {int(number): path for number, path in found.items() if number.isdecimal()}

    def _continues(self, start: Start) -> bool:
        return start.step > 0 and Recording.read(self.folder).is_of(start.layers, start.checksum)

    def move_aside(self) -> None:
        """Move the run that is in the folder, if there is one, to the next subfolder."""
        if (self.folder / EVENTS).exists():
            move_run(self.folder, self.folder / f"earlier-{max(self.earlier(), default=0) + 1}")


def move_run(folder: Path, to: Path) -> None:
    """Move a run's files, and not the earlier runs below it."""
    to.mkdir(exist_ok=True)
    for name in (*FILES, LOCK):
        if (folder / name).exists():
            system.replace(folder / name, to / name)


def keep_model(network: Network, folder: Path, file: Path | None = None) -> None:
    """Put the model in a run's folder, without the updater's state, and note it and the user's `file`."""
    native.write(replace(network.saved(), moments={}), folder / MODEL)
    saved = Saved(Stamp.of(folder / MODEL), Stamp.of(file) if file and file.is_file() else None)
    (folder / SAVED).write_bytes(msgspec.json.encode(saved))
