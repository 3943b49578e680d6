"""Words with their vectors."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.data.notices import quoted
from lamella.data.store import Array
from lamella.data.text.words import UNSPACED
from lamella.errors import DataError, ShapeError, SpecError, warn
from lamella.files import StrPath, replacing
from lamella.labels import counted
from lamella.nn.settings import Count, checked, checked_path
from lamella.vectors.corpus import END, Coded
from lamella.vectors.formats import binary, dl4j, text
from lamella.vectors.formats.rows import Rows, check_finite
from lamella.vectors.known import as_known, out_of_reach
from lamella.vectors.settings import Matching
from lamella.vectors.texts import given_texts

if TYPE_CHECKING:
    from lamella.charts import Chart

Floats = NDArray[np.float32]
Neighbours = list[tuple[str, float]]

_WRITERS = {".vec": text.write_text, ".txt": text.write_text, ".bin": binary.write_binary}
_WORDS_DRAWN, _MOST_WORDS_DRAWN = 50, 1000
# A few of the commonest words, such as UNK, have capitals even among words in lower case.
_COMMONEST, _SHARE_OUT_OF_REACH = 1000, 0.02


class UnknownWordError(DataError, KeyError):
    """A word has no vector."""

    __str__ = DataError.__str__


class WordVectors:
    """Words with a vector each. `v[word]` is a word's vector, and `word in v` says whether it has one.

    Args:
        words: Different strings. Those that were learned come most frequent first.
        vectors: Numbers of shape (words, size), which are kept as read-only float32.
        counts: How often each word occurred, if that is known.

    The three are its attributes too, and so is the `split` that `encode` goes by, which is saved with them.

    >>> import lamella as lm
    >>> v = lm.WordVectors(["cat", "dog", "car"], [[1, 0], [4, 3], [0, 1]])
    >>> [(word, round(cosine, 2)) for word, cosine in v.nearest("cat")]
    [('dog', 0.8), ('car', 0.0)]
    """

    split: Matching = "words"

    def __init__(self, words: Iterable[str], vectors: ArrayLike, counts: ArrayLike | None = None) -> None:
        self.words = list(words)
        if not all(issubclass(kind, str) for kind in set(map(type, self.words))):
            raise DataError("Each word must be a string.")
        try:
            self.vectors: Floats = np.ascontiguousarray(vectors, np.float32).view()
        except (TypeError, ValueError) as error:
            raise DataError(f"The vectors are not a table of numbers: {error}") from None
        self.vectors.flags.writeable = False  # Their lengths are remembered.
        self.counts = None if counts is None else np.asarray(counts)
        shape = self.vectors.shape
        if len(shape) != 2 or shape[0] != len(self.words) or not shape[1]:
            raise ShapeError(f"There are {counted(len(self), 'word')}, and vectors of shape {shape}.")
        if self.counts is not None and self.counts.shape != shape[:1]:
            raise ShapeError(
                f"There are {counted(len(self), 'word')}, and counts of shape {self.counts.shape}."
            )
        self._rows = dict(zip(self.words, range(len(self)), strict=True))
        if len(self._rows) < len(self):
            repeated = [word for row, word in enumerate(self.words) if self._rows[word] != row]
            raise RepeatedWordsError(f"Each word must come once, and these do not: {quoted(repeated)}.")

    @property
    def size(self) -> int:
        """How many numbers a vector has."""
        return int(self.vectors.shape[1])

    def index(self, word: str) -> int:
        """A word's row in `vectors`.

        Args:
            word: The word. One without a vector raises an error that is both a `DataError` and a `KeyError`.
        """
        if word in self:
            return self._rows[word]
        spellings = (word.lower(), word.title(), word.upper()) if isinstance(word, str) else (str(word),)
        hint = next((f" Did you mean {other!r}?" for other in spellings if other in self), "")
        raise UnknownWordError(f"There is no vector for {quoted([word])} among the {len(self):,}.{hint}")

    def similarity(self, first: str, second: str) -> float:
        """The cosine similarity of two words' vectors, from -1 to 1.

        Args:
            first, second: The words.
        """
        return float(np.clip(self._direction(first) @ self._direction(second), -1, 1))

    def nearest(self, word: str | ArrayLike, n: int = 10) -> Neighbours:
        """The most similar words, as pairs of a word and its cosine, the nearest first.

        Args:
            word: A word, which is itself left out; or a vector.
            n: How many to give.
        """
        return self._nearest(self._direction(word), [word] if isinstance(word, str) else [], n)

    def analogy(self, a: str, b: str, c: str, n: int = 10) -> Neighbours:
        """The best answers to "a is to b as c is to what?", as pairs of a word and its cosine.

        Args:
            a, b, c: The three words, such as "man", "king" and "woman". They are left out of the answers.
            n: How many to give.
        """
        wanted = self._direction(b) - self._direction(a) + self._direction(c)
        return self._nearest(self._direction(wanted), [a, b, c], n)

    def encode(self, texts: Iterable[Any], split: Matching | None = None) -> list[NDArray[np.int32]]:
        """For each text, the rows of its words, which an `Embedding` takes. Words without a vector are left out.

        Args:
            texts: Strings, or lists of words, which are taken as they are.
            split: How strings are split: as for `Word2Vec`, or with "known" into the longest words that have a
                vector, as written or else in lower case. By default as in training, which after lists of words
                is "known"; or else by "words".
        """
        found: list[NDArray[np.int32]] = []
        for codes, rows in self._coded(texts, split):
            taken = rows[codes]
            ends = np.cumsum(taken >= 0)[codes == END].tolist()
            taken = taken[taken >= 0]
            found += [taken[start:end] for start, end in pairwise([0, *ends])]
        return found

    def chart(self, words: Iterable[str] | None = None) -> "Chart":
        """Draw words on the plane that best shows their directions.

        Args:
            words: Up to 1,000 of them. By default the first 50.
        """
        from lamella.charts.points import named_points

        names = self.words[:_WORDS_DRAWN] if words is None else list(dict.fromkeys(_several(words)))
        if len(names) > _MOST_WORDS_DRAWN:
            raise DataError(
                f"{len(names):,} words cannot be read in a chart. Give up to {_MOST_WORDS_DRAWN:,}."
            )
        return named_points([self._direction(word) for word in names], names, "Word vectors", "word")

    def save(self, path: StrPath) -> None:
        """Save the vectors.

        Args:
            path: Its suffix picks the format: .vec or .txt for word2vec's text, .bin for its binary, .zip for
                DL4J.
        """
        suffix, rows = checked_suffix(path), Rows(self.words, self.vectors)
        check_finite(rows, lambda _: f"Cannot write {path}")
        _check_spellings(self.words, path, spaced=suffix == ".zip")
        with replacing(path) as file:
            if suffix == ".zip":
                dl4j.write_zip(file, self._archive())
            else:
                _WRITERS[suffix](file, rows, self.split)

    def __getitem__(self, word: str | Sequence[str]) -> Floats:
        if isinstance(word, str) or not isinstance(word, Iterable):
            return np.asarray(self.vectors[self.index(word)])
        return self.vectors[list(map(self.index, word))]

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({counted(len(self), 'word')}, size {self.size})"

    def _coded(self, texts: Iterable[Any], split: Matching | None = None) -> Iterator[tuple[Array, Array]]:
        """Batches of whole texts as a corpus holds them, each with the row of every code, or -1."""
        codes: list[Array] = []
        rows: list[int] = [-1]
        doubtful = split is None and self.split == "words"
        matching: Matching = checked(split or self.split, Matching, "split")
        for batch in given_texts(texts):
            if doubtful and not batch.has_lists:
                doubtful = False
                self._warn_of_lost_words()
            if matching == "known":
                coded = Coded.of(batch if batch.has_lists else as_known(batch, self._rows), "spaces")
            else:
                coded = Coded.of(batch, matching)
            codes.append(np.where(coded.codes == END, END, coded.codes + len(rows) - 1))
            rows += map(self._rows.get, coded.words, repeat(-1))
            if not batch.unfinished:
                yield np.concatenate(codes, dtype=np.int32), np.array(rows, np.int32)
                codes, rows = [], [-1]

    def _warn_of_lost_words(self) -> None:
        if len(lost := self._lost_words) > _SHARE_OUT_OF_REACH * min(len(self), _COMMONEST):
            warn(
                f"These vectors have words such as {quoted(lost)}, which are never found in strings that are "
                'split by "words". To find them, set vectors.split = "known", or give lists of words.'
            )

    @cached_property
    def _lost_words(self) -> list[str]:
        lost = out_of_reach(self.words[:_COMMONEST])
        return [word for word in lost if word != word.lower() or UNSPACED.search(word)]

    def _archive(self) -> dl4j.Archive:
        return dl4j.Archive(Rows(self.words, self.vectors), self.counts, split=self.split)

    @cached_property
    def _inverse_lengths(self) -> Floats:
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors, dtype=np.float64))
        return np.asarray(1 / np.where(lengths > 1e-30, lengths, np.inf), np.float32)

    def _direction(self, word: Any) -> Floats:
        """A word's vector, or a vector, at length 1. Zeros stay zeros."""
        vector = np.asarray(self[word] if isinstance(word, str) else word)
        if vector.shape != (self.size,) or vector.dtype.kind not in "iuf" or not np.isfinite(vector).all():
            raise DataError(f"Expected a word, or a vector of {self.size} finite numbers, not {word!r:.60}.")
        vector = vector.astype(np.float64)
        return np.asarray(vector / (np.linalg.norm(vector) or 1), np.float32)

    def _nearest(self, direction: Floats, without: Sequence[str], n: int) -> Neighbours:
        if not direction.any():
            warn(
                "The vector is all zeros, as for a text without a known word, so the nearest are in no order."
            )
        cosines = (self.vectors @ direction * self._inverse_lengths).clip(-1, 1)
        skipped = list({self.index(word) for word in without})
        cosines[skipped] = -np.inf
        if not (n := min(checked(n, Count, "n"), len(self) - len(skipped))):
            return []
        rows = np.flatnonzero(cosines >= np.partition(cosines, -n)[-n])
        rows = rows[np.argsort(-cosines[rows], kind="stable")[:n]]
        return [(self.words[row], float(cosines[row])) for row in rows.tolist()]


class RepeatedWordsError(DataError):
    """A word is given twice."""


def checked_suffix(path: StrPath) -> str:
    """The suffix of a file that vectors are to be saved in."""
    if (suffix := Path(checked_path(path)).suffix.lower()) not in (*_WRITERS, ".zip"):
        raise SpecError(
            f"Cannot save vectors as {path}. End the name in .vec or .txt for word2vec's text, .bin for its "
            "binary, or .zip for DL4J."
        )
    return suffix


def _check_spellings(words: list[str], path: StrPath, spaced: bool) -> None:
    """Refuse a word that would not be read back as it is."""
    joined = "".join(words)
    if broken := re.search("[\ud800-\udfff]", joined):
        raise DataError(f"Cannot write {path}: a word holds {broken[0]!r}, which is no character.")
    unfit = re.compile(rf"[\0\s]|^{text.BASE64}", re.ASCII).search
    if not spaced and (unfit(joined) or text.BASE64 in joined) and (found := list(filter(unfit, words))):
        raise DataError(
            f"Cannot write {path}: word2vec's files cannot hold the words {quoted(found)}. "
            "Save a .zip, which holds any word."
        )


def _several(words: Iterable[str]) -> Iterable[str]:
    return [words] if isinstance(words, str) else words
