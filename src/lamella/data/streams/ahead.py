"""Reading on another thread, while what was read before is in use."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The items, none of them None, each made while the one before it is in use."""
    source, pool = iter(items), ThreadPoolExecutor(1, "lamella-reader")
    try:
        coming: Any = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item
            del item  # It need not outlive the wait for the next.
    finally:
        pool.shutdown(wait=False)
