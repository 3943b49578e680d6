"""Splitting texts of any script into words, with no loop over them."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lamella.data.store import Array

_SPACE, _LETTER, _MARK, _UNSPACED, _SIGN, _UNKNOWN = range(6)
_END = "\x1e"
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters, which are written without spaces.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]")
_classes = np.full(0x110000, _UNKNOWN, np.uint8)


class Spans(NamedTuple):
    """Words as the stretches from `starts` to `ends` of the code `points`. `counts` has those of each text."""

    points: Array
    starts: Array
    ends: Array
    counts: Array


def split(
    texts: pa.Array, lower: bool = True, punctuation: bool = True, characters: bool = True
) -> tuple[pa.Array, Array]:
    """The words of all texts, one text's after another's, and how many each text has.

    A word is a run of letters, digits and underscores, with any apostrophes inside it, after NFKC normalisation.

    Args:
        lower: Write the words in lower case.
        punctuation: Take each other sign, such as an emoji, for a word, and do not leave it out.
        characters: In scripts without spaces, such as Chinese and Thai, take each character for a word.

    >>> words, counts = split(pa.array(["Don't stop!", "", "好吃"]))
    >>> words.to_pylist(), counts.tolist()
    (["don't", 'stop', '!', '好', '吃'], [3, 0, 2])
    """
    points, starts, ends, counts = spans(texts, lower, punctuation, characters)
    return substrings(points, starts, ends), counts


def spans(texts: pa.Array, lower: bool = True, punctuation: bool = True, characters: bool = True) -> Spans:
    """As `split`, with the words left where they are."""
    cells = [(cell or "").replace(_END, " ") for cell in texts.to_pylist()]
    whole = _plain(unicodedata.normalize("NFKC", _END.join(["", *cells, ""])))
    points = code_points(whole.lower() if lower else whole)
    starts, ends = _bounds(points, punctuation, characters)
    return Spans(points, starts, ends, np.diff(np.searchsorted(starts, np.flatnonzero(points == ord(_END)))))


def places(text: str) -> list[tuple[int, int]]:
    """Where each word of one text starts and ends, as it was written."""
    starts, ends = _bounds(code_points(_plain(f" {text} ")), True, True)
    return list(zip((starts - 1).tolist(), (ends - 1).tolist(), strict=True))


def _plain(text: str) -> str:
    """With the quotes and dashes of a keyboard, for those that word processors put in their place."""
    for curly, straight in zip("‘’“”–—", "''\"\"--", strict=True):
        text = text.replace(curly, straight)
    return text


def _bounds(points: Array, punctuation: bool, characters: bool) -> tuple[Array, Array]:
    """The words' starts and ends, in code points that begin and end with a space."""
    classes = _classes_of(points)
    if points.dtype != np.uint8:
        if not characters:
            classes[classes == _UNSPACED] = _LETTER
        marks = np.flatnonzero(classes == _MARK)  # Each goes with the character before it.
        firsts = np.maximum.accumulate(np.where(np.diff(marks, prepend=-1) > 1, marks, 0))
        classes[marks] = classes[firsts - 1]
    else:
        marks = np.zeros(0, np.intp)
    quotes = np.flatnonzero(points == ord("'"))
    classes[quotes[(classes[quotes - 1] == _LETTER) & (classes[quotes + 1] == _LETTER)]] = _LETTER
    kept = classes != _SPACE if punctuation else (classes != _SPACE) & (classes != _SIGN)
    letters = classes == _LETTER
    joined = letters[1:] & letters[:-1]
    joined[marks - 1] = True
    return np.flatnonzero(kept[1:] & ~joined) + 1, np.flatnonzero(kept[:-1] & ~joined) + 1


def code_points(text: str) -> Array:
    """A number for each character: one byte where that will do."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def substrings(points: Array, starts: Array, ends: Array) -> pa.Array:
    """The stretches of code points as strings."""
    offsets = np.concatenate([[0], np.cumsum(ends - starts)])
    chosen = points[ranges(starts, ends - starts)]
    if chosen.dtype != np.uint8:
        chosen = np.frombuffer(chosen.tobytes().decode("utf-32-le").encode(), np.uint8)
        offsets = np.append(np.flatnonzero(chosen & 0xC0 != 0x80), len(chosen))[offsets]
    return pa.LargeStringArray.from_buffers(len(starts), pa.py_buffer(offsets), pa.py_buffer(chosen))


def ranges(starts: Array, counts: Array) -> Array:
    """So many numbers in a row from each start, one stretch after another."""
    places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places


def _classes_of(points: Array) -> Array:
    classes = _classes.take(points)
    if len(new := np.unique(points[classes == _UNKNOWN])):
        _classes[new] = [_class_of(chr(point)) for point in new.tolist()]
        classes = _classes.take(points)
    return classes


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "M" or character in "\u200c\u200d\xad":  # Joiners and soft hyphens lie inside words.
        return _MARK
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return _SPACE
    if category[0] in "LN" or character == "_":
        return _UNSPACED if UNSPACED.match(character) else _LETTER
    return _SIGN
