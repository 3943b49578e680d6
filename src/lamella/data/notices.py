"""What a reader left out, filled in or assumed: gathered batch by batch, and worded once at the end."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import msgspec

from lamella.labels import counted

_EXAMPLES = 6
_COLUMNS_NAMED = 8
_OF_VALUES = ("gaps", "new categories", "respelled", "bounds")


class Notice(str):
    """A sentence for the user. `code` says what kind it is, and `column` which column it is about, if one."""

    code: str
    column: str | None

    def __new__(cls, text: str, code: str = "", column: str | None = None) -> Self:
        notice = super().__new__(cls, text)
        notice.code, notice.column = code, column
        return notice


class Tally(msgspec.Struct):
    """How often something happened, with its first few examples."""

    count: int = 0
    examples: list[str] = []


class _Entry(msgspec.Struct):
    """A sentence that is already worded, or else tallies by column."""

    code: str
    text: str = ""
    column: str | None = None
    tallies: dict[str, Tally] = {}


class Notices(msgspec.Struct):
    """Notices in the order in which they arose. Counts add up, so none depends on how rows are batched."""

    entries: dict[str, _Entry] = {}

    def say(self, code: str, text: str, column: str | None = None) -> None:
        """Note a sentence, once however often it is said."""
        self.entries.setdefault(text, _Entry(code, text, column))

    def count(self, code: str, column: str, count: int, examples: Iterable[str] = ()) -> None:
        """Add to the tally of a code in `_WORDINGS`. A count of 0 only keeps the column's place in the order."""
        if code not in self.entries:
            self.entries[code] = _Entry(code)
        tally = self.entries[code].tallies.setdefault(column, Tally())
        tally.count += count
        for example in examples:
            if len(tally.examples) < _EXAMPLES and example not in tally.examples:
                tally.examples.append(example)

    def extend(self, sentences: Iterable[str]) -> None:
        """Take in notices that have been worded."""
        for text in sentences:
            self.say(getattr(text, "code", ""), str(text), getattr(text, "column", None))

    def merge(self, other: "Notices", file: str | None = None) -> None:
        """Take in another's. Of those that come from one `file` among many, the first of a kind stands for all."""
        for entry in other.entries.values():
            if entry.text and file:
                self.count("files", entry.code, 1, [f"{file}: {entry.text}"])
            elif entry.text:
                self.say(entry.code, entry.text, entry.column)
            for column, tally in entry.tallies.items():
                self.count(entry.code, column, tally.count, tally.examples)

    def forget_values(self) -> None:
        """Drop the tallies of cells, and keep what concerns a file as a whole."""
        self.entries = {key: entry for key, entry in self.entries.items() if key not in _OF_VALUES}

    def worded(self) -> tuple[Notice, ...]:
        """The sentences."""
        found: list[Notice] = []
        for entry in self.entries.values():
            if entry.text:
                found.append(Notice(entry.text, entry.code, entry.column))
            tallies = {column: tally for column, tally in entry.tallies.items() if tally.count}
            if tallies and entry.code in _ACROSS_COLUMNS:
                found.append(Notice(_ACROSS_COLUMNS[entry.code](tallies), entry.code))
            else:
                found += [
                    Notice(_WORDINGS[entry.code](column, tally), entry.code, column or None)
                    for column, tally in tallies.items()
                ]
        return tuple(found)


def quoted(values: Sequence[object], limit: int = 5) -> str:
    """The first few values, for a message."""
    shown = [repr(v[:57] + "…" if isinstance(v, str) and len(v) > 60 else v) for v in values[:limit]]
    return ", ".join([*shown, "…"] if len(values) > limit else shown)


def few(names: Iterable[str], limit: int = 3) -> str:
    """The first few different names as they are, and a sign that there are more."""
    distinct = list(dict.fromkeys(names))
    return ", ".join([*distinct[:limit], "…"] if len(distinct) > limit else distinct)


def shared_groups(column: str, count: int) -> list[str]:
    """A notice if so many of a column's groups are in a test set as well as in the training data."""
    said = f"{column!r} has {counted(count, 'value')} in both the training and the test set"
    return [f"{said}, a leak that can inflate the scores."] if count else []


def setting(name: str, *values: str) -> str:
    """A setting in both of its spellings: `--date-order dmy (date_order="dmy")`."""
    word, python = ",".join(values), ", ".join(f'"{value}"' for value in values)
    word = word if re.fullmatch(r"[\w.-]+", "".join(values)) else f'"{word}"'
    return f"--{name.replace('_', '-')} {word} ({name}={python if len(values) == 1 else f'{{{python}}}'})"


def kind_setting(column: str, kind: str) -> str:
    """How to set a column's kind, in both spellings."""
    word = f"{column}={kind}" if re.fullmatch(r"[\w.-]+", column) else f'"{column}={kind}"'
    return f'--kind {word} (kinds={{"{column}": "{kind}"}})'


def _by_column(tallies: dict[str, Tally]) -> str:
    named = ", ".join(
        f"{tally.count:,} in {name!r}" for name, tally in list(tallies.items())[:_COLUMNS_NAMED]
    )
    if len(tallies) <= _COLUMNS_NAMED:
        return named
    return f"{named} and more in {counted(len(tallies) - _COLUMNS_NAMED, 'other column')}"


def _new_categories(tallies: dict[str, Tally]) -> str:
    examples = [example for tally in tallies.values() for example in tally.examples[:2]]
    return f"New categories: {_by_column(tallies)}. The model knows nothing of them ({quoted(examples)})."


def _of_files(_: str, tally: Tally) -> str:
    if tally.count == 1:
        return tally.examples[0]
    return f"{tally.examples[0]} The like was found {counted(tally.count - 1, 'more time')} in the files."


_ACROSS_COLUMNS: dict[str, Callable[[dict[str, Tally]], str]] = {
    "gaps": lambda tallies: (
        f"Missing values: {_by_column(tallies)}. The model fills them from its training data."
    ),
    "new categories": _new_categories,
}
_WORDINGS: dict[str, Callable[[str, Tally], str]] = {
    "files": _of_files,
    "totals": lambda _, tally: (
        f"Skipped {counted(tally.count, 'row')} of totals, starting with {tally.examples[0]}."
    ),
    "empty rows": lambda _, tally: f"Skipped {counted(tally.count, 'empty row')}.",
    "blank lines": lambda _, tally: (
        f"Skipped {counted(tally.count, 'blank line')}, starting with {tally.examples[0]}. For a row whose value "
        'is missing, write "".'
    ),
    "header again": lambda _, tally: f"Skipped {counted(tally.count, 'repetition')} of the header.",
    "respelled": lambda column, tally: (
        f"{column!r} is spelled otherwise than in training: read {few(tally.examples)}."
    ),
    "bounds": lambda column, tally: (
        f"In {column!r}, took the bound for the value in {counted(tally.count, 'cell')}: {quoted(tally.examples)}."
    ),
    "redrawn": lambda _, tally: (
        f"Redrew {counted(tally.count, 'picture')} like the training pictures, as a light, centred drawing on a "
        f"dark background: {few(tally.examples)}."
    ),
    "blank": lambda _, tally: (
        f"Found nothing drawn in {counted(tally.count, 'picture')}, so the answer means nothing: {few(tally.examples)}."
    ),
}
