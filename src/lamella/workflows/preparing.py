"""All that comes before training: reading, holding out, choosing the network, and saying what was understood."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import Options
from lamella.defaults.plan import Plan, Spec
from lamella.errors import DataError
from lamella.evaluation.summary import counted
from lamella.workflows.choices import Choices, Method
from lamella.workflows.describing import facts, facts_text, headed
from lamella.workflows.holding import learned_from
from lamella.workflows.matching import match_schema
from lamella.workflows.opening import open_data
from lamella.workflows.scoring import require_targets
from lamella.workflows.sources import FileSettings, Reading, Source, given, locate, name_of

HOLDOUT = 0.2

_MOST_FOR_VALIDATION = 5000
_LAYERS_SHOWN = 12


class Settings(Reading, Choices, total=False):
    """Those of `Reading` and `Choices`, and what to score on.

    test: data to score on, read as the training data is. test_labels: its `labels`.
    holdout: without a test set, the share of the rows to hold out. With 0, the scores are of the training rows.
    """

    test: Source
    test_labels: Any
    holdout: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Setup:
    """A training run that is ready to start. It prints as what was understood of the data.

    examples: all that the source has, apart from a test set of its own.
    validation: the rows that a threshold is chosen on, if one is.
    test: the rows to score on; `train` itself if none are held out.
    sources: what was read. tested_on: where `test` comes from, in words.
    """

    sources: tuple[Source, ...]
    task: str
    method: Method
    spec: Spec
    examples: Dataset
    train: Dataset
    validation: Dataset | None
    test: Dataset
    tested_on: str
    notices: tuple[str, ...]

    @property
    def description(self) -> dict[str, Any]:
        """Rows, task, target, classes, each column's kind and what was left out; ready for JSON."""
        train, validation = self.train, 0 if self.validation is None else len(self.validation)
        shape = train.x.shape[1:] if train.lengths is None else (None, *train.x.shape[2:])
        classes = None if self.task == "autoencode" else train.classes
        sizes = {
            "train": len(train),
            "validation": validation,
            "test": len(self.test) * (self.test is not train),
        }
        source = {"source": name_of(self.sources[0]), "rows": len(self.examples)}
        return source | facts(train.schema, shape, self.task, classes) | {"split": sizes}

    def __repr__(self) -> str:
        found = self.description
        split = [f"{len(self.train):,} to train on"]
        if self.validation is not None and self.validation is not self.test:
            split.append(f"{len(self.validation):,} to set the threshold")
        split += [f"{len(self.test):,} to test on ({self.tested_on})"] * (self.test is not self.train)
        parts = [
            headed({"Examples": f"{found['rows']:,}, each a {found['example']}"}),
            facts_text(found, self.train.schema),
            headed({"Split": ", ".join(split), "Network": _network_text(Plan.of(self.spec))}),
        ]
        return "\n".join(parts)


def prepare(source: Source, **settings: Unpack[Settings]) -> Setup:
    """Read any source of `open_data`, split it and choose a spec. `train` takes the result."""
    chosen = given(settings, Settings.__annotations__)
    method = Method.of(_among(chosen, Choices))
    examples, own_test, task = _read(source, _among(chosen, Reading), method)
    outside, holdout = chosen.get("test"), chosen.get("holdout")
    if holdout is not None and not 0 <= holdout < 1:
        raise DataError(f"--holdout (holdout=) is a share from 0 to below 1, such as 0.2, not {holdout}.")
    if holdout is not None and (outside is not None or own_test is not None):
        raise DataError("There is a test set, so no rows need holding out. Leave out --holdout (holdout=).")
    if outside is None and "test_labels" in chosen:
        raise DataError("--test-labels (test_labels=) are the labels of --test (test=), so give that too.")
    splits = outside is None and own_test is None and holdout != 0
    train, test = (
        _split(examples, holdout or HOLDOUT, method.seed, source) if splits else (examples, own_test)
    )
    tested_on, notices = _how_split(examples) if splits else "its own test set", list(examples.notices)
    # A test set that the user brings may be full of anomalies, so it cannot say what is ordinary.
    calibrates = task == "autoencode" and not splits and holdout != 0
    train, validation = set_aside(train, method, source) if calibrates or chooses(method) else (train, None)
    train, validation, test = learned_from(train, validation, test)
    if outside is not None:
        test, tested_on = _read_test(outside, train, task, chosen), name_of(outside)
    if test is not None and not splits:
        notices += [f"Test set: {notice}" for notice in test.notices if notice not in examples.notices]
    if task == "autoencode" and splits:
        validation = test
    method.check_classes(task, train.classes)
    files = (outside, *(chosen.get(name) for name in ("spec", "labels", "test_labels")))
    return Setup(
        sources=(source, *(file for file in files if isinstance(file, str | os.PathLike))),
        task=task,
        method=method,
        spec=method.spec_for(train, task),
        examples=examples,
        train=train,
        validation=validation,
        test=train if test is None else test,
        tested_on=tested_on,
        notices=(*notices, *_shared_ids(source, outside, train, chosen)),
    )


def chooses(method: Method) -> bool:
    """Whether a threshold between two classes is to be chosen on validation rows."""
    return isinstance(method.threshold, str)


def set_aside(train: Dataset, method: Method, source: Source) -> tuple[Dataset, Dataset]:
    """The rows to train on, and those to choose a threshold on."""
    kept, aside = _split(train, min(HOLDOUT, _MOST_FOR_VALIDATION / len(train)), method.seed, source)
    if chooses(method) and len(train.classes or ()) == 2 and len(np.unique(np.asarray(aside.y))) < 2:
        raise DataError(
            f"The {counted(len(aside), 'validation row')} hold one class, and choosing a threshold needs both. "
            "Give --threshold (threshold=) as a number, or more examples of the rare class."
        )
    return kept, aside


def _among(chosen: Mapping[str, Any], kind: type) -> Any:
    return {name: value for name, value in chosen.items() if name in kind.__annotations__}


def _read(source: Source, reading: Reading, method: Method) -> tuple[Dataset, Dataset | None, str]:
    """The examples, their own test set and the task. The network that was asked for settles what is open."""
    if method.model == "autoencoder":
        reading.setdefault("task", "autoencode")
    reads = [layer.reads for layer in method.layers if layer.reads != "anything"]
    if reads[:1] == ["sequence"] and locate(source)[0] == "table":
        reading.setdefault("sequences", True)
    data, test = open_data(source, **reading)
    if method.wants_numbers and "task" not in reading and data.classes and type(data.classes[0]) is int:
        reading["task"] = "regress"
        data, test = open_data(source, **reading)
    task = reading.get("task") or (data.schema.task if isinstance(data.schema, TableSchema) else None)
    if task != "autoencode":
        require_targets(data, source, " To find structure or anomalies without any, use --task autoencode.")
        test = None if test is None or test.y is None else test
    return data, test, task or ("classify" if _has_labels(data) else "regress")


def _has_labels(data: Dataset) -> bool:
    """Classes, or a 0 or a 1 for each of several labels."""
    y = np.asarray(data.y)
    return data.classes is not None or (y.ndim == 2 and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all()))


def _split(data: Dataset, share: float, seed: int, source: Source) -> tuple[Dataset, Dataset]:
    if len(data) < 2:
        raise DataError(f"There is {counted(len(data), 'example')} in {name_of(source)}, which is too few.")
    return data.split(share, seed)


def _how_split(data: Dataset) -> str:
    if data.times is not None:
        return "the latest"
    grouped = data.groups is not None and len(np.unique(data.groups)) < len(data)
    return "whole groups, drawn at random" if grouped else "drawn at random"


def _read_test(source: Source, train: Dataset, task: str, chosen: Mapping[str, Any]) -> Dataset:
    kind, found = locate(source)
    options = _among(chosen, Options) if kind in ("table", "table folder") else {}
    if not str(found).lower().endswith((".xlsx", ".xls", ".xlsm", ".ods")):
        options.pop("sheet", None)
    settings = cast(FileSettings, options | {"labels": chosen.get("test_labels")})
    test = match_schema(train.schema, train.classes, source, task != "autoencode" or None, settings).data
    if task != "autoencode":
        require_targets(test, source)
    if test.lengths is None and test.x.shape[1:] != train.x.shape[1:]:
        raise DataError(
            f"The examples in {name_of(source)} have the shape {test.x.shape[1:]}, and those to train on "
            f"{train.x.shape[1:]}. They must be alike."
        )
    return replace(test, groups=None)


def _shared_ids(source: Source, test: Source, train: Dataset, chosen: Mapping[str, Any]) -> list[str]:
    """A notice if the user's own split has a group on both sides."""
    schema = train.schema
    if test is None or not isinstance(schema, TableSchema) or schema.group is None:
        return []
    from lamella.data.tables.read import read_text

    if {locate(source)[0], locate(test)[0]} != {"table"}:
        return []
    try:
        first, second = (
            {
                cell.strip()
                for cell in next(iter(read_text(part, [schema.group], schema=schema, **options).values()))
            }
            for part in (source, test)
            for options in [_among(chosen, Options)]
        )
    except DataError:  # A test set need not have the column.
        return []
    shared = len((first & second) - {""})
    notice = f"{counted(shared, 'value')} of {schema.group!r} occur in both the training and the test set"
    return [f"{notice}, which can flatter the scores. Without --test, groups stay on one side."] * bool(
        shared
    )


def _network_text(plan: Plan) -> str:
    names = []
    for layer in plan.network.layers:
        size = getattr(layer, "units", None) or getattr(layer, "filters", None)
        names.append(type(layer).__name__ + (f" {size}" if size else ""))
    layers = ", ".join(names) if len(names) <= _LAYERS_SHOWN else counted(len(names), "layer")
    members = f"; the mean of {plan.members} such" * (plan.members > 1)
    return f"{layers}{members}; {'up to ' * bool(plan.patience)}{counted(plan.network.fit.epochs, 'epoch')}"
