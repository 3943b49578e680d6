"""All that comes before training: reading, holding out, choosing the network, and saying what was understood."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lamella.data import reading as readers
from lamella.data.dataset import Dataset, changed, labels_of
from lamella.data.facts import facts, facts_text, headed
from lamella.data.notices import setting
from lamella.data.processes import Team
from lamella.data.sources.origin import Data, Origin, locate
from lamella.data.store import Array
from lamella.data.targets import task_of
from lamella.errors import DataError, SpecError
from lamella.fitting.plan import Plan, Spec
from lamella.labels import counted, listed
from lamella.workflows import texts
from lamella.workflows.backbones import conformed, with_backbone
from lamella.workflows.division import Division, divide
from lamella.workflows.earlier import Earlier
from lamella.workflows.options import Method, Options
from lamella.workflows.reading import LARGE_BYTES, require_targets

_LAYERS_SHOWN = 12
_WILD = 20
_CODE = re.compile(r"-[1789]|-?9{2,}[78]?(?:\.9+)?|-?(?:7{2,}|8{2,}|9[78])")


@dataclass(frozen=True, repr=False, kw_only=True)
class Setup:
    """A training run that is ready to start. It prints as what was understood of the data.

    Attributes:
        name: What the data is called.
        sources: The files that were read.
        task: "classify", "regress" or "autoencode".
        method: The settings of training, once checked.
        spec: The network to train.
        examples: All that the source has, apart from a test set of its own.
        train: The rows to train on.
        validation: The rows that a threshold is chosen on, if one is.
        test: The rows to score on; `train` itself if none are held out.
        tested_on: Where `test` comes from, in words.
        notices: Warnings on what was left out, filled in or assumed.
        whole: If a table's latest rows are the test, the rows that the network is trained on again
            afterwards.
        unseen: If a column may identify groups, such as patients, the rows for a second network, which is
            scored on new values of it.
        folds: How many folds to cross-validate with, if any.
    """

    name: str
    sources: tuple[object, ...]
    task: str
    method: Method
    spec: Spec
    examples: Dataset
    train: Dataset
    validation: Dataset | None
    test: Dataset
    tested_on: str
    notices: tuple[str, ...]
    whole: Division | None = None
    unseen: Division | None = None
    folds: int | None = None

    @property
    def description(self) -> dict[str, Any]:
        """Rows, task, target, classes, each column's kind and what was left out; ready for JSON."""
        train = self.train
        shape = train.shape[1:] if train.lengths is None else (None, *train.shape[2:])
        sizes = {
            "train": len(train),
            "validation": 0 if self.validation is None else len(self.validation),
            "test": 0 if self.test is train else len(self.test),
        }
        found = facts(train.schema, shape, self.task, None if self.task == "autoencode" else train.classes)
        if self.method.backbone:
            found["backbone"] = self.method.backbone.title
        return {"source": self.name, "rows": len(self.examples), **found, "split": sizes}

    def __repr__(self) -> str:
        found, split = self.description, [f"{len(self.train):,} to train on"]
        if self.validation is not None and self.validation is not self.test:
            split.append(f"{len(self.validation):,} to set the threshold")
        if self.test is not self.train:
            split.append(f"{len(self.test):,} to test on ({self.tested_on})")
        plan = Plan.of(self.spec)
        parts = [
            headed({"Examples": f"{found['rows']:,}, each a {found['example']}"}),
            facts_text(self.train.schema, self.task, found["classes"]),
            headed(
                {
                    "Split": ", ".join(split),
                    "From": self.method.start_from and self.method.start_from.name,
                    "Backbone": self._backbone_text(plan),
                    "Network": _network_text(plan),
                }
            ),
        ]
        return "\n".join(parts)

    def _backbone_text(self, plan: Plan) -> str | None:
        if not (backbone := self.method.backbone):
            return None
        title = "" if backbone.name.endswith(backbone.title) else f" ({backbone.title})"
        use = "its last blocks fine-tuned" if plan.fine_tune else "frozen"
        return f"{backbone.name}{title}, pretrained, {use}"


def prepare(source: Data, **settings: object) -> Setup:
    """Read and split the data and choose a network, without training. `workflows.train` takes the resulting `Setup`.

    Args:
        source: Any source of `workflows.open_data`.
        settings: As for `workflows.train`.
    """
    options = Options.of(settings)
    team = options.method.team
    if team and (options.scoring.folds or options.method.time_budget):
        raise SpecError("--folds and --time-budget are for one process.")
    with (team or Team()).jointly("list of files"):
        origin = locate(source)
    options = _for_origin(options, origin)
    earlier = None if options.method.start_from is None else Earlier(options.method.start_from)
    options, of_backbone = (
        (earlier.settled(options), earlier.notices) if earlier else with_backbone(options, origin)
    )
    options = options._replace(method=texts.with_vectors(options.method))
    examples, own_test = (earlier.read if earlier else readers.learn)(origin, options.reading)
    reading, method, scoring = options = earlier.for_classes(options, examples) if earlier else options
    examples, own_test = texts.for_network(examples, method), own_test and texts.for_network(own_test, method)
    if method.backbone:
        examples = conformed(examples, method.backbone, origin)
        own_test = own_test and conformed(own_test, method.backbone, origin)
    task = reading.task or task_of(examples, reading.prefers_numbers)
    if reading.task != "autoencode" and not (examples.schema and examples.schema.task == "autoencode"):
        require_targets(
            examples, origin.name, " To find structure or anomalies without any, use --task autoencode."
        )
        own_test = own_test if own_test and "y" in own_test.held else None
    examples = changed(examples, vetted=True)
    parts = divide(origin, examples, own_test, task, options)
    method.check_classes(task, parts.train.classes)
    files = (
        *(part.name for part in origin.parts or [origin]),
        scoring.test,
        settings.get("spec"),
        settings.get("backbone"),
        settings.get("vectors"),
        reading.labels,
        scoring.test_labels,
    )
    spec = method.spec_for(parts.train, task)
    notices = (*of_backbone, *examples.notices, *_on_targets(examples, task), *parts.notices)
    setup = Setup(
        name=origin.name,
        sources=tuple(file for file in files if isinstance(file, str | os.PathLike)),
        task=task,
        method=method,
        spec=spec,
        examples=examples,
        train=parts.train,
        validation=parts.validation,
        test=parts.test,
        tested_on=parts.tested_on,
        notices=(*notices, *texts.notices_on(parts.train, spec)),
        whole=parts.whole,
        unseen=parts.unseen,
        folds=scoring.folds,
    )
    return _agreed(setup, team) if team else setup


def as_setup(source: Data | Setup, settings: dict[str, object]) -> Setup:
    """A Setup as it is, or one that is prepared from data."""
    if isinstance(source, Setup) and settings:
        raise SpecError(f"A Setup has all its settings already. Give {', '.join(settings)} to prepare.")
    return source if isinstance(source, Setup) else prepare(source, **settings)


def _for_origin(options: Options, origin: Origin) -> Options:
    """Shards are streamed, and so are the pictures and large tables that several processes can share."""
    reading, method, _ = options
    shared = (
        method.team and (kind := readers.kind_of(origin)) and (kind.file_each or origin.size > LARGE_BYTES)
    )
    reading = reading.streamed(readers.is_sharded(origin) or bool(shared))
    if reading.stream and origin.files:
        reading = replace(reading, team=method.team)
        reading.check_same()
    return options._replace(reading=reading)


def _agreed(setup: Setup, team: Team) -> Setup:
    """The setup for several processes, once all are known to have the same one."""
    spec, notices = setup.spec, setup.notices
    team.check_same("settings", [spec, setup.method.class_weights])
    if "ensemble" in spec:
        spec = {name: value for name, value in spec.items() if name != "ensemble"}
        notices += ("Several processes train one network, not an ensemble.",)
    if not setup.examples.buffer:
        notices += ("This data is not streamed, so every process holds all of it.",)
    return replace(setup, spec=spec, notices=notices)


def _on_targets(data: Dataset, task: str) -> list[str]:
    if task != "regress":
        return _rare_classes(data) if task == "classify" else []
    y = np.asarray(data.y, float).ravel()
    if not np.ptp(y):
        raise DataError(
            f"The target is {np.ravel(np.asarray(data.y))[0]} in every example, so there is nothing to learn."
        )
    if code := _code_for_missing(y):
        return [
            f"The target is {code:g} in {counted(int((y == code).sum()), 'example')}, far from all other "
            f"values. If that stands for no answer, give {setting('missing', f'{code:g}')}."
        ]
    # A few quantities may lie so far out that their squared errors outweigh all the rest.
    distance = y - (middle := np.median(y))
    furthest = y[np.abs(distance, out=distance).argmax()]
    usual = np.quantile(distance, 0.9, overwrite_input=True)
    if not usual or not (count := int(np.count_nonzero(distance > _WILD * usual))):
        return []
    return [
        f"The target has outliers in {counted(count, 'example')}, as far as {furthest:.6g} where "
        f"{middle:.4g} is typical. Such values sway the model and its scores: remove any totals or typos."
    ]


def _code_for_missing(y: Array) -> float | None:
    """One such as -9 or 999 that recurs, and lies further from all other values than those typically do apart."""
    for end in (end for end in (y.min(), y.max()) if _CODE.fullmatch(f"{end:.10g}")):
        others = y[y != end]
        if 3 <= len(y) - len(others) < len(y) / 2 and len(np.unique(others[:1000])) > 2:
            low, high = np.quantile(others, [0.25, 0.75])
            if np.abs(others - end).min() > max(high - low, 3):
                return float(end)
    return None


def _rare_classes(data: Dataset) -> list[str]:
    """A class of one or two examples cannot be both learned and tested, and is often a slip of the pen."""
    if data.classes is None or (y := labels_of(data)) is None:
        return []
    counts = y.counts()
    if not (rare := np.sort(y.labels[(counts > 0) & (counts <= 2)]).tolist()):
        return []
    return [
        f"Too rare to learn, with one or two examples: {listed(rare)}. Check the spelling, or add examples."
    ]


def _network_text(plan: Plan) -> str:
    names = []
    for layer in plan.network.layers:
        size = getattr(layer, "units", None) or getattr(layer, "filters", None)
        names.append(type(layer).__name__ + (f" {size}" if size else ""))
    layers = ", ".join(names) if len(names) <= _LAYERS_SHOWN else counted(len(names), "layer")
    members = f"; the mean of {plan.members} such" if plan.members > 1 else ""
    return (
        f"{layers}{members}; {'up to ' if plan.patience else ''}{counted(plan.network.fit.epochs, 'epoch')}"
    )
