"""Not hanging in a forked child, which has all of its parent's locks and none of its other threads."""

import os
import threading
from contextlib import AbstractContextManager

from lamella.errors import SpecError

_started_in: dict[str, int] = {}


class ProcessLock:
    """`with lock():` takes a re-entrant lock. Each process has its own, so a forked child finds it free."""

    def __init__(self) -> None:
        self._locks: dict[int, AbstractContextManager[bool]] = {}

    def __call__(self) -> AbstractContextManager[bool]:
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())


def refuse_after_fork(what: str) -> None:
    """Call before each use of a library that would wait for ever on the threads it started in a parent."""
    if _started_in.setdefault(what, os.getpid()) != os.getpid():
        raise SpecError(
            f"{what} cannot run in a process that was forked after it had run. Start the workers with "
            'multiprocessing.get_context("spawn"), or with joblib.'
        )
