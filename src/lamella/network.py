"""The one model class."""

import copy
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella import formats
from lamella.engines import EngineChoice, with_precision
from lamella.engines.options import Precision
from lamella.errors import DivergenceError, SpecError
from lamella.files import StrPath
from lamella.fitting import merging
from lamella.fitting.plan import Plan, SpecSource
from lamella.formats.specs import without_unset, write_spec
from lamella.model import editing, rates
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.feeds import input_feeds, warn_of_ranges
from lamella.model.forward import Shortcut, Stepper, forward, one_or_all, over_chunks, shortcut, warn_of_drift
from lamella.model.inputs import with_inputs
from lamella.model.resuming import without_unfinished
from lamella.model.state import Model, Placement
from lamella.model.summary import NetworkSummary
from lamella.model.targets import ClassWeights
from lamella.nn.initializers import Initializer
from lamella.nn.layers import Layer
from lamella.nn.names import refuse_unknown, unknown_name
from lamella.nn.preprocessing import Preprocess
from lamella.nn.record import Arrays, Blueprint, Notes, SavedModel
from lamella.nn.settings import checked, checked_path
from lamella.nn.spec import Fit, Label, NetworkSpec
from lamella.nn.updaters import Clip, Rate, Updater
from lamella.training.run import History

if TYPE_CHECKING:
    from lamella.model.preparing import Request

_NOT_ATTRIBUTES = frozenset(NetworkSpec.__struct_fields__ + Fit.__struct_fields__) - {"fit"} | {
    *("lr", "learning_rate", "optimizer", "loss", "weights", "engine", "threads", "precision")
}


class Network:
    """A list of layers is a chain; layers with `name=` and `inputs=` form a graph.

    input_shape: one example's: (features,), (height, width, channels) or (None, features) for sequences.
        By default the first data gives it.
    classes: the labels, in the order of the outputs. By default the first `fit` finds and sorts them.
    updater, init, l1, l2, weight_decay, clip: for all layers that have no setting of their own.
    preprocess: how the input is scaled. It is fitted by the first `fit`, and kept in the model.
    engine: "native", "jax", or a Jax with its options.
    threads: for the native engine; by default every core that is available.
    precision: "bfloat16" rounds the operands of large products, which is faster on processors that have
        the instructions. Weights and sums stay float32, and the model's file does not record it.
    """

    _model: Model
    _training: threading.Lock
    # With the model that it was made for, since another thread's fit may have put a new one in its place.
    _shortcut: tuple[Model, Shortcut | None] | None

    def __init__(
        self,
        layers: Sequence[Layer],
        *,
        input_shape: Sequence[int | None] | int | None = None,
        classes: Sequence[Label] | None = None,
        updater: Updater | None = None,
        init: Initializer | str | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        weight_decay: float = 0.0,
        clip: Clip | None = None,
        preprocess: Preprocess | None = None,
        seed: int = 0,
        engine: EngineChoice = "native",
        threads: int | None = None,
        precision: Precision | None = None,
        **unexpected: object,
    ) -> None:
        settings: dict[str, Any] = {"input_shape": input_shape, "classes": classes, "preprocess": preprocess}
        settings |= {"init": init, "l1": l1, "l2": l2, "weight_decay": weight_decay}
        settings |= {"clip": clip, "seed": seed}
        refuse_unknown(
            "Network setting", unexpected, [*settings, "updater", "engine", "threads", "precision"]
        )
        if updater is not None:
            settings["updater"] = updater
        placement = Placement(with_precision(engine, precision), threads)
        self._start(editing.declared(NetworkSpec(layers, **settings), placement))

    @classmethod
    def from_spec(
        cls,
        spec: SpecSource | Plan,
        *,
        engine: EngineChoice = "native",
        threads: int | None = None,
        precision: Precision | None = None,
    ) -> Self:
        """An untrained network from a dict like `net.spec`, or from TOML, JSON or YAML: the text or a file.

        The spec's `ensemble`, and `validation`, `patience` and `calibrate` in its `fit`, apply to the first training.
        """
        plan, engine = Plan.of(spec), with_precision(engine, precision)
        if plan.backbone:
            from lamella.pretrained.backbone import Backbone

            return cls.from_saved(Backbone.open(plan.backbone).under(plan), engine, threads)
        model = editing.declared(plan.network, Placement(engine, threads))
        model.notes = plan.notes()
        return cls._of(model)

    @classmethod
    def from_saved(
        cls, saved: SavedModel, engine: EngineChoice = "native", threads: int | None = None
    ) -> Self:
        """A network that goes on from a saved-model record."""
        return cls._of(Model.from_saved(saved, Placement(engine, threads)))

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        shuffle: bool | None = None,
        validation: Any = None,
        listeners: Sequence[object] = (),
        weights: Any = None,
        class_weights: ClassWeights = None,
        truncate: int | None = None,
        resume: bool = False,
        **unexpected: object,
    ) -> History:
        """Train, going on from the present weights, updater state and step count.

        x: (rows, ...) examples, a Dataset, a list of sequences, a dict by input name, a stream,
            or an iterable of batches.
        y: (rows,) labels, (rows, classes) one-hot rows, real targets, or x itself for an autoencoder.
        epochs, batch_size, shuffle: 1, 32 and True, unless the network's spec says otherwise.
        validation: a Dataset, (x, y), or the share of the rows to hold out. It is measured after each epoch.
        weights: (rows,) how much each example counts. class_weights: "balanced", or a dict by class.
        truncate: update after every so many time steps, carrying recurrent state but no gradient across.
        resume: finish the `fit` that a checkpoint or Ctrl-C left. Pass the same data and listeners.
        """
        from lamella.model.preparing import Request  # A program that only predicts is spared these imports.

        given = {"epochs": epochs, "batch_size": batch_size, "shuffle": shuffle, "truncate": truncate}
        refuse_unknown(
            "fit setting",
            unexpected,
            [*given, "validation", "listeners", "weights", "class_weights", "resume"],
        )
        options = {name: value for name, value in given.items() if value is not None}
        if not self._training.acquire(blocking=False):
            raise SpecError("This network is already training. Wait for that fit to end.")
        try:
            return self._fit(Request(x, y, options, validation, weights, class_weights, listeners, resume))
        finally:
            self._training.release()

    def output(self, x: Any) -> Any:
        """The last layer's values, (rows, ...) float32; a dict by name if there are several outputs."""
        if (quick := self._quickly(x)) is not None:
            return quick[1]
        return one_or_all(self._forward(x, ()))

    def predict(self, x: Any) -> Any:
        """The answers in the user's terms: (rows,) class names, or numbers in their own units.

        x: As for `fit`; or, for a model of a table or of pictures, anything that it can read: a path, a frame, a
            dict that is one row, or a list of those. What the reader notices comes as a `LamellaWarning`.
        """
        from lamella.model import answers  # It brings in the evaluations, which would slow `import lamella`.

        if (quick := self._quickly(x)) is not None:
            ports = quick[0].blueprint.outputs
            if ports and ports[0].task != "input":
                return answers.decoded(ports[0], quick[1])
        return one_or_all(answers.predictions(*self._prepare(x)))

    def activations(self, x: Any, layer: int | str) -> NDArray[np.float32]:
        """One layer's values, (rows, ...), by position or name. "input" gives the preprocessed input."""
        key = self._model.blueprint.wiring.find(layer)
        return self._forward(x, (key,))[key]

    def evaluate(self, x: Any, y: Any = None) -> Any:
        """An Evaluation, RegressionEvaluation or MultiLabelEvaluation; a dict by name for several outputs."""
        from lamella.model import answers

        return one_or_all(answers.evaluations(*self._prepare(x, y, targets=True)))

    def stepper(self) -> Stepper:
        """A function that runs a recurrent network step by step, keeping its state."""
        return Stepper(lambda: self._model)

    @property
    def params(self) -> Arrays:
        """Copies of the parameters and running statistics, keyed like "0.weight" by layer name or position."""
        return self._model.params()

    def set_params(self, params: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of `params`."""
        self._model.write(editing.checked_params(params))

    @property
    def spec(self) -> dict[str, Any]:
        """The layers and settings, as plain data that JSON and TOML can hold."""
        return Plan.of_model(self._model).added_to(without_unset(self._model.blueprint.spec.to_mapping()))

    @property
    def blueprint(self) -> Blueprint:
        """The layers and settings, with what the data has settled about the inputs and outputs."""
        return self._model.blueprint

    @property
    def classes(self) -> tuple[Label, ...] | None:
        """The labels, in the order of the output's values; of the first output that has any."""
        blueprint = self._model.blueprint
        return next((port.classes for port in blueprint.outputs if port.classes), blueprint.spec.classes)

    @property
    def step(self) -> int:
        """How many training steps the model has taken in its life."""
        return self._model.progress.step

    def summary(self) -> NetworkSummary:
        """The layers with their shapes and parameter counts, as a table to print."""
        return NetworkSummary.of(self._model.graph)

    def set_learning_rate(self, lr: Rate) -> None:
        """Give every updater this rate or schedule, keeping its moments and the step count. A listener may."""
        self._model.change_rates(rates.with_rates(self._model.blueprint.spec, lambda _: lr))

    def set_updater(self, updater: Updater) -> None:
        """Change the network's updater. The moments are kept if it is of the same kind."""
        self._change(editing.with_spec(self._model, self._model.blueprint.spec.replace(updater=updater)))

    def freeze(self, *layers: int | str) -> None:
        """Keep the parameters of these layers, or of all, as they are, and skip their backward work."""
        self._change(editing.with_frozen(self._model, _spread(layers), True))

    def unfreeze(self, *layers: int | str) -> None:
        """Train these layers, or all, again."""
        self._change(editing.with_frozen(self._model, _spread(layers), False))

    def with_head(
        self, *head: Layer, after: int | str | None = None, freeze: bool = True, **settings: Any
    ) -> Self:
        """A new network of the trained layers up to `after` (all but the output), followed by `head`.

        Of an ensemble, the head reads the last hidden layers of all members, side by side.
        The preprocessing is kept; the classes and the updater start afresh. `settings` are as for Network.
        """
        model = self._model
        ends = merging.features(model) if after is None else [model.blueprint.wiring.find(after)]
        return self._of(editing.with_head(model, ends, _spread(head), freeze, settings))

    def set_threshold(self, threshold: float | None, positive: Label | None = None) -> None:
        """Of two classes, predict `positive` (at first the second) when its probability reaches `threshold`."""
        from lamella.model import thresholds

        self._change(
            self._model.derive(thresholds.with_threshold(self._model.blueprint, threshold, positive))
        )

    def choose_threshold(
        self, x: Any, y: Any = None, *, positive: Label | None = None, metric: str = "f1"
    ) -> float:
        """Set, and return, the threshold with the best "f1", "balanced_accuracy" or "accuracy" on this data."""
        from lamella.model import thresholds

        threshold = thresholds.best_threshold(*self._prepare(x, y, targets=True), positive, metric)
        self.set_threshold(threshold, positive)
        return threshold

    def note(self, name: str) -> dict[str, Any] | None:
        """A copy of the plain data that the model keeps under this name, if it keeps any."""
        note = self._model.notes.get(checked(name, str, "A note's name"))
        return None if note is None else copy.deepcopy(note.data)

    def set_note(self, name: str, data: Mapping[str, object] | None) -> None:
        """Keep a dict that JSON can hold with the model, in its file too. None removes the note."""
        if not without_unfinished({checked(name, str, "A note's name"): Notes({})}):
            raise SpecError(f"Training keeps its own note called {name!r}. Choose another name.")
        notes = {key: note for key, note in self._model.notes.items() if key != name}
        if data is not None:
            try:
                notes[name] = Notes(msgspec.json.decode(msgspec.json.encode(data), type=dict[str, Any]))
            except (TypeError, ValueError, RecursionError) as error:
                raise SpecError(f"The note {name!r} must be a dict that JSON can hold: {error}.") from None
        self._model.notes = notes

    def saved(self) -> SavedModel:
        """A copy of everything that a model file holds."""
        return self._model.saved()

    def save(self, path: StrPath) -> None:
        """Write one file. An existing one is replaced only once the new one is complete."""
        formats.write(self.saved(), checked_path(path))

    def save_spec(self, path: StrPath) -> None:
        """Write `spec`, without any weights, to a .toml, .json or .yaml file that `from_spec` reads."""
        write_spec(self.spec, checked_path(path))

    def __repr__(self) -> str:
        return f"Network([{', '.join(map(repr, self._model.blueprint.spec.layers))}])"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._model,)

    def __copy__(self) -> Self:
        return self._of(self._model.derive(self.blueprint))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            public = [known for known in dir(type(self)) if not known.startswith("_")]
            raise AttributeError(unknown_name("Network attribute", name, public))

        def __setattr__(self, name: str, value: Any) -> None:
            if name in _NOT_ATTRIBUTES:  # Training would go on as before, without a word.
                raise AttributeError(
                    f"A network's {name} cannot be assigned. Use set_updater, set_learning_rate or set_params, or "
                    "build a new network, such as Network.from_spec(net.spec | changes)."
                )
            super().__setattr__(name, value)

    @classmethod
    def _of(cls, model: Model) -> Self:
        network = cls.__new__(cls)
        network._start(model)
        return network

    @classmethod
    def _in_training(cls, model: Model) -> Self:
        network = cls._of(model)
        network._training.acquire()
        return network

    def _start(self, model: Model) -> None:
        self._training = threading.Lock()
        self._adopt(model)

    def _adopt(self, model: Model) -> Self:
        self._model, self._shortcut = model, None
        return self

    def _change(self, model: Model) -> None:
        if self._training.locked():
            raise SpecError("While a network trains, only its learning rate and parameters can be changed.")
        self._adopt(model)

    def _fit(self, request: "Request") -> History:
        from lamella.fitting.fit_plan import fit_plan

        before, step = self._model, self.step
        try:
            return fit_plan(before, request, self._adopt, self._in_training)
        except Exception as error:
            # A fit that is refused before its first step, by a listener say, must settle nothing.
            if self.step == step and not isinstance(error, DivergenceError):
                self._adopt(before)
            raise

    def _quickly(self, x: object) -> tuple[Model, NDArray[np.float32]] | None:
        """The output and the model that gave it, if the shortcut takes `x`."""
        made_for, quick = self._shortcut or (None, None)
        if made_for is None or quick is None or made_for is not self._model or (output := quick(x)) is None:
            return None
        return made_for, output

    def _forward(self, x: object, keys: tuple[str, ...]) -> dict[str, NDArray[np.float32]]:
        model, examples, feeds = self._prepare(x)
        return over_chunks(model, examples, feeds, lambda _, some: forward(model, some, keys))

    def _prepare(
        self, x: Any, y: Any = None, *, targets: bool = False
    ) -> tuple[Model, Examples, dict[str, NDArray[Any]]]:
        model = before = self._model
        examples = collect(model.blueprint, x, y, targets=targets, chunked=True)
        if (blueprint := with_inputs(model.blueprint, examples)) is not model.blueprint:
            model = model.derive(blueprint)
        feeds = input_feeds(model, examples)
        warn_of_ranges(model, examples)
        warn_of_drift(model, x, examples)
        if model is not before:
            _ = model.engine  # Opening it checks the parameters' shapes before anything is kept.
            if self._model is before:  # Otherwise another thread's fit has settled more.
                self._model = model
        if type(x) in (np.ndarray, dict, list) and (self._shortcut or (None,))[0] is not model:
            self._shortcut = model, shortcut(model)
        return model, examples, feeds


def load(
    path: StrPath,
    *,
    engine: EngineChoice = "native",
    threads: int | None = None,
    precision: Precision | None = None,
    **options: Any,
) -> Network:
    """Open a model file, going by its content. Nothing in a file is ever imported or run.

    `options` say what an ONNX, Keras or DL4J file leaves out, such as `params=` for the weights beside a JSON file.
    """
    return Network.from_saved(
        formats.read(checked_path(path), **options), with_precision(engine, precision), threads
    )


def _spread(arguments: tuple[Any, ...]) -> list[Any]:
    """Take one list as well as its items."""
    return list(
        arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple | range) else arguments
    )
