"""The few numbers by which examples of any kind are compared with others."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import sample
from lamella.data.dataset import Dataset
from lamella.graph.random import draw
from lamella.nn.record import InputPort

if TYPE_CHECKING:
    from lamella.data.text.texts import Prose

Floats = NDArray[np.float32]
Vocabulary = Sequence[Sequence[str]]
"""For each column of text, its commonest words."""

_MOST_BARE_COLUMNS = 256  # More are pixels or the like, which nobody reads one by one.
_PIXELS_A_SIDE = 32
_COMMON_WORDS, _WORDS_COUNTED, _VALUES_OF_A_TEXT = 100, 20, 64
_COLOURS = ("red", "green", "blue")


class Measure(NamedTuple):
    """One number, or one category, of each example.

    column: the user's column that it is of, or else its own name.
    aspect: what of the column it is, if not its value: "the mean" of a sequence, say.
    feature: its place on the input's last axis, if it is in that feature's units.
    compared: whether new data should be like the old in it. Dates and subjects are expected to be new.
    """

    column: str
    aspect: str = ""
    feature: int | None = None
    categorical: bool = False
    compared: bool = True


def is_picture(port: InputPort) -> bool:
    """Whether an example has a height, a width and channels."""
    return len(port.shape) == 3 and not port.sequence


def feature_measures(port: InputPort) -> list[Measure]:
    """One for each place on the last axis of rows or sequences of numbers. None for other kinds of input."""
    if port.schema:
        found, subject, all_numbers = [], port.schema.subject, bool(port.schema.steps_are_columns)
        for at, own in enumerate(port.features):
            is_date = own.name != own.column
            coded = own.offset is None and not (is_date or all_numbers)  # A category, or a yes or no.
            found.append(Measure(own.column, "", at, coded, not is_date and own.column != subject))
        return found
    width = port.shape[-1] or 0
    if len(port.shape) != 1 + port.sequence or (width > _MOST_BARE_COLUMNS and not port.columns):
        return []
    names = port.columns or [f"column {at}" for at in range(width)]
    return [Measure(str(name), "", at) for at, name in enumerate(names)]


def common_words(data: Dataset) -> Vocabulary:
    """The words that the most texts have, of which there are at least three."""
    found = []
    for prose in data.texts.columns if data.texts else ():
        assert data.texts is not None
        codes, counts = prose.codes.gathered(data.texts.rows)
        owners = np.repeat(np.arange(len(counts)), counts)
        texts = np.bincount(np.unique(codes.astype(np.int64) * len(counts) + owners) // len(counts))
        order = np.argsort(-texts, kind="stable")[:_COMMON_WORDS]
        found.append([prose.words[code] for code in order[texts[order] >= 3].tolist()])
    return found


def measures_of(port: InputPort, words: Vocabulary) -> list[Measure]:
    """Those of the features come first."""
    if port.schema and port.schema.tokeniser:
        found = feature_measures(port)
        for name, common in zip(port.schema.prose_names, words, strict=False):
            found += [Measure(name, "the number of words"), Measure(name, "the share of its common words")]
            found += [Measure(name, f"the count of {word!r}") for word in common[:_WORDS_COUNTED]]
        return found
    if port.schema and port.schema.picture:
        colours = _COLOURS if port.schema.picture[2] >= 3 else ()
        return [Measure(name) for name in ("brightness", "contrast", "detail", *colours)]
    if port.schema and port.schema.form == "clips":
        colours = _COLOURS if port.shape[-1] == 3 else ()
        return [Measure(name) for name in ("brightness", "contrast", "detail", *colours, "motion")]
    own = feature_measures(port)
    if not (own and port.sequence):
        return own
    levels = [each._replace(aspect="the last value" if each.categorical else "the mean") for each in own]
    spreads = [
        Measure(each.column, "the spread", None, False, each.compared) for each in own if not each.categorical
    ]
    return [*levels, *spreads, Measure("(length)")]


def measured(port: InputPort, data: Dataset, words: Vocabulary) -> Floats:
    """(rows, measures) for `some_of` the examples."""
    if data.texts is not None and port.schema and port.schema.tokeniser:
        of_texts = [
            _of_texts(own, data.texts.rows, common)
            for own, common in zip(data.texts.columns, words, strict=False)
        ]
        return np.hstack([*([data.x] if port.features else []), *of_texts], dtype=np.float32)
    if port.schema and port.schema.picture:
        return _of_pictures(np.asarray(data.x).reshape(len(data), *port.schema.picture))
    if port.schema and port.schema.form == "clips":
        return _of_clips(data)
    x = np.asarray(data.x, np.float32)
    if not port.sequence:
        return x.reshape(len(x), -1)
    x = x.reshape(len(x), -1, port.shape[-1] or 1)
    lengths = np.full(len(x), x.shape[1]) if data.lengths is None else data.lengths
    known = (np.arange(x.shape[1]) < lengths[:, None])[..., None] & (x == x)
    with np.errstate(all="ignore"):  # A column with no value has no mean, which is a gap.
        mean = np.sum(x, 1, np.float64, where=known) / known.sum(1)
        spread = np.sqrt(np.sum((x - mean[:, None]) ** 2, 1, where=known) / known.sum(1))
        coded = np.array([own.categorical for own in feature_measures(port)])
        level = np.where(coded, x[np.arange(len(x)), lengths - 1], mean)
        return np.column_stack([level, spread[:, ~coded], lengths]).astype(np.float32)


def some_of(data: Dataset, values: int, fewest: int, most: int) -> Dataset:
    """Examples from all over the data, in memory: as many as have so many `values`, within bounds."""
    size = math.prod(data.shape[1:]) if data.texts is None else _VALUES_OF_A_TEXT
    count = min(max(values // max(size, 1), fewest), most)
    if len(data) > count:
        edges = np.arange(count + 1) * len(data) // count
        # Any row of each stretch, since its first may always be the same hour of the day.
        data = data[
            edges[:-1] + draw(0, np.zeros(1, np.uint32), np.arange(count, dtype=np.uint32)) % np.diff(edges)
        ]
    return sample(data) if data.texts is None and (data.buffer or data.lengths is not None) else data


def _of_texts(prose: "Prose", rows: NDArray[np.intp], common: Sequence[str]) -> NDArray[np.float64]:
    codes, counts = prose.codes.gathered(rows)
    used, places = np.unique(codes, return_inverse=True)
    known = {word: rank for rank, word in enumerate(common)}
    ranks = np.array([known.get(prose.words[code], _COMMON_WORDS) for code in used.tolist()], np.intp)[places]
    cells = np.repeat(np.arange(len(rows)) * (_COMMON_WORDS + 1), counts) + ranks
    tally = np.bincount(cells, minlength=len(rows) * (_COMMON_WORDS + 1)).reshape(len(rows), -1)
    share = 1 - tally[:, -1] / np.maximum(counts, 1)
    return np.column_stack([counts, share, tally[:, : min(len(common), _WORDS_COUNTED)]])


def _of_clips(data: Dataset) -> Floats:
    """Those of each clip's middle frame, and how much that differs from the one before."""
    rows = np.arange(len(data))
    middles = (data.shape[1] if data.lengths is None else data.lengths) // 2
    now, before = data.x[rows, middles], data.x[rows, np.maximum(middles - 1, 0)]
    motion = np.abs(np.subtract(now, before, dtype=np.float32)).mean((1, 2, 3))
    return np.column_stack([_of_pictures(now), motion])


def _of_pictures(pixels: NDArray[np.generic]) -> Floats:
    stride = max(min(pixels.shape[1:3]) // _PIXELS_A_SIDE, 1)
    colours = 3 if pixels.shape[3] >= 3 else 1
    left, right = (pixels[:, ::stride, start::stride, :colours].astype(np.float32) for start in (0, 1))
    changes = np.abs(left[:, :, : right.shape[2]] - right if stride > 1 else np.diff(left, axis=2))
    flat = left.reshape(len(left), -1)
    brightness = flat.mean(1)
    found = [brightness, flat.std(1), changes.reshape(len(left), -1).sum(1) / max(changes[0].size, 1)]
    if colours == 3:  # As shares, so that darker pictures have not changed in colour too.
        found += [left[..., at].mean((1, 2)) / np.maximum(3 * brightness, 1e-6) for at in range(3)]
    return np.column_stack(found).astype(np.float32)
