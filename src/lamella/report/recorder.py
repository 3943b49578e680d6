"""The listener that writes a run to a folder."""

import os
from dataclasses import replace
from pathlib import Path

import msgspec

from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.formats import native
from lamella.network import Network
from lamella.report.events import EVENTS, MODEL, PAGE, Event, Start
from lamella.report.recording import Recording
from lamella.report.watcher import Watcher
from lamella.training.run import Run


class Recorder(Watcher):
    """Appends a run to `folder` as it trains, for `lamella board` and for a Report.

    A network that goes on training continues its record. Any other earlier run moves to a subfolder.

    model: whether to leave a copy of the model there at the end, for the board to try.
    """

    def __init__(self, folder: StrPath, *, model: bool = True) -> None:
        self.folder, self.model = expanded(folder), model

    def open(self, start: Start) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if (self.folder / EVENTS).exists() and not self._continues(start):
                self.move_aside()
            (self.folder / PAGE).unlink(missing_ok=True)
            self._file = (self.folder / EVENTS).open("ab")
            if self._file.tell():
                self._file.write(b"\n")  # A kill may have left half a line.
        except OSError as error:
            raise FileError(f"Cannot record the run in {self.folder}: {error.strerror or error}.") from error

    def write(self, events: list[Event]) -> None:
        self._file.write(msgspec.json.Encoder().encode_lines(events))
        self._file.flush()
        os.utime(self._file.name)  # Readers take a file that has long been untouched for a killed run's.

    def close(self, run: Run) -> None:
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
    for name in (EVENTS, MODEL, PAGE):
        if (folder / name).exists():
            (folder / name).rename(to / name)


def keep_model(network: Network, folder: Path) -> None:
    """Put the model in a run's folder, without the updater's state, which only further training needs."""
    native.write(replace(network.saved(), moments={}), folder / MODEL)
