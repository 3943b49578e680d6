"""The evaluation of predicted numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.errors import ShapeError
from lamella.evaluation.curves import Floats
from lamella.evaluation.inputs import in_order_of, same_length
from lamella.evaluation.summary import SHOWN_ROWS, Summary, Table, figure, finite
from lamella.evaluation.weights import Weights, checked_weights, total, weights_at, weights_note
from lamella.labels import column_names, counted

MEAN = "always answering the mean"

_TITLES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "mse": "MSE"}
_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionEvaluation(Summary):
    """Regression metrics. `RegressionEvaluation.from_values` and `Network.evaluate` give one.

    Attributes:
        columns: The targets' names.
        column_mse, column_mae, column_r2: Each target's figures. The overall ones are their means, except
            that `rmse` is the root of `mse`. A constant target has an R² of 1 if it is predicted exactly, and
            else 0.
        baseline: The same figures for a trivial prediction, and its "strategy" in words.
        interval: If the model has prediction intervals, their "level", "coverage" and mean "width".

    >>> import lamella as lm
    >>> result = lm.RegressionEvaluation.from_values([1.0, 2.0, 3.0], [1.0, 2.0, 4.5])
    >>> result.mae, result.mse
    (0.5, 0.75)
    """

    columns: tuple[str, ...]
    column_mse: Floats
    column_mae: Floats
    column_r2: Floats
    baseline: dict[str, Any]
    interval: dict[str, float] | None = None

    @classmethod
    def from_values(
        cls,
        actual: ArrayLike,
        predicted: ArrayLike,
        columns: Iterable[str] | None = None,
        *,
        baseline: ArrayLike | None = None,
        baseline_name: str = "repeating the last value",
        weights: ArrayLike | None = None,
    ) -> "RegressionEvaluation":
        """Compare predicted numbers with the true ones.

        Args:
            actual: The true values, (rows,) or (rows, columns). Further axes are flattened into columns,
                unless `columns` names just the last one.
            predicted: Of the same shape. Data frames are matched by their columns' names.
            columns: The columns' names.
            baseline: A trivial prediction to compare with, such as a series' previous values. By default each
                column's mean.
            baseline_name: What to call that prediction.
            weights: Sample weights (rows,), as scikit-learn's `sample_weight`: an example of weight 3 counts
                as three.
        """
        columns = (
            column_names(actual) if columns is None else [columns] if isinstance(columns, str) else columns
        )
        names = tuple(map(str, () if columns is None else columns))
        given = in_order_of(names, actual, "actual values")
        names = names or tuple(map(str, range(given[0].size)))
        if len(names) not in (given[0].size, *given.shape[1:][-1:]):
            raise ShapeError(f"There are {len(names)} column names for values of shape {given.shape}.")
        truth = given.reshape(-1, len(names))
        weights = checked_weights(weights, len(given))
        if weights is None:
            each, counting, mean = None, truth, truth.mean(axis=0, dtype=np.float64)
        else:
            each = weights.repeat(len(truth) // len(given))
            counting, mean = truth[each > 0], np.average(truth, 0, each)
        # Rounding must not give a constant column a variance.
        mean = np.where(counting.min(axis=0) == counting.max(axis=0), counting[0], mean)
        variance, deviation = _errors(truth, np.broadcast_to(mean, truth.shape), each)
        mse, mae = _errors(truth, _like(given, names, predicted, "predictions").reshape(truth.shape), each)
        strategy, trivial = MEAN, (variance, deviation)
        if baseline is not None:
            strategy = baseline_name
            trivial = _errors(
                truth, _like(given, names, baseline, "baseline values").reshape(truth.shape), each
            )
        figures = _overall(*trivial, _r2(trivial[0], variance, len(counting)))
        return cls(
            examples=len(given),
            weights=weights,
            notes=weights_note(weights),
            columns=names,
            column_mse=mse,
            column_mae=mae,
            column_r2=_r2(mse, variance, len(counting)),
            baseline={"strategy": strategy, **{name: finite(value) for name, value in figures.items()}},
        )

    def with_interval(self, level: float, actual: Floats, lower: Floats, upper: Floats) -> Self:
        """The same evaluation, with how often the true values lie within prediction intervals.

        Args:
            level: The share that the intervals are meant to hold, such as 0.9.
            actual: The true values, (rows, columns).
            lower, upper: The intervals' ends, in the same shape.
        """
        each = ((lower <= actual) & (actual <= upper), upper - lower)
        coverage, width = (float(np.average(own.mean(axis=1), weights=self.weights)) for own in each)
        return replace(self, interval={"level": level, "coverage": coverage, "width": width})

    @property
    def mse(self) -> float:
        """The mean squared error."""
        return self._figures["mse"]

    @property
    def rmse(self) -> float:
        """The root of the mean squared error, in the target's units."""
        return self._figures["rmse"]

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        return self._figures["mae"]

    @property
    def r2(self) -> float:
        """The share of the variance explained: 1 is perfect, 0 no better than the mean. NaN for one row."""
        return self._figures["r2"]

    @property
    def column_rmse(self) -> Floats:
        """(columns,) the root of each column's mean squared error."""
        return np.sqrt(self.column_mse)

    @property
    def per_column(self) -> list[dict[str, Any]]:
        """Each column's name, R², RMSE, MAE and MSE, as valid JSON."""
        figures = {name: getattr(self, f"column_{name}") for name in _TITLES}
        return [
            {"column": column, **{name: finite(values[index]) for name, values in figures.items()}}
            for index, column in enumerate(self.columns)
        ]

    @property
    def metrics(self) -> dict[str, Any]:
        figures = {name: finite(value) for name, value in self._figures.items()}
        figures |= {"coverage": self.interval["coverage"]} if self.interval else {}
        further = {"interval": dict(self.interval)} if self.interval else {}
        return {"examples": self.examples, **figures, **further, "baseline": dict(self.baseline)}

    def headline(self) -> str:
        return (
            f"R² {figure(self.r2)} on {counted(self.examples, 'example')}. RMSE {figure(self.rmse)}, "
            f"against {figure(self._trivial('rmse'))} for {self.baseline['strategy']}."
        )

    def tables(self) -> list[Table]:
        rows = [[title, self._figures[name], self._trivial(name)] for name, title in _TITLES.items()]
        overall = Table("Overall", [["", "Model", "Baseline"], *rows])
        return [overall, *self._interval_tables(), *([self._column_table()] if len(self.columns) > 1 else [])]

    def _interval_tables(self) -> list[Table]:
        if not self.interval:
            return []
        row = [
            f"{100 * self.interval['level']:g}%",
            f"{self.interval['coverage']:.1%}",
            self.interval["width"],
        ]
        return [Table("Intervals", [["", "Coverage", "Mean width"], row])]

    def _column_table(self) -> Table:
        title, shown = "By column", np.arange(len(self.columns))
        if len(shown) > 2 * SHOWN_ROWS:
            title = f"The {SHOWN_ROWS} of {len(shown):,} columns with the largest error"
            shown = np.argsort(-self.column_mse, kind="stable")[:SHOWN_ROWS]
        figures = np.column_stack([getattr(self, f"column_{name}") for name in _TITLES])
        rows = [[self.columns[index], *figures[index].tolist()] for index in shown]
        return Table(title, [["", *_TITLES.values()], *rows])

    @property
    def _figures(self) -> dict[str, float]:
        return _overall(self.column_mse, self.column_mae, self.column_r2)

    def _trivial(self, name: str) -> float:
        return np.nan if self.baseline[name] is None else float(self.baseline[name])


def _like(actual: NDArray[Any], names: tuple[str, ...], values: ArrayLike, what: str) -> NDArray[Any]:
    array = in_order_of(names, values, what)
    same_length(actual, array)
    axes, own = ([size for size in each.shape[1:] if size > 1] for each in (actual, array))
    if array.size != actual.size or (axes != own and min(len(axes), len(own)) > 1):
        raise ShapeError(f"The actual values have shape {actual.shape}, but the {what} {array.shape}.")
    return array


def _errors(actual: NDArray[Any], predicted: NDArray[Any], weights: Weights) -> tuple[Floats, Floats]:
    """Each column's mean squared and absolute error, summed in float64 a block at a time."""
    squares, sizes = np.zeros((2, actual.shape[1]))
    step = max(1, _BLOCK // actual.shape[1])
    for start in range(0, len(actual), step):
        rows = slice(start, start + step)
        gap = np.subtract(actual[rows], predicted[rows], dtype=np.float64)
        squares += total(np.square(gap), weights_at(weights, rows))
        sizes += total(np.abs(gap), weights_at(weights, rows))
    whole = len(actual) if weights is None else weights.sum()
    return squares / whole, sizes / whole


def _r2(mse: Floats, variance: Floats, rows: int) -> Floats:
    """A constant column scores 1 when it is predicted exactly and otherwise 0, as in scikit-learn."""
    if rows < 2:
        return np.full_like(mse, np.nan)
    return np.where(variance > 0, 1 - mse / np.where(variance > 0, variance, 1), mse == 0)


def _overall(mse: Floats, mae: Floats, r2: Floats) -> dict[str, float]:
    squared = float(mse.mean())
    return {"r2": float(r2.mean()), "rmse": squared**0.5, "mae": float(mae.mean()), "mse": squared}
