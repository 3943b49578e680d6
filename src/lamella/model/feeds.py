"""The caller's inputs as an engine's feeds, refusing those that the network would answer wrongly."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import chunks
from lamella.data.dataset import Dataset
from lamella.data.sparse import Entries, Sparse
from lamella.data.store import Rows, spans
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, warn
from lamella.model import entries
from lamella.model.examples import Examples
from lamella.model.numbers import as_feed, checked_magnitude
from lamella.model.ranges import RangeCheck, Ranges, has_ranges
from lamella.model.state import Model
from lamella.nn.layers import Embedding, EmbeddingBag
from lamella.nn.lowering import lengths_name
from lamella.nn.record import Blueprint, InputPort
from lamella.resources import thread_count

T = TypeVar("T")

# Input this many times larger or smaller than the training data is plainly on another scale.
_OTHER_SCALE = 30
_FEWEST_VALUES_TO_JUDGE = 32
_PIECE = 1 << 16


def input_feeds(model: Model, examples: Examples, *, warns: bool = True) -> dict[str, NDArray[Any]]:
    """The inputs and their lengths, in the shapes that the graph has. If it `warns`, it does so of their scale."""
    blueprint, threads, feeds = model.blueprint, thread_count(model.placement.threads), {}
    for port in blueprint.inputs:
        data, name = examples.inputs[port.name], _called(blueprint, port)
        x, largest = checked_input(blueprint, port, data, threads)
        feeds[port.name] = x
        if warns and not has_ranges(port):  # Those say more, column by column.
            _judge_scale(port, name, largest, x.size)
        if isinstance(embedding := embedding_of(blueprint, port.name), Embedding):
            _check_codes(np.asarray(x), embedding.vocabulary, name)
        if port.sequence and isinstance(x, Entries):
            feeds[lengths_name(port.name)] = x.counts.astype(np.float32)[:, None]
        elif port.sequence:
            steps = data.x.shape[1] if data.x.ndim > 1 else 1
            lengths = np.full(len(x), steps) if data.lengths is None else data.lengths
            feeds[lengths_name(port.name)] = lengths.astype(np.float32)[:, None]
    if any(port.sequence for port in blueprint.inputs):
        _check_lengths(model.sketched, feeds)
    return feeds


def warn_of_ranges(model: Model, examples: Examples) -> None:
    """Warn of a table's columns that lie far from their training values, unless a reader has seen to that."""
    for port in filter(has_ranges, model.blueprint.inputs):
        data = examples.whole_of(port.name) or examples.inputs[port.name]
        if not data.vetted:
            check = RangeCheck(port, model.remember(("ranges", port.name), partial(Ranges.of, port)))
            check.add(data)
            for notice in check.notices():
                warn(notice)


def each_chunk(data: Dataset, work: Callable[[Dataset], T]) -> Iterator[tuple[Rows, T]]:
    """The rows of each chunk, and what `work` makes of it."""
    for rows, chunk in chunks(data):
        with renumbered(rows):
            result = work(chunk)
        yield rows, result


@contextlib.contextmanager
def renumbered(rows: Rows) -> Iterator[None]:
    """Have an error about a chunk's row name it as the caller numbers it."""

    def own(found: re.Match[str]) -> str:
        return f"{found[1]} {rows.start + int(found[2]) if isinstance(rows, slice) else rows[int(found[2])]}"

    try:
        yield
    except (DataError, ShapeError) as error:
        raise type(error)(re.sub(r"\b(in row|^Row) (\d+)", own, str(error), count=1)) from None


def checked_input(
    blueprint: Blueprint, port: InputPort, data: Dataset, threads: int = 1
) -> tuple[NDArray[Any], float]:
    """One input as a feed, and its largest absolute value."""
    if isinstance(held := data.held["x"], Entries):
        if (fitting := entries.shaped(held, port.shape, port.sequence)) is None:
            raise ShapeError(_mismatch(blueprint, port, data))
        return fitting.load(), entries.checked_entries(fitting, _called(blueprint, port), port.takes_gaps)
    x = as_feed(_shaped(blueprint, port, data))
    if data.lengths is not None and _has_values(x, padding := np.arange(x.shape[1]) >= data.lengths[:, None]):
        x = x.copy()  # What the caller pads with, NaN perhaps, is no part of the data.
        x[padding] = 0
    return x, checked_magnitude(x, _called(blueprint, port), port.takes_gaps, port.columns, threads)


def _has_values(x: NDArray[Any], padding: NDArray[np.bool_]) -> bool:
    """Whether the padding holds anything but zeros. Counting is far quicker than picking most of an array out."""
    if 2 * np.count_nonzero(padding) < padding.size:
        return bool(x[padding].any())
    bits = x.view(f"u{x.itemsize}")
    return bool(np.count_nonzero(bits) > np.count_nonzero(bits[~padding]))


def embedding_of(blueprint: Blueprint, name: str) -> Embedding | EmbeddingBag | None:
    """The Embedding, or else the EmbeddingBag, that reads an input directly, if one does."""
    readers = [blueprint.wiring.layers[key] for key in blueprint.wiring.readers(name)]
    return next(
        (layer for kind in (Embedding, EmbeddingBag) for layer in readers if isinstance(layer, kind)), None
    )


def usual_range(port: InputPort) -> tuple[float, float]:
    """The bounds within which a batch's largest absolute value gives no cause for a warning."""
    if port.magnitudes is None or not port.magnitudes[1]:
        return 0.0, math.inf
    return port.magnitudes[0] / _OTHER_SCALE, port.magnitudes[1] * _OTHER_SCALE


def _judge_scale(port: InputPort, name: str, largest: float, count: int) -> None:
    low, high = usual_range(port)
    if port.magnitudes and (largest > high or (0 < largest < low and count >= _FEWEST_VALUES_TO_JUDGE)):
        warn(
            f"The values of {name} reach {largest:g}, but the training data's reached {port.magnitudes[1]:g}. "
            "Pass them on the same scale: the model does its own preprocessing."
        )


def _check_codes(x: NDArray[Any], vocabulary: int, name: str) -> None:
    if are_codes(x, vocabulary):
        return
    wrong = (x != np.floor(x)) | (x < 0) | (x > vocabulary - 1.0)
    for place in np.argwhere(wrong)[:1]:
        raise DataError(
            f"{name} has {x[tuple(place)]:g} in row {place[0]}, but its Embedding takes whole numbers "
            f"from 0 to {vocabulary - 1}."
        )


def are_codes(x: NDArray[Any], vocabulary: int) -> bool:
    """Whether all are whole numbers from 0 to below `vocabulary`."""
    if x.dtype == np.int64:  # Without a sign, a negative number is huge.
        return bool(x.view(np.uint64).max() < vocabulary)
    if x.dtype.kind not in "iuf" or not (x.min() >= 0 and float(x.max()) < vocabulary):
        return False
    pieces = (x[some] for some in spans(len(x), max(_PIECE // x[0].size, 1)))
    return x.dtype.kind != "f" or all((np.rint(piece) == piece).all() for piece in pieces)


def _check_lengths(model: Model, feeds: Feeds) -> None:
    """Refuse what padding would hide: a sequence too short for a window, or joined to a longer one."""
    steps, wiring = model.steps_of(feeds), model.blueprint.wiring
    shortest = tuple((name, max(int(feeds[lengths_name(name)].min()), 1)) for name, _ in steps)
    try:
        model.lowered(shortest)
    except ShapeError as error:
        raise ShapeError(
            f"The shortest sequence has {min(count for _, count in shortest)} steps. {error}"
        ) from None
    values = model.lowered(steps).values
    for key, most in model.lowered(steps).ledger.most_steps.items():
        if (lengths := model.lengths(feeds, key)) is not None and lengths.max() > most:
            raise ShapeError(
                f"{wiring.describe(key)} takes up to {most:,} steps, but gets {lengths.max():,} in row "
                f"{lengths.argmax()}. Cut the sequences short, or raise its steps."
            )
    for key, inputs in wiring.sources.items():
        sources = inputs[wiring.layers[key].aligned_inputs]
        if len({values[source].lengths for source in sources} - {None}) > 1:
            first, *others = (x for source in sources if (x := model.lengths(feeds, source)) is not None)
            for row in np.argwhere(first != np.array(others))[:1, 1]:
                raise ShapeError(
                    f"{wiring.describe(key)} joins sequences that differ in length in row {row}."
                )


def _called(blueprint: Blueprint, port: InputPort) -> str:
    return "x" if len(blueprint.wiring.inputs) == 1 else f"input {port.name!r}"


def _shaped(blueprint: Blueprint, port: InputPort, data: Dataset) -> NDArray[Any]:
    """Add or drop axes of size 1, and flatten or unflatten, but never reorder."""
    x, given = data.x, data.x.shape[1:]
    wanted = tuple(size or (given or (1,))[0] for size in port.shape)
    if port.sequence:
        if given and given[0] < wanted[0]:  # The network needs a fixed number of steps.
            x = np.pad(x, [(0, 0), (0, wanted[0] - given[0])] + [(0, 0)] * (x.ndim - 2))
        fits = x.shape[1:2] == wanted[:1] != (0,) and _essential(x.shape[2:]) == _essential(wanted[1:])
    else:
        is_flat = 1 in (len(_essential(given)), len(_essential(wanted))) and math.prod(given) == math.prod(
            wanted
        )
        fits = (_essential(given) == _essential(wanted) or is_flat) and data.lengths is None
    if not fits:
        raise ShapeError(_mismatch(blueprint, port, data))
    return x.reshape(len(x), *wanted)


def _essential(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _mismatch(blueprint: Blueprint, port: InputPort, data: Dataset) -> str:
    reader, shape = blueprint.wiring.describe(blueprint.wiring.readers(port.name)[0]), data.x.shape
    advice = ""
    if isinstance(data.held["x"], Sparse) and port.sequence:
        advice = " It is sparse, and so no sequence."
    elif data.lengths is not None and not port.sequence:
        advice = " Its rows differ in length."
    elif data.x.size == math.prod(size or shape[0] for size in port.shape):
        advice = " For a single example, pass x[None]."
    return (
        f"{reader} expects examples of shape {str(port.shape).replace('None', 'time')}, but "
        f"{_called(blueprint, port)} has shape {shape}, so examples of shape {shape[1:]}.{advice}"
    )
