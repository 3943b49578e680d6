"""Finding odd examples by how badly an autoencoder reproduces them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import loaded, steps_in
from lamella.data.dataset import Dataset
from lamella.data.sources.origin import Data
from lamella.data.store import spans
from lamella.engines import EngineChoice
from lamella.errors import SpecError, warn
from lamella.network import Network
from lamella.nn.encoding import Encoding
from lamella.nn.preprocessing import MinMax, Rescale
from lamella.nn.record import InputPort
from lamella.nn.statistics import Columns
from lamella.workflows.notes import AnomalyThreshold, recall, remember
from lamella.workflows.reading import check_network, open_for

FALSE_ALARMS = 0.01

Bounds = tuple[tuple[float, float], ...]

_BLOCK_VALUES = 1 << 20
_LARGEST = float(np.finfo(np.float32).max)
_SPREADS = 2.0
_WILD_SPREADS = 5.0
_WILD_MARGIN = 0.15


@dataclass(frozen=True)
class Anomalies:
    """How unusual each example is, by an autoencoder.

    Attributes:
        error: The anomaly score (rows,): the mean squared error of the preprocessed input's reconstruction.
            What training never saw, a new category, an extreme value or a change in a constant column, adds 1
            and the threshold.
        worst_column: For each row, the name of the column, or the pixel, that is most out of place.
        threshold: The error above which an example is an anomaly. None if the network has none, or has been
            trained further since it was set.
    """

    error: NDArray[np.float64]
    worst_column: NDArray[np.str_]
    threshold: float | None

    @property
    def flagged(self) -> NDArray[np.bool_]:
        """(rows,) whether the error is past the threshold."""
        if self.threshold is None:
            raise SpecError("This network has no anomaly threshold. Set one with with_anomaly_threshold.")
        return self.error > self.threshold


def is_autoencoder(network: Network) -> bool:
    """Whether the network was trained to give back its input."""
    check_network(network)
    return [port.task for port in network.blueprint.outputs] == ["input"]


def find_anomalies(network: Network, data: Data) -> Anomalies:
    """Anomaly detection: each example's reconstruction error, flag and worst column, as `workflows.Anomalies`.

    Args:
        network: A trained autoencoder.
        data: Any source of `workflows.open_data`.
    """
    examples, memo = _opened(network, data), recall(network, AnomalyThreshold)
    memo = memo if memo and memo.step == network.step else None
    threshold = memo.error if memo else None
    error, novel, worst = _measure(network, examples, memo.bounds if memo else ())
    return Anomalies(error + novel * (1 + (threshold or 0)), worst, threshold)


def with_anomaly_threshold(
    network: Network,
    held_out: Data,
    false_alarms: float = FALSE_ALARMS,
    *,
    trained_on: Data = None,
    engine: EngineChoice = "native",
    threads: int | None = None,
) -> Network:
    """A copy of an autoencoder that has a threshold for anomalies.

    Args:
        network: A trained autoencoder.
        held_out: Ordinary examples that it was not trained on.
        false_alarms: About this share of new ordinary examples will pass the threshold; or 1 in rows + 1, if
            that is more.
        trained_on: The training examples, which then help to say what values a column ordinarily takes.
        engine, threads: As for `Network`.
    """
    check_false_alarms(false_alarms)
    ordinary = [_opened(network, source) for source in (held_out, trained_on) if source is not None]
    copy = Network.from_saved(network.saved(), engine, threads)
    set_anomaly_threshold(copy, ordinary, false_alarms)
    return copy


def set_anomaly_threshold(network: Network, ordinary: list[Dataset], false_alarms: float) -> None:
    """The same in place. The first of the `ordinary` sets is the one that was held out."""
    errors = np.sort(_measure(network, ordinary[0], ())[0])
    rank = min(math.ceil((len(errors) + 1) * (1 - false_alarms)), len(errors))
    if false_alarms < FALSE_ALARMS and false_alarms * (len(errors) + 1) < 1:
        warn(
            f"Expect false alarms for about 1 in {len(errors) + 1:,} ordinary examples. A share of "
            f"{false_alarms:g} needs {math.ceil(1 / false_alarms) - 1:,} held-out examples, and there are "
            f"{len(errors):,}."
        )
    bounds = _bounds(network.blueprint.inputs[0], ordinary)
    remember(network, AnomalyThreshold(float(errors[rank - 1]), len(errors), network.step, bounds))


def check_false_alarms(share: float) -> None:
    """Refuse what is no share."""
    if not 0 < share < 1:
        raise SpecError(
            f"--false-alarms (false_alarms=) is a share between 0 and 1, such as 0.01, not {share}."
        )


def _opened(network: Network, source: Data) -> Dataset:
    if not is_autoencoder(network):
        raise SpecError(
            "Anomalies are found by an autoencoder. Train one with --task autoencode, or fit(x, x)."
        )
    return open_for(network, source, targets=False)


def _bounds(port: InputPort, ordinary: list[Dataset]) -> Bounds:
    """A network may learn to copy a column, and among many columns one counts for little, so each is watched."""
    if _by_place(port):
        return ()
    columns = Columns(
        lambda: (x.reshape(-1, _width(port)) for data in ordinary for x in steps_in(data)),
        0,
        tuple(range(_width(port))),
    )
    (low, high), (mean, deviation, _) = columns.range, columns.moments
    margin, reach = _WILD_MARGIN * (high - low), _WILD_SPREADS * deviation
    ends = np.minimum(low - margin, mean - reach), np.maximum(high + margin, mean + reach)
    least, most = (
        np.where(low < high, end, limit).tolist()
        for end, limit in zip(ends, (-_LARGEST, _LARGEST), strict=True)
    )
    return tuple(zip(least, most, strict=True))


def _measure(network: Network, data: Dataset, bounds: Bounds) -> tuple[NDArray[Any], ...]:
    """(rows,) each: the reconstruction error, whether it holds something new, and the worst column."""
    port = network.blueprint.inputs[0]
    encoded_values = math.prod(data.shape[1:]) * len(_encoding(port).sources(_width(port))) // _width(port)
    step = max(1, _BLOCK_VALUES // max(encoded_values, 1))
    blocks = [_block(network, port, loaded(data, some), bounds) for some in spans(len(data) or 1, step)]
    error, novel, worst = map(np.concatenate, zip(*blocks, strict=True))
    return error, novel, _names(port, worst)


def _block(network: Network, port: InputPort, data: Dataset, bounds: Bounds) -> tuple[NDArray[Any], ...]:
    """Here the worst column is a position: among the features or, where `_by_place`, among the places."""
    encoding, width, rows = _encoding(port), _width(port), len(data)
    sources = encoding.sources(width)
    wanted = network.activations(data, port.name).reshape(rows, -1, len(sources))
    raw = data.x.reshape(rows, -1, width)
    lengths = np.full(rows, raw.shape[1]) if data.lengths is None else data.lengths
    inside = (np.arange(wanted.shape[1]) < lengths[:, None])[..., None]

    def squared_errors(shown: Dataset) -> NDArray[np.float64]:
        answer = network.output(shown).reshape(wanted.shape)
        squares = np.square(answer - wanted, dtype=np.float64)
        return squares if data.lengths is None else np.where(inside, squares, 0)

    squares = squared_errors(data)
    error = squares.sum(axis=(1, 2)) / (lengths * len(sources))
    low, high = np.array(bounds or [(-np.inf, np.inf)]).T
    new = np.asarray(
        ((_never_seen(encoding, raw) | (raw < low) | (raw > high)) & inside[:, : raw.shape[1]]).any(axis=1)
    )
    novel = np.asarray(new.any(axis=1))
    # One wild value throws off the reconstruction of every column, so blame is laid with it reined in.
    if (reined := _reined_in(network, port, raw)) is not None:
        squares = squared_errors(data.replace(x=reined.reshape(data.x.shape)))
    if _by_place(port):
        return error, novel, squares.sum(axis=2).argmax(axis=1)
    summed = squares[:, 0] if squares.shape[1] == 1 else squares.sum(axis=1)
    starts, by_feature = np.flatnonzero(np.diff(sources, prepend=-1)), np.zeros((width, rows))
    np.add.at(by_feature, np.take(sources, starts), np.add.reduceat(summed, starts, axis=1).T)
    return error, novel, np.where(novel, new.argmax(axis=1), by_feature.argmax(axis=0))


def _reined_in(network: Network, port: InputPort, raw: NDArray[Any]) -> NDArray[Any] | None:
    """`raw` with its numbers held to their usual range, if the preprocessing has learned one."""
    encoding, blueprint = _encoding(port), network.blueprint
    preprocess = blueprint.wiring.inputs[port.name].preprocess or blueprint.spec.preprocess
    if encoding.scaling is None or len(port.shape) == 3 or isinstance(preprocess, Rescale):
        return None
    ends = (preprocess.low, preprocess.high) if isinstance(preprocess, MinMax) else (-_SPREADS, _SPREADS)
    low, high = (encoding.scaling.inverse().apply(np.array(end)) for end in ends)
    numbers = slice(None) if encoding.numbers is None else list(encoding.numbers)
    reined = raw.astype(np.float32)
    reined[..., numbers] = np.clip(reined[..., numbers], low, high)
    return reined


def _never_seen(encoding: Encoding, raw: NDArray[Any]) -> NDArray[np.bool_]:
    """Like `raw` (rows, places, features): the values that preprocessing hides from the network."""
    new = np.zeros(raw.shape, bool)
    numbers = range(raw.shape[-1]) if encoding.numbers is None else encoding.numbers
    if encoding.scaling:
        for column, constant, scale in zip(
            numbers, encoding.scaling.shift, encoding.scaling.scale, strict=False
        ):
            if scale == 0:
                new[..., column] = raw[..., column].astype(np.float32) != np.float32(constant)
    pairs = np.array(encoding.categories, int).reshape(-1, 2)
    for column in set(range(raw.shape[-1])) - set(numbers):
        new[..., column] = ~np.isin(raw[..., column], pairs[pairs[:, 0] == column, 1])
    new[np.isnan(raw)] = False
    return new


def _encoding(port: InputPort) -> Encoding:
    return port.encoding or Encoding()


def _width(port: InputPort) -> int:
    return port.shape[-1] or 1


def _by_place(port: InputPort) -> bool:
    """Whether a user's columns are the example's places: pixels, or the steps of a sequence in one row."""
    return len(port.shape) == 3 or bool(port.schema and port.schema.steps_are_columns)


def _names(port: InputPort, worst: NDArray[Any]) -> NDArray[np.str_]:
    if port.schema and port.features:
        return np.take(port.schema.steps_are_columns or [feature.column for feature in port.features], worst)
    if _by_place(port):
        places = zip(*np.divmod(worst, port.shape[1] or 1), strict=True)
        return np.array([f"pixel ({down}, {across})" for down, across in places])
    if port.columns and len(port.columns) == _width(port):
        return np.take(port.columns, worst)
    return np.char.add("column ", worst.astype(str))
