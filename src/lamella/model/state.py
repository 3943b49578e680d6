"""A blueprint with its arrays, living in an engine."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines import EngineChoice, Jax, is_native, open_engine
from lamella.engines.protocol import Engine, Feeds, Predictor
from lamella.errors import SpecError
from lamella.forking import ProcessLock
from lamella.graph.value import Value, ancestry
from lamella.model.lengths import by_length
from lamella.model.padding import Steps, cropping, rounded_up
from lamella.nn.lowering import Graph, lower, sketch
from lamella.nn.objective import moment_names
from lamella.nn.record import Arrays, Blueprint, Notes, Progress, SavedModel
from lamella.nn.scope import Declaration
from lamella.nn.settings import Count, Settings, checked
from lamella.nn.spec import NetworkSpec

T = TypeVar("T")

OF_THE_PARAMETERS = "until the next write"
"""What a model remembers under this key is forgotten when it is given other parameters."""

_MOST_REMEMBERED = 128


class Placement(Settings):
    """Where a model runs. It is no part of the model's file."""

    engine: EngineChoice = "native"
    threads: Count | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.engine, Jax) and not is_native(self.engine):
            checked(self.engine, Literal["native", "jax"], "Network's engine")
        msgspec.structs.force_setattr(
            self, "threads", checked(self.threads, Count | None, "Network's threads")
        )

    @classmethod
    def title(cls) -> str:
        return "Network"


class Model:
    """Its blueprint has no inputs until shapes are known, and stays as it is but for the learning rates.

    waiting: arrays for the engine, until that is opened.
    settled: the arrays that were given or trained. Others start from the seed whenever they are needed.
    trained_on: the hashes of a few rows that the last `fit` with a held-out share trained on. No file keeps them.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        placement: Placement,
        waiting: Arrays | None = None,
        progress: Progress | None = None,
        notes: dict[str, Notes] | None = None,
    ) -> None:
        self.blueprint, self.placement = blueprint, placement
        self.waiting, self.progress, self.notes = waiting or {}, progress or Progress(), notes or {}
        self.settled = set(self.waiting)
        self.trained_on: NDArray[np.uint64] | None = None
        self._engine: Engine | None = None
        self._remembered: dict[Hashable, object] = {}
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[Any, ...]:
        copy = self.derive(self.blueprint)
        return Model, (copy.blueprint, copy.placement, copy.waiting, copy.progress, copy.notes)

    @classmethod
    def from_saved(cls, saved: SavedModel, placement: Placement) -> "Model":
        """A model that goes on from where a saved one was."""
        arrays = saved.params | saved.moments
        return cls(saved.blueprint, placement, arrays, saved.progress, dict(saved.notes))

    def saved(self) -> SavedModel:
        """A copy of everything."""
        moments = self.engine.read(sorted(name for name in self.settled if ":" in name))
        return SavedModel(self.blueprint, self.params(), moments, self.progress, dict(self.notes))

    def derive(self, blueprint: Blueprint, keep: Callable[[str], bool] = lambda name: True) -> "Model":
        """A model with another blueprint, and those of this one's settled arrays that `keep` accepts."""
        names = [name for name in self.settled if keep(name)]
        arrays = self._engine.read(names) if self._engine else {name: self.waiting[name] for name in names}
        model = Model(blueprint, self.placement, arrays, self.progress, dict(self.notes))
        model.trained_on = self.trained_on
        return model

    def change_rates(self, spec: NetworkSpec) -> None:
        """Take a spec that differs only in its learning rates. The engine stays, so training can go on."""
        with self._lock():
            self.blueprint = replace(self.blueprint, spec=spec)
            self._remembered = self._graphs_for(self.blueprint)

    def with_rates(self, spec: NetworkSpec) -> "Model":
        """Like `change_rates`, but gives another model."""
        model = self.derive(replace(self.blueprint, spec=spec))
        model._remembered = self._graphs_for(model.blueprint)
        return model

    def _graphs_for(self, blueprint: Blueprint) -> dict[Hashable, object]:
        """The graphs lowered so far, under other rates. No op depends on a rate, so none is lowered again."""
        with self._lock():
            return {key: _under(blueprint, x) for key, x in self._remembered.items() if isinstance(x, Graph)}

    @property
    def sketched(self) -> "Model":
        """This model or, while an Output awaits its size, a stand-in that is good for shapes and lengths."""
        blueprint = sketch(self.blueprint)
        if blueprint is self.blueprint:
            return self
        return self.remember("sketch", lambda: Model(blueprint, self.placement))

    @property
    def graph(self) -> Graph:
        """The network for sequences of a nominal length, which is enough to know its parameters."""
        return self.lowered(())

    @property
    def engine(self) -> Engine:
        """The engine, which is opened and given the arrays on first use."""
        with self._lock():
            if self._engine is None:
                self.graph.check_params({name: x for name, x in self.waiting.items() if ":" not in name})
                engine = open_engine(self.placement.engine, self.every_use(), self.placement.threads)
                for name, declared in self.graph.ledger.declarations.items():
                    if name not in self.waiting:
                        engine.write({name: _started(name, declared)})
                engine.write(self.waiting)
                self._engine, self.waiting = engine, {}
            return self._engine

    def every_use(self) -> list[Value]:
        """Values that between them make every use of the parameters, in training and outside it."""
        training = self.lowered((), training=True)
        if training.ledger.declarations.keys() != self.graph.ledger.declarations.keys():
            raise SpecError("A layer must declare the same parameters in training as outside it.")
        return [*self.graph.values.values(), *training.values.values(), *training.ledger.losses]

    def params(self) -> Arrays:
        """Copies of the parameters and running statistics."""
        return self.engine.read(self.graph.ledger.declarations)

    def given_params(self) -> Arrays:
        """Copies of the parameters that differ from what the seed starts them at."""
        names = [name for name in self.settled if ":" not in name]
        if not names:
            return {}
        arrays, declared = self.engine.read(names), self.graph.ledger.declarations
        return {
            name: x for name, x in arrays.items() if not np.array_equal(x, _started(name, declared[name]))
        }

    def write(self, params: Arrays) -> None:
        """Set parameters. Until the network's shapes are known they wait, and are checked then."""
        if self.blueprint.inputs and self.sketched is self:
            self.graph.check_params(params)
        for name in params:
            if name.partition(".")[0] not in self.blueprint.wiring.positions:
                raise SpecError(
                    f"There is no parameter {name!r}. A name starts with a layer's, as in '0.weight'."
                )
        if self._engine:
            self._engine.write(params)
        else:
            self.waiting |= params
        self.settled |= params.keys()
        self._remembered.pop(OF_THE_PARAMETERS, None)

    def start_moments(self) -> None:
        """Give the updaters the state that they lack, and count all arrays as settled from here on."""
        for name, declared in self.graph.ledger.declarations.items():
            for moment in moment_names(name, declared.rule.updater) if declared.rule else ():
                if declared.rule and moment not in self.settled:
                    start = np.float32(declared.rule.updater.moment_start)
                    self.engine.write({moment: np.broadcast_to(start, declared.value.shape)})
                    self.settled.add(moment)
            self.settled.add(name)

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, kept for the next time that `key` is asked for. Only recent keys are kept."""
        with self._lock():
            found = self._remembered.pop(key) if key in self._remembered else make()
            self._remembered[key] = found
            if len(self._remembered) > _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        return cast(T, found)

    def steps_of(self, feeds: Feeds) -> Steps:
        """How many steps each sequence input is padded to."""
        sequences = (port.name for port in self.blueprint.inputs if port.sequence)
        return tuple((name, feeds[name].shape[1]) for name in sequences)

    def lowered(self, steps: Steps, *, training: bool = False, stateful: bool = False) -> Graph:
        """The graph for sequences of these lengths."""
        if not self.blueprint.inputs:
            raise SpecError(
                "The network does not know its input's shape yet. Give it input_shape, or call fit."
            )
        make = functools.partial(lower, self.blueprint, dict(steps), training=training, stateful=stateful)
        return self.remember(("graph", steps, training, stateful), make)

    def predictor(self, steps: Steps, keys: Iterable[str] = ()) -> Predictor:
        """A forward pass to the outputs, or to the layers with these keys. It skips most padding."""
        return (
            functools.partial(by_length, self, tuple(keys)) if steps else self.padded_predictor(steps, keys)
        )

    def padded_predictor(self, steps: Steps, keys: Iterable[str] = ()) -> Predictor:
        """The same, with every row at its padded length."""
        chosen = tuple(keys)

        def make() -> Predictor:
            wanted, longer = self.lowered(steps).results(chosen), self.compiled_steps(steps)
            if longer == steps:
                return self.engine.predictor(wanted)
            return cropping(self.padded_predictor(longer, chosen), longer, wanted)

        return self.remember(("predictor", steps, chosen), make)

    def compiled_steps(self, steps: Steps) -> Steps:
        """The lengths to pad sequences to. Planning for another takes milliseconds, but compiling takes seconds."""
        return steps if is_native(self.placement.engine) else rounded_up(self.blueprint, steps)

    def lengths(self, feeds: Feeds, key: str) -> NDArray[np.intp] | None:
        """(rows,) how many steps a layer gives for each example, if it gives a sequence."""
        steps = self.steps_of(feeds)
        lengths = self.lowered(steps).values[key].lengths
        if lengths is None:
            return None
        if lengths.op == "input":
            return feeds[lengths.attrs["name"]].ravel().astype(np.intp)

        def make() -> Predictor:
            """Few lengths depend on parameters, and an engine without any opens sooner."""
            learned = any(node.op == "variable" for node in ancestry([lengths]))
            return (self.engine if learned else open_engine("native", [], 1)).predictor([lengths])

        return self.remember(("lengths", steps, key), make)(feeds)[0].ravel().astype(np.intp)


def _under(blueprint: Blueprint, graph: Graph) -> Graph:
    declarations = dict(graph.ledger.declarations)
    for name, declared in declarations.items():
        if rule := declared.rule:
            updater = blueprint.wiring.layers[rule.layer].updater or blueprint.spec.updater
            rule = msgspec.structs.replace(rule, updater=updater)
            declarations[name] = msgspec.structs.replace(declared, rule=rule)
    return Graph(blueprint, graph.values, msgspec.structs.replace(graph.ledger, declarations=declarations))


def _started(name: str, declared: Declaration) -> NDArray[np.float32]:
    with np.errstate(over="ignore", invalid="ignore"):
        array = declared.start()
    if not np.isfinite(array).all():
        raise SpecError(f"Parameter {name!r} would start from numbers that are too large for float32.")
    return array


def row_count(feeds: Feeds) -> int:
    """How many examples there are."""
    return len(next(iter(feeds.values())))


def feed_shapes(feeds: Feeds) -> Mapping[str, tuple[int, ...]]:
    """One example's shape in each feed."""
    return {name: feed.shape[1:] for name, feed in feeds.items()}
