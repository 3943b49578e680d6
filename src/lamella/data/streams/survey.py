"""What one pass over a stream learns: exact statistics of its columns, and a bounded sample of its rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema

_SAMPLED_NUMBERS = 1 << 23
_PIECE = 1 << 16


class Rows(NamedTuple):
    """Some of a stream's rows: x (rows, ...), and y (rows,) or None."""

    x: Any
    y: Any

    def at(self, rows: Any) -> "Rows":
        """Those of a slice or a mask."""
        return Rows(self.x[rows], None if self.y is None else self.y[rows])


def joined(pieces: Sequence[Rows]) -> Rows:
    """The rows of one piece after those of another."""
    if len(pieces) == 1:
        return pieces[0]
    x, y = zip(*pieces, strict=True)
    return Rows(np.concatenate(x), None if y[0] is None else np.concatenate(y))


class Totals(NamedTuple):
    """Of `seen` values in each place on the last axis, leaving out NaN. The arrays are (width,).

    squares: the sum of the squared deviations from the mean.
    """

    seen: int
    present: Any
    mean: Any
    squares: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, x: NDArray[Any]) -> "Totals":
        """For (rows, ..., width) values, of which there may be none."""
        width = x.shape[-1]
        totals = cls(0, *np.zeros((3, width)), *np.full((2, width), np.nan))
        flat, rows = x.reshape(-1, width), max(_PIECE // width, 1)
        for start in range(0, len(flat), rows):
            values = flat[start : start + rows].astype(np.float64)
            low, high, gaps = np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values)
            values[gaps] = 0
            count = len(values) - gaps.sum(axis=0)
            values -= (mean := values.sum(axis=0) / np.maximum(count, 1))
            values[gaps] = 0
            squares = np.einsum("ij,ij->j", values, values)
            totals = totals.plus(cls(len(values), count, mean, squares, low, high))
        return totals

    def plus(self, other: "Totals") -> "Totals":
        """Those of both, by Chan's rule."""
        present, shift = self.present + other.present, other.mean - self.mean
        share = other.present / np.maximum(present, 1)
        squares = self.squares + other.squares + shift**2 * self.present * share
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Totals(self.seen + other.seen, present, self.mean + shift * share, squares, low, high)


class Summary(NamedTuple):
    """Of one part: its training rows' totals and labels, rows for the sample, and the rows held out.

    drawn: for each of `kept`, (rows,) which are there by chance, and not as the first of their kind.
    """

    rows: int
    aside: int
    totals: Totals
    labels: dict[Any, int]
    kept: list[Rows]
    drawn: list[Any]
    held: list[Rows]


class Survey:
    """The sample has random rows, and the first row with each label, each category and each column's gap.

    counts: the training rows of each part. labels: how many of all have each label. totals: of all.
    aside: how many other rows there are.
    """

    def __init__(self, like: Dataset, expected_rows: int) -> None:
        self._like, self._share = like, _SAMPLED_NUMBERS / (expected_rows * like.x[0].size)
        self.counts, self.labels, self.totals = list[int](), Counter[Any](), Totals.of(like.x[:0])
        self.aside = 0
        self._kept, self._held, self._news = list[Rows](), list[Rows](), _News(like)

    def summary(self, number: int, pieces: Iterable[tuple[Rows, Rows, int]]) -> Summary:
        """Of the part `number`, from each of its pieces' training rows, held-out rows and count set aside."""
        random, news = np.random.default_rng(number), _News(self._like)
        count, totals, labels = 0, Totals.of(self._like.x[:0]), Counter[Any]()
        kept, drawn, held, aside = [], [], [], 0
        for piece, holds, others in pieces:
            aside += others
            held += [holds] * bool(len(holds.x))
            if not len(piece.x):
                continue
            count, totals = count + len(piece.x), totals.plus(Totals.of(piece.x))
            if self._like.classes:
                found, counts = np.unique(piece.y, return_counts=True)
                labels.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
            lucky = random.random(len(piece.x)) < self._share
            if (wanted := lucky | news.first_rows(piece)).any():
                kept.append(piece.at(wanted))
                drawn.append(lucky[wanted])
        if kept:
            kept, drawn = [joined(kept)], [np.concatenate(drawn)]
        return Summary(count, aside, totals, dict(labels), kept, drawn, held and [joined(held)])

    def add(self, summary: Summary) -> None:
        """Take in the next part."""
        self.counts.append(summary.rows)
        self.aside += summary.aside
        self.totals = self.totals.plus(summary.totals)
        self.labels.update(summary.labels)
        self._held += summary.held
        for rows, drawn in zip(summary.kept, summary.drawn, strict=True):
            self._kept.append(rows.at(drawn | self._news.first_rows(rows)))

    def take(self) -> tuple[Dataset | None, Dataset | None]:
        """Hand over the sample, in the order of the parts, and the rows held out."""
        found = []
        for pieces in (self._kept, self._held):
            found.append(Dataset(*joined(pieces), self._like.classes, self._like.schema) if pieces else None)
            pieces.clear()
        return found[0], found[1]


class Reservoir:
    """A bounded random sample of rows whose number is not known ahead."""

    def __init__(self) -> None:
        self._kept, self._classes = list[tuple[Rows, NDArray[Any]]](), dict[Any, None]()
        self._share, self._numbers, self._random = 1.0, 0, np.random.default_rng(0)

    def add(self, piece: Dataset) -> None:
        """Take in the next rows."""
        self._schema, self._classes = piece.schema, self._classes | dict.fromkeys(piece.classes or ())
        self._kept.append(self._thinned(Rows(piece.x, piece.y), self._random.random(len(piece))))
        self._numbers += piece.x.size
        while self._share * self._numbers > max(_SAMPLED_NUMBERS, 100 * piece.x[0].size):
            self._share *= 0.75
            self._kept = [self._thinned(*pair) for pair in self._kept if len(pair[1])]

    def rows(self) -> Dataset:
        """Those that were kept, in their order."""
        return Dataset(*joined([rows for rows, _ in self._kept]), tuple(self._classes) or None, self._schema)

    def _thinned(self, rows: Rows, lots: NDArray[Any]) -> tuple[Rows, NDArray[Any]]:
        return rows.at(lots < self._share), lots[lots < self._share]


class _News:
    """Which labels, categories and gaps have been seen."""

    def __init__(self, like: Dataset) -> None:
        features = like.schema.features if isinstance(like.schema, TableSchema) else ()
        self._codes: dict[int | None, set[Any]] = {i: set() for i, x in enumerate(features) if x.categories}
        self._codes |= {None: set()} if like.classes else {}
        self._gaps, self._any = np.zeros(len(features), bool), False

    def first_rows(self, rows: Rows) -> NDArray[np.bool_]:
        """(rows,) which are the first to show one of them, or the first of all."""
        found = np.zeros(len(rows.x), bool)
        found[0], self._any = not self._any, True
        if len(self._gaps):
            gaps = np.isnan(rows.x)
            new = gaps.any(axis=0) & ~self._gaps
            found[gaps[:, new].argmax(axis=0)], self._gaps = True, self._gaps | new
        for column, seen in self._codes.items():
            values = rows.y if column is None else np.nan_to_num(rows.x[:, column], nan=-1)
            codes, firsts = np.unique(values, return_index=True)
            found[firsts[[code not in seen for code in codes.tolist()]]] = True
            seen.update(codes.tolist())
        return found
