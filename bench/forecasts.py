"""The default forecaster's scaled error (MASE), against ridge and LightGBM on lags, AutoETS and last season's value.

Usage: python -m bench.forecasts FOLDER [PEERS.json], with series/ and tables/bike-hour.csv in the folder.
The peers' scores are kept in the JSON file, and measured only if they are not there.

All learn from the first four fifths of the time, and forecast from up to 40 evenly spread times in the last fifth.
The peers are told the season, and Lamella only the horizon and what is known ahead.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import lamella as lm


class Case:
    """`y` is (series, times), and each of `known` (times,)."""

    def __init__(
        self, name: str, dates: object, y: object, season: int, horizon: int, **known: object
    ) -> None:
        self.name, self.dates, self.y = name, pd.DatetimeIndex(dates), np.atleast_2d(np.asarray(y, float))
        self.season, self.horizon = season, horizon
        self.known = {name: np.asarray(values, float) for name, values in known.items()}
        self.cut = round(0.8 * len(self.dates))
        most = 40 if len(self.y) == 1 else 6
        self.origins = np.unique(np.linspace(self.cut, len(self.dates) - horizon, most).astype(int))
        self.lags = min(max(2 * season, 2 * horizon, 28), self.cut // 3)

    def frame(self, stop: int | None = None) -> pd.DataFrame:
        """A row for each series and date."""
        columns = {"date": self.dates} | self.known
        parts = (pd.DataFrame(columns | {"series": f"s{at}", "y": y})[:stop] for at, y in enumerate(self.y))
        return pd.concat(parts, ignore_index=True)

    def mase(self, forecasts: np.ndarray) -> float:
        """Of (series, origins, horizon) forecasts."""
        past, actual = self.y[:, : self.cut], self.y[:, self.origins[:, None] + np.arange(self.horizon)]
        scale = np.abs(past[:, self.season :] - past[:, : -self.season]).mean(axis=1)
        return float((np.abs(forecasts - actual).mean(axis=(1, 2)) / scale).mean())

    @cached_property
    def standardised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`y` with each series scaled by its training part, and the means and deviations."""
        mean, deviation = (f(self.y[:, : self.cut], axis=1, keepdims=True) for f in (np.mean, np.std))
        return (self.y - mean) / deviation, mean[:, :, None], deviation[:, :, None]

    def lagged(self, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each series and origin: the lags, the times that follow, and their values."""
        z, ahead = self.standardised[0], origins[:, None] + np.arange(self.horizon)
        lags = z[:, origins[:, None] + np.arange(-self.lags, 0)].reshape(-1, self.lags)
        return lags, np.tile(ahead, (len(z), 1)), z[:, ahead].reshape(-1, self.horizon)

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        """As (series, origins, horizon) forecasts."""
        _, mean, deviation = self.standardised
        return values.reshape(len(self.y), -1, self.horizon) * deviation + mean


def cases(folder: Path) -> Iterator[Case]:
    """Public series, then generated ones with holidays."""
    days = pd.read_csv(folder / "series/bike-day.csv")
    yield Case("Bikes by day", days.dteday, days.cnt, 7, 7)
    weather = {name: days[name] for name in ("workingday", "weathersit", "temp")}
    yield Case("Bikes by day, weather known", days.dteday, days.cnt, 7, 7, **weather)
    hours = pd.read_csv(folder / "tables/bike-hour.csv")
    hours.index = pd.to_datetime(hours.dteday) + pd.to_timedelta(hours.hr, "h")
    hours = hours.cnt.asfreq("h").fillna(0)
    yield Case("Bikes by hour", hours.index, hours, 168, 24)
    lows = pd.read_csv(folder / "series/daily-min-temperatures.csv", index_col=0, parse_dates=True).Temp
    lows = lows.asfreq("D").ffill()
    yield Case("Temperatures", lows.index, lows, 1, 7)
    cars = pd.read_csv(folder / "series/monthly-car-sales.csv")
    yield Case("Car sales", cars.Month, cars.Sales, 12, 6)
    trips = pd.read_csv(folder / "series/tourism.csv").pivot(
        index="Quarter", columns=["Region", "Purpose"], values="Trips"
    )
    yield Case("Tourism, 76 series", trips.index, trips.to_numpy().T[::4], 4, 4)
    yield generated("Riders, holidays known", 1, 1500, 14)
    yield generated("20 shops, holidays known", 20, 730, 14)


def generated(name: str, count: int, length: int, horizon: int) -> Case:
    """Series of very different sizes, with a wandering level, a week, a year and holidays that halve them."""
    generator, day = np.random.default_rng(count), np.arange(length)
    holiday = generator.random(length) < 0.04
    week = generator.normal(0, 0.1, (count, 7)) + np.array([0, 0, 0, 0, 0.1, -0.3, -0.5])
    logs = generator.uniform(3, 10, (count, 1)) + generator.normal(0, 0.01, (count, length)).cumsum(axis=1)
    logs += week[:, day % 7] + 0.15 * np.sin(2 * np.pi * day / 365.25) - 0.7 * holiday
    y = generator.poisson(np.exp(logs + generator.normal(0, 0.05, logs.shape)))
    return Case(name, pd.date_range("2018-01-01", periods=length), y, 7, horizon, holiday=holiday)


def last_season(case: Case) -> np.ndarray:
    """The value one season before."""
    return case.y[:, case.origins[:, None] - case.season + np.arange(case.horizon) % case.season]


def ridge(case: Case) -> np.ndarray:
    """One regression for each step, on the lags and all that is known ahead."""
    from sklearn.linear_model import RidgeCV

    def examples(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lags, times, y = case.lagged(origins)
        return np.hstack([lags, *(x[times] / x.std() for x in case.known.values())]), y

    model = RidgeCV(np.logspace(-2, 3, 6)).fit(*examples(np.arange(case.lags, case.cut - case.horizon + 1)))
    return case.unscaled(model.predict(examples(case.origins)[0]))


def lightgbm(case: Case) -> np.ndarray:
    """One model, on the latest lags, the step's own a season and two before, the calendar and what is known."""
    from lightgbm import LGBMRegressor

    def examples(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lags, times, y = case.lagged(origins)
        steps, dates = np.arange(case.horizon), case.dates
        calendar = [np.asarray(own) for own in (dates.hour, dates.dayofweek, dates.month)]
        each = [x[times] for x in (*calendar, *case.known.values())] + [np.broadcast_to(steps, y.shape)]
        each += [lags[:, steps % case.season - back * case.season] for back in (1, 2)]
        return np.column_stack([lags[:, -28:].repeat(case.horizon, 0), *map(np.ravel, each)]), y.ravel()

    x, y = examples(np.arange(case.lags, case.cut - case.horizon + 1))
    some = np.random.default_rng(0).permutation(len(y))[:100_000]
    model = LGBMRegressor(verbose=-1, n_jobs=1).fit(x[some], y[some])
    return case.unscaled(model.predict(examples(case.origins)[0]))


def auto_ets(case: Case) -> np.ndarray:
    """Fitted to the last 1,000 training values, and run on from there. Of hours, its season is the day."""
    from statsforecast.models import AutoETS

    start, forecasts = max(case.cut - 1000, 0), []
    for y in case.y:
        model = AutoETS(season_length=min(case.season, 24)).fit(y[start : case.cut])
        forecasts.append([model.forward(y[start:origin], case.horizon)["mean"] for origin in case.origins])
    return np.array(forecasts)


def lamella(case: Case) -> tuple[float, float]:
    """The MASE, and the coverage of 90% intervals."""
    settings = {
        "id": "series",
        "horizon": case.horizon,
        "known": list(case.known),
        "holdout": 0,
        "threads": 1,
    }
    network = lm.workflows.train(case.frame(case.cut), target="y", **settings).network
    windows = lm.workflows.open_for(network, case.frame(), targets=True)
    chosen = windows[np.isin(windows.times[:, 0], case.dates[case.origins].to_numpy())]
    forecasts = network.predict(chosen).reshape(len(case.y), -1, case.horizon)
    return case.mase(forecasts), network.evaluate(chosen).metrics["coverage"]


PEERS: dict[str, Callable[[Case], np.ndarray]] = {
    "Ridge": ridge,
    "LightGBM": lightgbm,
    "AutoETS": auto_ets,
    "Last season": last_season,
}


def peers_of(case: Case, record: Path | None) -> dict[str, float]:
    """Each peer's MASE."""
    kept = json.loads(record.read_text()) if record and record.exists() else {}
    if case.name not in kept:
        kept[case.name] = {name: case.mase(forecast(case)) for name, forecast in PEERS.items()}
        if record:
            record.write_text(json.dumps(kept, indent=1))
    return kept[case.name]


def main() -> None:
    """Print a table in Markdown."""
    record, rows = Path(sys.argv[2]) if sys.argv[2:] else None, []
    print(f"| Series | Horizon | Lamella | {' | '.join(PEERS)} | Coverage | Seconds |\n|" + " --- |" * 9)
    for case in cases(Path(sys.argv[1])):
        peers, began = peers_of(case, record), time.process_time()
        own, coverage = lamella(case)
        rows.append([own, *peers.values()])
        scores = " | ".join(f"{score:.3f}" for score in rows[-1])
        seconds = time.process_time() - began
        print(f"| {case.name} | {case.horizon} | {scores} | {coverage:.0%} | {seconds:.1f} |", flush=True)
    means = np.exp(np.log(rows).mean(axis=0))
    print(f"| Geometric mean | | {' | '.join(f'{mean:.3f}' for mean in means)} | | |")


if __name__ == "__main__":
    main()
