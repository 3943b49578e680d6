"""The engines that run a graph: native, and JAX, which is also the reference that native is tested against."""

from collections.abc import Sequence
from typing import Literal

from lamella.engines.protocol import Engine
from lamella.errors import require
from lamella.graph.value import Value

EngineName = Literal["native", "jax"]


def open_engine(name: EngineName, outputs: Sequence[Value], threads: int | None) -> Engine:
    """An engine with room for the variables that `outputs` are computed from."""
    if name == "jax":
        require("jax", "jax", 'engine="jax"')
        from lamella.engines.jax.engine import JaxEngine

        return JaxEngine()
    from lamella.engines.native.engine import NativeEngine

    return NativeEngine(outputs, threads)
