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
_MOST_APART, _MOST_KNOWN = 32, 16
_FEWEST_OF_SERIES, _FEWEST_UNASSUMED = 2, 50
_HALF_LIFE, _GROWTH = 12, 0.15
_ROUNDING = 3e-7
_MISFIT = "The model's note on its intervals does not fit its inputs and outputs."
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Errors(NamedTuple):
    """Answers for rows that were not trained on, (rows, outputs) in their own units; the rows' clues and weights."""

    actual: Floats
    predicted: Floats
    clues: NDArray[Any]
    weights: Floats | None = None


class Intervals(msgspec.Struct, frozen=True):
    """What a model keeps of its errors after `step` steps.

    quantiles: of the `count` errors, each divided by its unit and its spread; evenly from the least to the greatest.
    units: each output's typical error. For a series, the least that a window's typical change is taken to be.
    clues: how many the spread reads. level: the one whose coverage evaluations report.
    further: of a few targets that are no series, the intervals of all but the first. Their noise may be unlike.
    assumed: the errors were so few that the quantiles are those of Student's t, of their size.
    """

    quantiles: Annotated[tuple[float, ...], msgspec.Meta(min_length=2)]
    count: Annotated[int, msgspec.Meta(ge=2)]
    spread: Spread
    units: Annotated[tuple[_Positive, ...], msgspec.Meta(min_length=1)]
    clues: Annotated[int, msgspec.Meta(ge=0)]
    step: int
    level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.9
    further: "tuple[Intervals, ...]" = ()
    assumed: bool = False

    @classmethod
    def fit(
        cls, port: InputPort, errors: Errors, step: int, shrink: float = 1.0, events: float | None = None
    ) -> Self | None:
        """None for too few errors.

        shrink: how large the model's own are, for errors that were its members'.
        events: of series, how many independent errors they are worth. Windows overlap, and series move together.
        """
        actual, predicted, clues, weights = errors
        if 1 < actual.shape[1] <= _MOST_APART and not _is_series(port):
            columns = zip(actual.T[:, :, None], predicted.T[:, :, None], strict=True)
            first, *rest = (cls.fit(port, Errors(*own, clues, weights), step, shrink) for own in columns)
            if first is None or None in rest:
                return None
            return msgspec.structs.replace(first, further=tuple(rest))
        residuals = actual - predicted
        if (
            residuals.size < (_FEWEST_OF_SERIES if _is_series(port) else _FEWEST)
            or not np.isfinite(residuals).all()
        ):
            return None
        if _is_series(port):
            changes = clues[:, 2][clues[:, 2] > 0]
            units = np.array([np.quantile(changes, 0.01) if len(changes) else 1.0])
        else:
            units = np.where((sizes := np.abs(residuals).mean(axis=0)) > 0, sizes, 1e-30)
        unit, drivers = _drivers(port, predicted, clues, units)
        some = np.random.default_rng(0).permutation(residuals.size)[:_MOST_ERRORS]
        places = np.unravel_index(np.sort(some), residuals.shape)
        scaled = (residuals / unit)[places]
        repeats = min(max(len(scaled) / len(residuals), 1), 6) if _is_series(port) else 1
        spread, expected = Spread.fit(
            [np.broadcast_to(own, residuals.shape)[places] for own in drivers], np.abs(scaled), repeats
        )
        ratios, assumed = shrink * scaled / expected, _is_series(port) and len(scaled) < _FEWEST_UNASSUMED
        if assumed:
            quantiles = _student(shrink * scaled / np.exp(spread.base), len(residuals))
            spread = Spread(spread.base, (), (spread.base, spread.base))
        else:
            # A series' weights only put its errors on one scale, as its unit has done already.
            own = np.ones(len(scaled)) if weights is None or _is_series(port) else weights[places[0]]
            quantiles = _quantiles(ratios, own)
        if _is_series(port) and not assumed:
            quantiles = _hedged(quantiles, ratios, events or len(residuals) / math.sqrt(residuals.shape[1]))
        kept = tuple(float(f"{value:.5g}") for value in quantiles)
        return cls(kept, len(scaled), spread, tuple(units.tolist()), clues.shape[1], step, assumed=assumed)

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
        if self.assumed:
            return 0.99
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
        count = len(self.quantiles) if self.assumed else self.count
        tail = ((count + 1) * (1 - level) / 2 - 1) / (count - 1)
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
    """(rows, clues) what may tell how noisy a row is: a table's columns, or those of `_of_windows`."""
    x = feeds.get(port.name)
    if x is not None and _is_series(port):
        return _of_windows(port, x)
    if isinstance(x, np.ndarray) and not port.sequence and x.ndim == 2 and x.shape[1:] == port.shape:
        return x[:, :_MOST_COLUMNS]
    return np.zeros((len(next(iter(feeds.values()))), 0))


def past_of(port: InputPort, x: NDArray[Any]) -> Floats:
    """(rows, window) the target's own values in the windows of a series."""
    at = next(at for at, own in enumerate(port.features) if port.schema and own.name == port.schema.target)
    return np.asarray(x[:, :, at].astype(np.float64) + (port.features[at].offset or 0.0))


def _is_series(port: InputPort) -> bool:
    return bool(port.schema and port.schema.form == "series")


def _of_windows(port: InputPort, x: NDArray[Any]) -> Floats:
    """The mean, the typical change, and the noise; then for each step its season's share of noise, and what is known.

    The earliest models read only the first two.
    """
    assert port.schema and port.schema.windows
    steps, past = port.schema.windows, past_of(port, x)
    known, changes = np.isfinite(past), np.diff(past, axis=1)
    level = np.nansum(past, axis=1) / np.maximum(known.sum(axis=1), 1)
    change = np.nansum(np.abs(changes), axis=1) / np.maximum(known.sum(axis=1) - 1, 1)
    seasons = [own for own in steps.seasons if own < past.shape[1] - 2]
    seasonal = [own[:, season:] - own[:, :-season] for own in (changes, past) for season in seasons]
    noise = np.prod([_typical(own) for own in (changes, *seasonal)], axis=0) ** (1 / (1 + len(seasonal)))
    shares = np.ones((len(x), steps.horizon))
    if seasons and (whole := seasonal[-1].shape[1] // seasons[0] * seasons[0]):
        sizes = np.nansum(np.abs(seasonal[-1][:, -whole:]).reshape(len(x), -1, seasons[0]), axis=1)
        shares = (sizes / (sizes.mean(axis=1, keepdims=True) + 1e-30))[
            :, np.arange(steps.horizon) % seasons[0]
        ]
    ahead = x[:, -steps.horizon :, x.shape[2] - len(steps.ahead) :][:, :, :_MOST_KNOWN]
    return np.column_stack(
        [level, change, np.where(noise > 0, noise, change), shares, *ahead.transpose(2, 0, 1)]
    )


def _typical(changes: Floats) -> Floats:
    """(rows,) between their mean size and that of the latest. Leading zeros are from before a series began."""
    sizes = np.abs(changes)
    counted = np.logical_or.accumulate(sizes > 0, axis=1) & (sizes >= 0)
    weights = np.stack([np.ones(sizes.shape[1]), 0.5 ** (np.arange(sizes.shape[1])[::-1] / _HALF_LIFE)])
    sums, counts = (np.einsum("rt,kt->rk", own, weights) for own in (np.fmax(sizes, 0), 1.0 * counted))
    return np.asarray((sums / np.maximum(counts, 1e-30)).mean(axis=1))


def _hedged(quantiles: Floats, ratios: Floats, events: float) -> Floats:
    """A short backtest's errors lean to one side by chance, and may by chance be small."""
    even = np.quantile(np.append(ratios, -ratios), np.linspace(0, 1, len(quantiles)))
    return np.asarray((even + (quantiles - even) * events / (events + 50)) * (1 + 1 / max(events, 2)))


def _quantiles(values: Floats, weights: Floats) -> Floats:
    """Evenly by weight, from the least to the greatest."""
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    shares = np.linspace(middles[0], middles[-1], min(len(values), _MOST_KEPT))
    return np.asarray(np.interp(shares, middles, values[order]))


def _student(ratios: Floats, forecasts: int) -> Floats:
    """Quantiles of the next error, if all are normal about 0. At an angle of arctan(t / √n), t's density is cosⁿ⁻¹."""
    freedom = max(forecasts, 2)
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:-1]
    density = np.cos(angles) ** (freedom - 1)
    shares = (np.cumsum(density) - density / 2) / density.sum()
    t = np.tan(np.interp(np.arange(1, 200) / 200, shares, angles)) * math.sqrt(freedom)
    return np.asarray(t * np.sqrt(np.mean(ratios**2)))


def _drivers(
    port: InputPort, predicted: Floats, clues: NDArray[Any], units: Floats
) -> tuple[Floats, Sequence[NDArray[Any]]]:
    """The unit of each error, and what its spread may depend on. All broadcast to (rows, outputs)."""
    if not (_is_series(port) and clues.shape[1] >= 2):
        return units, [predicted / units, *clues.T[:, :, None]]
    steps, earliest = np.arange(predicted.shape[1], dtype=np.float64), clues.shape[1] == 2
    if not earliest and (clues.shape[1] - 3) % len(steps):
        raise ModelFileError(_MISFIT)
    unit = np.maximum(clues[:, 1:] if earliest else clues[:, 2:3], units[0])
    drivers = [(predicted - clues[:, :1]) / unit, steps, np.log(unit), predicted / unit]
    if earliest:
        return unit, drivers
    of_steps = clues[:, 3:].reshape(len(clues), -1, len(steps)).transpose(1, 0, 2)
    return unit * (1 + steps) ** _GROWTH, [*drivers, *of_steps]
