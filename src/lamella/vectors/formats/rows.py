"""What all files of vectors hold, a word and its numbers in each row, and the limits on that."""

import codecs
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lamella.data.binary import check_size
from lamella.data.notices import quoted
from lamella.data.store import Array
from lamella.errors import DataError
from lamella.vectors.settings import Matching

MAX_SIZE = 1 << 16
MAX_WORDS = 50_000_000
MAX_WORD_BYTES = 1 << 14
LIMIT_ADVICE = "Read only the first words, with --limit N (limit=N)."

# The third number is DL4J's count of documents.
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})(?:[ \t]+\d+)?[ \t\r]*(?:\n|\Z)")
# word2vec's files have no place for the split, but other programs pass over zeros in front of the size.
_ZEROS: dict[Matching, bytes] = {"words": b"", "spaces": b"0", "known": b"00"}


class Rows(NamedTuple):
    """Words, and their vectors (words, size) in float32."""

    words: Sequence[str]
    vectors: Array


class Header(NamedTuple):
    """How many words a file says that it has, the size of their vectors, where that line ends, and the split."""

    words: int
    size: int
    end: int
    split: Matching

    @classmethod
    def of(cls, start: bytes) -> "Header | None":
        """The header that a file starts with, if any."""
        if not (found := _HEADER.match(start)):
            return None
        size = int(found[2])
        splits = (split for split, zeros in _ZEROS.items() if found[2] == b"%s%d" % (zeros, size))
        return cls(int(found[1]), size, found.end(), next(splits, "words"))

    def wanted(self, limit: int | None) -> int:
        """How many words are to be read."""
        return min(self.words, limit or self.words)


def header_line(rows: Rows, split: Matching) -> bytes:
    """The first line of word2vec's text and binary."""
    return b"%d %s%d\n" % (len(rows.words), _ZEROS[split], rows.vectors.shape[1])


def check_shape(name: str, words: int, size: int) -> None:
    """Refuse more words or longer vectors than the limits, before there is room made for them."""
    if not 1 <= size <= MAX_SIZE:
        raise DataError(f"{name} has vectors of {size:,} numbers. Lamella reads from 1 to {MAX_SIZE:,}.")
    if words > MAX_WORDS:
        raise DataError(f"{name} has {words:,} words, and the limit is {MAX_WORDS:,}. {LIMIT_ADVICE}")
    check_size((words, size), 4, name, LIMIT_ADVICE)


def check_finite(rows: Rows, place: Callable[[int], str]) -> None:
    """Refuse NaN and infinity, which would spoil every search."""
    if not (finite := np.isfinite(rows.vectors)).all():
        row = int(finite.all(axis=1).argmin())
        raise DataError(
            f"{place(row)}: the vector of {quoted([rows.words[row]])} has a number that is not finite. "
            "Remove that word, or make the file again."
        )


def decoded(words: list[bytes], place: Callable[[int], str]) -> list[str]:
    """UTF-8 as text. The original word2vec cuts a long word within a character, whose rest is left out."""
    try:
        return list(map(bytes.decode, words))
    except UnicodeError:
        found: list[str] = []
    try:
        for word in words:
            found.append(codecs.getincrementaldecoder("utf-8")().decode(word))
    except UnicodeError:
        raise DataError(
            f"{place(len(found))}: the word is not UTF-8. The file is damaged, or in another encoding."
        ) from None
    return found
