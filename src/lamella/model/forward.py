"""Running a model on the caller's data."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import le
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds, Predictor
from lamella.errors import DataError, warn
from lamella.model import memo
from lamella.model.beyond import Attached
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.feeds import each_chunk, input_feeds, usual_range
from lamella.model.frames import offsets_of
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.padding import stacked
from lamella.model.ranges import Ranges, has_ranges
from lamella.model.sequences import sequence_shortcut
from lamella.model.state import Model, row_count
from lamella.model.transcript import Transcript, needs_transcript
from lamella.model.trunk import Trunk

K = TypeVar("K")
Shortcut = Callable[[object], NDArray[np.float32] | None]

_FEW_ROWS = 10  # More may be far out together, though each is within bounds.
_MOST_DICTS = 1000  # Arrow reads more as quickly.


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
    """`output` for float32 arrays, or rows as dicts, that need no decision and give no cause for a message.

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
        return (
            _of_table(model, predictor)
            if len(port.features) == math.prod(size or 0 for size in shape)
            else None
        )
    low, high = usual_range(port)
    high = min(high, LARGEST)

    def output(x: object) -> NDArray[np.float32] | None:
        if type(x) is np.ndarray and x.shape[1:] == shape and low <= quick_magnitude(x) <= high and len(x):
            return predictor({name: x})[0]
        return None

    return None if any(offsets_of(port)) else output


def warn_of_drift(model: Model, x: object, examples: Examples) -> None:
    """For data that a reader has just read. Arrays are spared the time that this takes."""
    data = examples.first if examples.whole is None else examples.whole
    parts = x.values() if isinstance(x, Mapping) else [x]
    if data.vetted and len(data) >= _FEW_ROWS and not any(isinstance(part, Dataset) for part in parts):
        for notice in _drift(model, data):
            warn(notice)


def _drift(model: Model, data: Dataset) -> Sequence[str]:
    from lamella.model.watch import Watch  # One row needs none of it.

    return Watch(model).glance(data).notices()


def _of_table(model: Model, predictor: Predictor) -> Shortcut:
    port = model.blueprint.inputs[0]
    read, ranges = port.schema.row_reader() if port.schema else None, Ranges.of(port)
    low, high = np.maximum(ranges.low, -LARGEST), np.minimum(ranges.high, LARGEST)
    takes_arrays, filled = not any(offsets_of(port)), np.zeros(len(low), bool)
    filled[list(port.encoding.flagged) if port.encoding and port.takes_gaps else []] = True

    lows, highs = low.tolist(), high.tolist()

    def output(x: Any) -> NDArray[np.float32] | None:
        rows = [x] if type(x) is dict else x
        if type(rows) is list and 0 < len(rows) <= _MOST_DICTS:
            found = []
            for row in rows:
                if read is None or type(row) is not dict or (features := read(row)) is None:
                    return None
                found.append(features)
            x = np.array(found)
            if len(x) == 1 and all(map(le, lows, found[0])) and all(map(le, found[0], highs)):
                return predictor({port.name: x})[0]  # NumPy takes longer to compare one row.
            if len(x) >= _FEW_ROWS and (
                ((np.abs(x - ranges.typical) > ranges.reach).sum(0) >= _FEW_ROWS).any()
                or _drift(model, Dataset(x))
            ):
                return None
        elif (
            not (
                takes_arrays
                and type(x) is np.ndarray
                and x.shape[1:] == port.shape
                and 0 < len(x) < _FEW_ROWS
            )
            or quick_magnitude(x) < 0
        ):
            return None
        usual = (low <= x) & (x <= high)
        return predictor({port.name: x})[0] if usual.all() or (usual | ((x != x) & filled)).all() else None

    return output


class Stepper:
    """Feeds sequences to a recurrent or causal network a little at a time, keeping its state between calls.

    Call it with one step of each sequence, (rows, features), to get (rows, outputs); or with several,
    (rows, time, features), to get what `output` would give for those steps.
    """

    def __init__(self, model: Callable[[], Model]) -> None:
        self._model = model
        self._state: dict[str, NDArray[np.float32]] = {}
        self._transcript = Transcript() if needs_transcript(model()) else None
        model().lowered((), stateful=not self._transcript)

    def reset(self) -> None:
        """Forget the state, so that the next call begins new sequences."""
        self._state, self._transcript = {}, self._transcript and Transcript()

    def __call__(self, x: Any) -> Any:
        model = self._model()
        examples, one_step = _as_sequences(model, collect(model.blueprint, x))
        feeds = input_feeds(model, examples)
        results = (
            self._transcript.extend(model, feeds) if self._transcript else self._carried_on(model, feeds)
        )
        outputs = dict(zip(model.blueprint.wiring.outputs, results, strict=True))
        if one_step:
            outputs |= {key: x[:, 0] for key, x in outputs.items() if model.graph.values[key].lengths}
        return one_or_all(outputs)

    def _carried_on(self, model: Model, feeds: Feeds) -> list[NDArray[np.float32]]:
        steps, keys, rows = model.steps_of(feeds), model.blueprint.wiring.outputs, row_count(feeds)
        graph = model.lowered(steps, stateful=True)
        carried = graph.ledger.carried
        if any(len(part) != rows for part in self._state.values()):
            raise DataError(
                "The number of sequences has changed since the last call. Call reset() to begin new ones."
            )
        zeros = {name: np.zeros((rows, *value.shape), np.float32) for name, value in carried.items()}
        wanted = [*graph.results(), *carried.values()]
        predictor = model.remember(("stepper", steps), lambda: model.engine.predictor(wanted))
        results = predictor({**feeds, **(self._state or zeros)})
        self._state = dict(zip(carried, results[len(keys) :], strict=True))
        return results[: len(keys)]


def _as_sequences(model: Model, examples: Examples) -> tuple[Examples, bool]:
    """The examples with an axis of time, and whether they lacked one."""
    given = examples.inputs
    lacking = [
        port.name
        for port in model.blueprint.inputs
        if port.sequence and given[port.name].x.ndim <= len(port.shape)
    ]
    return Examples(given | {name: Dataset(given[name].x[:, None]) for name in lacking}, {}), bool(lacking)
