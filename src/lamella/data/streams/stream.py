"""A data set that stays in its files, and is read through a buffer in each epoch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import TypeVar

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.streams import turns
from lamella.data.streams.ahead import read_ahead
from lamella.data.streams.cursors import Cursors
from lamella.data.streams.holdout import MOST_HELD_OUT, Holdout
from lamella.data.streams.spill import Spill, is_sorted
from lamella.data.streams.survey import Rows, Summary, Survey, joined
from lamella.data.streams.team import Team
from lamella.data.streams.turns import Turn
from lamella.errors import DataError

T = TypeVar("T")

Reader = Callable[[], Iterator[Dataset]]
"""Reads one part of a table, or one bundle of pictures, from its start."""

_BUFFER_BYTES = 30_000_000
_MOST_BUFFERED_ROWS = 1 << 20


class DataStream:
    """What `stream_table` and `stream_images` give, and `Network.fit` takes. Its length is its training rows.

    Making one reads every part once, which checks the data and gathers what preprocessing needs. In a `team`
    each process reads only its own parts, and all get the same stream as one process would.

    sample: a bounded Dataset of training rows, which stands for all of them.
    held_out: a Dataset of rows that are never trained on, or None. held_as: how they were chosen, in words.
    aside: how many rows are not trained on. Of whole groups or the latest time, `held_out` may keep only some.
    labels: how many training rows each class has. totals: the statistics of their columns.
    buffer: how many rows are shuffled together.
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Reader],
        like: Dataset,
        expected_rows: int,
        *,
        holdout: float,
        seed: int,
        buffer: int | None,
        team: Team,
        mixed: bool = False,
    ) -> None:
        self.name, self.team, self._parts, self._seed = name, team, parts, seed % (1 << 64)
        self.schema, self.classes, self.notices = like.schema, like.classes, like.notices
        fitting = max(_BUFFER_BYTES // like.x[0].nbytes, 1)
        self.buffer = buffer or min(fitting, _MOST_BUFFERED_ROWS)
        self._holdout = Holdout(holdout, expected_rows, min(fitting, MOST_HELD_OUT), like)
        self.held_as = self._holdout.how
        survey = Survey(like, expected_rows)

        def summary(part: int) -> Summary:
            return survey.summary(part, self._divided(part))

        for found in team.map("survey", summary, range(len(parts)), Summary):
            survey.add(found)
        self._counts, self._rows, self.labels = survey.counts, sum(survey.counts), dict(survey.labels)
        sample, self.held_out = survey.take()
        if sample is None or (holdout and self.held_out is None):
            raise DataError(f"{name} has too few rows to {'hold some out' if holdout else 'train on'}.")
        self.sample, self.totals, self.aside = sample, survey.totals, survey.aside
        self._sorted = not mixed and is_sorted(self.sample, self._rows, self.buffer)
        self._spill: Spill | None = None
        self._starts = [0, *accumulate(self._counts)]

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"DataStream({self.name}: {len(self):,} rows, x {self.sample.x.shape[1:]})"

    def buffers(
        self, size: int, epochs: range, key: int | None, finish: Callable[[Dataset], T], skip: int = 0
    ) -> Iterator[T]:
        """In each epoch every training row once, `size` at a time: in order, or mixed by a `key`.

        Each buffer is read, and if possible passed to `finish`, while the one before it is in use.
        The first `skip` are left out.
        """
        scatters, whole = self._sorted and key is not None, len(self.sample) == len(self)
        # A stream so small that its sample is all of it needs no further reading.
        team, take = (Team(), self._from_sample) if whole else (self.team, self._reader(scatters))

        def plans() -> Iterator[list[Turn]]:
            arranged = turns.scattered if scatters else turns.interleaved
            for epoch in epochs:
                if key is None:
                    yield from turns.by_buffer(turns.in_order(self._counts), size)
                else:
                    order = np.random.default_rng([key, epoch])
                    yield from turns.by_buffer(arranged(self._counts, size, order), size)

        def own(plan: list[Turn]) -> tuple[list[Turn], Rows | None]:
            mine = [turn for turn in plan if team.owner(turn.part) == team.rank]
            return plan, self._filled((rows for turn in mine for rows in take(turn)), mine) if mine else None

        def finished(rows: Rows | None) -> T:
            assert rows
            return finish(Dataset(*rows, self.classes, self.schema))

        read = map(own, islice(plans(), skip, None))
        if team.size == 1:
            return read_ahead(finished(rows) for _, rows in read)
        return map(finished, self._exchanged(read_ahead(read)))

    def _from_sample(self, turn: Turn) -> Iterable[Rows]:
        start = self._starts[turn.part] + turn.start
        return [Rows(self.sample.x, self.sample.y).at(slice(start, start + turn.rows))]

    def _reader(self, scatters: bool) -> Callable[[Turn], Iterable[Rows]]:
        if not scatters:
            return Cursors(self._counts, self._training, self._changed).take
        self._spill = self._spill or self._spilled()
        return self._spill.take

    def _exchanged(self, read: Iterator[tuple[list[Turn], Rows | None]]) -> Iterator[Rows]:
        """Whole buffers from every process's share. This runs on the thread that also takes the steps."""
        while True:
            plan: list[Turn] = []

            def share(plan: list[Turn] = plan) -> Rows | None:
                plan[:], rows = next(read, ([], None))
                return rows

            shares = self.team.each("buffer", share, Rows | None)
            if not plan:
                return
            pieces, used = [], [0] * self.team.size
            for turn in plan:
                rows = shares[rank := self.team.owner(turn.part)]
                assert rows
                pieces.append(rows.at(slice(used[rank], used[rank] + turn.rows)))
                used[rank] += turn.rows
            yield joined(pieces)

    def _filled(self, pieces: Iterable[Rows], plan: list[Turn]) -> Rows:
        """Each piece is copied at once, since it keeps the whole block that it is a view of."""
        like, rows = self.sample, sum(turn.rows for turn in plan)
        x = np.empty((rows, *like.x.shape[1:]), like.x.dtype)
        y, start = None if like.y is None else np.empty(rows, like.y.dtype), 0
        for piece in pieces:
            x[start : start + len(piece.x)] = piece.x
            if y is not None:
                y[start : start + len(piece.x)] = piece.y
            start += len(piece.x)
        return Rows(x, y)

    def _spilled(self) -> Spill:
        own = [count for part, count in enumerate(self._counts) if self.team.owner(part) == self.team.rank]
        with self.team.jointly("room for mixing"):
            spill = Spill(self.name, self.sample, sum(own))
        cursors = Cursors(self._counts, self._training, self._changed)

        def copy(part: int) -> None:
            spill.add(part, cursors.take(Turn(part, 0, self._counts[part])))

        list(self.team.map("copy for mixing", copy, range(len(self._parts)), None))
        return spill

    def _divided(self, part: int) -> Iterator[tuple[Rows, Rows, int]]:
        """For each of a part's pieces: its training rows, those for `held_out`, and how many are set aside."""
        random = np.random.default_rng([self._seed, part, 1])

        def divided(piece: Dataset) -> tuple[Rows, Rows, int]:
            if piece.classes and piece.classes != self.classes:
                raise self._changed()
            rows, (aside, kept) = Rows(piece.x, piece.y), self._holdout.marks(piece, random)
            return rows.at(~aside) if aside.any() else rows, rows.at(kept), int(aside.sum())

        return map(divided, self._parts[part]())

    def _training(self, part: int) -> Iterator[Rows]:
        return (rows for rows, _, _ in self._divided(part))

    def _changed(self) -> DataError:
        return DataError(f"{self.name} has changed since it was first read. Start again.")
