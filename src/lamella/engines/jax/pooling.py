"""Max pooling by windows that do not overlap, whose gradient needs none of XLA's slow scattering."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

MOST_CELLS = 16


def tiled_maximum(x: Array, size: tuple[int, int]) -> Array:
    """Of (rows, height, width, channels). A tie's gradient goes to the first of its cells."""
    height, width = x.shape[1] // size[0], x.shape[2] // size[1]
    whole = x[:, : height * size[0], : width * size[1]]
    return jnp.asarray(_maximum(whole.reshape(len(x), height, size[0], width, size[1], -1)))


@jax.custom_jvp
def _maximum(tiles: Array) -> Array:
    return _best(tiles)[0]


@_maximum.defjvp
def _maximum_with_tangent(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (tiles,), (tangent,) = primals, tangents
    best, place = _best(tiles)
    places = jnp.arange(tiles.shape[2] * tiles.shape[4], dtype=jnp.int8).reshape(-1, 1, tiles.shape[4], 1)
    return best, jnp.where(places == place[:, :, None, :, None], tangent, 0).sum((2, 4))


def _best(tiles: Array) -> tuple[Array, Array]:
    best, *others = (tiles[:, :, y, :, x] for y in range(tiles.shape[2]) for x in range(tiles.shape[4]))
    place = jnp.zeros(best.shape, jnp.int8)
    for number, cell in enumerate(others, 1):
        best, place = jnp.maximum(best, cell), jnp.where(cell > best, number, place)
    return best, place
