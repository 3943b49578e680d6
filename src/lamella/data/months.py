"""The names of the months, in English and in the languages that Babel knows them in."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

_NAMES = "january february march april may june july august september october november december"
ENGLISH = {name[:size]: i for i, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_LANGUAGES = (
    "de de_AT fr es it pt nl sv da nb fi is pl cs sk sl hr sr sr_Latn bg mk ru uk be lt lv et hu ro el tr az kk sq "
    "ca gl eu ga cy af id ms fil sw"
)
_ALSO = {"de": {"mrz": 3, "maerz": 3}, "es": {"setiembre": 9}}  # As spreadsheets and people write them.


def month_of(word: str, language: str = "") -> int | None:
    """1 to 12 for a name in lower case. `language` is asked first, since listopad is not the same month everywhere."""
    if word in ENGLISH:
        return ENGLISH[word]
    word = _plain(word)
    languages = sorted(_LANGUAGES.split(), key=language.__ne__)
    return next((_months(own)[word] for own in languages if word in _months(own)), None)


def language_of(words: Iterable[str]) -> str:
    """The language that has the most of these words as months, or nothing if they are all English."""
    if (found := set(map(_plain, words))) <= ENGLISH.keys():
        return ""
    votes = Counter({own: len(found & _months(own).keys()) for own in _LANGUAGES.split()})
    return votes.most_common(1)[0][0]


@cache
def _months(language: str) -> dict[str, int]:
    from babel.dates import get_month_names

    names = {
        _plain(name.replace("’", " ").split()[-1].rstrip(".")): month
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for month, name in get_month_names(width, context, language).items()
    }
    cut = {(name[:size], month) for name, month in names.items() for size in (3, 4)}
    meanings = Counter(name for name, _ in cut)
    return {name: month for name, month in cut if meanings[name] == 1} | names | _ALSO.get(language, {})


def _plain(word: str) -> str:
    """Without accents. In Turkish, the lower case of I has no dot."""
    letters = unicodedata.normalize("NFKD", word.lower().replace("ı", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
