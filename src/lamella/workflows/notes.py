"""What the workflows keep in a model's notes."""

from typing import Any, TypeVar

import msgspec

from lamella.data.audit import Fingerprint
from lamella.errors import ModelFileError
from lamella.network import Network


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


def remember(network: Network, memo: Origin | AnomalyThreshold) -> None:
    """Keep `memo` with the network, in its file too."""
    network.set_note(_KEYS[type(memo)], msgspec.to_builtins(memo))


def recall(network: Network, kind: type[Memo]) -> Memo | None:
    """The memo of this kind, if the network has one."""
    note = network.note(_KEYS[kind])
    try:
        return None if note is None else msgspec.convert(note, kind)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"The model's note on its {_KEYS[kind]} is damaged: {error}.") from error
