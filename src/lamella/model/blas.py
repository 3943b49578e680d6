"""NumPy's linear algebra on one thread."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from lamella.forking import ProcessLock

_LOCK = ProcessLock()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices, threads that wait for each other on busy cores take ten times as long, and change the bits.

    The limit is the whole process's, so one caller at a time sets and restores it.
    """
    with _LOCK(), _controller().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController()
