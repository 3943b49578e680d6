"""The default forecaster, and the backtest that completes its training. docs/forecasting.md gives the reasons."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from lamella.data.dataset import Dataset, changed
from lamella.data.dates import DAY
from lamella.data.encoders.steps import Windows
from lamella.data.seasons import calendar_seasons
from lamella.defaults.profile import Profile
from lamella.engines import EngineChoice
from lamella.errors import DataError
from lamella.fitting.plan import Plan
from lamella.model.answers import compared
from lamella.model.forecasts import naive_of
from lamella.model.intervals import Errors, Intervals
from lamella.model.spread import Floats
from lamella.network import Network
from lamella.nn.layers import Forecast, Head, Loss
from lamella.nn.preprocessing import Standardize
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam, ClipNorm

_BACKTESTED, _FEWEST_ERRORS, _MOST_JUDGED = 0.4, 6, 4000
_DAYS_FOR_A_YEAR, _MOST_OTHERS = 450, 30


def forecaster(data: Dataset, profile: Profile) -> Plan:
    """The default plan for the windows of `read_series`. It takes none of its settings from the other recipes."""
    schema = data.schema
    assert schema and schema.windows
    steps, numbers = schema.windows, [feature for feature in schema.features if feature.categories is None]
    cycles = [
        at for at, own in enumerate(numbers) if own.name != own.column and own.name.endswith(("sin)", "cos)"))
    ]
    # A time of year that has come only once says when a row was, and nothing of the next.
    yearly = [at for at, own in enumerate(numbers) if own.name.startswith(f"{own.column} (year ")]
    row = _days_in_a_row(steps)
    ignored = yearly if _days_spanned(data) + steps.window * row < _DAYS_FOR_A_YEAR else []
    # The linear path finds out how strong a season is, so it is offered the calendar's too.
    seasons = {*steps.seasons, *(own for own in calendar_seasons(steps.pace) if own <= steps.window)}
    target, ahead = profile.past_target or 0, range(len(numbers) - len(steps.ahead), len(numbers))
    known = {own.column for own in steps.ahead}
    others = [
        at for at in range(ahead.start) if at not in (target, *cycles) and numbers[at].column not in known
    ]
    layer = Forecast(
        profile.horizon,
        target,
        tuple(sorted(seasons)),
        calendar=tuple(at for at in cycles if at not in ignored),
        ignored=tuple(ignored),
        ahead=tuple(ahead),
        units=32,
        linear=True,
        year=tuple(yearly) if row >= 1 and len(yearly) == 2 and not ignored else (),
        others=tuple(others[:_MOST_OTHERS]),
    )
    loss = Loss("mse" if _is_intermittent(data) else "mae", scale_target=True, keep_sign=True)
    size = 32 if len(data) < 2000 else 64 if len(data) < 200_000 else 256
    fit = Fit(math.ceil(min(1.5 * len(data) ** 0.72, 6000) / math.ceil(len(data) / size)), size)
    updater = Adam(OneCycle(0.015), beta2=0.99)
    return Plan(
        NetworkSpec([layer, loss], updater=updater, fit=fit, preprocess=Standardize(), clip=ClipNorm(1))
    )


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
    """Train a twin without the latest windows. Its errors say how far to trust the network, and give intervals."""
    port, later = network.blueprint.inputs[0], None
    with contextlib.suppress(DataError):
        earlier, later = data.split(_BACKTESTED)
    if later is None or math.prod(later.held["y"].shape) < _FEWEST_ERRORS:
        # The series is too short. The naive forecasts have learned from no row, and are seldom better.
        found = _answers(network, data)
        naive = min(naive_of(found).values(), key=lambda own: np.abs(own - found["actual"]).sum())
        return Intervals.fit(port, Errors(found["actual"], naive, found["clues"]), network.step)

    twin = Network.from_spec(replace(plan, members=-(-plan.members // 2)), engine=engine, threads=threads)
    twin.fit(with_equal_series(plan, earlier))
    count, scale = 1 if later.series is None else len(np.unique(later.series)), _scales(later)[:, None]
    events = len(later) / math.sqrt(count * math.prod(later.held["y"].shape[1:]))
    if len(later) > _MOST_JUDGED:
        some = np.sort(np.random.default_rng(0).choice(len(later), _MOST_JUDGED, replace=False))
        later, scale = later[some], scale[some]
    found, head = _answers(twin, later), plan.network.layers[-1]
    actual, predicted = found["actual"], found["predicted"]
    # For another loss, such as a quantile's, the correction is what moves the forecast to its place.
    if isinstance(head, Head) and head.loss in ("mae", "mse") and _set_trust(twin, 0):
        base = np.reshape(twin.predict(changed(later, vetted=True)), actual.shape)
        power = 2 if head.loss == "mse" else 1
        trust = _trust((actual - base) / scale, (predicted - base) / scale, power, events)
        _set_trust(network, trust)
        predicted = base + trust * (predicted - base)
    return Intervals.fit(port, Errors(actual, predicted, found["clues"]), network.step, events=events)


def _answers(network: Network, data: Dataset) -> dict[str, Floats]:
    model, examples, feeds = network._prepare(changed(data, vetted=True), targets=True)
    return {part: x for (_, part), x in compared(model, model.blueprint.outputs, examples, feeds).items()}


def _set_trust(network: Network, share: float) -> bool:
    """In every member. False if there is no linear path."""
    params = {name: [share] for name in network.params if name.endswith(".trust")}
    network.set_params(params)
    return bool(params)


def _trust(errors: Floats, corrections: Floats, power: int, events: float) -> float:
    """How much of the corrections to take: about half, unless many errors say otherwise."""
    shares = np.linspace(0, 1, 11)
    losses = np.array([np.mean(np.abs(errors - share * corrections) ** power) for share in shares]) + 1e-30
    logs = -0.5 * events / power * np.log(losses) - 8 * (shares - 0.5) ** 2
    return float(np.average(shares, weights=np.exp(logs - logs.max())))


def _is_intermittent(data: Dataset) -> bool:
    """Whether the median would mostly be 0. Zeros that come back each season, as at night, do not count."""
    assert data.schema and data.schema.windows
    steps, names = data.schema.windows, [feature.name for feature in data.schema.features]
    some = np.asarray(data[:: len(data) // 300 + 1].x)[:, :, names.index(str(data.schema.target))] != 0
    season = max((own for own in steps.seasons if own < steps.window), default=1)
    before, again = some[:, :-season].sum(axis=1), (some[:, :-season] & some[:, season:]).sum(axis=1)
    return bool(before.any() and np.mean(again[before > 0] / before[before > 0]) < 0.5)


def _days_in_a_row(steps: Windows) -> float:
    if steps.pace is None:
        return 0
    return 30.4 * steps.pace.months or steps.pace.seconds / DAY


def _days_spanned(data: Dataset) -> float:
    if data.times is None or data.times.dtype.kind != "M":
        return math.inf
    return float((data.times.max() - data.times.min()) / np.timedelta64(1, "D"))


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
