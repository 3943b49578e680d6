"""The default forecaster, and the backtest that completes its training. docs/forecasting.md gives the reasons."""

import itertools
import math
from dataclasses import replace

import numpy as np

from lamella.data.dataset import Dataset, changed
from lamella.defaults.profile import Profile
from lamella.engines import EngineChoice
from lamella.errors import DataError
from lamella.fitting.plan import Plan
from lamella.model.answers import compared
from lamella.model.forecasts import naive_pair
from lamella.model.intervals import Errors, Intervals
from lamella.model.spread import Floats
from lamella.network import Network
from lamella.nn.layers import Forecast, Head, Loss
from lamella.nn.preprocessing import Standardize
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam, ClipNorm

_BACKTESTED = 0.25
_DAYS_FOR_A_YEAR = 450
_MIXTURES = [(1 - (a + b) / 4, a / 4, b / 4) for a, b in itertools.product(range(5), repeat=2) if a + b <= 4]


def forecaster(data: Dataset, profile: Profile) -> Plan:
    """For the windows of `read_series`."""
    schema = data.schema
    assert schema and schema.windows
    numbers = [feature for feature in schema.features if feature.categories is None]
    cycles = [
        at for at, own in enumerate(numbers) if own.name != own.column and own.name.endswith(("sin)", "cos)"))
    ]
    # A time of year that has come only once says when a row was, and nothing of the next.
    yearly = [at for at, own in enumerate(numbers) if own.name.startswith(f"{own.column} (year ")]
    ignored = yearly if _days_spanned(data) < _DAYS_FOR_A_YEAR else []
    layer = Forecast(
        profile.horizon,
        profile.past_target or 0,
        schema.windows.seasons,
        calendar=tuple(at for at in cycles if at not in ignored),
        ignored=tuple(ignored),
        ahead=tuple(range(len(numbers) - len(schema.windows.ahead), len(numbers))),
    )
    # The least absolute error lies at the median, which is always 0 for what seldom sells.
    seldom = np.mean(np.asarray(data[:: len(data) // 10_000 + 1].y) == 0) > 1 / 3
    loss = Loss("mse" if seldom else "mae", scale_target=True, keep_sign=True)
    steps = min(3 * len(data) ** 0.72, 6000)
    size = 32 if len(data) < 2000 else 64 if len(data) < 200_000 else 256
    fit = Fit(math.ceil(steps / math.ceil(len(data) / size)), size)
    updater = Adam(OneCycle(0.004), beta2=0.99)
    network = NetworkSpec([layer, loss], updater=updater, fit=fit, preprocess=Standardize(), clip=ClipNorm(1))
    return Plan(network, members=4 if len(data) < 5000 else 2)


def forecasts(plan: Plan, data: Dataset) -> bool:
    """Whether the plan is for a Forecast layer on the windows of series."""
    of_series = isinstance(data, Dataset) and data.schema is not None and data.schema.form == "series"
    return of_series and any(isinstance(layer, Forecast) for layer in plan.network.layers)


def with_equal_series(plan: Plan, data: Dataset) -> Dataset:
    """With weights by which a small series counts as much as a large one."""
    if data.series is None or "y" not in data.held:
        return data
    head = plan.network.layers[-1]
    weights = _scales(data) ** (-2 if isinstance(head, Head) and head.loss == "mse" else -1)
    return changed(data, weights=weights if data.weights is None else weights * data.weights)


def backtest(
    network: Network, plan: Plan, data: Dataset, engine: EngineChoice, threads: int | None
) -> Intervals | None:
    """Train a second network without the latest windows. Its errors there set the first's blend, and give intervals."""
    try:
        earlier, later = data.split(_BACKTESTED)
    except DataError:  # The series is too short.
        return None
    twin = Network.from_spec(replace(plan, members=-(-plan.members // 2)), engine=engine, threads=threads)
    twin.fit(with_equal_series(plan, earlier))
    model, examples, feeds = twin._prepare(changed(later, vetted=True), targets=True)
    (port,) = model.blueprint.outputs
    found = {part: x for (_, part), x in compared(model, (port,), examples, feeds).items()}
    choices = np.stack([found["predicted"], *naive_pair(model, found)], axis=-1)
    scale = _scales(later)[:, None]
    power = 2 if model.blueprint.wiring.heads[port.name].loss == "mse" else 1
    if model.blueprint.wiring.heads[port.name].loss in ("mae", "mse"):
        shares = _best_mixture(choices / scale[..., None], found["actual"] / scale, power)
        network.set_params({name: shares for name in network.params if name.endswith(".blend")})
        found["predicted"] = choices @ shares
    errors = Errors(found["actual"], found["predicted"], found["clues"])
    return Intervals.fit(model.blueprint.inputs[0], errors, network.step)


def _days_spanned(data: Dataset) -> float:
    if data.times is None or data.times.dtype.kind != "M":
        return math.inf
    return float((data.times.max() - data.times.min()) / np.timedelta64(1, "D"))


def _best_mixture(choices: Floats, actual: Floats, power: int) -> Floats:
    """The network has since learned from more, so it gives way only to a mixture that is clearly better."""
    mixtures = np.array(_MIXTURES)
    errors = np.array([np.mean(np.abs(choices @ own - actual) ** power) ** (1 / power) for own in mixtures])
    doubt = 0.02 + 0.5 / math.sqrt(len(actual) / actual.shape[1])  # Windows that overlap say the same.
    return np.asarray(mixtures[np.argmin(errors * (1 + doubt * (1 - mixtures[:, 0])))])


def _scales(data: Dataset) -> Floats:
    """(windows,) the typical change of each one's series from a window to the next, as a share of y's spread."""
    if data.series is None:
        return np.ones(len(data))
    y, codes = (
        np.asarray(data.y, float).reshape(len(data), -1)[:, 0],
        np.unique(data.series, return_inverse=True)[1],
    )
    order = np.argsort(codes, kind="stable")
    changes = np.abs(np.diff(y[order], prepend=0)) * (np.diff(codes[order], prepend=-1) == 0)
    scales = np.bincount(codes[order], changes) / np.maximum(np.bincount(codes) - 1, 1)
    if not scales.any():
        return np.ones(len(data))
    return np.asarray(np.where(scales > 0, scales, np.median(scales[scales > 0]))[codes] / y.std())
