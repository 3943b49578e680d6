"""The compiled forms of a training step: by itself, in an unrolled loop for a GPU, and in an open loop for a CPU."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from lamella.engines.jax.interpreter import Interpreter
from lamella.engines.jax.runtime import Compilations
from lamella.engines.jax.staging import Staged
from lamella.engines.jax.step import State, train_step
from lamella.graph.value import ancestry
from lamella.nn.objective import Objective

if TYPE_CHECKING:
    from lamella.engines.jax.device import DeviceEngine

STEPS_IN_A_LOOP, UNROLL = 32, 8

Stepped = tuple[State, Array, list[Array]]
Step = Callable[..., Stepped]


class Programs:
    """Each takes the state and a `Staged`'s scores, batches and table, and gives the state, scores and outputs.

    single: takes one step, and is the soonest compiled.
    unrolled: for a GPU, takes `stride` steps. That count is fixed, or each turn would wait for the host to test
        it. A recurrent network's takes one step, and unrolls time.
    open_loop: for a CPU, takes any number. Unrolling gains nothing there, and would change the rounding.
    """

    def __init__(self, engine: "DeviceEngine", objective: Objective) -> None:
        def program(steps: Step, *settings: int, unroll: int = 1) -> Any:
            step = partial(_step, objective, partial(engine.interpreter, unroll=unroll))
            return jax.jit(
                partial(steps, step, *settings), donate_argnums=(0, 1), out_shardings=engine.everywhere
            )

        ops = {node.op for node in ancestry([objective.loss])}
        self._engine, self.stride = engine, 1 if "recurrent" in ops else STEPS_IN_A_LOOP
        self.single, self.unrolled, self.open_loop = program(_single), None, None
        if not engine.accelerated:
            if ops.isdisjoint(("conv2d", "depthwise")):  # XLA's are many times slower in a loop on a CPU.
                self.open_loop = program(_open_loop)
        elif engine.team is None:  # Processes would not all have it ready at the same step.
            self.unrolled = program(_single, unroll=UNROLL) if self.stride == 1 else program(_fixed_loop)
        self.compiling = Compilations()

    def compile_unrolled(self, staged: Staged) -> None:
        """Begin to, in another thread. Training goes on meanwhile, by single steps."""
        if self.unrolled:
            arguments = self._engine.state, staged.scores, staged.batches, staged.table
            self.compiling.begin(self._shapes(staged), self.unrolled, *arguments)

    def run(self, staged: Staged, steps: int) -> list[Array]:
        """Dispatch so many of the staged steps, waiting for none. Gives the last one's outputs."""
        engine = self._engine
        for program in self._taking(staged, steps):
            engine.state, staged.scores, outputs = program(
                engine.state, staged.scores, staged.batches, staged.table
            )
            if engine.shares > 1 and engine.device.platform == "cpu":
                staged.scores.block_until_ready()  # Queued steps can take the threads that a sum is waiting for.
        staged.used += steps
        return outputs

    def _taking(self, staged: Staged, steps: int) -> list[Step]:
        if self.open_loop and len(staged.rows) > 1:
            count = self._engine.place(np.array(steps, np.uint32), self._engine.everywhere)
            return [partial(self.open_loop, count=count)]
        if unrolled := self.compiling.ready(self._shapes(staged)):
            return [unrolled] * (steps // self.stride) + [self.single] * (steps % self.stride)
        return [self.single] * steps

    def _shapes(self, staged: Staged) -> Hashable:
        shapes = tuple((name, x.shape, x.dtype) for name, x in staged.batches.items())
        return frozenset(self._engine.state), shapes


def _single(step: Step, state: State, scores: Array, *staged: Any) -> Stepped:
    slot = scores[-1].astype(jnp.uint32)
    state, score, outputs = step(state, *staged, slot)
    return state, _noted(scores, score[None]), outputs


def _fixed_loop(step: Step, state: State, scores: Array, *staged: Any) -> Stepped:
    def turn(state: State, slot: Array) -> Any:
        # Fusing across steps would round otherwise than single steps do.
        return lax.optimization_barrier(step(state, *staged, slot)[:2])  # type: ignore[no-untyped-call]

    slots = scores[-1].astype(jnp.uint32) + jnp.arange(STEPS_IN_A_LOOP, dtype=jnp.uint32)
    state, new = lax.scan(turn, state, slots, unroll=UNROLL)
    return state, _noted(scores, new), []


def _open_loop(step: Step, state: State, scores: Array, *staged: Any, count: Array) -> Stepped:
    def turn(slot: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        state, score, _ = step(carried[0], *staged, slot)
        return state, carried[1].at[slot].set(score)

    first = scores[-1].astype(jnp.uint32)
    state, scores = lax.fori_loop(first, first + count, turn, (state, scores))
    return state, scores.at[-1].add(count), []


def _noted(scores: Array, new: Array) -> Array:
    """With these in the next slots, and counted."""
    return lax.dynamic_update_slice(scores.at[-1].add(len(new)), new, [scores[-1].astype(jnp.uint32)])


def _step(
    objective: Objective,
    interpreter: Callable[..., Interpreter],
    state: State,
    batches: State,
    table: Array,
    slot: Array,
) -> Stepped:
    batch, row = {name: feed[slot] for name, feed in batches.items()}, table[slot]
    coefficients = lax.bitcast_convert_type(row[2:], jnp.float32).reshape(-1, 3)
    padded = partial(interpreter, present=row[1].astype(jnp.int32))
    return train_step(objective, state, batch, row[0], coefficients, np.float32, padded)
