"""The model that a training goes on from."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace as with_fields

from lamella.data import reading as readers
from lamella.data.audit import training_share
from lamella.data.chunks import recoded
from lamella.data.dataset import Dataset, changed, labels_of, noted
from lamella.data.encoders.table import FOLDER
from lamella.data.labelling import has_test_set, relabelled
from lamella.data.options import OF_FILES, ColumnKey, Reading
from lamella.data.sources.origin import Origin, locate
from lamella.data.unnamed import naming_advice
from lamella.errors import DataError, LamellaError, SpecError, gathered_warnings
from lamella.evaluation import Summary
from lamella.fitting.growing import grown, old_places, widened_port
from lamella.fitting.members import members_of
from lamella.fitting.plan import Plan, Spec
from lamella.formats.importing.describing import scaling_is_unstated
from lamella.labels import Label, listed
from lamella.model import rates
from lamella.model.measures import some_of
from lamella.model.portrait import PORTRAIT, Portrait
from lamella.model.reading import read_for
from lamella.model.resuming import PLAN, under, without_unfinished
from lamella.network import Network, load
from lamella.nn.record import Notes, OutputPort, Progress, SavedModel
from lamella.nn.schedules import BoundedSchedule, OneCycle, Schedule
from lamella.nn.updaters import Rate
from lamella.workflows import notes
from lamella.workflows.anomalies import FALSE_ALARMS
from lamella.workflows.completing import TASKS, check_trained, completed, takes_names
from lamella.workflows.evaluate import score
from lamella.workflows.reading import only_input

if TYPE_CHECKING:
    from lamella.workflows.options import Options

_OF_THE_NETWORK = ("spec", "model", "backbone", "fine_tune", "vectors", "loss")
_OF_THE_COLUMNS = (
    "kinds",
    "group",
    "time",
    "id",
    "sequences",
    "window",
    "horizon",
    "known",
    "size",
    "channels",
)
_SHARE_OF_THE_RATE = 0.3
_FEWEST_TO_VALIDATE, _FEWEST_STEPS = 100, 200


class Earlier:
    """A trained network, which stays as it is, and what it takes to go on from it with new data."""

    def __init__(self, source: object) -> None:
        if not isinstance(source, str | os.PathLike | Network):
            raise SpecError(
                f"--from (start_from=) is a model file or a network, not a {type(source).__name__}."
            )
        self.name = "a trained network" if isinstance(source, Network) else os.fspath(source)
        self._adopt(source if isinstance(source, Network) else load(source))
        self._ignored: list[str] = []
        self._target: ColumnKey | None = None
        self._lends_threshold = False
        self.notices: list[str] = []

    def _adopt(self, network: Network) -> None:
        self.network, self._port = network, only_input(network)
        if not network.blueprint.outputs:
            check_trained(network, self.name)
        self._members = members_of(replace(network.saved(), moments={}))

    @property
    def _output(self) -> OutputPort:
        """Where the model leaves it open, `read` settles it."""
        return next(iter(self.network.blueprint.outputs), OutputPort(name="", task="values"))

    def settled(self, options: "Options") -> "Options":
        """With what the model says of the task and the threshold. Whatever contradicts it is refused."""
        reading, method, _ = options
        schema = self._port.schema
        task = TASKS[self._output.task] if self.network.blueprint.outputs else reading.task
        given = [name for name in _OF_THE_NETWORK if getattr(method, name)]
        given += [name for name in _OF_THE_COLUMNS if getattr(reading, name) not in (None, {}, ())]
        self._ignored = [
            name for name in (schema.splitting if schema else ()) if getattr(reading, name) is False
        ]
        # A table of labels is no input, so its columns are the user's to name.
        free = ("target", "group") if self._has_table(reading) else ()
        given = [name for name in given if name not in (*self._ignored, *free)]
        used = {feature.column for feature in self._port.features} | {*(schema.prose_names if schema else ())}
        given += (
            ["drop"] if used & {*reading.drop} or not all(isinstance(x, str) for x in reading.drop) else []
        )
        if takes_names(self._port):
            self._target = reading.target
        elif not free and reading.target not in (None, schema and schema.target):
            given.append("target")
        given += ["task"] if reading.task not in (None, task) else []
        for name in given[:1]:
            flag = "kind" if name == "kinds" else name.replace("_", "-")
            raise SpecError(
                f"With --from (start_from=), the network and its columns are those of {self.name}. "
                f"Leave out --{flag} ({name}=)."
            )
        chosen = notes.recall(self.network, notes.Choices) or notes.Choices()
        threshold = None if method.class_weights else chosen.threshold
        is_unexplained = chosen == notes.Choices() and not method.class_weights
        if is_unexplained and method.threshold is None and (threshold := self._output.threshold) is not None:
            self.notices.append(
                f"The threshold stays at {threshold:.4g}, since the model does not say how it was chosen. "
                "To choose it again, give --threshold f1 or another rule."
            )
        self._lends_threshold = method.threshold is None and threshold is not None
        method = replace(
            method,
            start_from=self,
            threshold=threshold if method.threshold is None else method.threshold,
            class_weights=method.class_weights or chosen.weights(),
            false_alarms=(method.false_alarms == FALSE_ALARMS and chosen.false_alarms) or method.false_alarms,
        )
        kept = {
            name: getattr(reading, name)
            for name in (*OF_FILES, "labels", "stream", "buffer", "threads", "team", *free)
        }
        return options._replace(reading=Reading(**kept, task=task), method=method)  # type: ignore[arg-type]

    def _has_table(self, reading: Reading) -> bool:
        """Whether a table has the labels of files."""
        return bool(reading.labels is not None and self._port.schema and self._port.schema.file_each)

    def for_classes(self, options: "Options", examples: Dataset) -> "Options":
        """With the task as `read` has settled it, and without the model's threshold if there is a third class."""
        task = TASKS[self._output.task]
        options = options._replace(reading=replace(options.reading, task=task))  # type: ignore[arg-type]
        if not self._lends_threshold or self._output.task != "classes" or len(examples.classes or ()) <= 2:
            return options
        self.notices[:] = [f"The threshold of {self.name} is for two classes, so the new model has none."]
        return options._replace(method=replace(options.method, threshold=None))

    def read(self, origin: Origin, reading: Reading) -> tuple[Dataset, Dataset | None]:
        """The examples and any test set of their own, in the model's terms, with their new categories and classes."""
        task, reading = (
            reading.task,
            replace(reading, task=None, targets=reading.task != "autoencode" or None),
        )
        own = self._port.schema
        first, second = origin.splits(not (own and own.features) or own.target == FOLDER) or (origin, None)
        has_table = self._has_table(reading) and origin.form not in ("built-in", "idx", "arrays")
        if has_table:  # Only the table says which of the folders have labels.
            first, second, reading = origin, None, replace(reading, training=True)
        if origin.form in ("built-in", "idx", "arrays"):
            learned = readers.learn(origin, replace(reading, targets=None))
            first, second, reading = (
                locate(learned[0]),
                None if learned[1] is None else locate(learned[1]),
                Reading(),
            )
        if self._port.unstated and scaling_is_unstated(self._port) and first.form != "dataset":
            raise DataError(f"{self._port.unstated} State it with lamella convert, and go on from that file.")
        network, said = completed(self.network, self.name, first, reading, task, self._target)
        if network is not self.network:
            self._adopt(network)
        blueprint, port = self.network.blueprint, self._port
        if port.schema and self._ignored:
            port = with_fields(port, schema=with_fields(port.schema, **dict.fromkeys(self._ignored)))
        for_test = second and reading.for_test(second)
        if has_table and port.schema:
            port = with_fields(port, schema=(schema := relabelled(port.schema, reading)))
            if has_test_set(origin, reading, schema, self._output.classes or ()):
                second, for_test = origin, replace(reading, training=False)
        data = read_for(blueprint, port, first, reading).data
        self._check_split(data, "the table of labels" if has_table else origin.name)
        if port.schema and (schema := port.schema.widened(first, reading, data)) != port.schema:
            port = with_fields(port, schema=schema)
            data = read_for(blueprint, port, first, reading).data
        test = read_for(blueprint, port, second, for_test).data if second and for_test else None
        if self._output.task == "values":  # Folders may be named for numbers.
            data, test = (
                readers.for_task(data, "regress", origin),
                test and readers.for_task(test, "regress", origin),
            )
        return self._with_classes(noted(data, *said), port.schema is not None), test

    def _check_split(self, data: Dataset, name: str) -> None:
        """A random split in place of the model's would leak, and inflate the scores."""
        found = {"group": data.groups, "time": data.times}
        inputs = {feature.column for feature in self._port.features}
        for option, column in data.schema.splitting.items() if data.schema else ():
            if found[option] is None and column not in inputs:
                raise DataError(
                    f"{self.name} was split by {column!r}, which {name} lacks. Add that column, or to split "
                    f"at random, give --no-{option} ({option}=False)."
                )

    def _with_classes(self, data: Dataset, has_schema: bool) -> Dataset:
        """The model's come first, whether or not the data has them."""
        old = self._output.classes
        said = [notice for notice in data.notices if getattr(notice, "code", "") != "new labels"]
        data = changed(data, notices=tuple(said))
        for before, now in zip(
            self._port.features, data.schema.features if has_schema and data.schema else (), strict=False
        ):
            if added := (now.categories or ())[len(before.categories or ()) :]:
                data = noted(data, f"Added to the categories of {now.column!r}: {listed(added)}.")
        if old and self._output.task == "labels" and (new := (data.classes or ())[len(old) :]):
            return noted(
                data, f"Added to the labels: {listed(new)}. The earlier model is scored without them."
            )
        present = _labels_in(changed(data, classes=old)) if self._output.task == "classes" else None
        if old is None or present is None:
            return data
        if not {*present} & {*old}:
            advice = naming_advice(old, present) or "Spell them alike."
            raise DataError(f"The labels ({listed(present)}) are not the model's ({listed(old)}). {advice}")
        if added_classes := tuple(label for label in present if label not in old):
            data = noted(data, f"Added to the classes: {listed(added_classes)}.")
        if absent := [label for label in old if label not in present]:
            data = noted(
                data,
                f"There is no example of {listed(absent)}, which the model will forget. Add some earlier data.",
            )
        classes = (*old, *added_classes)
        return changed(data, classes=classes, schema=data.schema and data.schema.with_classes(classes))

    def spec_for(self, train: Dataset) -> Spec:
        """The model's own network, with a new cycle of rates and as many steps as suit these rows."""
        network = self._grown(train)[0].blueprint.spec
        origin, progress = notes.recall(self.network, notes.Origin), self._members[0].progress
        epochs = max(network.fit.epochs, progress.epoch) if progress.step else 10
        rows = origin.examples if origin else progress.step * network.fit.batch_size / epochs or len(train)
        # The default recipes take steps as the rows to the power 0.3.
        batch = min(network.fit.batch_size, max(len(train) // 16, 32))
        epochs = math.ceil(epochs * min((rows / len(train)) ** 0.7 * batch / network.fit.batch_size, 4))
        epochs = max(epochs, min(math.ceil(_FEWEST_STEPS * batch / len(train)), _FEWEST_STEPS // 4))
        network = rates.with_rates(network, _restarted).replace(
            fit=network.fit.replace(epochs=epochs, batch_size=batch)
        )
        plan = Plan(network, len(self._members))
        if len(train) >= _FEWEST_TO_VALIDATE and self._output.task != "input":
            head = self._members[0].blueprint.wiring.heads[self._members[0].blueprint.outputs[0].name]
            plan = replace(
                plan,
                validation=0.1,
                patience=max(epochs // 2, 3),
                calibrate=head.has_temperature and plan.members == 1,
            )
        return plan.spec()

    def start(self, plan: Plan, train: Dataset) -> SavedModel:
        """An untrained model of this plan, but for its weights, preprocessing and classes."""
        first, *_ = members = self._grown(train)
        output = with_fields(first.blueprint.outputs[0], threshold=None, class_weights=None)
        blueprint = replace(first.blueprint, spec=plan.network, outputs=(output,))
        kept = {
            name: x
            for name, x in without_unfinished(first.notes).items()
            if name not in (PORTRAIT, *notes.NAMES.values())
        }
        portrait = Portrait.of(blueprint.inputs[0], train)
        own = {f"member{number}": Notes({}, member.params) for number, member in enumerate(members, 1)}
        kept |= (
            plan.notes()
            | (under(PLAN, own) if plan.members > 1 else {})
            | (portrait.notes() if portrait else {})
        )
        return SavedModel(blueprint, first.params, {}, Progress(), kept)

    def score(self, test: Dataset) -> Summary:
        """The model's own scores, on rows that were read for the new one."""
        with gathered_warnings():  # They have been given for the new one.
            return score(self.network, self._as_before(test))

    def seen_note(self, test: Dataset) -> list[str]:
        """A sentence if the model was trained on rows that are now held out."""
        origin = notes.recall(self.network, notes.Origin)
        if (share := origin and training_share(origin.fingerprint, self._as_before(test))) and share >= 0.05:
            return [
                f"The earlier model was trained on about {share:.0%} of these examples, which inflates both scores."
            ]
        return []

    def _as_before(self, data: Dataset) -> Dataset:
        if self._port.schema is None or data.schema is None:
            return data
        recoding = {}
        for at, (before, now) in enumerate(zip(self._port.features, data.schema.features, strict=True)):
            if before.categories != now.categories:
                codes = np.arange(len(now.categories or ()) + 1, dtype=np.float32)
                recoding[at] = np.where(codes < len(before.categories or ()), codes, np.float32(-1))
        if (old := self._output.classes) and self._output.task == "labels" and data.classes != old:
            data = changed(data, y=np.asarray(data.y)[:, : len(old)], classes=old)
        return changed(recoded(data, recoding), schema=self._port.schema)

    def _grown(self, train: Dataset) -> list[SavedModel]:
        port = widened_port(self._port, train)
        grows = self._output.task == "classes" or (self._output.task == "labels" and port.schema)
        classes = train.classes if grows and train.classes else self._output.classes
        if (port.encoding, port.features, classes) == (
            self._port.encoding,
            self._port.features,
            self._output.classes,
        ):
            inputs = (port, *self.network.blueprint.inputs[1:])
            return [replace(own, blueprint=replace(own.blueprint, inputs=inputs)) for own in self._members]
        try:
            ways = list(zip(*(grown(member, port, classes) for member in self._members), strict=True))
        except SpecError:
            raise
        except (LamellaError, ValueError, LookupError):  # Its layers need the input to be as wide as it was.
            ways = []
        sample = some_of(train, 1 << 14, 4, 64)
        for members in ways:
            if self._answers_alike(members[0], sample):
                return list(members)
        raise SpecError(
            "This network cannot be given new categories or classes. Train a new one, without --from."
        )

    def _answers_alike(self, member: SavedModel, sample: Dataset) -> bool:
        with gathered_warnings():
            before = Network.from_saved(self._members[0], threads=1).output(self._as_before(sample))
            now = Network.from_saved(member, threads=1).output(
                changed(sample, schema=member.blueprint.inputs[0].schema)
            )
        if self._output.task == "input":
            now = now[
                ..., old_places(self._port, member.blueprint.inputs[0], before.shape[-1], now.shape[-1])
            ]
        elif now.shape != before.shape:
            now = now[..., : before.shape[-1]]
            if self._output.task == "classes":  # A sequence's padding has no probabilities.
                now = now / np.maximum(now.sum(axis=-1, keepdims=True), 1e-30)
        return bool(np.allclose(now, before, 1e-3, 1e-3))


def _labels_in(data: Dataset) -> list[Label] | None:
    """Those that occur, if each example or each of its steps has one."""
    if (y := labels_of(data)) is not None:
        return list(y.labels[y.counts() > 0].tolist())
    return np.unique(data.y).tolist() if data.y is not None and data.y.dtype.kind == "U" else None


def _restarted(rate: Rate) -> Rate:
    """High enough to move the weights, and too low to throw away what they hold."""
    if not isinstance(rate, Schedule):
        return OneCycle((max(rate.values()) if isinstance(rate, Mapping) else rate) * _SHARE_OF_THE_RATE)
    peak = float(getattr(rate, "lr", None) or rate.at(np.zeros(1))[0]) * _SHARE_OF_THE_RATE
    return rates.unbounded(rate.replace(lr=peak)) if isinstance(rate, BoundedSchedule) else OneCycle(peak)
