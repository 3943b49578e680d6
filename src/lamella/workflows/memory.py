"""What the workflows keep in a model's notes."""

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from lamella.data.audit import Fingerprint
from lamella.engines import EngineChoice
from lamella.errors import ModelFileError
from lamella.network import Network
from lamella.nn.record import Notes


class Origin(msgspec.Struct, frozen=True):
    """The training data's fingerprint, and the score, in words and in figures, after `step` steps."""

    fingerprint: Fingerprint
    examples: int
    score: str
    metrics: dict[str, Any]
    step: int


class AnomalyThreshold(msgspec.Struct, frozen=True):
    """The reconstruction error that few of `examples` held-out rows passed, after `step` steps of training.

    bounds: for each feature, the least and the greatest value that is not wild. Pictures have none.
    """

    error: float
    examples: int
    step: int
    bounds: tuple[tuple[float, float], ...]


Memo = TypeVar("Memo", Origin, AnomalyThreshold)

_KEYS = {Origin: "origin", AnomalyThreshold: "anomaly threshold"}


def remembering(
    network: Network, memo: Origin | AnomalyThreshold, engine: EngineChoice, threads: int | None
) -> Network:
    """A copy of the network that keeps `memo`, in its file too."""
    saved = network.saved()
    notes = saved.notes | {_KEYS[type(memo)]: Notes(msgspec.to_builtins(memo))}
    return Network.from_saved(replace(saved, notes=notes), engine, threads)


def recall(network: Network, kind: type[Memo]) -> Memo | None:
    """The memo of this kind, if the network has one."""
    note = network.saved().notes.get(_KEYS[kind])
    try:
        return None if note is None else msgspec.convert(note.data, kind)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"The model's note on its {_KEYS[kind]} is damaged: {error}.") from error
