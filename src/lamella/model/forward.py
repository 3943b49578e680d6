"""Running a model on the caller's data."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.errors import warn
from lamella.model import memo
from lamella.model.beyond import Attached
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.feeds import each_chunk, input_feeds, usual_range
from lamella.model.frames import offsets_of
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.padding import stacked
from lamella.model.ranges import has_ranges
from lamella.model.rows import FEW_ROWS, drift_notices, row_shortcut
from lamella.model.sequences import sequence_shortcut
from lamella.model.state import Model
from lamella.model.trunk import Trunk
from lamella.resources import thread_count

K = TypeVar("K")
Shortcut = Callable[[object], NDArray[np.float32] | None]


def forward(model: Model, feeds: Feeds, keys: tuple[str, ...] = ()) -> dict[str, NDArray[np.float32]]:
    """The outputs, or the values of the layers with these keys."""
    if memo.current() and (trunk := Trunk.of(model)) and trunk.inside.isdisjoint(set(keys) - set(trunk.ends)):
        model, feeds = Attached(model, trunk), trunk.passed(model, feeds)
    results = model.predictor(model.steps_of(feeds), keys)(feeds)
    return dict(zip(keys or model.blueprint.wiring.outputs, results, strict=True))


def one_or_all(by_name: dict[str, Any]) -> Any:
    """The only value, or else the dict."""
    return next(iter(by_name.values())) if len(by_name) == 1 else by_name


def over_chunks(
    model: Model,
    examples: Examples,
    feeds: Feeds,
    work: Callable[[Examples, Feeds], Mapping[K, Any]],
    targets: bool = False,
) -> dict[K, Any]:
    """What `work` gives, by key, for all the examples: at once, or put together from each chunk's rows."""
    if (whole := examples.whole) is None:
        return dict(work(examples, feeds))

    def on_chunk(chunk: Dataset) -> Mapping[K, Any]:
        some = collect(model.blueprint, chunk, targets=targets)
        return work(some, input_feeds(model, some, warns=False))

    parts = list(each_chunk(whole, on_chunk))
    in_order = all(isinstance(rows, slice) for rows, _ in parts)
    order = None if in_order else np.argsort(np.concatenate([rows for rows, _ in parts]))
    return {key: _joined([found[key] for _, found in parts], order) for key in parts[0][1]}


def _joined(parts: list[Any], order: NDArray[np.intp] | None) -> Any:
    """Arrays of sequences are padded to the longest. Where one is a list of sequences, so is the whole."""
    if any(isinstance(part, list) for part in parts):
        rows = [row for part in parts for row in part]
        return rows if order is None else [rows[at] for at in order]
    whole = stacked(parts)
    return whole if order is None or len(order) != len(whole) else whole[order]


def shortcut(model: Model) -> Shortcut | None:
    """`output` for float32 arrays, or a few rows of a table, that need no decision and give no cause for a message.

    It gives None for the rest. It exists because checking a single row in the general way takes far longer than
    computing its answer.
    """
    (port, *others), wiring = model.blueprint.inputs, model.blueprint.wiring
    takes_codes = any(layer.reads == "codes" for layer in wiring.layers.values())
    if port.sequence and not others and len(wiring.outputs) == 1:
        return sequence_shortcut(model)
    if others or takes_codes or len(wiring.outputs) > 1:
        return None
    name, shape, predictor = port.name, port.shape, model.predictor(())
    if has_ranges(port):
        is_one_row = len(port.features) == math.prod(size or 0 for size in shape)
        return row_shortcut(model, predictor) if is_one_row else None
    low, high = usual_range(port)
    high, threads = min(high, LARGEST), thread_count(model.placement.threads)

    def output(x: object) -> NDArray[np.float32] | None:
        if type(x) is not np.ndarray or x.shape[1:] != shape or not len(x):
            return None
        return predictor({name: x})[0] if low <= quick_magnitude(x, threads) <= high else None

    return None if any(offsets_of(port)) else output


def warn_of_drift(model: Model, x: object, examples: Examples) -> None:
    """For data that a reader has just read. Arrays are spared the time that this takes."""
    data = examples.first if examples.whole is None else examples.whole
    parts = x.values() if isinstance(x, Mapping) else [x]
    if data.vetted and len(data) >= FEW_ROWS and not any(isinstance(part, Dataset) for part in parts):
        for notice in drift_notices(model, data):
            warn(notice)
