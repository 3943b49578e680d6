"""The recurrent op, as a scan over time."""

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
