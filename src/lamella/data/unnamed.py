"""What to tell someone whose labels are words, where the model only numbers its outputs."""

from collections.abc import Sequence

from lamella.labels import Label

NAME_THE_OUTPUTS = (
    "The model's outputs have no names. Name them in their order with --classes (lm.load(..., classes=)), for "
    "train --from by way of lamella convert. For other classes, give it a new head with with_head."
)


def naming_advice(classes: Sequence[Label], labels: Sequence[Label]) -> str | None:
    """The remedy, if the classes are 0, 1, 2 and so on, and the labels are all words."""
    numbered = list(map(repr, classes)) == list(map(repr, range(len(classes))))
    words = (label for label in labels if isinstance(label, str) and label not in ("True", "False"))
    worded = sum(any(map(str.isalpha, word)) for word in words) == len(labels) > 0
    return NAME_THE_OUTPUTS if numbered and worded else None
