"""The threads and the memory that this process may use, and running work on those threads."""

import functools
import math
import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from lamella import system
from lamella.errors import SpecError

T = TypeVar("T")

# A plan has at most this many tasks in a job, so more threads would only wait.
MOST_USEFUL_THREADS = 32

_PATIENCE = 16  # One slow task, as for an import, starts no threads.

_OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def in_order(tasks: Iterable[Callable[[], T]], workers: int, ahead: int = 0, brief: float = 0) -> Iterator[T]:
    """The tasks' results. So many other threads work on the next, and `ahead` more wait; with 0, the caller works.

    The caller also works for as long as the tasks take less than `brief` seconds on average.
    """
    coming = _failing_in_turn(tasks)
    credit = most = _PATIENCE * brief
    while credit > 0 and (task := next(coming, None)):
        start = time.perf_counter()
        result = task()
        credit = min(credit + brief - (time.perf_counter() - start), most)
        yield result
    first = list(islice(coming, 2 if workers else 0))
    if len(first) < 2:
        yield from (task() for task in chain(first, coming))
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "lamella-reader")
    try:
        pending = deque([pool.submit(first.pop(0))])
        for task in chain([first.pop()], coming):
            pending.append(pool.submit(task))
            if len(pending) > workers + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _failing_in_turn(tasks: Iterable[Callable[[], T]]) -> Iterator[Callable[[], T]]:
    """A failure to make a task waits for the tasks before it, so the first fault is reported on any threads."""

    def fail(error: Exception) -> T:
        raise error

    try:
        yield from tasks
    except Exception as error:
        yield functools.partial(fail, error)


def workers_for(threads: int | None) -> int:
    """How many threads `in_order` should start, for a setting of `threads`."""
    count = thread_count(threads)
    return count if count > 1 else 0


def thread_count(asked: int | None) -> int:
    """What was asked for, else LAMELLA_THREADS, else the cores that this process may use."""
    setting = os.environ.get("LAMELLA_THREADS", "").strip()
    if asked is None and setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise SpecError(f"LAMELLA_THREADS must be a whole number from 1 up, not {setting!r}.")
        asked = int(setting)
    if asked is None:
        asked = min(system.usable_cores(), _own_quota())
    return min(asked, MOST_USEFUL_THREADS)


@functools.cache
def _own_quota() -> int:
    return cpu_quota(*_OWN_GROUPS)


@functools.cache
def memory_size() -> int:
    """The bytes that this process may use: the machine's, or its container's."""
    return min(system.physical_memory(), memory_quota(*_OWN_GROUPS))


def cpu_quota(mount: Path, membership: Path) -> int:
    """The tightest limit, in whole cores, that this process's control groups set."""
    limits = _of_each_group(mount, membership, "cpu.max")
    limits.append(f"{_text(mount / 'cpu/cpu.cfs_quota_us')} {_text(mount / 'cpu/cpu.cfs_period_us')}")
    shares = [match for limit in limits if (match := re.fullmatch(r"(\d+)\s+(\d+)", limit))]
    return min((math.ceil(int(share[1]) / int(share[2])) for share in shares), default=MOST_USEFUL_THREADS)


def memory_quota(mount: Path, membership: Path) -> int:
    """The same for memory, in bytes."""
    limits = [*_of_each_group(mount, membership, "memory.max"), _text(mount / "memory/memory.limit_in_bytes")]
    return min((int(limit) for limit in limits if limit.isdecimal()), default=sys.maxsize)


def _of_each_group(mount: Path, membership: Path, setting: str) -> list[str]:
    group = re.search(r"^0::/(.*)$", _text(membership), re.MULTILINE)
    own = Path(group[1] if group else "")
    return [_text(mount / folder / setting) for folder in (own, *own.parents)]


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8").strip()
    except OSError:
        return ""
