"""Dividing examples into those to train on, to choose a threshold on and to score on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lamella.data import reading as readers
from lamella.data.chunks import recoded, steps_in
from lamella.data.dataset import Dataset, changed, labels_of
from lamella.data.keys import repeats
from lamella.data.notices import setting, shared_groups
from lamella.data.sources.origin import Origin, locate
from lamella.data.splits import Splitter
from lamella.errors import DataError
from lamella.labels import counted
from lamella.workflows.options import Method, Options
from lamella.workflows.reading import require_targets

HOLDOUT = 0.2
_MOST_FOR_VALIDATION = 5000
_LATEST_UNLEARNED = (
    "The model does not learn from the latest rows, which say most about the next. Once the score is known, "
    "train the one to use with --holdout 0 (holdout=0)."
)
_TOO_SHORT = "The series is too short to hold out a whole forecast. For a test score, shorten the horizon."
_TRAINED_AGAIN = (
    "The latest rows say most about the next, so once it is scored the network is trained again on all rows, "
    "and that one is saved. To save the scored one, give --holdout 0.2 (holdout=0.2)."
)


class Division(NamedTuple):
    """`test` is `train` itself if nothing is held out. `tested_on` says in words where it comes from.

    whole: the division for the network that is kept, if that is not the one that is scored.
    unseen: the division that holds out whole subjects, if the network takes those as an input.
    """

    train: Dataset
    validation: Dataset | None
    test: Dataset
    tested_on: str
    notices: list[str]
    whole: "Division | None" = None
    unseen: "Division | None" = None


def divide(
    origin: Origin, examples: Dataset, own_test: Dataset | None, task: str, options: Options
) -> Division:
    """Test on the set that the user gave, else on the data's own, else on a part that is held out."""
    reading, method, scoring = options
    if scoring.test is None and own_test is None and scoring.holdout != 0:
        try:
            division = _holding_out(origin, examples, task, options)
        except DataError:
            if scoring.holdout is not None or not (examples.schema and examples.schema.form == "series"):
                raise
            whole = divide(
                origin, examples, None, task, options._replace(scoring=replace(scoring, holdout=0))
            )
            return whole._replace(notices=[_TOO_SHORT])
        if not (examples.schema and examples.schema.subject and examples.groups is not None):
            return division
        return _holding_out(origin, changed(examples, groups=None), task, options)._replace(unseen=division)
    if scoring.holdout is not None and (scoring.test is not None or own_test is not None):
        raise DataError("There is a test set, so no rows need holding out. Leave out --holdout (holdout=).")
    # A test set that the user brings may be full of anomalies, so it cannot say what is ordinary.
    validates = method.chooses_threshold or (task == "autoencode" and scoring.holdout != 0)
    train, validation = set_aside(examples, method, origin.name) if validates else (examples, None)
    train, validation, test = learned_from(train, validation, own_test, method.start_from)
    tested_on, shared = "its own test set", []
    if scoring.test is not None:
        outside = locate(scoring.test)
        test, tested_on = _read_test(outside, train, task, options), outside.name
        shared = train.schema.overlap(origin, outside, reading) if train.schema else []
    if test is None:
        return Division(train, validation, train, "the training data", [])
    schema = examples.schema
    group = reading.labels is not None and schema and schema.file_each and schema.splitting.get("group")
    if group and examples.groups is not None and test.groups is not None:
        shared = shared_groups(group, len(np.intersect1d(examples.groups, test.groups)))
    test = test if scoring.test is None else changed(test, groups=None)
    notices = [f"Test set: {notice}" for notice in test.notices if notice not in examples.notices]
    return Division(train, validation, changed(test, vetted=True), tested_on, notices + shared)


def _holding_out(origin: Origin, examples: Dataset, task: str, options: Options) -> Division:
    reading, method, scoring = options
    groups, how, rows = examples.kept_together(), "drawn at random", examples
    if examples.times is not None:
        how = "the latest"
    elif groups is not None and (repeated := repeats(groups)):
        if groups is examples.groups:
            how = "whole groups, drawn at random"
        else:
            copies = f"{repeated:,} copies stay with their originals"
            how = f"drawn at random; {copies if repeated > 1 else 'a copy stays with its original'}"
            # As groups, they stay together in each member's validation too.
            rows = changed(examples, groups=groups) if examples.groups is None else examples
    _require_two(examples, origin.name)
    train, test = Splitter(rows, groups).split(
        HOLDOUT if scoring.holdout is None else scoring.holdout, method.seed
    )
    train, validation = set_aside(train, method, origin.name) if method.chooses_threshold else (train, None)
    train, validation, held_out = learned_from(train, validation, test, method.start_from)
    assert held_out is not None
    division = Division(train, held_out if task == "autoencode" else validation, held_out, how, [])
    if examples.times is None:
        return division._replace(notices=_time_hint(train, task) if reading.time is None else [])
    # An autoencoder's threshold needs rows that it has not seen.
    form = examples.schema.form if examples.schema and task != "autoencode" else None
    wants_the_latest = form == "series" or (form == "table" and reading.time is None)
    if not wants_the_latest or scoring.holdout is not None or method.team:
        return division._replace(notices=[_LATEST_UNLEARNED])
    whole = divide(origin, examples, None, task, options._replace(scoring=replace(scoring, holdout=0)))
    return division._replace(notices=[_TRAINED_AGAIN], whole=whole)


def set_aside(train: Dataset, method: Method, name: str) -> tuple[Dataset, Dataset]:
    """The rows to train on, and those to choose a threshold on. Their vocabulary is left to `learned_from`."""
    _require_two(train, name)
    share = min(HOLDOUT, _MOST_FOR_VALIDATION / len(train))
    kept, aside = Splitter.of(train).split(share, method.seed)
    if method.chooses_threshold and len(train.classes or ()) == 2 and len(np.unique(np.asarray(aside.y))) < 2:
        raise DataError(
            "The validation rows hold one class, and choosing a threshold needs both. "
            "Give --threshold (threshold=) as a number, or more examples of the rare class."
        )
    return kept, aside


def learned_from(
    train: Dataset, validation: Dataset | None, test: Dataset | None, start_from: object = None
) -> tuple[Dataset, Dataset | None, Dataset | None]:
    """The same parts, with a schema that has only the categories and classes that occur in `train`.

    A table is parsed once, before it is split. After this a category that only held-out rows have is as new to the
    model as it would be in another file. Fills and scales are fitted later, on `train` alone.
    A model to `start_from` keeps all that it knows.
    """
    if start_from:
        return train, validation, test
    if train.classes and (y := labels_of(train)) is not None:
        present = set(y.labels[y.counts() > 0].tolist())
        train = changed(train, classes=tuple(label for label in train.classes if label in present))
    schema, recoding = train.schema.narrowed(train) if train.schema else (None, {})

    def narrowed(part: Dataset) -> Dataset:
        return schema.applied(recoded(part, recoding)) if schema else part

    return narrowed(train), validation and narrowed(validation), test and narrowed(test)


def _require_two(data: Dataset, name: str) -> None:
    if len(data) < 2:
        raise DataError(f"There is {counted(len(data), 'example')} in {name}, which is too few.")


def _time_hint(train: Dataset, task: str) -> list[str]:
    """Where rows have dates, a random split lets the model see the future of those it is tested on."""
    if not train.schema or train.schema.form != "table" or task == "autoencode":
        return []
    for at, feature in enumerate(train.schema.features):
        if feature.name == f"{feature.column} (days)" and not any(
            np.isnan(x[:, at]).any() for x in steps_in(train)
        ):
            advice = f"To test on later rows than were trained on, use {setting('time', feature.column)}."
            return [f"The split takes no account of {feature.column!r}. {advice}"]
    return []


def _read_test(origin: Origin, train: Dataset, task: str, options: Options) -> Dataset:
    reading = replace(options.reading.for_test(origin), labels=options.scoring.test_labels)
    reading = replace(reading, stream=reading.stream or readers.is_sharded(origin))
    test = readers.read_as(train.schema, origin, reading, train.classes or ()).data
    if task != "autoencode":
        require_targets(test, origin.name, flag="--test-labels")
    if test.lengths is None and test.shape[1:] != train.shape[1:]:
        raise DataError(
            f"The examples in {origin.name} have the shape {test.shape[1:]}, and those to train on "
            f"{train.shape[1:]}. They must be alike."
        )
    return test
