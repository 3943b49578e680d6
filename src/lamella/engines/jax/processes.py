"""Joining the processes of one run, which `jax.distributed` does."""

import atexit
import contextlib
import os
import re
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait

import jax
import numpy as np
from jax.experimental import multihost_utils

from lamella.data.processes import Team
from lamella.engines.jax import runtime
from lamella.errors import SpecError
from lamella.forking import refuse_after_fork

# JAX's own search for a cluster would also ask cloud metadata servers, so the method is always named.
_LAUNCHERS = {"OMPI_MCA_orte_hnp_uri": "ompi", "SLURM_STEP_NODELIST": "slurm"}
# When its own time is up JAX aborts the process, so it is given more than any caller waits.
_LONGEST_WAIT = 10**6
_SECONDS_OF_SILENCE = 30
_SHORT_MESSAGE = 120


def join(coordinator: str | None, processes: int | None, rank: int | None, timeout: float) -> Team:
    """See `join_processes`."""
    method = next((method for name, method in _LAUNCHERS.items() if name in os.environ), None)
    if (coordinator, processes, rank) != (None, None, None) or method is None:
        _check_place(coordinator, processes, rank)
        method = "deactivate"
        if coordinator and rank == 0:
            _check_free(coordinator)
    runtime.configure()
    runtime.set_option("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    joining = _begin_joining(coordinator, processes, rank, method)
    atexit.register(_abandon)
    if not wait([joining], min(timeout, _LONGEST_WAIT / 2)).done:
        raise runtime.ProcessError(_unanswered(coordinator, rank, timeout))
    atexit.unregister(_abandon)
    try:
        joining.result()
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


def _begin_joining(
    coordinator: str | None, processes: int | None, rank: int | None, method: str
) -> Future[None]:
    """In a thread that nothing waits for, since JAX cannot be told to give up."""
    joining = Future[None]()

    def initialize() -> None:
        try:
            jax.distributed.initialize(
                coordinator,
                processes,
                rank,
                cluster_detection_method=method,
                coordinator_bind_address=coordinator,  # By default it would listen on every interface.
                initialization_timeout=_LONGEST_WAIT,
                heartbeat_timeout_seconds=_SECONDS_OF_SILENCE,
            )
            joining.set_result(None)
        except Exception as error:
            joining.set_exception(error)

    threading.Thread(target=initialize, name="lamella-join", daemon=True).start()
    return joining


def _unanswered(coordinator: str | None, rank: int | None, seconds: float) -> str:
    place = f" at {coordinator}" if coordinator else ""
    what = f"The coordinator{place} could not be reached, or not all processes joined it"
    return (
        f"{f'Not all processes joined this one{place}' if rank == 0 else what} within {seconds:g} seconds. "
        "Start every rank with the same address and number of processes, and check that no firewall blocks "
        "the port. --join-timeout (timeout=) waits longer."
    )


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


def _check_free(address: str) -> None:
    """JAX may crash if it cannot listen."""
    host, _, port = address.rpartition(":")
    try:
        places = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        places = []
    for family, *_, place in places:
        with contextlib.suppress(OSError), socket.create_server(place, family=family):
            return
    raise runtime.ProcessError(
        f"Rank 0 cannot listen at {address}. The host must be this machine, and the port must be free."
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


def _abandon(status: int = 2) -> None:
    """End the process before JAX's own exit handler, which would wait for the others, or abort."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _abandon_after_a_failure() -> None:
    """After an uncaught error here, the other processes are waiting for this one."""
    if hasattr(sys, "last_value"):
        _abandon(1)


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
