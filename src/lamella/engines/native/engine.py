"""The native engine: plans graphs for the kernels, and runs the plans on the caller's arrays."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lamella.engines.entries import as_declared, predicting, training
from lamella.engines.native.assembly import Executable, assemble, check_memory
from lamella.engines.native.division import Division, batch_cost
from lamella.engines.native.emit import Builder
from lamella.engines.native.emit.skipping import gains_on
from lamella.engines.native.fusion import Use, fuse, simplify
from lamella.engines.native.machine import instruction_set
from lamella.engines.native.masks import Masks
from lamella.engines.native.plan import Job
from lamella.engines.native.ramps import with_ramps
from lamella.engines.native.recycling import SMALLEST_RECYCLED, recycled
from lamella.engines.native.schedule import Stage, schedule
from lamella.engines.native.sparsity import SparsityProbe, mark_sparse
from lamella.engines.native.step import handed_back, training_step
from lamella.engines.native.store import Snapshot, Store
from lamella.engines.native.tables import with_bags
from lamella.engines.protocol import Batching, Feeds, Predictor, Trainer, coefficient_table
from lamella.errors import warn
from lamella.graph.value import Value, ancestry
from lamella.nn.objective import Objective
from lamella.nn.record import Arrays, Progress
from lamella.resources import thread_count

# A forward pass takes up to this many rows at a time, and fewer if its widest value would exceed the other.
_MOST_ROWS = 1024
_MOST_NUMBERS = 1 << 22
_FEWEST_PROBED_ROWS = 256
# In multiply-adds: more than a tenth of a second of work, on any processor.
_LONGEST_CALL = 2e10
_MOST_STEPS_IN_A_CALL = 1 << 14


@functools.cache
def _say_float32_is_used(isa: str) -> None:
    warn(f"This processor's kernels ({isa}) have no bfloat16 products, so the network runs in float32.")


class NativeEngine:
    """See `Engine`."""

    def __init__(self, outputs: Sequence[Value], threads: int | None = None, bfloat16: bool = False) -> None:
        isa = instruction_set()
        if bfloat16 and not isa.has_bfloat16:
            _say_float32_is_used(isa.name)
        self.store = Store(as_declared(outputs), isa, bfloat16 and isa.has_bfloat16)
        self.threads = thread_count(threads)

    def write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        with self.store.changing():
            self.store.write(arrays)

    def read(self, names: Iterable[str]) -> Arrays:
        return self.store.steadily(self.store.read, list(names))

    def is_finite(self) -> bool:
        return self.store.is_finite(self.threads)

    def snapshot(self) -> object | None:
        return self.store.snapshot() if self.is_finite() else None

    def restore(self, snapshot: object) -> None:
        with self.store.changing():
            self.store.restore(cast(Snapshot, snapshot))

    def predictor(self, outputs: Sequence[Value]) -> Predictor:
        return predicting(lambda values: _Predictor(self, with_bags(values)), outputs, addressed=True)

    def trainer(self, objective: Objective, batching: Batching, sample: Feeds) -> Trainer:
        return training(functools.partial(_Trainer, self), objective, batching, sample, addressed=True)

    def compile(
        self,
        nodes: Sequence[Value],
        capacity: int,
        sparse: frozenset[str],
        idle: Masks | None,
        shuffle_key: int | None = None,
    ) -> tuple[Executable, list[tuple[Any, ...]]]:
        """Plan a graph for batches of up to `capacity` rows. Also says which arrays a run takes, in order."""
        isa = self.store.isa
        use = Use(capacity, trains=nodes[0].op == "score", skips=gains_on(isa), chooses=isa.lanes == 16)
        builder = Builder(
            fuse(mark_sparse(nodes, sparse), use), capacity, self.store, shuffle_key, self.threads
        )
        check_memory(
            4 * builder.division.tile * max(node.size for node in builder.nodes if node.batched), capacity
        )
        builder.build(idle.idle_among(builder.nodes) if idle else ())
        stages = schedule(builder.works, builder.division, self.store.isa)
        program = assemble(
            stages, list(builder.slots.values()), builder.division, self.store.isa, self.threads
        )
        for form, jobs in builder.preparations.items():
            form.make = form.make or self._maker(jobs, form.array.size, builder.constants)
        return Executable(program, (builder.constants, self.store), list(builder.preparations)), list(
            builder.slots
        )

    def _maker(self, jobs: list[Job], size: int, constants: object) -> Callable[[], int]:
        """What runs the jobs that prepare a weight of so many numbers."""
        program = assemble(
            [Stage(jobs, 8 * size)], [], Division(1, 1, 1, parallel=True), self.store.isa, self.threads
        )
        return functools.partial(Executable(program, constants).run, [], 1, 1, 0, 0, 0)


class _Predictor:
    def __init__(self, engine: NativeEngine, outputs: Sequence[Value]) -> None:
        self.engine, self.nodes = engine, handed_back(with_ramps(simplify(outputs)))
        self.shapes = [value.shape for value in outputs]
        self.largest = max(value.size for value in outputs)
        widest = max(node.size for node in ancestry(self.nodes) if node.batched)
        self.most_rows = max(
            min(_MOST_ROWS, _MOST_NUMBERS // widest), min(16, _MOST_NUMBERS * 16 // widest), 1
        )
        self.probe: SparsityProbe | None = None
        self.masks = Masks(self.nodes)
        self.plans: dict[object, tuple[Executable, int, list[Any]]] = {}

    def __call__(self, feeds: Feeds) -> list[NDArray[np.float32]]:
        return self.engine.store.steadily(self._run, feeds)

    def _run(self, feeds: Feeds) -> list[NDArray[np.float32]]:
        for feed in feeds.values():
            rows = len(feed)
        is_full = self.masks.are_idle(feeds)
        executable, capacity, slots = self.plans.get((rows, is_full)) or self._plan(feeds, rows, is_full)
        if executable.prepared:
            self.engine.store.refresh(executable.prepared)
        empty = recycled if rows * self.largest >= SMALLEST_RECYCLED else np.empty
        results = [empty((rows, *shape), np.float32) for shape in self.shapes]
        arrays = [feeds[which] if kind == "feed" else results[which] for kind, which in slots]
        position = 0
        while position < rows:
            position += capacity * executable.run(
                arrays, rows, -((position - rows) // capacity), position, 0, 0
            )
        return results

    def _plan(self, feeds: Feeds, rows: int, is_full: bool) -> tuple[Executable, int, list[Any]]:
        sparse: frozenset[str] = frozenset()
        if rows >= _FEWEST_PROBED_ROWS:
            self.probe = self.probe or SparsityProbe(self.nodes, self.engine.predictor)
            sparse = self.probe.sparse_weights(feeds)
        capacity = min(1 << (rows - 1).bit_length(), self.most_rows)
        if (key := (capacity, sparse, is_full)) not in self.plans:
            executable, slots = self.engine.compile(
                self.nodes, capacity, sparse, self.masks if is_full else None
            )
            self.plans[key] = executable, capacity, slots
        if rows < _FEWEST_PROBED_ROWS:
            self.plans[rows, is_full] = self.plans[key]
        return self.plans[key]


class _Trainer:
    def __init__(self, engine: NativeEngine, objective: Objective, batching: Batching, sample: Feeds) -> None:
        self.objective, self.updaters, self.batching = objective, objective.updaters, batching
        self.store = engine.store
        nodes = training_step(objective, engine.store)
        sparse = SparsityProbe(nodes, engine.predictor).sparse_weights(sample)
        self.masks = masks = Masks(nodes)
        self.plan = functools.cache(
            lambda is_full: engine.compile(
                nodes, batching.size, sparse, masks if is_full else None, batching.shuffle_key
            )
        )
        self.plan(masks.are_idle(sample))
        cost = sum(batch_cost(node, batching.size) for node in ancestry(nodes))
        self.most_steps = int(min(_LONGEST_CALL // cost + 16, _MOST_STEPS_IN_A_CALL))

    def __call__(self, feeds: Feeds, start: Progress, steps: int) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        rows, steps = len(next(iter(feeds.values()))), min(steps, self.most_steps)
        scores = np.empty(steps, np.float32)
        with np.errstate(over="ignore"):
            coefficients = coefficient_table(
                self.updaters, start, steps, self.batching.per_epoch(rows)
            ).astype(np.float32)
        outputs = [np.empty((rows, *value.shape), np.float32) for value in self.objective.outputs]
        sources: dict[str, Any] = {
            "feed": feeds,
            "output": outputs,
            "step": {"scores": scores, "coefficients": coefficients},
        }
        executable, slots = self.plan(self.masks.are_idle(feeds))
        arrays = [sources[kind][which] for kind, which in slots]
        with self.store.changing():
            done = executable.run(
                arrays, rows, steps, start.batch * self.batching.size, start.epoch, start.step
            )
        return scores[:done], outputs
