"""Bags in jax.numpy, and the rows of a table that a batch has used."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from lamella.data.sparse import Entries
from lamella.graph.value import Value

# A table's clock wraps around where float32 would stop telling one step from the next.
_CLOCK_PERIOD = 1 << 24


def batch_of(feed: NDArray[Any] | Entries, rows: NDArray[Any]) -> NDArray[Any]:
    """`feed[rows]` for (..., batch) rows. Entries come as (..., batch, some, 3) int32: owner, code, weight's bits.

    Those lie one after another, whichever example they are of, so a long example pads no other.
    """
    if not isinstance(feed, Entries):
        return np.asarray(feed[rows])
    batches, size = rows.reshape(-1, rows.shape[-1]), rows.shape[-1]
    # A row that repeats the one before it only fills up the batch.
    lists = [feed[own[np.diff(own, prepend=-1) != 0]].listed() for own in batches]
    some = (
        1 << (max(len(owners) for owners, _, _ in lists) // size).bit_length()
    )  # few sizes, so few compilations
    packed = np.zeros((len(batches), size * some, 3), np.int32)
    for own, (owners, codes, weights) in zip(packed, lists, strict=True):
        own[: len(owners)] = np.column_stack(
            [owners, np.clip(codes, -1, 1 << 30) // 1, weights.view(np.int32)]
        )
    return packed.reshape(*rows.shape, some, 3)


def example_size(feed: NDArray[Any] | Entries) -> int:
    """About how many numbers an example takes in a batch."""
    return 3 * math.ceil(feed.counts.mean() + 1) if isinstance(feed, Entries) else math.prod(feed.shape[1:])


def entries_of(node: Value, x: Array, lengths: Array | None, dtype: Any) -> tuple[Array, Array, Array]:
    """Flat: the row of the node's result that each entry goes to, its code, and its weight.

    An entry that adds nothing has a weight of 0, and the code after the last.
    """
    source, x = node.inputs[0], lax.stop_gradient(x)
    if source.op == "entries":
        owners, codes, bits = x.reshape(-1, 3).T
        weights = lax.bitcast_convert_type(bits, jnp.float32).astype(dtype)
    else:
        x = x.reshape(len(x), source.shape[0], -1)
        paired = node.op == "bag" and x.shape[2] == 2
        codes, weights = (x[..., :1], x[..., 1:]) if paired else (x, jnp.ones_like(x))
        if lengths is not None:
            weights = jnp.where((jnp.arange(x.shape[1]) < lengths)[..., None], weights, 0)
        owners = jnp.arange(codes.size) // (x.shape[1] if node.op == "bag" else 1)
        codes, weights = codes.ravel(), weights.ravel()
    end = node.size if node.op == "scattered" else node.inputs[1].shape[0]
    used = (codes >= 0) & (codes < end) & (weights != 0)
    return owners, jnp.where(used, codes.astype(jnp.int32), end), jnp.where(used, weights, 0)


def bag(node: Value, x: Array, table: Array, lengths: Array | None = None) -> Array:
    """(rows, width)."""
    owners, codes, weights = entries_of(node, x, lengths, table.dtype)
    return jax.ops.segment_sum(rows_of(table, codes) * weights[:, None], owners, len(x))


def scattered(node: Value, x: Array, dtype: Any) -> Array:
    """(rows, columns) from the entries of a sparse input."""
    owners, codes, weights = entries_of(node, x, None, dtype)
    return jnp.zeros((len(x), node.size), dtype).at[owners, codes].add(weights, mode="drop")


def rows_of(table: Array, codes: Array) -> Array:
    """Zeros for a code past the end."""
    return table.at[codes].get(mode="fill", fill_value=0)


def used_gradient(node: Value, x: Array, lengths: Array | None, g: Array) -> tuple[Array, Array]:
    """The distinct codes that a lookup or a bag read, filled up with one past the end, and their rows' gradients."""
    (owners, codes, weights), end = entries_of(node, x, lengths, g.dtype), node.inputs[1].shape[0]
    size = min(len(codes), end + 1)
    used, places = jnp.unique(codes, return_inverse=True, size=size, fill_value=end)
    terms = jnp.where(weights[:, None] != 0, g.reshape(-1, node.width)[owners] * weights[:, None], 0)
    return used, jax.ops.segment_sum(terms, places, size)


def idle_steps(last_use: Array, used: Array) -> tuple[Array, Array]:
    """(used, 1) how many steps each of these rows has missed, and the times after this step."""
    now = last_use[-1]
    after = (now + 1) % _CLOCK_PERIOD
    return ((now - last_use[used]) % _CLOCK_PERIOD)[:, None], last_use.at[used].set(after).at[-1].set(after)
