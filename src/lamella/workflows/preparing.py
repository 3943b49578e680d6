"""All that comes before training: reading, holding out, choosing the network, and saying what was understood."""

import os
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.data.tables.describe import headed
from lamella.data.tables.schema import TableSchema
from lamella.errors import DataError
from lamella.fitting.plan import Plan, Spec
from lamella.labels import counted, listed
from lamella.workflows import streaming
from lamella.workflows.choices import Choices, Method
from lamella.workflows.describing import facts, facts_text
from lamella.workflows.dividing import Division, divide
from lamella.workflows.opening import open_data
from lamella.workflows.ranges import wild_targets
from lamella.workflows.scoring import require_targets
from lamella.workflows.sources import Reading, Source, among, given, locate, name_of

_LAYERS_SHOWN = 12


class Settings(Reading, Choices, total=False):
    """Those of `Reading` and `Choices`, and what to score on.

    test: data to score on, read as the training data is. test_labels: its `labels`.
    holdout: without a test set, the share of the rows to hold out. With 0, the scores are of the training rows.
    stream: leave the data in its files. `train` does so with shards. buffer: the rows shuffled together then.
    """

    test: Source
    test_labels: Any
    holdout: float | None
    stream: bool | None
    buffer: int | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Setup:
    """A training run that is ready to start. It prints as what was understood of the data.

    examples: all that the source has, apart from a test set of its own.
    validation: the rows that a threshold is chosen on, if one is.
    test: the rows to score on; `train` itself if none are held out.
    sources: what was read. tested_on: where `test` comes from, in words.
    stream: what is trained on, if the data stays in its files; `examples` and `train` are then a sample of it.
    whole: if a table's latest rows are the test, the rows that the network is trained on again afterwards.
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
    stream: DataStream | None = None
    whole: Division | None = None

    @property
    def training_rows(self) -> int:
        """How many examples are trained on."""
        return len(self.stream or self.train)

    @property
    def description(self) -> dict[str, Any]:
        """Rows, task, target, classes, each column's kind and what was left out; ready for JSON."""
        train, validation = self.train, 0 if self.validation is None else len(self.validation)
        shape = train.x.shape[1:] if train.lengths is None else (None, *train.x.shape[2:])
        classes = None if self.task == "autoencode" else train.classes
        sizes = {
            "train": self.training_rows,
            "validation": validation,
            "test": len(self.test) * (self.test is not train),
        }
        rows = len(self.stream) + self.stream.aside if self.stream else len(self.examples)
        source = {"source": name_of(self.sources[0]), "rows": rows}
        return source | facts(train.schema, shape, self.task, classes) | {"split": sizes}

    def __repr__(self) -> str:
        found = self.description
        split = [f"{self.training_rows:,} to train on"]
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
    method = Method.of(among(chosen, Choices))
    if chosen.get("stream", "buffer" in chosen):
        return _streamed(source, chosen, method)
    examples, own_test, task = _read(source, among(chosen, Reading), method)
    parts = divide(source, examples, own_test, task, method, chosen)
    method.check_classes(task, parts.train.classes)
    files = (chosen.get(name) for name in ("test", "spec", "labels", "test_labels"))
    return Setup(
        sources=(source, *(file for file in files if isinstance(file, str | os.PathLike))),
        task=task,
        method=method,
        spec=method.spec_for(parts.train, task),
        examples=examples,
        train=parts.train,
        validation=parts.validation,
        test=parts.test,
        tested_on=parts.tested_on,
        notices=(*examples.notices, *_on_targets(examples, task), *parts.notices),
        whole=parts.whole,
    )


def _streamed(source: Source, chosen: dict[str, Any], method: Method) -> Setup:
    stream, test, task = streaming.open_stream(source, chosen, method)
    method.check_classes(task, stream.classes)
    files, sample = (chosen.get(name) for name in ("test", "spec")), stream.sample
    partial = f"The checks for duplicates and giveaway columns see {len(sample):,} of the training rows."
    return Setup(
        sources=(source, *(file for file in files if isinstance(file, str | os.PathLike))),
        task=task,
        method=method,
        spec=streaming.spec_for(stream, task, method),
        examples=sample,
        train=sample,
        validation=stream.held_out if task == "autoencode" else None,
        test=test or sample,
        tested_on=stream.held_as if test is stream.held_out else "a test set",
        notices=(*stream.notices, *[partial] * (len(sample) < len(stream))),
        stream=stream,
    )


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


def _on_targets(data: Dataset, task: str) -> list[str]:
    if task != "regress":
        return _rare_classes(data) * (task == "classify")
    if data.y is not None and not np.ptp(data.y.astype(float)):
        raise DataError(f"The target is {data.y.flat[0]} in every example, so there is nothing to learn.")
    return wild_targets(data)


def _rare_classes(data: Dataset) -> list[str]:
    """A class of one or two examples cannot be both learned and tested, and is often a slip of the pen."""
    if data.classes is None or data.y is None or data.y.ndim > 1:
        return []
    labels, counts = np.unique(data.y, return_counts=True)
    rare = labels[counts <= 2].tolist()
    notice = (
        f"Too rare to learn, with one or two examples: {listed(rare)}. Check the spelling, or add examples."
    )
    return [notice] * bool(rare)


def _has_labels(data: Dataset) -> bool:
    """Classes, or a 0 or a 1 for each of several labels."""
    y = np.asarray(data.y)
    return data.classes is not None or (y.ndim == 2 and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all()))


def _network_text(plan: Plan) -> str:
    names = []
    for layer in plan.network.layers:
        size = getattr(layer, "units", None) or getattr(layer, "filters", None)
        names.append(type(layer).__name__ + (f" {size}" if size else ""))
    layers = ", ".join(names) if len(names) <= _LAYERS_SHOWN else counted(len(names), "layer")
    members = f"; the mean of {plan.members} such" * (plan.members > 1)
    return f"{layers}{members}; {'up to ' * bool(plan.patience)}{counted(plan.network.fit.epochs, 'epoch')}"
