"""Reading a run's folder, while it is written or afterwards."""

import bisect
import contextlib
import socket
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella import system
from lamella.errors import FileError
from lamella.files import StrPath, expanded
from lamella.report.events import (
    EVENTS,
    LOCK,
    MODEL,
    End,
    Event,
    Job,
    LayerInfo,
    Layers,
    Scores,
    Start,
    Validation,
)

# A recorder touches its file several times a second, except during a long step or validation.
SILENT_SECONDS = 20.0


@dataclass
class Recording:
    """One network's recorded training, over any number of fits.

    Attributes:
        touched: When the file was last written, in seconds since 1970.
        folder: Where it was read from.
        start, end: The events of the latest fit.
        first_step: The step that the record begins after.
        steps, scores, rates: Each window's last step, mean score and learning rate.
        speeds: Pairs of a step and the steps a second.
        validation: The metrics after each recorded epoch.
        looks: The layers' histograms, each time that they were measured.
        epoch, seconds: How many epochs have been completed, and in what time.
    """

    touched: float = 0.0
    folder: Path = field(default_factory=Path)
    start: Start | None = None
    first_step: int = 0
    steps: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    rates: list[float | None] = field(default_factory=list)
    speeds: list[tuple[int, float]] = field(default_factory=list)
    validation: list[Validation] = field(default_factory=list)
    looks: list[Layers] = field(default_factory=list)
    end: End | None = None
    epoch: int = 0
    seconds: float = 0.0
    _earlier_seconds: float = 0.0

    @classmethod
    def read(cls, folder: StrPath) -> "Recording":
        """Read what is there. A line that a kill cut short is passed over.

        Args:
            folder: That of a `Recorder`.
        """
        path = expanded(folder) / EVENTS
        try:
            recording, lines = cls(path.stat().st_mtime, path.parent), path.read_bytes().splitlines()
        except OSError as error:
            raise FileError(
                f"Cannot read a run in {folder}: {error.strerror or error}. Give the folder of a Recorder."
            ) from error
        decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
                recording._add(decoder.decode(line))
        return recording

    @property
    def step(self) -> int:
        """The latest step on record."""
        return self.steps[-1] if self.steps else self.first_step

    @property
    def began(self) -> float:
        """When the latest fit began, in seconds since 1970."""
        return self.start.time if self.start else 0.0

    @property
    def job(self) -> Job:
        """The settings, the data and the command."""
        return self.start.job if self.start else Job()

    @property
    def layers(self) -> tuple[LayerInfo, ...]:
        """The network's layers."""
        return self.start.layers if self.start else ()

    @property
    def is_ensemble(self) -> bool:
        """Whether the layers that were looked at are a member's, and not those of the network itself."""
        return bool(self.looks) and not self.looks[-1].layers.keys() <= {layer.key for layer in self.layers}

    @property
    def score_is_loss(self) -> bool:
        """Whether the score is what training brings down. Weight decay adds a penalty that it does not."""
        return not (self.start and self.start.decays)

    @property
    def status(self) -> str:
        """How the latest fit ended; else "running", or "dead" if its process was killed.

        Where no lock tells, as for another machine's run, it is "silent" once nothing has been written for a while.
        """
        if self.end and (self.folder / MODEL).exists():
            return self.end.outcome
        if (held := self.is_held) is False and self._is_here_and_current():
            return "dead"
        if self.end:
            return self.end.outcome
        return "running" if held or time.time() - self.touched < SILENT_SECONDS else "silent"

    @property
    def is_held(self) -> bool | None:
        """Whether a process holds the run's lock. None if there is no lock to ask."""
        return is_held(self.folder)

    def _is_here_and_current(self) -> bool:
        """A run that has ended since it was read has let go of its lock too."""
        with contextlib.suppress(OSError):
            here = self.start is not None and self.start.host == socket.gethostname()
            return here and (self.folder / EVENTS).stat().st_mtime == self.touched
        return False

    def is_of(self, layers: tuple[LayerInfo, ...], checksum: int | None) -> bool:
        """Whether it may be the record of such a network. Of a run that was cut short, only the layers tell.

        Args:
            layers: The network's summary.
            checksum: That of its weights.
        """
        ended_with = self.end.checksum if self.end else None
        return self.layers == layers and ended_with in (None, checksum)

    def latest_fit(self) -> "Recording":
        """The same without what earlier fits recorded."""
        began = self.start.step if self.start else 0
        first = bisect.bisect_right(self.steps, began)
        return replace(
            self,
            first_step=began,
            steps=self.steps[first:],
            scores=self.scores[first:],
            rates=self.rates[first:],
            speeds=[speed for speed in self.speeds if speed[0] > began],
            validation=[event for event in self.validation if event.step > began],
            looks=[event for event in self.looks if event.step > began],
        )

    def metric(self, name: str) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The steps (epochs,) at which a validation metric was measured, and its values.

        Args:
            name: "loss", "accuracy" or "r2".
        """
        found = [(v.step, v.metrics[name]) for v in self.validation if v.metrics.get(name) is not None]
        return np.array([step for step, _ in found], int), np.array([value for _, value in found], float)

    def smoothed(self, points: int) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The last steps (at most `points`,) of about equal stretches of the run, and their mean scores.

        Args:
            points: The most stretches.
        """
        steps = np.array(self.steps, int)
        if len(steps) <= points:
            return steps, np.array(self.scores, float)
        widths = np.diff(steps, prepend=self.first_step)
        stretch = (steps - self.first_step - 1) * points // (steps[-1] - self.first_step)
        starts = np.flatnonzero(np.diff(stretch, prepend=-1))
        means = np.add.reduceat(widths * np.array(self.scores), starts) / np.add.reduceat(widths, starts)
        return steps[np.append(starts[1:], len(steps)) - 1], means

    def _add(self, event: Event) -> None:
        if isinstance(event, Start):
            self._go_back_to(event.step)
            self.start, self.end, self._earlier_seconds = event, None, self.seconds
        elif isinstance(event, Scores):
            self.steps += event.steps
            self.scores += event.scores
            self.rates += event.rates
            self.speeds += [(event.steps[-1], event.speed)] if event.speed else []
        elif isinstance(event, Validation):
            self.validation.append(event)
        elif isinstance(event, Layers):
            self.looks.append(event)
        else:
            self.end = event
        if isinstance(event, Scores | End):
            self.epoch, self.seconds = event.epoch, self._earlier_seconds + event.seconds

    def _go_back_to(self, step: int) -> None:
        """Training that resumes from a checkpoint takes the steps after it again."""
        kept = bisect.bisect_right(self.steps, step)
        del self.steps[kept:], self.scores[kept:], self.rates[kept:]
        self.first_step = self.first_step if kept else step
        self.speeds = [speed for speed in self.speeds if speed[0] <= step]
        self.validation = [event for event in self.validation if event.step <= step]
        self.looks = [event for event in self.looks if event.step <= step]


def is_held(folder: Path) -> bool | None:
    """Whether a process holds the lock in a run's folder. None if there is none, or the disk has no locks."""
    try:
        return system.is_locked(folder / LOCK)
    except OSError:
        return None
