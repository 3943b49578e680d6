"""From ops to kernel calls. Importing this package registers an emitter for every op."""

from lamella.engines.native.emit import (  # noqa: F401
    attention,
    axes,
    bags,
    elementwise,
    movement,
    norms,
    pooled,
    products,
    ramps,
    recurrent,
    sums,
    updates,
    weight_gradients,
    windows,
    winograd,
)
from lamella.engines.native.emit.builder import Builder

__all__ = ["Builder"]
