"""Matching the labels in the data with the classes that a model knows, and naming them in messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import DataError, ShapeError, SpecError, unknown

Label = str | int | float | bool
Codes = NDArray[np.intp]

_PIECE = 1 << 16
_NAMED = 8

# No, none, false and negative in the commoner languages. Then the words that deny a class that follows them.
_NO = (
    r"no|false|none|neg|negative?|nein|kein|keine|falsch|non|faux|aucun|n[aã]o|falso|negativo|nee|nej|nei|nie|ne|nem|"
    r"nu|ei|hay[iı]r|tidak|нет|не|ні|όχι|否|无|いいえ|なし|아니요|아니오"
)
_NOT = r"(?:not?|non|un|without|nicht|keine?|ohne|pas|sans|sin|sem|niet|geen)[ _-]?"


def as_classes(classes: Iterable[Any]) -> tuple[Label, ...]:
    """Plain Python labels, each once."""
    if isinstance(classes, set | frozenset) or not isinstance(classes, Iterable):
        raise DataError(f"The classes must be a list, in the order of the outputs, not {classes!r}.")
    labels = tuple(map(_plain, classes))
    if not labels or len(set(labels)) != len(labels):
        raise DataError(f"The classes must list each class once, but they are: {listed(labels) or 'empty'}.")
    return labels


def distinct(labels: ArrayLike, what: str) -> tuple[tuple[Label, ...], NDArray[Any]]:
    """The different labels in order, and each row's position among them. One-hot rows give their column."""
    array = _column(labels, what)
    # Piece by piece, since sorting all rows at once takes several times their memory.
    pieces = np.array_split(array, len(array) // _PIECE + 1)
    if array.dtype.kind in "iu" and array.min() >= 0 and (largest := int(array.max())) < _PIECE:
        present = np.zeros(largest + 1, bool)
        for piece in pieces:
            present[piece] = True
        numbers = np.flatnonzero(present)
        positions = np.zeros(largest + 1, np.min_scalar_type(len(numbers) - 1))
        positions[numbers] = np.arange(len(numbers))
        return tuple(numbers.tolist()), np.concatenate([positions.take(piece) for piece in pieces])
    if array.dtype.kind in "biufU":
        found = _unique(np.concatenate([_unique(piece) for piece in pieces]))
        small = np.min_scalar_type(len(found))
        codes = np.concatenate([np.searchsorted(found, piece).astype(small) for piece in pieces])
        values = found.tolist()
    else:
        plain = array.tolist() if array.dtype == object else list(array)
        if not set(map(type, plain)) <= {str, int, float, bool}:
            plain = list(map(_plain, plain))
        values = in_order(set(plain))
        position = {value: index for index, value in enumerate(values)}
        codes = np.fromiter(map(position.__getitem__, plain), np.intp, len(plain))
    missing = np.array([value is None or value != value for value in values])[codes]
    if missing.any():
        raise DataError(f"Row {missing.argmax()} of the {what} is missing. Leave that row out.")
    return tuple(values), codes


def listed(labels: Sequence[object]) -> str:
    """The first few labels, quoted, and how many more there are."""
    names = ", ".join(map(repr, labels[:_NAMED]))
    return names if len(labels) <= _NAMED else f"{names} and {len(labels) - _NAMED:,} more"


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, which a terminal would obey and SVG cannot hold."""
    words = str(text)
    if words.isprintable():
        return words
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in words)


def column_names(x: Any) -> tuple[str, ...] | None:
    """A data frame's, if they are words that each name one column."""
    names = tuple(x.column_names if hasattr(x, "column_names") else getattr(x, "columns", ()))
    words = all(isinstance(name, str) for name in names)
    return names if words and 0 < len(set(names)) == len(names) else None


def target_names(y: Any) -> tuple[Label, ...] | None:
    """Those of a data frame's columns, which may be numbers too in what `pandas.get_dummies` gives."""
    if (names := column_names(y)) or not (hasattr(y, "iloc") and y.ndim == 2):
        return names
    return tuple(y.columns.tolist()) if y.columns.dtype.kind in "iu" and (y.dtypes == "bool").all() else None


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Numbers by value, then text."""
    return sorted(labels, key=lambda label: (0, label) if isinstance(label, int | float) else (1, str(label)))


def encode(labels: ArrayLike, classes: tuple[Label, ...], what: str) -> tuple[tuple[Label, ...], Codes]:
    """`classes` followed by the labels that are new, and each row's position among those.

    A number matches however it is written. Any other near miss is refused, since scoring it as wrong would
    blame the model for a spelling.
    """
    array = _as_array(labels, what)
    values, codes = distinct(array, what)
    if array.shape[1:] > (1,):
        if array.shape[1] != len(classes):
            raise ShapeError(f"The one-hot {what} have shape {array.shape} for {len(classes)} classes.")
        return classes, np.array(values, np.intp)[codes]
    extended, positions = positions_among(values, classes, what)
    return extended, positions[codes]


def positions_among(
    values: tuple[Label, ...], classes: tuple[Label, ...], what: str
) -> tuple[tuple[Label, ...], Codes]:
    """As `encode`, for labels that are already distinct."""
    if values == classes:
        return classes, np.arange(len(classes))
    position = {label: index for index, label in enumerate(classes)}
    if not all(value in position for value in values):
        position = _same_values(values, classes) | position
    new = [value for value in values if value not in position]
    _refuse_respellings(new, classes, what)
    position |= {value: len(classes) + index for index, value in enumerate(new)}
    return (*classes, *new), np.array([position[value] for value in values], np.intp)


def encode_actual(labels: ArrayLike, classes: tuple[Label, ...]) -> tuple[tuple[Label, ...], Codes]:
    """As `encode`, but labels that have nothing in common with the classes are refused."""
    extended, codes = encode(labels, classes, "labels")
    if codes.min() >= len(classes):
        raise DataError(
            f"The model knows none of the labels in the data ({listed(extended[len(classes) :])}); its "
            f"classes are {listed(classes)}. Check the target, or rename the labels to match."
        )
    return extended, codes


def position_of(label: Label, classes: tuple[Label, ...]) -> int:
    """Where a class that the user named stands in `classes`."""
    label = _plain(label)
    index = classes.index(label) if label in classes else _same_values([label], classes).get(label)
    if index is None:
        raise SpecError(unknown("class", label, map(str, classes)))
    return index


def affirmed(classes: tuple[Label, ...]) -> Label | None:
    """The first of two classes, if the second says no to it: ja before nein, or fraud before not fraud."""
    if len(classes) != 2:
        return None
    first, second = (str(label).strip().lower() for label in classes)
    denies = re.fullmatch(_NO, second) or (
        second.endswith(first) and re.fullmatch(_NOT, second.removesuffix(first))
    )
    return classes[0] if denies and not re.fullmatch(_NO, first) else None


def _unique(array: NDArray[Any]) -> NDArray[Any]:
    """Asking for the counts too keeps NumPy from importing numpy.ma, which takes longer than planning a step."""
    return np.unique(array, return_counts=True)[0]


def _as_array(labels: ArrayLike, what: str) -> NDArray[Any]:
    if isinstance(labels, list | tuple) and set(map(type, labels)) == {str}:
        return np.array(labels, object)  # As fixed-width text, every row would take the longest label's room.
    try:
        array = np.asarray(labels)
    except ValueError as error:
        raise ShapeError(f"The {what} must hold one label for each example.") from error
    if array.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        return np.asarray(labels, object)  # NumPy would spell a NaN among words as "nan".
    return array


def _column(labels: ArrayLike, what: str) -> NDArray[Any]:
    array = _as_array(labels, what)
    if array.size == 0:
        raise DataError(f"There is nothing to evaluate: there are no {what}.")
    if array.ndim in (1, 2) and array.size == len(array):
        return array.ravel()
    numeric = array.ndim == 2 and array.dtype.kind in "biuf"
    if numeric and (np.count_nonzero(array, axis=1) == 1).all() and (array.max(axis=1) == 1).all():
        return np.asarray(array.argmax(axis=1))
    raise ShapeError(f"The {what} have shape {array.shape}. Give one label, or one one-hot row, an example.")


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    if label is None or type(label).__name__ == "NAType":
        return None
    return label if isinstance(label, str | int | float) else str(label)


def _value(label: Label) -> Decimal | None:
    """The number that a label spells, if any."""
    text = str(label)
    try:
        number = Decimal({"True": "1", "False": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return number if number.is_finite() and "_" not in text else None


def _same_values(values: Iterable[Label], classes: tuple[Label, ...]) -> dict[Label, int]:
    """Pairs such as "1" and 1.0, where one label and one class alone have that value."""
    known: dict[Decimal | None, list[int]] = {}
    seen: dict[Decimal | None, list[Label]] = {}
    for index, label in enumerate(classes):
        known.setdefault(_value(label), []).append(index)
    for label in values:
        seen.setdefault(_value(label), []).append(label)
    shared = (known.keys() & seen.keys()) - {None}
    return {seen[key][0]: known[key][0] for key in shared if len(known[key]) == len(seen[key]) == 1}


def _loosely(label: Label) -> Decimal | str:
    """What is left of a label without its case, accents, spacing, quotes and final stop."""
    text = unicodedata.normalize("NFKD", str(label)).casefold().strip().strip("\"'").rstrip(".,;:").strip()
    number = _value(text)
    return re.sub(r"[\s_\u0300-\u036f]|(?<=[a-z])-(?=[a-z])", "", text) if number is None else number


def _refuse_respellings(new: list[Label], classes: tuple[Label, ...], what: str) -> None:
    known = {_loosely(label): label for label in classes} if new else {}
    pairs = [f"{label!r} against {known[key]!r}" for label in new if (key := _loosely(label)) in known]
    if pairs:
        raise DataError(
            f"The {what} are spelled differently from the classes: {', '.join(pairs[:5])}. "
            "They would all count as wrong, so spell them as the classes are spelled."
        )
