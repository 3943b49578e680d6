"""What the workflows keep in a model's notes."""

from typing import Annotated, Any, Self, TypeVar

import msgspec
import numpy as np

from lamella.data.audit import Fingerprint
from lamella.errors import ModelFileError
from lamella.model.histograms import POINTS, Histograms
from lamella.model.portrait import Portrait
from lamella.model.targets import ClassWeights
from lamella.network import Network

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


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


class Answers(msgspec.Struct, frozen=True):
    """How the answers were spread after `step` steps, as the fields of one measure's `Histograms`.

    held_out: they were for examples that had not been trained on. further: of several targets, the others.
    """

    points: Annotated[tuple[float | None, ...], msgspec.Meta(min_length=POINTS, max_length=POINTS)]
    shares: Annotated[tuple[_Share, ...], msgspec.Meta(min_length=POINTS + 2, max_length=POINTS + 2)]
    kinds: int
    examples: Annotated[float, msgspec.Meta(gt=0)]
    held_out: bool
    step: int
    further: "tuple[Answers, ...]" = ()

    @classmethod
    def of(cls, found: Histograms, held_out: bool, step: int) -> Self:
        """From the histograms of some measures."""
        first, *further = (
            cls(tuple(points), tuple(shares), int(kinds), found.examples, held_out, step)
            for points, shares, kinds in zip(
                found.points.tolist(), found.shares.tolist(), found.kinds, strict=True
            )
        )
        return msgspec.structs.replace(first, further=tuple(further))

    def histograms(self) -> Histograms:
        """The reverse."""
        parts = zip(*((own.points, own.shares, own.kinds) for own in (self, *self.further)), strict=True)
        points, shares, kinds = (np.array(part, np.float32) for part in parts)
        return Histograms(points, shares, kinds, self.examples)


class Choices(msgspec.Struct, frozen=True, omit_defaults=True):
    """The settings that apply again when training goes on from the model. `class_weights` may be pairs."""

    threshold: float | str | None = None
    class_weights: str | tuple[tuple[int | float | bool | str, float], ...] | None = None
    false_alarms: float | None = None

    def weights(self) -> ClassWeights:
        """As `fit` takes them."""
        return dict(self.class_weights) if isinstance(self.class_weights, tuple) else self.class_weights


Memo = TypeVar("Memo", Origin, AnomalyThreshold, Answers, Choices)

NAMES = {Origin: "origin", AnomalyThreshold: "anomaly threshold", Answers: "answers", Choices: "choices"}


def remember(network: Network, memo: Memo) -> None:
    """Keep `memo` with the network, in its file too."""
    network.set_note(NAMES[type(memo)], msgspec.to_builtins(memo))


def portrait_of(network: Network) -> Portrait | None:
    """The summary of its training data, if the network keeps one."""
    return Portrait.read(network.blueprint.inputs[0], network._model.notes)


def recall(network: Network, kind: type[Memo]) -> Memo | None:
    """The memo of this kind, if the network has one."""
    note = network.note(NAMES[kind])
    try:
        return None if note is None else msgspec.convert(note, kind)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"The model's note on its {NAMES[kind]} is damaged: {error}.") from error
