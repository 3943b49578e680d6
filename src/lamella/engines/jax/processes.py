"""Joining the processes of one run, which `jax.distributed` does."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from lamella.engines.jax import runtime
from lamella.errors import DataError, SpecError

# JAX's own search for a cluster would also ask cloud metadata servers, so the method is always named.
_LAUNCHERS = {"OMPI_MCA_orte_hnp_uri": "ompi", "SLURM_STEP_NODELIST": "slurm"}
_SECONDS_TO_JOIN = 300
_SECONDS_OF_SILENCE = 30


def join_processes(
    coordinator: str | None = None, processes: int | None = None, rank: int | None = None
) -> int:
    """Wait for all processes, before any other use of JAX, and give this one's rank.

    coordinator: HOST:PORT, at which rank 0 listens. With no arguments, Slurm or Open MPI supplies all three.
    """
    method = next((method for name, method in _LAUNCHERS.items() if name in os.environ), None)
    if (coordinator, processes, rank) != (None, None, None) or method is None:
        if coordinator is None or processes is None or rank is None:
            raise SpecError(
                "Outside Slurm's srun and Open MPI's mpirun, give --coordinator, --processes and --rank."
            )
        port = re.fullmatch(r".+:([0-9]{1,5})", coordinator)
        if not port or not 0 < int(port[1]) < 1 << 16:
            raise SpecError(f"--coordinator is HOST:PORT, such as node1:7000, not {coordinator!r}.")
        if not 0 <= rank < processes:
            raise SpecError(
                f"Of {processes} processes, --rank runs from 0 to {processes - 1}, and is not {rank}."
            )
        method = "deactivate"
    runtime.configure()
    runtime.set_option("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        coordinator,
        processes,
        rank,
        cluster_detection_method=method,
        coordinator_bind_address=coordinator,  # By default it would listen on every interface.
        initialization_timeout=_SECONDS_TO_JOIN,
        heartbeat_timeout_seconds=_SECONDS_OF_SILENCE,
    )
    # The devices connect now, while no process can be busy with its data.
    with runtime.explained(), _output_as_errors():
        multihost_utils.sync_global_devices("joined")
    return jax.process_index()


@contextlib.contextmanager
def _output_as_errors() -> Iterator[None]:
    """Gloo announces its connections on standard output, which is for results."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(output, 1)
        os.close(output)


def check_agreed(what: str, facts: bytes) -> None:
    """Refuse, in every process, to go on unless all give the same facts."""
    with runtime.explained():
        sums = multihost_utils.process_allgather(np.uint32(zlib.crc32(facts)))
    for rank in np.flatnonzero(sums != sums[0])[:1]:
        raise DataError(f"The processes of rank 0 and {rank} differ in their {what}. Give all the same.")
