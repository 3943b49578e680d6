"""An imported model's raw scores become a classifier when they first meet labels."""

from dataclasses import replace

import numpy as np

from lamella.engines.protocol import Feeds
from lamella.model.examples import Examples
from lamella.model.heads import Answer
from lamella.model.numbers import as_numbers
from lamella.model.state import Model
from lamella.nn.layers import Head
from lamella.nn.layers.scores import Scores


def with_classifiers(model: Model, examples: Examples, feeds: Feeds) -> Model:
    """The model with a cross-entropy in place of each `Scores` whose targets are labels."""
    blueprint = model.blueprint
    changed = {
        key: classifier
        for key, head in blueprint.wiring.heads.items()
        if isinstance(head, Scores) and key in examples.targets and not blueprint.outputs
        if (classifier := _classifier(head, Answer.of(model, key, feeds), examples))
    }
    return model.derive(replace(blueprint, spec=blueprint.spec.with_layers(changed))) if changed else model


def _classifier(head: Scores, answer: Answer, examples: Examples) -> Head | None:
    """Labels are words, one whole number for several outputs, or nothing but zeros and ones."""
    y = answer.present(answer.targets(examples))
    numbers = as_numbers(y)
    if numbers is None or (y.shape[-1] == 1 != answer.width and not (numbers % 1).any()):
        return head.classifier(several=answer.width == 1)
    marks = np.isin(numbers, (0, 1)).all() and not examples.reproduces_input(answer.key)
    if marks or head.trained_by or head.log:
        return head.classifier(several=answer.width == 1 or bool((numbers.sum(axis=-1) != 1).any()))
    return None
