"""A corpus as whole numbers in a temporary file, so that it is read and split once, however many epochs follow."""

import mmap
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple, Self

import numpy as np

from lamella.data import arrow
from lamella.data.store import Array, spans
from lamella.errors import DataError, FileError
from lamella.labels import counted
from lamella.resources import in_order, workers_for
from lamella.vectors.formats.rows import MAX_WORDS
from lamella.vectors.progress import Progress, Report
from lamella.vectors.settings import Split
from lamella.vectors.texts import Texts

END = 0
"""The code that follows each text."""
_SPACES_OF_A_SENTENCE = 4


class Coded(NamedTuple):
    """A batch's different words, and its texts as codes from 1 among those."""

    words: list[str]
    codes: Array

    @classmethod
    def of(cls, texts: Texts, split: Split) -> Self:
        """Split and number a batch, on any thread."""
        words, counts = texts.words(split)
        coded = arrow.coded(words)
        ends = np.cumsum(counts[: len(counts) - texts.unfinished])
        return cls(coded.dictionary.to_pylist(), np.insert(arrow.codes(coded) + 1, ends, END))


@dataclass
class Corpus:
    """Texts that have been read.

    codes: (length,) int32, each text's words and then `END`.
    words, counts: by code, each word and how often it occurs. The first are those of `END`.
    labels: one for each text, or none.
    """

    codes: Array
    words: list[str]
    counts: Array
    labels: list[Any]

    @classmethod
    def of(cls, batches: Iterable[Texts], split: Split, threads: int | None, report: Report) -> Self:
        """Read the batches. Memory holds only the different words."""
        known: defaultdict[str, int] = defaultdict(count(1).__next__)
        counts, labels, seen = np.zeros(1, np.int64), [], 0

        def coded(texts: Texts) -> tuple[Coded, list[Any]]:
            return Coded.of(texts, split), texts.labels

        with _worded():
            file = tempfile.TemporaryFile(prefix="lamella-")  # noqa: SIM115 (closed below)
        with file:
            for batch, own in in_order((partial(coded, texts) for texts in batches), workers_for(threads)):
                recoding = np.fromiter(chain([END], map(known.__getitem__, batch.words)), np.int32)
                if len(known) > MAX_WORDS:
                    raise DataError(f"The corpus has over {MAX_WORDS:,} different words, which is the limit.")
                if len(known) >= len(counts):
                    counts = np.pad(counts, (0, len(known) + 1))
                counts[recoding] += np.bincount(batch.codes, minlength=len(recoding))
                with _worded():
                    file.write(recoding.take(batch.codes).data)
                    file.flush()
                labels += own
                seen += len(batch.codes)
                report(Progress("reading", seen - int(counts[END])))
            with _worded():
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if seen else b""
        return cls(np.frombuffer(mapped, np.int32), ["", *known], counts[: len(known) + 1], labels)

    @property
    def texts(self) -> int:
        """How many there are."""
        return int(self.counts[END])

    @property
    def size(self) -> int:
        """How many words there are in all."""
        return len(self.codes) - self.texts

    @property
    def has_neighbours(self) -> bool:
        """Whether any text has two words."""
        parts = (self.codes[some.start : some.stop + 1] != END for some in spans(len(self.codes)))
        return any((words[1:] & words[:-1]).any() for words in parts)

    @property
    def has_sentences_for_words(self) -> bool:
        """Whether many words are whole sentences, as when texts come in lists, or in pairs with their labels."""
        long = [code for code, word in enumerate(self.words) if word.count(" ") >= _SPACES_OF_A_SENTENCE]
        return bool(4 * self.counts[long].sum() > self.size)

    def spelled(self, codes: Array) -> list[str]:
        """The words of some codes."""
        return list(map(self.words.__getitem__, codes.tolist()))

    def frequent(self, least: int) -> Array:
        """The codes of the words that occur so often, the most frequent first. Ties go by first occurrence."""
        codes = 1 + np.flatnonzero(self.counts[1:] >= least)
        if not self.size:
            raise DataError("The corpus has no words.")
        if len(codes) < 2:
            remedy = (
                "lower --min-count (min_count=), or give more text"
                if len(self.words) > 2
                else "give more text"
            )
            raise DataError(
                f"Of the corpus's {counted(self.size, 'word')}, {len(codes) or 'none'} occurs at least "
                f"{counted(least, 'time')}. Vectors need two such words: {remedy}."
            )
        return np.asarray(codes[np.argsort(-self.counts[codes], kind="stable")])


@contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. A corpus needs 4 bytes "
            "there for each word. Set TMPDIR to a folder that has the room."
        ) from error
