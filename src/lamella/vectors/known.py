"""Splitting strings into words that came from a tokeniser other than ours, and so are known only by their list."""

from collections.abc import Mapping, Sequence
from itertools import chain

from lamella.data import arrow
from lamella.data.text import words
from lamella.vectors.settings import Matching, Split
from lamella.vectors.texts import Texts

# A word such as U.S.A. has six parts, and one in Chinese or Thai a part for each character.
_MOST_PARTS = 16


def out_of_reach(vocabulary: Sequence[str]) -> list[str]:
    """The words that the split "words" never gives."""
    given = set(Texts(list(vocabulary)).words("words")[0].to_pylist())
    return [word for word in vocabulary if word not in given]


def matching_for(vocabulary: Sequence[str], split: Split) -> Matching:
    """How to split new strings after training. Lists of words were taken as they came, whatever the `split`."""
    return "known" if split == "words" and out_of_reach(vocabulary) else split


def as_known(texts: Texts, rows: Mapping[str, int]) -> Texts:
    """Strings as lists of the words among `rows` that they hold."""
    pieces = [text.split() for text in texts.items]
    found = {piece: [piece] if piece in rows else [] for piece in chain.from_iterable(pieces)}
    others = [piece for piece, known in found.items() if not known]
    # Places are found for all at once, which is much quicker, and then shared out among the pieces.
    joined = " ".join(others).encode(errors="replace").decode()  # As Arrow gets half a surrogate pair.
    places, at, end = words.places(joined), 0, -1
    missed: dict[str, list[str]] = {}
    for piece in others:
        first, end = at, end + 1 + len(piece)
        while at < len(places) and places[at][0] < end:
            at += 1
        found[piece] = _longest(joined, places[first:at], rows)
        missed.update((part, []) for part in found[piece] if part not in rows)
    # What is left may be known in its normal form, such as with a straight apostrophe.
    normal, counts = words.split(arrow.strings(list(missed), empty=""))
    spellings = iter(normal.to_pylist())
    for parts, count in zip(missed.values(), counts.tolist(), strict=True):
        parts += (next(spellings) for _ in range(count))
    for piece in others:
        found[piece] = [word for part in found[piece] for word in missed.get(part, (part,))]
    lists = [[word for piece in text for word in found[piece]] for text in pieces]
    return Texts(lists, unfinished=texts.unfinished)


def _longest(text: str, places: list[tuple[int, int]], rows: Mapping[str, int]) -> list[str]:
    """From the left, the longest runs of parts that are words, as written or in lower case; or else single parts."""
    found, first = [], 0
    while first < len(places):
        for last in reversed(range(first, min(first + _MOST_PARTS, len(places)))):
            word = text[places[first][0] : places[last][1]]
            if word in rows or (word := word.lower()) in rows:
                break
        found.append(word)
        first = last + 1
    return found
