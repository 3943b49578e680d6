"""What frozen layers gave for each example, kept through one job: its folds, trials, scores and report."""

import contextlib
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.store import Scratch, spans
from lamella.engines.protocol import Feeds
from lamella.forking import ProcessLock
from lamella.nn.lowering import lengths_name

Results = list[NDArray[np.float32]]
Report = Callable[[int], object]

_ROWS_AT_ONCE = 512
_MOST_BYTES_IN_MEMORY = 1 << 27


class Memo:
    """Results by the layers' identity and the example's. Each of `reports` is told of so many new examples."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self._found: dict[bytes, dict[bytes, tuple[Results, int]]] = {}
        self._files, self._bytes, self._lock = Scratch(mapped=True), 0, ProcessLock()

    def results(
        self, identity: bytes, digests: Sequence[bytes], compute: Callable[[NDArray[np.intp]], Results]
    ) -> Results:
        """For the examples with these digests. `compute(rows)` gives the results of those that are new."""
        with self._lock():  # Or trials that start together would each compute everything.
            found = self._found.setdefault(identity, {})
            new = np.array([row for row, own in enumerate(digests) if own not in found], np.intp)
            for some in spans(len(new), _ROWS_AT_ONCE):
                results = list(map(self._kept, compute(new[some])))
                found.update((digests[row], (results, at)) for at, row in enumerate(new[some].tolist()))
                for report in self.reports:
                    report(len(results[0]))
            places = [found[own] for own in digests]
        return [np.stack([results[end][at] for results, at in places]) for end in range(len(places[0][0]))]

    def _kept(self, array: NDArray[np.float32]) -> NDArray[np.float32]:
        self._bytes += array.nbytes
        return array if self._bytes <= _MOST_BYTES_IN_MEMORY else self._files.keep(array)


_jobs: list[Memo] = []  # Not a context variable, since a job's threads share it.


def current() -> Memo | None:
    """The memo of the jobs that are under way, if any is."""
    return next(iter(_jobs), None)


@contextlib.contextmanager
def remembering(report: Report | None = None) -> Iterator[None]:
    """Within this, a pretrained network's frozen layers see each example once. `report` is told of new ones."""
    _jobs.append(memo := current() or Memo())
    memo.reports += filter(None, [report])
    try:
        yield
    finally:
        _jobs.remove(memo)
        if report:
            memo.reports.remove(report)


def digest(description: str, arrays: Iterable[NDArray[Any]]) -> bytes:
    """Of some layers' settings and parameters."""
    sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays]
    return hashlib.sha256(repr((description, sums)).encode()).digest()


def row_digests(feeds: Feeds) -> list[bytes]:
    """Of each example's inputs, without any padding."""
    hashes = [hashlib.sha256() for _ in next(iter(feeds.values()))]
    for name, x in feeds.items():
        lengths, kind = feeds.get(lengths_name(name)), x.dtype.char.encode()
        for at, own in enumerate(hashes):
            own.update(kind)
            own.update(np.ascontiguousarray(x[at] if lengths is None else x[at, : int(lengths[at, 0])]).data)
    return [own.digest() for own in hashes]
