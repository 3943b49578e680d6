"""Batches that several processes read between them: each splits and converts its own parts, and sends them to all."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from lamella.data.notices import Notices
from lamella.data.processes import Team
from lamella.data.source import Batch

Task = Callable[[], tuple[Batch, Notices]]
Unit = Callable[[], Iterable[Task]]


class _Sent(NamedTuple):
    """A batch as Arrow's stream. By `key` its owner finds the places of its rows again."""

    stream: bytes
    delimiter: str | None
    notices: Notices
    key: int


def relayed(team: Team, units: Iterable[Unit], workers: int, brief: float) -> Iterator[tuple[Batch, Notices]]:
    """The results of the units' tasks, in order, in every process."""
    if team.size == 1:
        yield from (result for _, result in team.relay("batch", units, object, workers, brief))
        return
    keys, places = itertools.count(), dict[int, Callable[[int], str]]()

    def send(task: Task) -> _Sent:
        batch, notices = task()
        columns = pa.RecordBatch.from_arrays(batch.columns, [""] * len(batch.columns))
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), columns.schema) as stream:
            stream.write_batch(columns)
        places[key := next(keys)] = batch.place
        return _Sent(sink.getvalue().to_pybytes(), batch.delimiter, notices, key)

    def sending(unit: Unit) -> Iterator[Callable[[], _Sent]]:
        return (partial(send, task) for task in unit())

    def place(owner: int, own: Callable[[int], str] | None, row: int) -> str:
        """All meet a bad cell together, and only its owner knows its line."""
        return team.by(owner, "place", lambda: own(row) if own else "", str)

    for owner, sent in team.relay("batch", (partial(sending, unit) for unit in units), _Sent, workers):
        columns = pa.ipc.open_stream(sent.stream).read_next_batch()
        columns.validate(full=True)
        own = places.pop(sent.key) if owner == team.rank else None
        yield Batch(columns.columns, partial(place, owner, own), sent.delimiter), sent.notices
