"""The methods that the default forecaster is measured against. They are told the season."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.series import Case

LEVEL = 0.9


def last_season(case: Case) -> np.ndarray:
    """The value one season before."""
    return case.y[:, case.origins[:, None] - case.season + np.arange(case.horizon) % case.season]


def ridge(case: Case) -> np.ndarray:
    """One regression for each step, on the lags and all that is known ahead."""
    from sklearn.linear_model import RidgeCV

    def examples(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lags, times, y = case.lagged(origins)
        return np.hstack([lags, *(x[times] / x.std() for x in case.known.values())]), y

    model = RidgeCV(np.logspace(-2, 3, 6)).fit(*examples(_training_origins(case)))
    return case.unscaled(model.predict(examples(case.origins)[0]))


def lightgbm(case: Case) -> np.ndarray:
    """One model for all steps."""
    return _boosted(case, _training_origins(case))(case.origins)


def conformalised_quantiles(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Romano, Patterson and Candès's method on LightGBM, calibrated on the latest quarter of the training times."""
    origins = _training_origins(case)
    aside = origins[-(len(origins) // 4) :]
    fitted = origins[origins <= aside[0] - case.horizon]
    low, high = (_boosted(case, fitted, objective="quantile", alpha=(1 + x) / 2) for x in (-LEVEL, LEVEL))
    actual, unit = case.actual(aside), case.standardised[2]
    misses = np.maximum(low(aside) - actual, actual - high(aside)) / unit
    margin = unit * np.quantile(misses, min(LEVEL * (1 + 1 / misses.size), 1), method="higher")
    return low(case.every_origin) - margin, high(case.every_origin) + margin


def auto_ets(case: Case) -> np.ndarray:
    """Fitted to the last 1,000 training values, and run on from there. Of hours, its season is the day."""
    from statsforecast.models import AutoETS

    start, forecasts = max(case.cut - 1000, 0), []
    for y in case.y:
        model = AutoETS(season_length=24 if case.season == 168 else case.season).fit(y[start : case.cut])
        forecasts.append([model.forward(y[start:origin], case.horizon)["mean"] for origin in case.origins])
    return np.array(forecasts)


def _training_origins(case: Case) -> np.ndarray:
    return np.arange(case.lags, case.cut - case.horizon + 1)


def _boosted(case: Case, origins: np.ndarray, **settings: object) -> Callable[[np.ndarray], np.ndarray]:
    """LightGBM on the latest lags, the step's own a season and two before, the calendar and what is known."""
    from lightgbm import LGBMRegressor

    def examples(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lags, times, y = case.lagged(origins)
        steps, dates = np.arange(case.horizon), case.dates
        calendar = [np.asarray(own) for own in (dates.hour, dates.dayofweek, dates.month)]
        each = [x[times] for x in (*calendar, *case.known.values())] + [np.broadcast_to(steps, y.shape)]
        each += [lags[:, steps % case.season - back * case.season] for back in (1, 2)]
        return np.column_stack([lags[:, -28:].repeat(case.horizon, 0), *map(np.ravel, each)]), y.ravel()

    x, y = examples(origins)
    some = np.random.default_rng(0).permutation(len(y))[:100_000]
    model = LGBMRegressor(verbose=-1, n_jobs=1, **settings).fit(x[some], y[some])
    return lambda origins: case.unscaled(model.predict(examples(origins)[0]))


PEERS: dict[str, Callable[[Case], np.ndarray]] = {
    "Ridge": ridge,
    "LightGBM": lightgbm,
    "AutoETS": auto_ets,
    "Last season": last_season,
}


def peers_of(case: Case, record: Path | None) -> dict[str, float]:
    """Each peer's MASE, and then the coverage and width of LightGBM's intervals."""
    kept = json.loads(record.read_text()) if record and record.exists() else {}
    if case.name not in kept:
        coverage, width = case.covered(*conformalised_quantiles(case))
        kept[case.name] = {name: case.mase(forecast(case)) for name, forecast in PEERS.items()}
        kept[case.name] |= {"coverage": coverage, "width": width}
        if record:
            record.write_text(json.dumps(kept, indent=1))
    return kept[case.name]
