"""Joining the processes of one run, which `jax.distributed` does."""

import atexit
import contextlib
import os
import re
import sys
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from lamella.data.processes import Team
from lamella.engines.jax import runtime
from lamella.errors import SpecError
from lamella.forking import refuse_after_fork

# JAX's own search for a cluster would also ask cloud metadata servers, so the method is always named.
_LAUNCHERS = {"OMPI_MCA_orte_hnp_uri": "ompi", "SLURM_STEP_NODELIST": "slurm"}
_SECONDS_TO_JOIN = 300
_SECONDS_OF_SILENCE = 30
_SHORT_MESSAGE = 120


def join(coordinator: str | None, processes: int | None, rank: int | None) -> Team:
    """See `join_processes`."""
    method = next((method for name, method in _LAUNCHERS.items() if name in os.environ), None)
    if (coordinator, processes, rank) != (None, None, None) or method is None:
        _check_place(coordinator, processes, rank)
        method = "deactivate"
    runtime.configure()
    runtime.set_option("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            rank,
            cluster_detection_method=method,
            coordinator_bind_address=coordinator,  # By default it would listen on every interface.
            initialization_timeout=_SECONDS_TO_JOIN,
            heartbeat_timeout_seconds=_SECONDS_OF_SILENCE,
        )
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise runtime.ProcessError(f"The processes could not be joined. JAX said: {cause}") from None
    atexit.register(_abandon_after_a_failure)
    # The devices connect now, while no process can be busy with its data.
    with runtime.explained(), _output_as_errors():
        multihost_utils.sync_global_devices("joined")
    return joined_team()


def joined_team() -> Team:
    """The processes that JAX has joined, which may be this one alone."""
    refuse_after_fork("JAX")
    runtime.configure()
    return Team(jax.process_index(), jax.process_count(), _gathered)


def _check_place(coordinator: str | None, processes: int | None, rank: int | None) -> None:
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


def _gathered(message: bytes) -> list[bytes]:
    """Every process's message. The first exchange always has one shape, so that any two of them match."""
    opening = len(message).to_bytes(8, "little") + message[:_SHORT_MESSAGE].ljust(_SHORT_MESSAGE, b"\0")
    messages = []
    with runtime.explained():
        for rank, words in enumerate(multihost_utils.process_allgather(np.frombuffer(opening, np.uint32))):
            length, whole = int.from_bytes(words[:2].tobytes(), "little"), words[2:]
            if length > _SHORT_MESSAGE:
                unit = 1 << max(length.bit_length() - 3, 12)  # few sizes, so few compilations
                padded, sends = np.zeros(-(-length // unit) * unit, np.uint8), rank == jax.process_index()
                if sends:
                    padded[:length] = np.frombuffer(message, np.uint8)
                whole = multihost_utils.broadcast_one_to_all(padded.view(np.uint32), sends)
            messages.append(whole.view(np.uint8)[:length].tobytes())
    return messages


def _abandon_after_a_failure() -> None:
    """At exit JAX waits for the other processes, which after an uncaught error here are waiting for this one."""
    if hasattr(sys, "last_value"):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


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
