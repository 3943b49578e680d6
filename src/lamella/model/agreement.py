"""Which label each output of an imported classifier stands for, going by its own answers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.unnamed import naming_advice
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, warn
from lamella.labels import Label, listed
from lamella.model.examples import Examples
from lamella.model.forward import forward
from lamella.model.heads import Answer
from lamella.model.state import Model
from lamella.model.targets import class_numbers
from lamella.nn.layers import Output

_MOST_ROWS, _MOST_VALUES = 4096, 1 << 24
# How many standard deviations of a sign test make one order clearly better than another.
_CLEAR = 3
_OTHER = "To state the order, open the model with classes=."


def has_given_weights(model: Model, answer: Answer) -> bool:
    """Whether a head answers by weights that it had before any fit."""
    has_own = isinstance(answer.head, Output)
    return any(name.startswith(f"{answer.key}.") or not has_own for name in model.settled)


def in_order_of_outputs(
    model: Model, answer: Answer, examples: Examples, feeds: Feeds, classes: tuple[Label, ...], fit: bool
) -> tuple[Label, ...]:
    """The classes as given, unless the trained outputs clearly agree with the labels in another order."""
    # Importers turn off `scale_target`. A new head has no weights yet.
    is_imported = answer.head.scale_target is False and has_given_weights(model, answer)
    if not (is_imported and answer.head.takes_probabilities) or classes == tuple(range(len(classes))):
        return classes
    if not fit:  # Scores say nothing if the labels choose what the outputs mean.
        if advice := naming_advice(range(len(classes)), classes):
            raise DataError(f"The labels are {listed(classes)}. {advice}")
        return classes
    labels, answers = _beside_answers(model, answer, examples, feeds, classes)
    outputs = _matched(labels, answers, len(classes))
    best, given = outputs[labels] == answers, labels == answers
    gained, lost = int((best & ~given).sum()), int((given & ~best).sum())
    if gained <= lost:
        return classes
    ordered = tuple(classes[at] for at in np.argsort(outputs))
    shares = f"{best.mean():.0%} of the labels, against {given.mean():.0%} for {listed(classes)}"
    if gained - lost >= _CLEAR * math.sqrt(gained + lost) and best.mean() > 0.5:
        warn(
            f"Took the model's outputs for {listed(ordered)}, since its answers then agree with {shares}. {_OTHER}"
        )
        return ordered
    warn(
        f"Took the model's outputs for {listed(classes)}, since its answers do not show their order clearly: as "
        f"{listed(ordered)}, they agree with {best.mean():.0%} of {len(labels):,} labels. {_OTHER}"
    )
    return classes


def _beside_answers(
    model: Model, answer: Answer, examples: Examples, feeds: Feeds, classes: tuple[Label, ...]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For some examples, the position of each label among the classes, and that of the model's likeliest output."""
    count = min(_MOST_ROWS, max(_MOST_VALUES // (math.prod(answer.places) * len(classes)), 1))
    rows = np.sort(np.random.default_rng(0).permutation(len(examples))[:count])
    y, some = answer.targets(examples)[rows], {name: feed[rows] for name, feed in feeds.items()}
    answer = Answer.of(model, answer.key, some)
    labels = answer.present(class_numbers(classes, answer, y, examples.labels))[:, 0]
    scores = answer.present(forward(model, some, (answer.key,))[answer.key])
    answers = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5
    return labels.astype(np.intp), answers.astype(np.intp)


def _matched(labels: NDArray[Any], answers: NDArray[Any], count: int) -> NDArray[np.intp]:
    """An output for each class. The commonest pairs go first, and classes that are left keep their order."""
    pairs, times = np.unique(labels * count + answers, return_counts=True)
    outputs, free = np.full(count, -1), np.ones(count, bool)
    for label, output in zip(*np.divmod(pairs[np.argsort(-times, kind="stable")], count), strict=True):
        if outputs[label] < 0 and free[output]:
            outputs[label], free[output] = output, False
    outputs[outputs < 0] = np.flatnonzero(free)
    return outputs
