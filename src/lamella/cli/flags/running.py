"""Where a network runs: on which engine, and in how many processes."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from lamella.cli.flags.values import Count, Flag, Whole, group
from lamella.engines import join_processes, with_precision
from lamella.engines.options import Jax, Precision
from lamella.errors import SpecError


@group("Where it runs", 5)
@dataclass(frozen=True, kw_only=True)
class EngineFlags:
    """Where a network runs.

    Args:
        engine: By default native, on the CPU. jax needs the jax extra, or for a GPU the cuda extra.
        threads: How many threads to use. By default LAMELLA_THREADS, or else every core that is available.
        devices: For jax: how many devices share each batch, or all. By default 1.
        precision: That of large matrix products. By default float32. bfloat16 is faster on processors that
            have the instructions, and tf32 needs jax.
    """

    engine: Literal["native", "jax"] | None = None
    threads: Count | None = None
    devices: str | None = None
    precision: Precision | None = None

    def settings(self, together: bool = False) -> dict[str, Any]:
        """As `load` and the workflows take them. Processes that train `together` use all their devices."""
        if not (self.devices or self.precision == "tf32" or together):
            return {
                "engine": with_precision(self.engine or "native", self.precision),
                "threads": self.threads,
            }
        if self.engine == "native":
            raise SpecError("--devices, --precision tf32 and several processes need --engine jax.")
        devices: Any = self.devices or ("all" if together else "1")
        if together and devices != "all":
            raise SpecError("Several processes use all their devices. Leave out --devices.")
        engine = Jax(int(devices) if devices.isdecimal() else devices, self.precision or "float32")
        return {"engine": engine, "threads": self.threads}


@group("Several processes", 6)
@dataclass(frozen=True, kw_only=True)
class ProcessFlags:
    """Training one network together, on the JAX engine.

    Args:
        coordinator: HOST:PORT, at which rank 0 listens for the others.
        processes: How many processes there are.
        rank: This one's number, from 0. Only rank 0 writes files.
        cluster: Take those three from Slurm or Open MPI.
        join_timeout: The seconds to wait for the others. By default 300.
    """

    coordinator: str | None = None
    processes: Count | None = None
    rank: Whole | None = None
    cluster: Flag = False
    join_timeout: Count | None = None

    def __bool__(self) -> bool:
        return self != ProcessFlags()

    @contextmanager
    def joined(self) -> Iterator[int | None]:
        """This process's rank once all have met, or None if it trains alone."""
        if not self:
            yield None
            return
        waiting = {"timeout": self.join_timeout} if self.join_timeout else {}
        rank = join_processes(self.coordinator, self.processes, self.rank, **waiting).rank
        try:
            yield rank
        except BaseException:
            atexit.register(_abandon)
            raise


def _abandon() -> None:
    """At exit JAX waits for the other processes, which after a failure here are waiting for this one."""
    sys.stderr.flush()
    os._exit(2)
