"""What a checkpoint keeps so that a `fit` can go on to exactly the result of one that never stopped."""

import zlib
from typing import Any

import msgspec
import numpy as np

from lamella.data.sparse import Entries
from lamella.data.store import spans
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ModelFileError, SpecError
from lamella.model.state import Model
from lamella.nn.record import Notes
from lamella.nn.settings import Whole
from lamella.training.loop import Audience, Bookmark
from lamella.training.run import ENDED, UNFINISHED

PLAN = "plan"

Checksum = tuple[int, int]


class Unfinished(msgspec.Struct, frozen=True):
    """A `fit` that can be resumed. The listeners' states are notes of their own.

    options: the fields of Fit. training, validation: checksums of the data, where it is known ahead.
    measured: the validation so far, as text because JSON has no NaN.
    """

    options: dict[str, Any]
    training: Checksum | None
    validation: Checksum | None
    last_epoch: Whole
    measured: list[dict[str, str]] = []
    epoch_open: bool = False

    @classmethod
    def read(cls, notes: dict[str, Notes]) -> "Unfinished":
        """The run that a model's notes describe."""
        if UNFINISHED not in notes:
            raise SpecError("There is nothing to resume: load the file that a Checkpoint listener wrote.")
        try:
            read = msgspec.convert(notes[UNFINISHED].data, cls)
            msgspec.convert(read.options["epochs"], int)
            read._validation()
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            raise ModelFileError(f"The checkpoint is damaged ({error!r}). Start afresh.") from error
        return read

    def notes(self, bookmark: Bookmark) -> dict[str, Notes]:
        """Notes that describe this run, as far as the bookmark."""
        measured = [{name: repr(value) for name, value in row.items()} for row in bookmark.validation]
        data = msgspec.to_builtins(self) | {"measured": measured, "epoch_open": bookmark.epoch_open}
        return {UNFINISHED: Notes(data)} | under(UNFINISHED, bookmark.states)

    def check_same(self, now: "Unfinished") -> None:
        """Refuse to resume with other data or settings, which would quietly give another model."""
        for name, before in self.options.items():
            if name != "epochs" and now.options[name] != before:
                raise SpecError(f"The run to be resumed had {name}={before}, not {now.options[name]}.")
        for name in ("training", "validation"):
            if getattr(self, name) != getattr(now, name):
                raise DataError(
                    f"The {name} data differs from that of the run to be resumed, in its rows, weights or order."
                )

    def bookmark(self, notes: dict[str, Notes], audience: Audience) -> Bookmark:
        """Where these listeners are to go on."""
        states = within({key: note for key, note in notes.items() if key != ENDED}, UNFINISHED)
        for key in states.keys() - audience.stateful.keys():
            raise SpecError(f"The run to be resumed had the listener {key.split('/')[0]}. Pass it again.")
        return Bookmark(self._validation(), self.epoch_open, states)

    def _validation(self) -> list[dict[str, float]]:
        names = dict.fromkeys(name for row in self.measured for name in ("epoch", "loss", *row))
        return [
            {name: (int if name == "epoch" else float)(row[name]) for name in names} for row in self.measured
        ]


def checksum(feeds: Feeds | None) -> Checksum | None:
    """The number of rows, and a checksum of up to about a thousand of them."""
    if feeds is None:
        return None
    total = 0
    for feed in feeds.values():
        sample = feed[:: max(len(feed) // 1000, 1)]
        if isinstance(sample, Entries):
            total = zlib.crc32(sample.tobytes(), total)
            continue
        for some in spans(len(sample), max((1 << 16) // max(sample[:1].size, 1), 1)):  # Pictures are large.
            total = zlib.crc32(np.ascontiguousarray(sample[some], np.float32).data, total)
    return len(feed), total


def without_unfinished(notes: dict[str, Notes]) -> dict[str, Notes]:
    """The notes that have nothing to do with training that is still to be done."""
    return {key: note for key, note in notes.items() if key.partition("/")[0] not in (UNFINISHED, PLAN)}


def pending_plan(model: Model, resume: bool) -> dict[str, Notes]:
    """The note of the model's plan, if that applies: it is for the first training, resumed or not."""
    applies = PLAN in model.notes and (resume or not model.progress.step)
    return {PLAN: model.notes[PLAN]} if applies else {}


def under(name: str, notes: dict[str, Notes]) -> dict[str, Notes]:
    """The notes as parts of the note `name`."""
    return {f"{name}/{key}": note for key, note in notes.items()}


def within(notes: dict[str, Notes], name: str) -> dict[str, Notes]:
    """The reverse of `under`."""
    return {key.removeprefix(f"{name}/"): note for key, note in notes.items() if key.startswith(f"{name}/")}
