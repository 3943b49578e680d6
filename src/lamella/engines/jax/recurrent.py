"""The recurrent op, as a scan over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from lamella.engines.jax.functions import UNARY
from lamella.graph.functions import FUNCTIONS
from lamella.graph.value import Value


def run(
    node: Value, projected: Array, weight: Array, state: Array, lengths: Array, extra: Array | None = None
) -> tuple[Array, Array]:
    """Every step's h, (rows, time, units), and the final state."""
    units = node.width

    def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        time, x = inputs
        new = _cell(node, x, state[:, :units] @ weight, state, extra)
        running = time < lengths
        return jnp.where(running, new, state), jnp.where(running, new[:, :units], 0)

    steps = (jnp.arange(node.shape[0]), projected.swapaxes(0, 1))
    final, outputs = jax.lax.scan(step, jax.lax.stop_gradient(state), steps, reverse=node.attrs["reverse"])
    return outputs.swapaxes(0, 1), jax.lax.stop_gradient(final)


def run_lean(
    node: Value,
    unroll: int,
    projected: Array,
    weight: Array,
    state: Array,
    lengths: Array,
    extra: Array | None = None,
) -> tuple[Array, Array]:
    """As `run`, with as little as possible in the loops, where a GPU spends its time on starting kernels.

    Each time step is one product and one stored array, in either pass. `unroll` of them make a turn.
    """
    running = jnp.arange(node.shape[0])[:, None, None] < lengths
    start = jax.lax.stop_gradient(state)
    states = _states(node, unroll, projected.swapaxes(0, 1), weight, extra, start, running)
    outputs = jnp.where(running, states[..., : node.width], 0).swapaxes(0, 1)
    return outputs, jax.lax.stop_gradient(states[0 if node.attrs["reverse"] else -1])


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _states(
    node: Value, unroll: int, x: Array, weight: Array, extra: Array | None, start: Array, running: Array
) -> Array:
    """(time, rows, size) the state after each step."""

    def step(state: Array, x: Array, running: Array) -> tuple[Array, Array]:
        new = _moved(node, x, state[:, : node.width] @ weight, state, extra, running)
        return new, new

    return _scanned(step, start, (x, running), node.attrs["reverse"], unroll)


def _states_forward(node: Value, unroll: int, *inputs: Any) -> tuple[Array, tuple[Any, ...]]:
    states = _states(node, unroll, *inputs)
    return states, (states, *inputs)


def _states_backward(node: Value, unroll: int, kept: tuple[Any, ...], g: Array) -> tuple[Array | None, ...]:
    """The loop carries only the state's gradient back. All others then come from every step at once."""
    states, x, weight, extra, start, running = kept
    parts = [states[1:], start[None]] if node.attrs["reverse"] else [start[None], states[:-1]]
    before = jnp.concatenate(parts)
    recurrences, to_weight = jax.vjp(lambda weight: before[..., : node.width] @ weight, weight)

    def step(later: Array, g: Array, x: Array, running: Array, *inputs: Array) -> tuple[Array, Array]:
        _, back = jax.vjp(lambda own, state: _moved(node, x, own, state, extra, running), *inputs)
        of_recurrence, of_state = back(total := later + g)
        rest = of_state.shape[1] - node.width
        return of_state + jnp.pad(of_recurrence @ weight.T, ((0, 0), (0, rest))), total

    steps = g, x, running, recurrences, before
    totals = _scanned(step, jnp.zeros_like(start), steps, not node.attrs["reverse"], unroll)
    moved = jax.vmap(partial(_moved, node), (0, 0, 0, None, 0))
    _, back = jax.vjp(lambda x, own, extra: moved(x, own, before, extra, running), x, recurrences, extra)
    of_x, of_recurrences, of_extra = back(totals)
    return of_x, *to_weight(of_recurrences), of_extra, None, None


_states.defvjp(_states_forward, _states_backward)


def _scanned(
    step: Callable[..., tuple[Array, Array]],
    start: Array,
    inputs: tuple[Array, ...],
    reverse: bool,
    unroll: int,
) -> Array:
    def turn(carried: Array, own: tuple[Array, ...]) -> Any:
        # Fusing across steps would change the rounding with `unroll`.
        return jax.lax.optimization_barrier(step(carried, *own))  # type: ignore[no-untyped-call]

    return jnp.asarray(jax.lax.scan(turn, start, inputs, reverse=reverse, unroll=unroll)[1])


def _moved(
    node: Value, x: Array, recurrence: Array, state: Array, extra: Array | None, running: Array
) -> Array:
    return jnp.where(running, _cell(node, x, recurrence, state, extra), state)


def _cell(node: Value, x: Array, recurrence: Array, state: Array, extra: Array | None) -> Array:
    def apply(setting: str, values: Array) -> Array:
        return UNARY[node.attrs[setting]](values, FUNCTIONS[node.attrs[setting]].alpha)

    units = node.width
    if node.attrs["cell"] == "simple":
        return apply("activation", x + recurrence)
    if node.attrs["cell"] == "gru":
        reset, update = jnp.split(apply("gate_activation", (x + recurrence)[:, : 2 * units]), 2, axis=1)
        remembered = recurrence[:, 2 * units :] + (0 if extra is None else extra)
        candidate = apply("activation", x[:, 2 * units :] + reset * remembered)
        return update * state + (1 - update) * candidate
    enter, forget, leave, candidate = jnp.split(x + recurrence, 4, axis=1)
    peek = jnp.zeros((3, 1), x.dtype) if extra is None else extra.reshape(3, units)
    cell = state[:, units:]
    kept = apply("gate_activation", forget + cell * peek[1]) * cell
    cell = kept + apply("gate_activation", enter + cell * peek[0]) * apply("activation", candidate)
    return jnp.concatenate(
        [apply("gate_activation", leave + cell * peek[2]) * apply("activation", cell), cell], 1
    )
