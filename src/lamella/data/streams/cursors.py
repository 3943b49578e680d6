"""Taking turns among parts that can only be read from their start."""

from collections.abc import Callable, Iterator

from lamella.data.streams.survey import Rows
from lamella.data.streams.turns import Turn
from lamella.errors import DataError


class Cursors:
    """A part is opened by its first turn, and closed by its last.

    counts: each part's rows, which `pieces(part)` gives. changed: the error for one that has more or fewer.
    """

    def __init__(
        self, counts: list[int], pieces: Callable[[int], Iterator[Rows]], changed: Callable[[], DataError]
    ) -> None:
        self._counts, self._pieces, self._changed = counts, pieces, changed
        self._open: dict[int, tuple[Iterator[Rows], Rows | None, int]] = {}

    def take(self, turn: Turn) -> Iterator[Rows]:
        """The rows of a turn. Those before it, of which a resumed run has no need, are passed over."""
        pieces, piece, end = self._open.pop(turn.part, (None, None, 0))
        pieces = pieces or self._pieces(turn.part)
        start, stop = turn.start, turn.start + turn.rows
        while start < stop:
            if piece is None or end <= start:
                if (piece := next(pieces, None)) is None:
                    raise self._changed()
                end += len(piece.x)
                continue
            first = start - (end - len(piece.x))
            yield piece.at(slice(first, first + stop - start))
            start = min(end, stop)
        if stop < self._counts[turn.part]:
            self._open[turn.part] = pieces, piece if end > stop else None, end
        elif end > stop or any(len(rest.x) for rest in pieces):
            raise self._changed()
