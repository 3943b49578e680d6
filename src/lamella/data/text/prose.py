"""Telling prose from names, codes and categories, by the values alone."""

import re
from collections import Counter
from itertools import islice
from typing import Literal

from lamella.data.text.words import UNSPACED

_VALUES_JUDGED = 300
_CHARACTERS_JUDGED = 400
_FEWEST_VALUES = 20
_MOST_REPEATS = 5
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_][^\s\d_@/]*(?!\S)")


def wordiness(tally: Counter[str]) -> Literal["prose", "phrases"] | None:
    """Whether a column's values are sentences; or short phrases, as titles are; or neither.

    Names and addresses are told by their capitals and digits. Values that keep recurring are categories.
    """
    total = tally.total()
    if not total or len(tally) < max(min(_FEWEST_VALUES, total / 2), total / _MOST_REPEATS):
        return None
    values = [text[:_CHARACTERS_JUDGED] for text in islice(tally, 0, None, len(tally) // _VALUES_JUDGED + 1)]
    spaced, characters = UNSPACED.subn(" ", "\n".join(values))
    words = _PLAIN_WORD.findall(spaced)
    every = (len(words) + characters / 2) / len(values)
    plain = every - sum(word[0].isupper() for word in words) / len(values)
    if plain >= 3 or every >= 6:
        return "prose"
    return "phrases" if plain >= 1 and every >= 2 else None
