"""The engines that run a graph: native, and JAX, which is also the reference that native is tested against."""

from collections.abc import Sequence
from typing import Literal

from lamella.engines.options import Jax
from lamella.engines.protocol import Engine
from lamella.errors import require
from lamella.graph.value import Value

__all__ = ["EngineChoice", "Jax", "open_engine"]

EngineChoice = Literal["native", "jax"] | Jax


def open_engine(name: EngineChoice, outputs: Sequence[Value], threads: int | None) -> Engine:
    """An engine with room for the variables that `outputs` are computed from."""
    if name != "native":
        require("jax", "jax", 'engine="jax"')
        from lamella.engines.jax.device import DeviceEngine

        return DeviceEngine(name if isinstance(name, Jax) else Jax())
    from lamella.engines.native.engine import NativeEngine

    return NativeEngine(outputs, threads)
