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
from lamella.model.forward import Shortcut, forward, one_or_all, over_chunks, shortcut, warn_of_drift
from lamella.model.inputs import with_inputs
from lamella.model.resuming import without_unfinished
from lamella.model.state import Model, Placement
from lamella.model.stepper import Stepper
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
    """A neural network: its layers, its settings and what it has learned.

    Args:
        layers: A list of layers. Each reads the one before it, unless its `inputs` names others, which makes
            a graph.
        input_shape: One example's shape: `4`, `(28, 28, 1)` for images, or `(None, 3)` for sequences. By
            default the first data gives it.
        classes: The labels, in the order of the outputs. By default the first `fit` finds and sorts them.
        updater: The optimizer, with its learning rate. By default `Adam(0.001)`.
        init: How weights start: an initialiser or its name. By default `He` before a ReLU, and `Xavier`
            elsewhere.
        l1, l2: L1 and L2 regularisation. Their gradients pass through the updater. Biases, normalisation
            layers and frozen layers bear no penalty.
        weight_decay: Each step also subtracts `weight_decay * lr * weight`, apart from the updater, as in
            AdamW.
        clip: A limit on the gradient, such as `ClipNorm`.
        preprocess: How the input is scaled, such as `Standardize`. The first `fit` measures it and the model
            keeps it, so the model always takes raw input. By default a table's `Dataset` is standardised, one
            of pictures is divided by 255, and arrays are left as they are.
        seed: It fixes the starting weights, the shuffling and dropout, which makes training reproducible.
        engine: "native", "jax", or a `Jax` with its options.
        threads: How many threads the native engine uses. By default LAMELLA_THREADS, or else every core that
            is available.
        precision: That of large matrix products. By default "float32". "bfloat16" is faster on processors
            that have the instructions, and "tf32" is for GPUs. Weights and sums stay float32.

    A layer's own `updater`, `init`, `l1`, `l2`, `weight_decay` or `clip` overrides the network's. The engine,
    the threads and the precision are not saved with the model. `pickle` and `copy` work on a network.

    >>> import lamella as lm
    >>> train, test = lm.datasets.iris().split(test=0.3)
    >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02), preprocess=lm.Standardize())
    >>> history = net.fit(train, epochs=50)
    >>> net.evaluate(test).accuracy > 0.9
    True
    >>> net.save("iris.lamella")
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
        """An untrained network from a spec.

        Args:
            spec: A dict like `net.spec`; or TOML, JSON or YAML, as text or as a file. Its `ensemble`, and the
                `validation`, `patience` and `calibrate` of its `fit`, apply to the first training.
            engine, threads, precision: As for `Network`.

        >>> import lamella as lm
        >>> lm.Network.from_spec({"layers": [{"type": "dense", "units": 16}, "output"]})
        Network([Dense(units=16), Output()])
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
        """A network from the record behind a model file.

        Args:
            saved: What `Network.saved` gave.
            engine, threads: As for `Network`.
        """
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
        """Train, continuing from the present weights, updater state and step count.

        Args:
            x: The examples, (rows, ...): an array, a sparse matrix, a data frame, a `Dataset`, a list of
                sequences, or a dict by input name. Or an iterable of batches, or a function that makes one
                for each epoch.
            y: Labels (rows,), one-hot rows (rows, classes), real targets, or `x` itself for an autoencoder;
                for several outputs, a dict by name. A `Dataset` has its own.
            epochs: How many times to go through the data. By default 1, or the spec's. With 0, only the
                preprocessing and the classes are fixed.
            batch_size: The examples in each step. By default 32, or the spec's. An epoch's last batch may be
                smaller.
            shuffle: Whether each epoch takes the examples in a new order. By default True, or the spec's.
            validation: Data that is scored after each epoch: a `Dataset`, `(x, y)`, or the share of the rows
                to hold out, as `Dataset.split` does.
            listeners: Callbacks, such as `EarlyStopping` and `ProgressBar`.
            weights: Sample weights (rows,): a factor on each example's loss.
            class_weights: A dict of such factors by class; or "balanced", for rows / (classes * the class's
                rows). Validation leaves them out.
            truncate: Truncated backpropagation through time: update after every run of this many steps. The
                recurrent state carries on, and the gradient does not.
            resume: Finish the `fit` that a `Checkpoint` or Ctrl-C left. Pass the same data and listeners.

        Returns:
            The `History` of this call.

        The first call fixes the preprocessing and the classes. A call that is refused changes nothing. If the
        loss or a weight becomes NaN or infinite, it raises `DivergenceError` and goes back to recent good
        weights.

        >>> import lamella as lm
        >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02), preprocess=lm.Standardize())
        >>> history = net.fit(lm.datasets.iris(), epochs=20, validation=0.2)
        >>> history.epochs, sorted(history.validation[-1])
        (20, ['accuracy', 'epoch', 'loss'])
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
        """The last layer's values, (rows, ...) float32: for a classifier, the probabilities of its `classes`.

        Args:
            x: As for `Network.predict`.

        With several outputs it gives a dict by name. Sequences are padded with zeros. Real targets may have been
        scaled for training, so take those from `Network.predict`.
        """
        if (quick := self._quickly(x)) is not None:
            return quick[1]
        return one_or_all(self._forward(x, ()))

    def predict(self, x: Any) -> Any:
        """The answers: a class for each example, 0 or 1 for each of several labels, or numbers in their own units.

        Args:
            x: Examples, in the forms of `Network.fit` other than batches. A model that was trained on a table
                or on files also takes whatever its reader took: a path, a frame, a dict that is one row, or a
                list of those. What the reader notices comes as a `LamellaWarning`.

        With several outputs it gives a dict by name. For probabilities, use `Network.output`.

        >>> import lamella as lm
        >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02), preprocess=lm.Standardize())
        >>> history = net.fit(lm.datasets.iris(), epochs=50)
        >>> net.predict([[5.1, 3.5, 1.4, 0.2]]).tolist()
        ['setosa']
        """
        from lamella.model import answers  # It brings in the evaluations, which would slow `import lamella`.

        if (quick := self._quickly(x)) is not None:
            ports = quick[0].blueprint.outputs
            if ports and ports[0].task != "input":
                return answers.decoded(ports[0], quick[1])
        return one_or_all(answers.predictions(*self._prepare(x)))

    def activations(self, x: Any, layer: int | str) -> NDArray[np.float32]:
        """One layer's values, (rows, ...), such as features or embeddings.

        Args:
            x: As for `Network.predict`.
            layer: Its position or name. "input" gives the preprocessed input.
        """
        key = self._model.blueprint.wiring.find(layer)
        return self._forward(x, (key,))[key]

    def evaluate(self, x: Any, y: Any = None) -> Any:
        """Score the network on examples whose answers are known.

        Args:
            x: As for `Network.predict`.
            y: The answers, as for `Network.fit`, unless `x` holds them.

        Returns:
            An `Evaluation`, a `MultiLabelEvaluation` or a `RegressionEvaluation`; for several outputs, a dict
            of them by name. That of a forecast also has `mase`, `per_step` and `per_series`.

        >>> import lamella as lm
        >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02), preprocess=lm.Standardize())
        >>> history = net.fit(data := lm.datasets.iris(), epochs=50)
        >>> print(net.evaluate(data).headline())
        Accuracy 0.9... on 150 examples, against 0.3333 for always answering 'setosa'.
        """
        from lamella.model import answers

        return one_or_all(answers.evaluations(*self._prepare(x, y, targets=True)))

    def stepper(self) -> Stepper:
        """A function that runs a recurrent network or a causal transformer step by step, keeping its state.

        Call it with one step of each sequence, (rows, features), or with several, (rows, time, features). Its
        `reset()` begins new sequences. A transformer is run again over the steps so far, or over as many of
        the last as its `PositionEmbedding` has.
        """
        return Stepper(lambda: self._model)

    @property
    def params(self) -> Arrays:
        """Copies of the parameters and running statistics, keyed like "0.weight" by layer name or position."""
        return self._model.params()

    def set_params(self, params: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of the weights.

        Args:
            params: Arrays with the keys and shapes of `Network.params`.
        """
        self._model.write(editing.checked_params(params))

    @property
    def spec(self) -> dict[str, Any]:
        """The layers and settings, as plain data that JSON and TOML can hold."""
        return Plan.of_model(self._model).added_to(without_unset(self._model.blueprint.spec.to_mapping()))

    @property
    def blueprint(self) -> Blueprint:
        """The layers and settings, with what the first `fit` has fixed about the inputs and outputs."""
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
        """Change the learning rate of every updater, keeping its moments and the step count. A listener may.

        Args:
            lr: A number, a schedule, or a dict of rates by step.
        """
        self._model.change_rates(rates.with_rates(self._model.blueprint.spec, lambda _: lr))

    def set_updater(self, updater: Updater) -> None:
        """Change the network's updater.

        Args:
            updater: The new one. If it is of the same kind, the moments are kept.
        """
        self._change(editing.with_spec(self._model, self._model.blueprint.spec.replace(updater=updater)))

    def freeze(self, *layers: int | str) -> None:
        """Keep layers' parameters as they are in training, and skip the work for their gradients.

        Args:
            layers: Their positions or names. By default all.
        """
        self._change(editing.with_frozen(self._model, _spread(layers), True))

    def unfreeze(self, *layers: int | str) -> None:
        """Train frozen layers again.

        Args:
            layers: Their positions or names. By default all.
        """
        self._change(editing.with_frozen(self._model, _spread(layers), False))

    def with_head(
        self, *head: Layer, after: int | str | None = None, freeze: bool = True, **settings: Any
    ) -> Self:
        """Transfer learning: a new network of this one's trained layers, followed by new ones.

        Args:
            head: The new layers.
            after: The last layer to keep, by position or name. By default all but the output are kept. Of an
                ensemble, the head then reads the last hidden layers of all members, joined as
                "member_features".
            freeze: Whether the kept layers are frozen.
            settings: Changes to `classes`, `updater`, `init`, `l1`, `l2`, `weight_decay`, `clip` or `seed`,
                as for `Network`.

        The preprocessing is kept. The classes, the updater's moments and the step count start afresh.

        >>> import lamella as lm
        >>> net = lm.Network([lm.Dense(16), lm.Output(3)], input_shape=4)
        >>> net.with_head(lm.Output(2))
        Network([Dense(units=16, frozen=True), Output(units=2)])
        """
        model = self._model
        ends = merging.features(model) if after is None else [model.blueprint.wiring.find(after)]
        return self._of(editing.with_head(model, ends, _spread(head), freeze, settings))

    def set_threshold(self, threshold: float | None, positive: Label | None = None) -> None:
        """Set the decision threshold between two classes. It is saved with the model.

        Args:
            threshold: The probability from which the positive class is predicted. With None, the likelier
                class is.
            positive: The positive class. By default the one named before. Otherwise it is the second, unless
                that says no, as "nein" or "not fraud" does.
        """
        from lamella.model import thresholds

        self._change(
            self._model.derive(thresholds.with_threshold(self._model.blueprint, threshold, positive))
        )

    def choose_threshold(
        self, x: Any, y: Any = None, *, positive: Label | None = None, metric: str = "f1"
    ) -> float:
        """Find the best decision threshold between two classes, set it and return it.

        Args:
            x, y: Examples that the network was not trained on, as for `Network.evaluate`.
            positive: The positive class. By default as for `Network.set_threshold`.
            metric: "f1", "balanced_accuracy", "accuracy", "recall=0.8", "precision=0.9" or "cost=5", as for
                `evaluation.choose_threshold`.
        """
        from lamella.model import thresholds

        threshold = thresholds.best_threshold(*self._prepare(x, y, targets=True), positive, metric)
        self.set_threshold(threshold, positive)
        return threshold

    def note(self, name: str) -> dict[str, Any] | None:
        """A copy of a dict that the model keeps, or None if it has none of that name.

        Args:
            name: What it was given to `Network.set_note` under.
        """
        note = self._model.notes.get(checked(name, str, "A note's name"))
        return None if note is None else copy.deepcopy(note.data)

    def set_note(self, name: str, data: Mapping[str, object] | None) -> None:
        """Keep metadata with the model, in its file too.

        Args:
            name: Any name but those of training's own notes.
            data: A dict that JSON can hold. None removes the note.
        """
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
        """Save the model as one file, which replaces an existing one only once it is complete.

        Args:
            path: Its suffix picks the format: .onnx for ONNX, .zip for DL4J, or .lamella.
        """
        formats.write(self.saved(), checked_path(path))

    def save_spec(self, path: StrPath) -> None:
        """Save `Network.spec`, without any weights, for `Network.from_spec`.

        Args:
            path: A .toml, .json or .yaml file.
        """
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
            raise AttributeError(unknown_name("Network attribute", name, public), name=None)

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
        may_be_quick = type(x) in (np.ndarray, dict, list) or hasattr(x, "iloc")
        if may_be_quick and (self._shortcut or (None,))[0] is not model:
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
    """Load a model: Lamella's, or one from ONNX, Keras or DL4J. Nothing in a file is ever imported or run.

    Args:
        path: The file. Its content tells the format.
        engine, threads, precision: As for `Network`.
        options: Those below, which say what an imported model's file does not. A model that is saved again
            keeps them.
        params: The file of weights beside a JSON or YAML configuration.
        normalizer: A DL4J normaliser that was saved in a file of its own.
        input_shape: One example's shape, with the channels last. For several inputs, a dict by name.
        scale: The factor from raw input to what the model was trained on, such as 1/255, or 1. Without it a
            model takes no pictures, and one from DL4J no files at all.
        classes: Their names, in the order of the outputs. For several outputs, a dict by name.
        columns: The names of its inputs in their order, and perhaps then the target's.
        channel_order: The order of the colours that it was trained on. If it is not stated, it is taken to be
            rgb, or for DL4J bgr, with a warning.
        release: The version of DL4J that saved it, such as 1.0.0-beta7. It is asked for only where it
            matters.

    >>> import lamella as lm
    >>> lm.Network([lm.Output()], input_shape=4, classes=["no", "yes"]).save("model.lamella")
    >>> lm.load("model.lamella").classes
    ('no', 'yes')
    """
    return Network.from_saved(
        formats.read(checked_path(path), **options), with_precision(engine, precision), threads
    )


def _spread(arguments: tuple[Any, ...]) -> list[Any]:
    """Take one list as well as its items."""
    return list(
        arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple | range) else arguments
    )
