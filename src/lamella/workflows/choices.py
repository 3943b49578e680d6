"""What a user can say about a training run, checked before any of it is done."""

from dataclasses import dataclass, replace
from typing import Any, TypedDict

from lamella import defaults, zoo
from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.engines import EngineChoice
from lamella.errors import DataError, SpecError, unknown
from lamella.evaluation.thresholds import check_threshold, positive_position
from lamella.fitting.plan import Spec, SpecSource
from lamella.labels import Label
from lamella.model.state import Placement
from lamella.model.targets import ClassWeights
from lamella.nn.layers import Head, Layer
from lamella.training.control import TimeBudget
from lamella.workflows.anomalies import FALSE_ALARMS, check_false_alarms

THRESHOLD_METRICS = ("f1", "balanced_accuracy", "accuracy")


class Choices(TypedDict, total=False):
    """spec, model: a spec as a file or as plain data; or one of `zoo.MODELS`. By default the data's recipe.

    epochs, batch_size, lr, seed: override the spec's. The seed also decides what is held out.
    class_weights: "balanced", or a dict by class.
    positive: of two classes, the one sought.
    threshold: its probability from which it is predicted; or "f1", "balanced_accuracy" or "accuracy", to
        choose the best for that on validation rows, which are neither trained nor tested on.
    false_alarms: the share of ordinary held-out examples that an autoencoder may flag.
    time_budget: seconds after which training ends with what it has.
    """

    spec: SpecSource | None
    model: str | None
    epochs: int | None
    batch_size: int | None
    lr: float | None
    seed: int | None
    class_weights: ClassWeights
    positive: Label | None
    threshold: float | str | None
    false_alarms: float | None
    time_budget: float | None
    engine: EngineChoice
    threads: int | None


@dataclass(frozen=True)
class Method:
    """Checked `Choices`: how to train on whichever rows are given."""

    spec: SpecSource | None = None
    model: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 0
    class_weights: ClassWeights = None
    positive: Label | None = None
    threshold: float | str | None = None
    false_alarms: float = FALSE_ALARMS
    time_budget: float | None = None
    engine: EngineChoice = "native"
    threads: int | None = None

    @classmethod
    def of(cls, choices: dict[str, Any]) -> "Method":
        """From the choices that were given."""
        method = cls(**choices)
        if method.spec is not None and method.model is not None:
            raise SpecError("Give either --spec (spec=) or --model (model=): each names a whole network.")
        if method.model not in (None, *zoo.MODELS):
            raise SpecError(unknown("model", method.model, zoo.MODELS))
        if isinstance(method.threshold, str) and method.threshold not in THRESHOLD_METRICS:
            raise SpecError(
                unknown("threshold", method.threshold, ["a number from 0 to 1", *THRESHOLD_METRICS])
            )
        if not isinstance(method.threshold, str | None):
            check_threshold(method.threshold)
        if method.time_budget is not None:
            TimeBudget(method.time_budget)
        check_false_alarms(method.false_alarms)
        Placement(method.engine, method.threads)
        if method.spec is None:
            return method
        plan = defaults.Plan.of(method.spec)
        return replace(method, spec=plan.spec(), seed=choices.get("seed", plan.network.seed))

    @property
    def layers(self) -> list[Layer]:
        """The layers that were asked for, which can say how the data is meant to be read."""
        if self.spec is not None:
            return list(defaults.Plan.of(self.spec).network.layers)
        return [] if self.model is None else list(zoo.MODELS[self.model]().blueprint.spec.layers)

    @property
    def wants_numbers(self) -> bool:
        """Whether the spec ends in one real number."""
        head = self.layers[-1] if self.spec is not None else None
        real = isinstance(head, Head) and not head.loss.endswith("entropy")
        return real and getattr(head, "units", None) in (None, 1)

    def spec_for(self, train: Dataset, task: str) -> Spec:
        """The spec to train on these rows, with the overrides."""
        spec = self.spec
        if spec is None and self.model is not None:
            spec = defaults.named(self.model, train, task=task, seed=self.seed)
        elif spec is None:
            spec = defaults.recipe(train, task=task, seed=self.seed)
        changed = defaults.override(
            spec, epochs=self.epochs, batch_size=self.batch_size, lr=self.lr, seed=self.seed
        )
        return defaults.Plan.of(changed).spec()

    def train(self, spec: Spec, task: str, rows: Dataset | DataStream, **options: Any) -> defaults.Trained:
        """Train in this way. The `options` are the listeners and those on checkpoints."""
        if task == "autoencode" and isinstance(rows, Dataset):
            rows = rows.replace(y=None, classes=None)
        options |= {"time_budget": self.time_budget, "class_weights": self.class_weights}
        return defaults.train_spec(spec, rows, engine=self.engine, threads=self.threads, **options)

    def check_classes(self, task: str, classes: tuple[Label, ...] | None) -> None:
        """Refuse now what the classes rule out, rather than after the training."""
        if task == "classify" and classes and len(classes) == 1:
            raise DataError(
                f"Every example to train on is of the class {classes[0]!r}. Give examples of two or more classes."
            )
        if self.positive is not None or self.threshold is not None:
            if task != "classify" or classes is None:
                raise SpecError(f"--positive and --threshold are for two classes, and the task is to {task}.")
            positive_position(classes, self.positive)
        if self.false_alarms != FALSE_ALARMS and task != "autoencode":
            raise SpecError("--false-alarms (false_alarms=) is for autoencoders. Add --task autoencode.")
