"""The order in which an epoch takes a stream's rows. It follows from the parts' sizes, without reading any."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

_OPEN_PARTS = 8
_TURNS_IN_A_BUFFER = 64
_SCATTERED_TURNS_IN_A_BUFFER = 1024


class Turn(NamedTuple):
    """So many `rows` of a part, from its training row `start` on."""

    part: int
    start: int
    rows: int


def in_order(counts: Sequence[int]) -> Iterator[Turn]:
    """One part after another."""
    return (Turn(part, 0, count) for part, count in enumerate(counts))


def interleaved(counts: Sequence[int], buffer: int, order: np.random.Generator) -> Iterator[Turn]:
    """Several random parts take turns, each from its start to its end."""
    most = -(-buffer // _TURNS_IN_A_BUFFER)
    waiting = (
        Turn(part, 0, counts[part]) for part in order.permutation(len(counts)).tolist() if counts[part]
    )
    taking = deque(islice(waiting, _OPEN_PARTS))
    while taking:
        part, start, left = taking.popleft()
        yield Turn(part, start, min(left, most))
        taking.extend([Turn(part, start + most, left - most)] if left > most else islice(waiting, 1))


def scattered(counts: Sequence[int], buffer: int, order: np.random.Generator) -> Iterator[Turn]:
    """Short runs of rows from anywhere."""
    most = -(-buffer // _SCATTERED_TURNS_IN_A_BUFFER)
    ends = np.cumsum([0, *(-(-count // most) for count in counts)])
    for run in order.permutation(ends[-1]):
        part = int(ends.searchsorted(run, "right")) - 1
        start = int(run - ends[part]) * most
        yield Turn(part, start, min(most, counts[part] - start))


def by_buffer(turns: Iterable[Turn], buffer: int) -> Iterator[list[Turn]]:
    """The turns that fill each buffer. The last may have fewer rows."""
    filling, room = [], buffer
    for part, start, left in turns:
        while left:
            rows = min(left, room)
            filling.append(Turn(part, start, rows))
            start, left, room = start + rows, left - rows, room - rows
            if not room:
                yield filling
                filling, room = [], buffer
    if filling:
        yield filling
