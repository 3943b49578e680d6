"""Solving for the statistics of a Forecast layer's linear path, before the rest of the layer is trained."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lamella.errors import SpecError
from lamella.model.blas import one_blas_thread
from lamella.model.examples import Examples
from lamella.model.spread import Floats
from lamella.model.structural import Regressors, Structure
from lamella.nn.encoding import Scaling
from lamella.nn.layers import Forecast
from lamella.nn.linear_path import BEND, DIAL, LEADS, LEAST, MOST_LEAD, MOST_LOG, OUTLIER, Shape
from lamella.nn.record import InputPort, OutputPort

Waves = NDArray[np.complex128]

_MOST_WINDOWS, _MOST_CELLS, _MOST_VALUES, _MOST_WAVES = 1000, 2_000_000, 12_000, 32
_SHARPNESS = (DIAL / math.tau) ** 2  # So that each point of the dial reaches about as far as its neighbours.
_MONTHLY = 0.4  # A step that turns the year further than this is of whole months.


class Year(NamedTuple):
    """angles: (windows,) the time of year of each last row. step: how far a row moves that on.

    back: from what the layer sees to a sine and a cosine.
    """

    angles: Floats
    step: float
    back: Scaling

    @classmethod
    def of(cls, x: Floats, back: Scaling) -> Self | None:
        """From (windows, time, 2) features. None if the rows are too close together to show the year."""
        angles = np.unwrap(np.arctan2(*np.moveaxis(back.apply(x), -1, 0)))
        step = float(np.median(angles[:, -1] - angles[:, 0])) / max(x.shape[1] - 1, 1)
        if step < 1e-3:
            return None
        return cls(angles[:, -1], math.tau / round(math.tau / step) if step > _MONTHLY else step, back)

    @property
    def waves(self) -> Floats:
        """How often each wave comes in a year."""
        return np.arange(1.0, min(_MOST_WAVES, int(math.pi / self.step + 0.1)) + 1)

    def phases(self, angles: Floats) -> Waves:
        """(angles, waves). Months differ in length, so theirs are moved to even places."""
        if self.step > _MONTHLY:
            first = np.angle(np.exp(1j * math.tau / self.step * self.angles).mean()) * self.step / math.tau
            angles = first + self.step * np.round((angles - first) / self.step)
        return np.asarray(np.exp(1j * np.outer(angles, self.waves)))

    def turns(self, shape: Shape) -> Waves:
        """(span + horizon, waves) what moves a phase from the last row to each time."""
        return np.exp(1j * self.step * np.outer(np.arange(1 - shape.span, shape.horizon + 1), self.waves))

    def dial(self) -> dict[str, Floats]:
        """The statistics whose softmax shares a time of year among the nearest points of the dial."""
        hands = _SHARPNESS * _circle(DIAL)[1].T
        return {
            "dial": np.array(self.back.scale)[:, None] * hands,
            "dial_bias": self.back.apply(np.zeros(2)) @ hands,
        }

    def on_dial(self, by_wave: Waves) -> Floats:
        """(DIAL, outputs) the values at the dial's points that come nearest to a sum of (waves, outputs)."""
        angles, places = _circle(4 * DIAL)
        shares = np.exp(_SHARPNESS * (places @ _circle(DIAL)[1].T - 1))
        shares /= shares.sum(axis=1, keepdims=True)
        return np.linalg.solve(shares.T @ shares, shares.T @ (self.phases(angles) @ by_wave).real)


class Sample(NamedTuple):
    """Windows that are spread evenly over the training data, in the scaled units that the layer sees.

    past, y: (windows, time) and (windows, horizon). known: (windows, span + horizon, regressors).
    leads: (windows, some) the other columns' latest values. series: (windows,) the number of each one's series.
    rows: about how many the series have in all. zero: what a target of 0 is scaled to.
    """

    shape: Shape
    past: Floats
    y: Floats
    known: Floats
    leads: Floats
    year: Year | None
    series: NDArray[np.intp]
    rows: int
    zero: float

    @classmethod
    def of(cls, examples: Examples, source: InputPort, port: OutputPort, layer: Forecast) -> Self:
        """For a layer that reads the `source` and answers for the `port`."""
        encoding, data = source.encoding, examples.first if examples.whole is None else examples.whole
        assert encoding and encoding.scaling and port.scaling
        scaling, places = encoding.scaling, [layer.target, *layer.year, *layer.others, *layer.ahead]
        if max(places) >= len(scaling.scale) or encoding.soft_limit is not None:
            raise SpecError(
                "A linear Forecast reads numbers that are only scaled. Preprocess with standardize."
            )
        shape = Shape(data.shape[1], layer.horizon, len(layer.ahead))
        cells = (shape.window + shape.horizon) * (data.shape[-1] + 5 * shape.known)
        count = min(len(data), _MOST_WINDOWS, _MOST_CELLS // cells + 4)
        some = data[picked := np.linspace(0, len(data) - 1, count).round().astype(int)]
        y = examples.targets[port.name][picked] if examples.whole is None else some.y
        y = port.scaling.apply(np.asarray(y, float).reshape(count, -1))

        columns = [encoding.numbers[at] for at in places] if encoding.numbers else places
        x = np.asarray(some.x).reshape(count, shape.window, -1)[:, :, columns]
        x = np.where(np.isnan(x), np.take(encoding.fills, places) if encoding.fills else 0, x)
        x, back = _of_columns(scaling, places).apply(x), _of_columns(scaling, places[1:3]).inverse()
        now, before, after = (x[:, shape.rows(by), len(places) - shape.known :] for by in (0, -1, 1))
        known = np.dstack([now, before, after, *(np.maximum(own - BEND, 0) for own in (now, -now))])
        others = x[:, :, 1 + len(layer.year) : len(places) - shape.known]
        leads = others[:, np.maximum(shape.window - 1 - np.arange(LEADS), 0)] - others.mean(
            axis=1, keepdims=True
        )
        leads = np.clip(leads, -MOST_LEAD, MOST_LEAD).reshape(count, -1)
        year = Year.of(x[:, :, 1:3], back) if layer.year else None

        series = np.unique(np.zeros(count) if some.series is None else some.series, return_inverse=True)[1]
        rows = len(data) + (int(series.max()) + 1) * (shape.window + shape.horizon - 1)
        zero = float(port.scaling.apply(np.zeros(y.shape[1]))[0])
        return cls(shape, x[:, :, 0], y, known, leads, year, series, rows, zero)

    def regressors(self, some: NDArray[np.intp]) -> Regressors:
        """The time, for a steady drift; what is known; and the year's waves, in groups that are ever finer."""
        known, count = self.known[some], self.shape.known
        values = [np.broadcast_to(np.arange(known.shape[1])[:, None], (*known.shape[:2], 1)), known]
        groups = [0, *(1 + np.add.outer(np.array([0, 1, 1, 2, 2]) * count, np.arange(count)).ravel())]
        priors = [0.01, *np.repeat([1, 0.1, 0.3], count)]  # An effect at once, a step away, and a bend.
        if year := self.year:
            values.append((year.phases(year.angles[some])[:, None] * year.turns(self.shape)).view(float))
            octaves = np.log2(year.waves).astype(int)
            groups += [*(len(priors) + octaves.repeat(2))]
            priors += [*(0.25 ** np.unique(octaves))]
        return Regressors(np.dstack(values), np.array(groups), np.array(priors))


@one_blas_thread()
def linear_statistics(layer: Forecast, sample: Sample, mean: bool) -> dict[str, Floats]:
    """By their names within the layer. `mean`: the forecast is to be a mean, and not a median."""
    span = sample.shape.span
    values = np.hstack([sample.past[:, -span:], sample.y])
    amounts = values - sample.zero
    size = np.abs(amounts[:, :span]).mean(axis=1, keepdims=True) + LEAST
    # One effect serves all series, so it is a share of each one's size. One that is all zeros teaches nothing.
    several, typical = bool(sample.series.any()), np.abs(amounts).mean(axis=1, keepdims=True) + LEAST
    unit = np.maximum(size, 0.2 * typical) if several else np.ones_like(size)
    structure = _structure(values / unit, sample, layer)
    found, forecast, _ = _path("plain", structure, values / unit, sample, mean)
    forecast *= unit
    numbers = {"zero": sample.zero, "by_size": float(several), "fixed_size": float(not several)}
    # Logarithms need amounts. Those that hardly vary would gain nothing, and lose digits.
    if amounts.min() > -1e-6 * (1 + abs(sample.zero)) and amounts.std() > 0.01 * amounts.mean():
        shift = 0.3 if np.mean(amounts < 0.01 * size) > 0.005 else 0.02
        logs = np.log(np.maximum(amounts / np.maximum(size, 0.2 * typical), 0) + shift)
        own, logged, _ = _path("log", _structure(logs, sample, layer), logs, sample, mean)
        if mean:  # Duan's smearing: the mean of the logarithms is too low for that of the amounts.
            lift = np.log(np.exp(np.minimum(logs[:, span:] - logged, 3)).mean(axis=0))
            logged += lift
            own["log.drift"][: len(lift)] += lift
        restored = (np.exp(np.minimum(logged, MOST_LOG)) - shift) * size + sample.zero
        share = _share(forecast - sample.y, restored - sample.y, sample.series, 2 if mean else 1)
        found, numbers = found | own, numbers | {"shift": shift, "log_share": share}
        forecast += share * (restored - forecast)

    own, quick, surprises = _path("quick", structure.quickened(layer.seasons), values / unit, sample, mean)
    noise = np.sqrt(np.abs(surprises * unit)).mean(axis=1) ** 2 + LEAST
    apart = np.abs(forecast - quick * unit).mean(axis=1) / noise
    margin = 1 + 2 * math.sqrt(
        layer.horizon / len(apart)
    )  # A short series has shown little of what is usual.
    found, numbers = found | own, numbers | {"alert": 1 / max(margin * float(np.quantile(apart, 0.99)), 1)}
    if layer.others:
        found["leads"] = _leads(sample.leads, (sample.y - forecast) / unit, len(forecast) / sample.rows)
        forecast += sample.leads @ found["leads"] * unit

    errors = np.abs(forecast - sample.y)
    spreads = np.abs(sample.past - sample.past.mean(axis=1, keepdims=True)).mean(axis=1, keepdims=True)
    reach = (errors / (spreads + 0.1 * errors.mean(axis=1, keepdims=True) + LEAST)).mean(axis=0)
    found["reach"] = np.maximum(reach, 1e-3)[:, None]
    return (
        found
        | {name: np.array([own]) for name, own in numbers.items()}
        | (sample.year.dial() if sample.year else {})
    )


def _structure(values: Floats, sample: Sample, layer: Forecast) -> Structure:
    """Of (windows, span + horizon) values. It needs each row only about twice."""
    count, length = values.shape
    wanted = min(max(min(2 * sample.rows, _MOST_VALUES) / length, 4), count)
    some = np.linspace(count - 1, 0, math.ceil(wanted)).round().astype(int)
    weight = min(sample.rows / (len(some) * length), 1)
    return Structure.fit(values[some], sample.regressors(some), layer.seasons, weight)


def _path(
    name: str, structure: Structure, values: Floats, sample: Sample, mean: bool
) -> tuple[dict[str, Floats], Floats, Floats]:
    """The statistics of one path, and its forecasts and surprises for these values."""
    shape, length = sample.shape, values.shape[1]
    drift, of_known, of_year = np.split(structure.effects, [1, 1 + sample.known.shape[2]])
    forward, surprises, units = structure.weights(shape.span)
    lags = np.hstack([forward, surprises[:, -shape.checked :]])

    def net(effects: NDArray[Any]) -> Any:
        """What (some, span + horizon) effects add: those of the steps, less what the lags carry forward."""
        return (
            np.pad(effects[:, shape.span :], [(0, 0), (0, shape.checked)]) - effects[:, : shape.span] @ lags
        )

    found = {"lags": lags, "drift": net(drift * np.arange(length)[None])[0]}
    answers = values[:, : shape.span] @ lags + found["drift"] + net(sample.known @ of_known)
    if of_known.size:
        found["known"] = of_known[:, None]
    if year := sample.year:
        by_wave = net((year.turns(shape) * of_year.view(complex).conj()).T)
        answers += (year.phases(year.angles) @ by_wave).real
        found["year"] = year.on_dial(by_wave)
    forecast, off = np.hsplit(answers, [shape.horizon])
    if not mean:  # Outliers are a part of a mean.
        found["outliers"] = (units[:, None] * forward)[-shape.checked :]
        found["outliers"][-1] /= 2  # An odd last value is as likely to be a new level.
        limit = OUTLIER * np.abs(off).mean(axis=1, keepdims=True)
        forecast = forecast - (off - np.clip(off, -limit, limit)) @ found["outliers"]
    return {f"{name}.{key}": own for key, own in found.items()}, forecast, off


def _leads(x: Floats, errors: Floats, density: float) -> Floats:
    """(inputs, horizon) a regression of the errors, kept for each step as far as it explains more than chance would.

    density: the share of all windows that these are. Errors of far steps overlap, unless the windows are far apart.
    """
    limit = 5 * np.abs(errors).mean(axis=0)
    errors = np.clip(errors, -limit, limit)
    inverse = np.linalg.inv(x.T @ x + (0.02 * len(x) + 1) * np.eye(x.shape[1]))
    weights = inverse @ (x.T @ errors)
    rest = np.mean((errors - x @ weights) ** 2, axis=0)
    overlap = 1 + density * np.arange(errors.shape[1])
    chance = (2 * np.trace(inverse @ x.T @ x) + 4) * overlap * rest / len(x)
    return np.asarray(weights * np.maximum(1 - chance / (np.mean((x @ weights) ** 2, axis=0) + LEAST**2), 0))


def _share(first: Floats, second: Floats, series: NDArray[np.intp], power: int) -> float:
    """How much to take of the second of two forecasts: the mean of all shares, by how likely their errors make them."""
    shares, sizes = np.linspace(0, 1, 11), (np.abs(first) + np.abs(second)).mean(axis=1)
    scales = (np.bincount(series, sizes) / np.bincount(series) + LEAST)[series, None]
    mixed = (np.abs(first + share * (second - first)) / scales for share in shares)
    losses = np.array([np.mean(own**power) ** (1 / power) for own in mixed]) + LEAST
    likely = (losses.min() / losses) ** (8 * len(first) / math.sqrt(first.shape[1]))
    return float(np.average(shares, weights=likely))


def _of_columns(scaling: Scaling, places: list[int]) -> Scaling:
    return Scaling.of(*(np.array(own)[places] for own in (scaling.shift, scaling.scale, scaling.offset)))


def _circle(count: int) -> tuple[Floats, Floats]:
    """Evenly spread angles, and their (count, 2) sines and cosines."""
    angles = np.arange(count) * math.tau / count
    return angles, np.column_stack([np.sin(angles), np.cos(angles)])
