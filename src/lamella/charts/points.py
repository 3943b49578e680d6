"""Scatter plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.charts import theme
from lamella.charts.chart import Chart, field, rounded
from lamella.charts.inputs import check_finite, check_paired, numbers
from lamella.charts.names import labelled
from lamella.errors import DataError, ShapeError
from lamella.labels import column_names, counted, printable

MAX_POINTS = 5000

_LEAST_OF_A_CLASS = 20
_MOST_PAIRS = 2000
_OTHERS = "(others)"
_SNUG: dict[str, Any] = {"zero": False, "nice": False, "padding": 14}


def scatter(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    title: str = "Scatter plot",
    columns: Sequence[str] | None = None,
    legend: str | None = None,
    continuous: bool | None = None,
) -> Chart:
    """A scatter plot, coloured by labels.

    Args:
        points: Numbers of shape (rows, columns). More than two columns are projected on their first two
            principal components (PCA), and one makes a strip for each class.
        labels: A class or a number for each row. Past 20 classes, all but the 19 commonest are grey.
        title: The heading.
        columns: The columns' names, for the axes. A data frame brings its own.
        legend: The labels' name.
        continuous: Colour by a gradient, not by class. By default for fractions, or more than 20 numbers.

    Past 5,000 rows, a seeded sample that keeps the rare classes is drawn.

    >>> import lamella as lm
    >>> iris = lm.datasets.iris()
    >>> lm.charts.scatter(iris.x, iris.y, title="Iris", legend="Species")
    Chart('Iris')
    """
    columns = column_names(points) if columns is None else columns
    values = _checked_points(points, columns)
    colours, classes = _colours(labels, len(values), continuous)
    shown = _sample(len(values), colours if classes else None)
    plane, names = _plane(values[shown].astype(np.float64), columns)
    data: dict[str, Any] = {"row": shown, "x": plane[:, 0], "y": plane[:, 1]}
    channels: dict[str, Any] = {
        axis: field(axis, title=name, scale=_SNUG) for axis, name in zip("xy", names, strict=False)
    }
    tooltip = [field("row"), *(field(axis, format=".4~g") for axis in channels)]
    channels.setdefault("y", field("y", axis=None, scale=_SNUG))
    if colours is not None:
        data["label"] = np.array(classes)[colours[shown]] if classes else colours[shown]
        channels["color"] = _colour_channel(classes, legend)
        tooltip.append(field("label", "nominal"))
        if classes and len(names) == 1:
            data["y"] = 0.7 * data["y"] - colours[shown]
    rows = zip(*(column.tolist() for column in data.values()), strict=True)
    return Chart.of(
        title,
        _subtitle(len(shown), *values.shape),
        [dict(zip(data, row, strict=True)) for row in rows],
        height=theme.HEIGHT if len(names) > 1 else theme.HEIGHT * 0.6,
        mark=_dots(len(shown)),
        encoding={**channels, "tooltip": tooltip},
    )


def named_points(points: ArrayLike, names: Sequence[str], title: str, noun: str) -> Chart:
    """Draw `points` (rows, columns) as `scatter` does, each with its name beside it. A row is a `noun`."""
    values = _checked_points(points, None)
    plane, titles = _plane(values.astype(np.float64), None)
    room = _SNUG | {"padding": 36}
    axes = {axis: field(axis, title=name, scale=room) for axis, name in zip("xy", titles, strict=False)}
    axes.setdefault("y", field("y", axis=None, scale=room))
    words = {"type": "text", "dy": -9, "color": theme.INK, "limit": 120}
    rows = zip(map(printable, names), plane.tolist(), strict=True)
    return Chart.of(
        title,
        _subtitle(len(values), len(values), values.shape[1], noun),
        [{"name": name, "x": x, "y": y} for name, (x, y) in rows],
        height=theme.HEIGHT,
        encoding=axes,
        layer=[
            {"mark": _dots(len(values)) | {"size": 30}},
            {"mark": words, "encoding": {"text": field("name", "nominal")}},
        ],
    )


def agreement(actual: ArrayLike, predicted: ArrayLike, *, title: str = "Predicted against actual") -> Chart:
    """Predictions against the true values, over the line on which they would be equal.

    Args:
        actual, predicted: A number for each row.
        title: The heading.
    """
    actual, predicted = numbers(actual, "actual values").ravel(), numbers(predicted, "predictions").ravel()
    check_paired(actual=actual, predicted=predicted)
    pairs = _checked_points(np.column_stack([actual, predicted]), None)
    shown = pairs[_sample(len(pairs), None)[:_MOST_PAIRS]]
    ends = [float(shown.min()), float(shown.max())]
    scale = _SNUG | {"domain": ends}
    axes = {"x": field("Actual", scale=scale), "y": field("Predicted", scale=scale)}
    diagonal = {
        "data": {"values": [{"Actual": end, "Predicted": end} for end in ends]},
        "mark": theme.GUIDE,
    }
    dots = {"mark": _dots(len(shown)) | {"opacity": 0.55, "tooltip": True}}
    return Chart.of(
        title,
        f"{_counted(len(shown), len(pairs), 'value')}. On the dashed line the answer is exact.",
        [dict(zip(("Actual", "Predicted"), rounded(pair, 9), strict=True)) for pair in shown.tolist()],
        height=theme.HEIGHT,
        encoding=axes,
        layer=[dots, diagonal],
    )


def _dots(count: int) -> dict[str, Any]:
    size = float(np.clip(900 / count**0.5, 14, 70))
    look = {"opacity": 0.8, "color": theme.PALETTE[0], "stroke": "white", "strokeWidth": size / 120}
    return {"type": "circle", "size": size, "aria": False, **look}


def _checked_points(points: ArrayLike, columns: Sequence[str] | None) -> NDArray[Any]:
    values = numbers(points, "points")
    if values.size == 0:
        raise DataError(f"There is nothing to draw: the points have shape {values.shape}.")
    values = values.reshape(len(values), -1)
    check_finite(values, "points")
    if columns is not None and len(columns) != values.shape[1]:
        raise ShapeError(f"There are {len(columns)} column names for points of shape {values.shape}.")
    return values


def _colours(
    labels: ArrayLike | None, rows: int, continuous: bool | None
) -> tuple[NDArray[Any] | None, list[str]]:
    """Each row's real value and no classes, or its position among the classes' names."""
    if labels is None:
        return None, []
    values = np.asarray(labels)
    if values.shape not in ((rows,), (rows, 1)):
        raise ShapeError(f"There are {rows:,} points but labels of shape {values.shape}. Give one for each.")
    numeric = values.dtype.kind in "iuf"
    values = values.ravel() if numeric else values.ravel().astype(str)
    found, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if numeric:
        check_finite(values, "labels")
        whole = bool((found == found.round()).all())
        if continuous or (continuous is None and (len(found) > len(theme.PALETTE) or not whole)):
            return values, []
    elif continuous:
        raise DataError("A gradient needs labels that are numbers. Leave out continuous to colour by class.")
    names = [printable(int(name) if numeric and whole else name) for name in found]
    if len(names) <= len(theme.PALETTE):
        return codes, names
    kept = np.sort(np.argsort(-counts, kind="stable")[: len(theme.PALETTE) - 1])
    position = np.full(len(names), len(kept))
    position[kept] = range(len(kept))
    return position[codes], [*(names[index] for index in kept), _OTHERS]


def _sample(rows: int, codes: NDArray[Any] | None) -> NDArray[np.intp]:
    """The rows to draw, shuffled so that no class lies on top of the others."""
    generator = np.random.default_rng(0)
    if codes is None and rows > 100 * MAX_POINTS:
        return generator.choice(rows, MAX_POINTS, replace=False)
    order = generator.permutation(rows)
    if rows <= MAX_POINTS or codes is None:
        return order[:MAX_POINTS]
    shuffled, wanted = codes[order], np.zeros(rows, bool)
    for code in range(codes.max() + 1):
        wanted[np.flatnonzero(shuffled == code)[:_LEAST_OF_A_CLASS]] = True
    wanted[np.flatnonzero(~wanted)[: MAX_POINTS - wanted.sum()]] = True
    return np.asarray(order[wanted])


def _plane(values: NDArray[np.float64], columns: Sequence[str] | None) -> tuple[NDArray[Any], list[str]]:
    """Places (rows, 2) and the axes' titles. One column has one title, and a random second place."""
    if values.shape[1] > 2:
        plane, shares = _principal_components(values)
        return plane, [f"Component {n} ({share:.0%} of the variance)" for n, share in enumerate(shares, 1)]
    names = ["Column 0", "Column 1"] if columns is None else [printable(name) for name in columns]
    jitter = np.random.default_rng(0).random(len(values))
    return np.column_stack([values, jitter])[:, :2], names[: values.shape[1]]


def _principal_components(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """By subspace iteration, which is exact up to 12 columns and takes linear time beyond."""
    values -= values.mean(axis=0)
    basis = np.random.default_rng(0).normal(size=(values.shape[1], min(12, values.shape[1])))
    for _ in range(12):
        basis = np.linalg.qr(values.T @ (values @ basis)).Q
    reduced = values @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced).eigenvectors[:, :-3:-1]
    plane = values @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]))
    return plane, np.square(plane).sum(axis=0) / (np.vdot(values, values) or 1)


def _colour_channel(classes: list[str], legend: str | None) -> dict[str, Any]:
    title = None if legend is None else printable(legend)
    if not classes:
        return field("label", title=title, scale={"scheme": theme.GRADIENT})
    colours = [theme.OTHER if name == _OTHERS else theme.PALETTE[n] for n, name in enumerate(classes)]
    return field(
        "label",
        "nominal",
        title=title,
        scale={"domain": classes, "range": colours},
        legend=labelled(classes, theme.AXIS_LETTERS),
    )


def _counted(shown: int, rows: int, noun: str) -> str:
    return f"{shown:,} of " * (shown < rows) + counted(rows, noun)


def _subtitle(shown: int, rows: int, columns: int, noun: str = "example") -> str:
    count = _counted(shown, rows, noun)
    return f"{count}, projected from {columns:,} columns" if columns > 2 else count
