"""The processes that divide the reading of data, and tell each other what they found."""

import contextlib
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
import numpy as np

from lamella.errors import DataError, LamellaError, SpecError
from lamella.resources import in_order

T = TypeVar("T")


class _Message(msgspec.Struct, array_like=True):
    what: str
    failure: str | None
    value: msgspec.Raw


class Team:
    """This process, of `rank`, among `size` of them. `join_processes` gives one; `Team()` works alone.

    All must make the same calls in the same order, from one thread. `gather` gives every process's bytes.
    """

    def __init__(self, rank: int = 0, size: int = 1, gather: Callable[[bytes], list[bytes]] | None = None):
        self.rank, self.size, self._gather = rank, size, gather

    def __repr__(self) -> str:
        return f"Team(rank {self.rank} of {self.size})"

    def owner(self, number: int) -> int:
        """The rank that works on the item at this position."""
        return number % self.size

    def each(self, what: str, work: Callable[[], T], kind: Any) -> list[T]:
        """Every process's result, of the type `kind`, by rank. An error in one is raised in all."""
        if self.size == 1:
            return [work()]
        with self._reporting(what):
            value = work()
        return [_decoded(raw, kind) for raw in self._exchanged(what, value)]

    def by(self, rank: int, what: str, work: Callable[[], T], kind: Any) -> T:
        """The result of work that one process does for all."""
        results = self.each(what, lambda: [work()] if self.rank == rank else [], list[kind])
        return results[rank][0]

    def relay(
        self,
        what: str,
        units: Iterable[Callable[[], Iterable[Callable[[], T]]]],
        kind: Any,
        workers: int,
        brief: float = 0,
    ) -> Iterator[tuple[int, T]]:
        """The results of each unit's tasks, in order, each with the rank that did the work.

        Units are dealt out in turn, and only its owner opens one. Each process works ahead on so many threads.
        For `brief`, see `in_order`.
        """

        def own_tasks() -> Iterator[Callable[[], T | None]]:
            for number, unit in enumerate(units):
                if self.owner(number) == self.rank:
                    yield from unit()
                    yield lambda: None

        own = in_order(own_tasks(), workers, ahead=workers + 1, brief=brief)
        for owner in itertools.cycle(range(self.size)):
            # A unit ends in None, and the first owner that has no more units ends all.
            while sent := self.by(owner, what, lambda: list(itertools.islice(own, 1)), list[kind | None]):
                if (result := sent[0]) is None:
                    break
                yield owner, result
            else:
                return

    @contextlib.contextmanager
    def jointly(self, what: str) -> Iterator[None]:
        """Leave the block together, so that none is left waiting for one that has failed in it."""
        with self._reporting(what):
            yield
        self.each(what, lambda: None, None)

    def check_same(self, what: str, facts: object, advice: str = "Give all the same.") -> None:
        """Refuse, in every process, to go on unless all give facts that print the same."""
        sums = self.each(what, lambda: zlib.crc32(ascii(facts).encode()), int) if self.size > 1 else []
        for rank in (rank for rank, own in enumerate(sums) if own != sums[0]):
            raise DataError(f"The processes of rank 0 and {rank} differ in their {what}. {advice}")

    def check_same_files(self, facts: object) -> None:
        """As `check_same`, for the names and sizes of the files that are shared out."""
        self.check_same("files", facts, "All must see the same ones.")

    def check_same_data(self, facts: object) -> None:
        """As `check_same`, for checksums of what is trained on."""
        advice = "Give all the same rows, or one stream that they share, as stream_table(..., team=team) is."
        self.check_same("data", facts, advice)

    @contextlib.contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        try:
            yield
        except LamellaError as error:
            if self._gather:
                self._gather(_encoded(_Message(what, str(error), msgspec.Raw(_encoded(None)))))
            raise

    def _exchanged(self, what: str, value: object) -> list[msgspec.Raw]:
        assert self._gather
        sent = _encoded(_Message(what, None, msgspec.Raw(_encoded(value))))
        messages = [_decoded(message, _Message) for message in self._gather(sent)]
        for rank, message in enumerate(messages):
            if message.failure is not None:
                raise DataError(f"In the process of rank {rank}: {message.failure}")
        for rank, message in enumerate(messages):
            if message.what != what:
                raise SpecError(
                    f"The processes are out of step: rank {self.rank} has come to its {what}, and rank {rank} "
                    f"to its {message.what}. All must make the same calls, with the same data."
                )
        return [message.value for message in messages]


def _encoded(value: object) -> bytes:
    """Data only, since the network is not authenticated: arrays go in NumPy's format, without pickle."""

    def array(values: Any) -> msgspec.msgpack.Ext:
        np.save(file := io.BytesIO(), values, allow_pickle=False)
        return msgspec.msgpack.Ext(0, file.getvalue())

    return msgspec.msgpack.encode(value, enc_hook=array)


def _decoded(data: bytes | msgspec.Raw, kind: Any) -> Any:
    return msgspec.msgpack.decode(data, type=kind, ext_hook=lambda _, array: np.load(io.BytesIO(array)))
