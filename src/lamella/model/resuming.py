"""What a checkpoint keeps so that a `fit` can go on to the same bits as if it had never stopped."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamella.engines.protocol import Feeds
from lamella.errors import DataError, SpecError
from lamella.nn.record import Notes
from lamella.training.listeners import hook
from lamella.training.run import Run

UNFINISHED = "unfinished"


def data_signature(feeds: Feeds) -> list[int]:
    """The number of rows, and a checksum of up to about a thousand of them."""
    checksum = 0
    for feed in feeds.values():
        checksum = zlib.crc32(
            np.ascontiguousarray(feed[:: max(len(feed) // 1000, 1)], np.float32).data, checksum
        )
    return [len(feed), checksum]


def unfinished(run: Run, settings: dict[str, Any], listeners: Sequence[object]) -> dict[str, Notes]:
    """Notes on where a run is. `settings` is all that the resumed `fit` must share with it."""
    history = run.history
    validation = [
        {name: repr(value) for name, value in row.items()} for row in history.validation
    ]  # JSON has no NaN
    notes = {
        UNFINISHED: Notes({"last_epoch": run.last_epoch, "settings": settings, "validation": validation})
    }
    for key, listener in _keyed(listeners).items():
        if state := hook(listener, "state")():
            notes[key] = state
    return notes


def without_unfinished(notes: dict[str, Notes]) -> dict[str, Notes]:
    """The notes that have nothing to do with resuming."""
    return {key: note for key, note in notes.items() if not key.startswith(UNFINISHED)}


def saved_settings(notes: dict[str, Notes]) -> dict[str, Any]:
    """The settings of the run that is to be resumed."""
    if UNFINISHED not in notes:
        raise SpecError("There is nothing to resume: load the file that a Checkpoint listener wrote.")
    return dict(notes[UNFINISHED].data["settings"])


def check_same_run(notes: dict[str, Notes], settings: dict[str, Any], listeners: Sequence[object]) -> None:
    """Refuse to resume with other data or settings, which would quietly give another model."""
    for name, before in saved_settings(notes).items():
        if name != "epochs" and settings.get(name) != before:
            if name in ("data", "validation"):
                raise DataError(
                    f"The {name} differs from that of the run to be resumed, in its rows, weights or order."
                )
            raise SpecError(f"The run to be resumed had {name}={before}, not {settings.get(name)}.")
    for key in notes.keys() - without_unfinished(notes).keys() - {UNFINISHED} - _keyed(listeners).keys():
        raise SpecError(f"The run to be resumed had the listener {key.split('/')[1]}. Pass it again.")


def resume(run: Run, notes: dict[str, Notes], listeners: Sequence[object]) -> None:
    """Give the run and its listeners their state back."""
    saved = notes[UNFINISHED].data
    run.history.validation = [
        {name: (int if name == "epoch" else float)(value) for name, value in row.items()}
        for row in saved["validation"]
    ]
    for key, listener in _keyed(listeners).items():
        if key in notes:
            hook(listener, "resume")(notes[key])


def _keyed(listeners: Sequence[object]) -> dict[str, object]:
    stateful = [listener for listener in listeners if hook(listener, "state")]
    return {
        f"{UNFINISHED}/{type(listener).__name__}/{number}": listener
        for number, listener in enumerate(stateful)
    }
