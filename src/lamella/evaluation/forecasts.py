"""The evaluation of forecasts: against the best naive one, for each series and each step ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamella.evaluation.curves import Floats
from lamella.evaluation.regression import RegressionEvaluation
from lamella.evaluation.summary import SHOWN_ROWS, Table, figure, finite
from lamella.evaluation.weights import Weights

LAST_VALUE = "repeating the last value"


def seasonal(season: int) -> str:
    """What the seasonal naive forecast is called."""
    return f"repeating the value of {season} steps before"


def naive_forecasts(past: Floats, horizon: int, seasons: Sequence[int]) -> dict[str, Floats]:
    """(rows, horizon) for (rows, window) values, by their descriptions. A gap gives way to the last value."""
    known = np.isfinite(past)
    last = past[np.arange(len(past)), -1 - known[:, ::-1].argmax(axis=1)][:, None]
    found = {LAST_VALUE: last.repeat(horizon, axis=1)}
    for season in (season for season in seasons if season <= past.shape[1]):
        before = past[:, np.arange(horizon) % season - season]
        found[seasonal(season)] = np.where(np.isnan(before), last, before)
    mean = np.nansum(past, axis=1) / np.where(known.any(axis=1), known.sum(axis=1), np.nan)
    return found | {"repeating the window's mean": mean[:, None].repeat(horizon, axis=1)}


def naive_errors(past: Floats, seasons: Sequence[int]) -> Floats:
    """(rows,) the mean size of the changes within each window, over the longest season that it holds, or one step."""
    season = max((season for season in seasons if season < past.shape[1]), default=1)
    changes = np.abs(past[:, season:] - past[:, :-season])
    return np.asarray(np.nansum(changes, axis=1) / np.maximum(np.isfinite(changes).sum(axis=1), 1))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForecastEvaluation(RegressionEvaluation):
    """A RegressionEvaluation whose columns are the steps ahead, and whose baseline is the best naive forecast.

    series: their names, or one empty name. series_windows: (series,) how many forecasts each has.
    series_mae: (series, steps) the mean absolute errors. naive_mae: the same for the baseline.
    scales: (series,) what MASE divides those by. A series that never changes has NaN, and no part in the means.
    """

    series: tuple[str, ...]
    series_windows: NDArray[np.intp]
    series_mae: Floats
    naive_mae: Floats
    scales: Floats

    @classmethod
    def from_forecasts(
        cls,
        actual: Floats,
        predicted: Floats,
        naive: Mapping[str, Floats],
        scales: Floats,
        series: NDArray[Any] | None = None,
        target: str = "",
        weights: Weights = None,
    ) -> Self:
        """Compare (rows, steps) arrays. `naive` and `scales` are from `naive_forecasts` and `naive_errors`."""
        names, codes = np.unique(np.full(len(actual), "") if series is None else series, return_inverse=True)
        each = np.ones(len(actual)) if weights is None else weights
        totals = np.bincount(codes, each)

        def by_series(values: Floats) -> Floats:
            sums = np.column_stack([np.bincount(codes, column * each) for column in values.T])
            return np.asarray(sums / np.where(totals > 0, totals, np.nan)[:, None])

        scales = by_series(scales[:, None])[:, 0]
        scales[scales == 0] = np.nan
        naive = {name: np.where(np.isnan(own), actual.mean(), own) for name, own in naive.items()}
        errors = {name: by_series(np.abs(own - actual)) for name, own in naive.items()}
        best = min(errors, key=lambda name: _ranking(errors[name], scales))
        steps = [f"{target} +{step + 1}" for step in range(actual.shape[1])]
        plain = RegressionEvaluation.from_values(
            actual, predicted, steps, baseline=naive[best], baseline_name=best, weights=weights
        )
        plain.baseline["mase"] = finite(_scaled(errors[best], scales).mean())
        return cls(
            **vars(plain),
            series=tuple(map(str, names)),
            series_windows=np.bincount(codes),
            series_mae=by_series(np.abs(predicted - actual)),
            naive_mae=errors[best],
            scales=scales,
        )

    @property
    def mase(self) -> float:
        """The mean absolute scaled error: each series' MAE over its scale, and then their mean."""
        return float(_scaled(self.series_mae, self.scales).mean())

    @property
    def per_step(self) -> list[dict[str, Any]]:
        """Each step's MASE, the baseline's, and its MAE, RMSE and R², as valid JSON."""
        own, naive = (_scaled(errors, self.scales) for errors in (self.series_mae, self.naive_mae))
        return [
            {"step": at + 1, "mase": finite(own[at]), "baseline_mase": finite(naive[at])}
            | {name: column[name] for name in ("mae", "rmse", "r2")}
            for at, column in enumerate(self.per_column)
        ]

    @property
    def per_series(self) -> list[dict[str, Any]]:
        """Each series' MASE, the baseline's, its MAE and its number of forecasts, as valid JSON."""
        own, naive = self.series_mae.mean(axis=1), self.naive_mae.mean(axis=1)
        return [
            {"series": name, "mase": finite(own[at] / scale), "baseline_mase": finite(naive[at] / scale)}
            | {"mae": finite(own[at]), "examples": int(self.series_windows[at])}
            for at, (name, scale) in enumerate(zip(self.series, self.scales, strict=True))
        ]

    @property
    def metrics(self) -> dict[str, Any]:
        return super().metrics | {"mase": finite(self.mase)}

    def headline(self) -> str:
        said = f"{super().headline()} MASE {figure(self.mase)}, against {figure(self._trivial('mase'))}."
        if len(self.series) == 1:
            return said
        worse = np.count_nonzero(self.series_mae.mean(axis=1) > self.naive_mae.mean(axis=1))
        return f"{said} It is behind that in {worse:,} of {len(self.series):,} series."

    def tables(self) -> list[Table]:
        overall = super().tables()[0]
        overall = Table(overall.title, [*overall.rows, ["MASE", self.mase, self._trivial("mase")]])
        tables = [overall, *self._interval_tables()]
        if len(steps := self.per_step) > 1:
            shown = np.unique(np.linspace(0, len(steps) - 1, 2 * SHOWN_ROWS).round().astype(int))
            tables.append(_table("By step ahead", [steps[at] for at in shown], "step", rmse="RMSE", r2="R²"))
        if len(series := self.per_series) > 1:
            title = f"The {SHOWN_ROWS} of {len(series):,} series with the largest MASE"
            worst = sorted(series, key=lambda own: -(own["mase"] or 0))[:SHOWN_ROWS]
            tables.append(_table(title if len(series) > SHOWN_ROWS else "By series", worst, "series"))
        return tables


def _scaled(errors: Floats, scales: Floats) -> Floats:
    """(steps,) the mean over the series that have a scale."""
    usable = np.isfinite(scales)
    if not usable.any():
        return np.full(errors.shape[1], np.nan)
    return np.asarray((errors[usable] / scales[usable, None]).mean(axis=0))


def _ranking(errors: Floats, scales: Floats) -> float:
    return float(_scaled(errors, scales).mean() if np.isfinite(scales).any() else np.nansum(errors))


def _table(title: str, records: list[dict[str, Any]], first: str, **further: str) -> Table:
    titles = {first: "", "mase": "MASE", "baseline_mase": "Baseline", "mae": "MAE"} | further
    rows = [[np.nan if own[name] is None else own[name] for name in titles] for own in records]
    return Table(title, [list(titles.values()), *rows])
