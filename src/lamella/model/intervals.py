"""Prediction intervals: the quantiles of a model's errors on unseen rows, scaled by their spread at each row."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.errors import ModelFileError, SpecError
from lamella.model.examples import Examples
from lamella.model.forward import forward, over_chunks
from lamella.model.spread import Floats, Spread
from lamella.model.state import Model
from lamella.nn.record import InputPort

INTERVALS = "intervals"
"""The name of the model's note."""

_FEWEST, _MOST_ERRORS, _MOST_KEPT, _MOST_COLUMNS = 10, 20_000, 1000, 500
_MOST_APART = 32
_ROUNDING = 3e-7
_MISFIT = "The model's note on its intervals does not fit its inputs and outputs."
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Errors(NamedTuple):
    """Answers for rows that were not trained on, (rows, outputs) in their own units, and the rows' `clues`."""

    actual: Floats
    predicted: Floats
    clues: NDArray[Any]


class Intervals(msgspec.Struct, frozen=True):
    """What a model keeps of its errors after `step` steps.

    quantiles: of the `count` errors, each divided by its unit and its spread; evenly from the least to the greatest.
    units: each output's typical error. For a series, the least that a window's typical change is taken to be.
    clues: how many the spread reads. level: the one whose coverage evaluations report.
    further: of a few targets that are no series, the intervals of all but the first. Their noise may be unlike.
    """

    quantiles: Annotated[tuple[float, ...], msgspec.Meta(min_length=2)]
    count: Annotated[int, msgspec.Meta(ge=2)]
    spread: Spread
    units: Annotated[tuple[_Positive, ...], msgspec.Meta(min_length=1)]
    clues: Annotated[int, msgspec.Meta(ge=0)]
    step: int
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.9
    further: "tuple[Intervals, ...]" = ()

    @classmethod
    def fit(cls, port: InputPort, errors: Errors, step: int, shrink: float = 1.0) -> Self | None:
        """None for too few errors. `shrink`: how large the model's own are, for errors that were its members'."""
        actual, predicted, clues = errors
        if 1 < actual.shape[1] <= _MOST_APART and not _is_series(port):
            columns = zip(actual.T[:, :, None], predicted.T[:, :, None], strict=True)
            first, *rest = (cls.fit(port, Errors(*own, clues), step, shrink) for own in columns)
            if first is None or None in rest:
                return None
            return msgspec.structs.replace(first, further=tuple(rest))
        residuals = actual - predicted
        if residuals.size < _FEWEST or not np.isfinite(residuals).all():
            return None
        if _is_series(port):
            changes = clues[:, 1][clues[:, 1] > 0]
            units = np.array([np.quantile(changes, 0.01) if len(changes) else 1.0])
        else:
            units = np.where((sizes := np.abs(residuals).mean(axis=0)) > 0, sizes, 1e-30)
        unit, drivers = _drivers(port, predicted, clues, units)
        some = np.random.default_rng(0).permutation(residuals.size)[:_MOST_ERRORS]
        places = np.unravel_index(np.sort(some), residuals.shape)
        scaled = (residuals / unit)[places]
        repeats = min(max(len(scaled) / len(residuals), 1), 3) if _is_series(port) else 1
        spread, expected = Spread.fit(
            [np.broadcast_to(own, residuals.shape)[places] for own in drivers], np.abs(scaled), repeats
        )
        quantiles = np.quantile(shrink * scaled / expected, np.linspace(0, 1, min(len(scaled), _MOST_KEPT)))
        kept = tuple(float(f"{value:.5g}") for value in quantiles)
        return cls(kept, len(scaled), spread, tuple(units.tolist()), clues.shape[1], step)

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """The model's, unless it has none or has been trained further since."""
        if (note := model.notes.get(INTERVALS)) is None:
            return None
        try:
            found = msgspec.convert(note.data, cls)
        except msgspec.ValidationError as error:
            raise ModelFileError(f"The model's note on its intervals is damaged: {error}.") from error
        return found if found.step == model.progress.step else None

    @classmethod
    def required(cls, model: Model, level: object) -> Self:
        """The model's at this level, or an error that says how to get them."""
        if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) < 1:
            raise SpecError(f"--interval (interval=) is a share between 0 and 1, such as 0.9, not {level!r}.")
        if [port.task for port in model.blueprint.outputs] not in (["values"], []):
            raise SpecError("--interval (interval=) is for a model that predicts numbers. Leave it out.")
        if (found := cls.of(model)) is None:
            raise SpecError(
                "The model has no record of its errors, which an interval is made from. Train it again with "
                "lamella train, on 100 rows or more. A spec of your own needs validation = 0.1 in its fit."
            )
        if float(level) > found.highest:
            raise SpecError(
                f"The model was measured on only {found.count:,} unseen values, which support an interval of up "
                f"to {found.highest:g}. Ask for less, or train on more rows."
            )
        return msgspec.structs.replace(found, level=float(level))

    @property
    def highest(self) -> float:
        """The level of the interval from the least error to the greatest."""
        return math.floor(1e4 * (self.count - 1) / (self.count + 1)) / 1e4

    def around(self, model: Model, predicted: Floats, feeds: Feeds) -> tuple[Floats, Floats]:
        """The lower and upper ends for (rows, outputs) answers, which they always include."""
        port, output = model.blueprint.inputs[0], model.blueprint.outputs[0]
        parts, clues = (self, *self.further), clues_in(port, feeds)[:, : self.clues]
        if len(parts) not in (1, predicted.shape[1]):
            raise ModelFileError(_MISFIT)
        columns = zip(parts, np.hsplit(predicted, len(parts)), strict=True)
        reaches = [own._reaches(port, some, clues, self.level) for own, some in columns]
        # Where a model makes no errors, float32 still does.
        least = _ROUNDING * np.array(output.scaling.inverse().scale) if output.scaling else 0.0
        down, up = (np.maximum(np.hstack(side), least) for side in zip(*reaches, strict=True))
        return np.maximum(predicted - down, -np.inf if output.floor is None else output.floor), predicted + up

    def _reaches(
        self, port: InputPort, predicted: Floats, clues: NDArray[Any], level: float
    ) -> tuple[Floats, Floats]:
        """How far the intervals reach below and above the answers."""
        if len(self.units) not in (1, predicted.shape[1]):
            raise ModelFileError(_MISFIT)
        unit, drivers = _drivers(port, predicted, clues, np.array(self.units))
        if any(effect.driver >= len(drivers) for effect in self.spread.effects):
            raise ModelFileError(_MISFIT)
        # A new error is as likely to fall in any of the count + 1 spaces around those that were seen.
        tail = ((self.count + 1) * (1 - level) / 2 - 1) / (self.count - 1)
        low, high = np.interp([tail, 1 - tail], np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        width = unit * self.spread.at(drivers)
        return -low * width, high * width


def bounds(model: Model, examples: Examples, feeds: Feeds, intervals: Intervals) -> dict[str, Floats]:
    """(rows, outputs) arrays: "prediction", "lower" and "upper"."""
    (port,) = model.blueprint.outputs

    def work(_: Examples, some: Feeds) -> dict[str, Floats]:
        predicted = port.in_own_units(forward(model, some)[port.name])
        lower, upper = intervals.around(model, predicted, some)
        return {"prediction": predicted, "lower": lower, "upper": upper}

    return over_chunks(model, examples, feeds, work)


def clues_in(port: InputPort, feeds: Feeds) -> NDArray[Any]:
    """(rows, clues) what may tell how noisy a row is: a table's columns, or a window's mean and typical change."""
    x = feeds.get(port.name)
    if x is not None and _is_series(port):
        past = past_of(port, x)
        known, changes = np.isfinite(past), np.abs(np.diff(past, axis=1))
        level = np.nansum(past, axis=1) / np.maximum(known.sum(axis=1), 1)
        return np.column_stack([level, np.nansum(changes, axis=1) / np.maximum(known.sum(axis=1) - 1, 1)])
    if isinstance(x, np.ndarray) and not port.sequence and x.ndim == 2 and x.shape[1:] == port.shape:
        return x[:, :_MOST_COLUMNS]
    return np.zeros((len(next(iter(feeds.values()))), 0))


def past_of(port: InputPort, x: NDArray[Any]) -> Floats:
    """(rows, window) the target's own values in the windows of a series."""
    at = next(at for at, own in enumerate(port.features) if port.schema and own.name == port.schema.target)
    return np.asarray(x[:, :, at].astype(np.float64) + (port.features[at].offset or 0.0))


def _is_series(port: InputPort) -> bool:
    return bool(port.schema and port.schema.form == "series")


def _drivers(
    port: InputPort, predicted: Floats, clues: NDArray[Any], units: Floats
) -> tuple[Floats, Sequence[NDArray[Any]]]:
    """The unit of each error, and what its spread may depend on. All broadcast to (rows, outputs)."""
    if not (_is_series(port) and clues.shape[1] == 2):
        return units, [predicted / units, *clues.T[:, :, None]]
    unit = np.maximum(clues[:, 1:], units[0])
    steps = np.arange(predicted.shape[1], dtype=np.float64)
    return unit, [(predicted - clues[:, :1]) / unit, steps, np.log(unit), predicted / unit]
