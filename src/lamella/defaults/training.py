"""From a spec and data to a trained network."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.defaults import checkpoints
from lamella.defaults.ensemble import Ensemble
from lamella.defaults.members import Member
from lamella.defaults.merging import merged
from lamella.defaults.plan import Plan, SpecSource
from lamella.defaults.recipes import recipe
from lamella.engines import EngineChoice
from lamella.engines.native.machine import thread_count
from lamella.errors import SpecError
from lamella.files import StrPath
from lamella.formats import native
from lamella.graph.random import stream_key
from lamella.model.state import Placement
from lamella.model.targets import ClassWeights
from lamella.network import Network
from lamella.nn.record import SavedModel
from lamella.training.control import Checkpoint, EarlyStopping, TimeBudget
from lamella.training.listeners import Listener
from lamella.training.loop import check_listeners
from lamella.training.run import History


@dataclass(frozen=True)
class Trained:
    """A trained network, with each member's history, and the `history` that listeners saw."""

    network: Network
    histories: tuple[History, ...]
    history: History


def train(data: Dataset, *, task: str | None = None, seed: int = 0, **options: Any) -> Network:
    """A network trained on `data` by the default recipe. `options` are those of `train_spec`."""
    spec = recipe(data, task=task, seed=seed)
    inputs = data.replace(y=None, classes=None) if task == "autoencode" else data
    return train_spec(spec, inputs, **options).network


def train_spec(
    spec: SpecSource,
    data: Dataset | DataStream,
    *,
    listeners: Sequence[object] = (),
    checkpoint: StrPath | None = None,
    resume: bool | StrPath = False,
    time_budget: float | None = None,
    class_weights: ClassWeights = None,
    engine: EngineChoice = "native",
    threads: int | None = None,
) -> Trained:
    """Train the network, or the ensemble, that a spec describes. An autoencoder takes `data` without `y`.

    checkpoint: a model file that is written at the start, every 30 seconds and on Ctrl-C.
    resume: go on from `checkpoint`, if it has been written yet, to the same bits as an unbroken run.
        A path names another file to go on from, which is only read.
    time_budget: seconds after which training ends with what it has.
    """
    plan, placement = Plan.of(spec), Placement(engine, threads)
    start = checkpoint if resume is True else resume or None
    if resume and start is None:
        raise SpecError("resume needs the checkpoint to go on from.")
    if isinstance(data, DataStream) and plan.members > 1:
        raise SpecError("A stream trains one network. Take ensemble out of the spec.")
    watching = check_listeners(listeners)
    watching += [] if time_budget is None else [TimeBudget(time_budget)]
    watching += [] if checkpoint is None else [Checkpoint(checkpoint)]
    identity = checkpoints.Identity(
        plan, data.sample if isinstance(data, DataStream) else data, class_weights
    )
    saved = identity.read(start) if start else None
    if plan.members > 1 and isinstance(data, Dataset) and data.times is not None and data.x.ndim == 2:
        data = data.replace(times=None)  # Or all would validate on the latest rows, and none learn from them.
    job = _Job(plan, data, class_weights, placement, identity)
    return job.train_one(watching, saved) if plan.members == 1 else job.train_several(watching, saved)


@dataclass(frozen=True)
class _Job:
    plan: Plan
    data: Dataset | DataStream
    class_weights: ClassWeights
    placement: Placement
    identity: checkpoints.Identity

    def train_one(self, listeners: list[object], saved: SavedModel | None) -> Trained:
        network = self._open(saved) if saved else self._declared()
        history = self._fit(network, [self.identity, *listeners], resume=saved is not None)
        return Trained(network, (history,), history)

    def train_several(self, listeners: list[object], saved: SavedModel | None) -> Trained:
        cores = thread_count(self.placement.threads) if self.placement.engine == "native" else 1
        free, threads = threading.Semaphore(cores), max(cores // self.plan.members, 1)
        starts = checkpoints.unpacked(saved, self.plan.members) if saved else self._fresh_members()
        inside = [listener.for_member() for listener in listeners if hasattr(listener, "for_member")]
        resumable = any(isinstance(listener, Checkpoint) for listener in listeners)
        members: list[Member] = []
        for start in starts:
            fit = functools.partial(self._fit_member, [] if members else inside, saved is not None)
            members.append(Member(self._open(start, threads), fit, free, resumable))
        run = Ensemble(members, listeners).train(
            lambda: self._open(merged([member.network.saved() for member in members])),
            lambda path: native.write(checkpoints.packed(members, self.identity), path),
        )
        return Trained(run.network, tuple(member.run.history for member in members), run.history)

    def _fresh_members(self) -> list[SavedModel]:
        """Untrained members that share the preprocessing and classes of all the rows."""
        template = self._declared()
        template.fit(self.data, epochs=0, class_weights=self.class_weights)
        blueprint, seed = template.blueprint, self.plan.network.seed
        seeds = [stream_key(seed, f"member {number}") % (1 << 31) for number in range(self.plan.members)]
        return [SavedModel(replace(blueprint, spec=blueprint.spec.replace(seed=own)), {}) for own in seeds]

    def _fit_member(self, listeners: list[object], resume: bool, network: Network, turns: Listener) -> None:
        self._fit(network, [*listeners, turns], resume)

    def _fit(self, network: Network, listeners: list[object], resume: bool) -> History:
        stopping = [EarlyStopping(self.plan.patience)] if self.plan.patience else []
        return network.fit(
            self.data,
            validation=self.plan.validation,
            listeners=[*stopping, *listeners],
            class_weights=self.class_weights,
            resume=resume,
        )

    def _declared(self) -> Network:
        placed = self.placement
        return Network.from_spec(self.plan.network.to_mapping(), engine=placed.engine, threads=placed.threads)

    def _open(self, saved: SavedModel, threads: int | None = None) -> Network:
        return Network.from_saved(saved, self.placement.engine, threads or self.placement.threads)
