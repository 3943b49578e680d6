"""The engines that run a graph: native, and JAX, which is also the reference that native is tested against."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from lamella.engines.options import Jax
from lamella.engines.protocol import Engine
from lamella.errors import require
from lamella.graph.value import Value

if TYPE_CHECKING:
    from lamella.data.processes import Team

__all__ = ["EngineChoice", "Jax", "join_processes", "open_engine", "team_of"]

EngineChoice = Literal["native", "jax"] | Jax


def open_engine(name: EngineChoice, outputs: Sequence[Value], threads: int | None) -> Engine:
    """An engine with room for the variables that `outputs` are computed from."""
    if name != "native":
        require("jax", "jax", 'engine="jax"')
        from lamella.engines.jax.device import DeviceEngine

        return DeviceEngine(name if isinstance(name, Jax) else Jax())
    from lamella.engines.native.engine import NativeEngine

    return NativeEngine(outputs, threads)


def join_processes(
    coordinator: str | None = None, processes: int | None = None, rank: int | None = None
) -> "Team":
    """Wait for all processes of a run, before any other use of JAX. The team has this one's `rank`, and their `size`.

    coordinator: HOST:PORT, at which rank 0 listens. With no arguments, Slurm or Open MPI supplies all three.
    """
    require("jax", "jax", "Training in several processes")
    from lamella.engines.jax.processes import join

    return join(coordinator, processes, rank)


def team_of(name: EngineChoice) -> "Team | None":
    """The processes that train together on this engine, if there are several."""
    if not isinstance(name, Jax) or name.devices != "all":
        return None
    require("jax", "jax", 'engine="jax"')
    from lamella.engines.jax.processes import joined_team

    return team if (team := joined_team()).size > 1 else None
