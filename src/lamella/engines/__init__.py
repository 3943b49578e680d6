"""The engines that run a graph: native, and JAX, which is also the reference that native is tested against."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from lamella.engines.options import Jax, Native, Precision
from lamella.engines.protocol import Engine
from lamella.errors import SpecError, require
from lamella.graph.value import Value
from lamella.nn.settings import Positive, checked

if TYPE_CHECKING:
    from lamella.data.processes import Team

__all__ = ["EngineChoice", "Jax", "is_native", "join_processes", "open_engine", "team_of", "with_precision"]

EngineChoice = Literal["native", "jax"] | Jax | Native


def is_native(name: EngineChoice) -> bool:
    """Whether this is the native engine, in any precision."""
    return isinstance(name, Native) or (isinstance(name, str) and name == "native")


def with_precision(name: EngineChoice, precision: Precision | None) -> EngineChoice:
    """An engine with its products in this precision, if one is given."""
    if precision is None:
        return name
    checked(precision, Precision, "precision")
    if name == "jax" or isinstance(name, Jax):
        return Jax(name.devices if isinstance(name, Jax) else 1, precision)
    if precision == "tf32":
        raise SpecError('tf32 is for GPUs, so it needs --engine jax (engine="jax").')
    if not is_native(name):
        return name
    return Native("bfloat16") if precision == "bfloat16" else "native"


def open_engine(name: EngineChoice, outputs: Sequence[Value], threads: int | None) -> Engine:
    """An engine with room for the variables that `outputs` are computed from."""
    if not is_native(name):
        require("jax", "jax", 'engine="jax"')
        from lamella.engines.jax.device import DeviceEngine

        return DeviceEngine(name if isinstance(name, Jax) else Jax())
    from lamella.engines.native.engine import NativeEngine

    return NativeEngine(outputs, threads, bfloat16=isinstance(name, Native))


def join_processes(
    coordinator: str | None = None,
    processes: int | None = None,
    rank: int | None = None,
    timeout: float = 300,
) -> "Team":
    """Wait for all processes of a run, and give the team, with this one's `rank` and their `size`.

    Call it before any other use of JAX. Under Slurm or Open MPI, the launcher supplies the first three arguments.

    Args:
        coordinator: HOST:PORT, at which rank 0 listens.
        processes: How many there are.
        rank: This one's number, from 0.
        timeout: The seconds to wait for the others. After that it raises a `LamellaError`; this process can then
            no longer use JAX, and its exit status is 2.
    """
    checked(timeout, Positive, "The timeout for joining")
    require("jax", "jax", "Training in several processes")
    from lamella.engines.jax.processes import join

    return join(coordinator, processes, rank, timeout)


def team_of(name: EngineChoice) -> "Team | None":
    """The processes that train together on this engine, if there are several."""
    if not isinstance(name, Jax) or name.devices != "all":
        return None
    require("jax", "jax", 'engine="jax"')
    from lamella.engines.jax.processes import joined_team

    return team if (team := joined_team()).size > 1 else None
