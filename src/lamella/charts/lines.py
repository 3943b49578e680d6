"""Line charts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lamella.charts import theme
from lamella.charts.chart import Chart, Spec, field, rounded
from lamella.charts.inputs import check_paired, numbers
from lamella.charts.names import labelled
from lamella.errors import DataError
from lamella.labels import printable

_MOST_DOTTED = 30
_SPAN_FOR_LOG = 30
_LEGEND_LETTERS = 34


class Line(NamedTuple):
    """One line for `charts.lines`.

    Args:
        name: Its name in the legend. Lines of one name share a colour.
        x, y: Its points' coordinates.
        joined: If False, only the points are drawn.
    """

    name: str
    x: ArrayLike
    y: ArrayLike
    joined: bool = True


def lines(
    series: Sequence[Line],
    *,
    title: str,
    subtitle: str = "",
    x: str,
    y: str,
    log: bool | None = False,
    log_x: bool = False,
    zero: bool = False,
    percent: bool = False,
    dots: bool = True,
    guide: tuple[tuple[float, float], tuple[float, float]] | None = None,
) -> Chart:
    """A line chart, with a legend if the lines have several names.

    Args:
        series: A `charts.Line` for each.
        title: The heading.
        subtitle: A line under it.
        x, y: The names of the axes.
        log: Make the y axis logarithmic. None does so for positive values that span a factor of 30.
        log_x: Make the x axis logarithmic.
        zero: Let the y axis reach down to 0.
        percent: Label the y axis in percent.
        dots: Show the points of a line that has few.
        guide: The two ends, each (x, y), of a dashed line to compare with.
    """
    series = [_checked(line) for line in series]
    values = np.concatenate([np.zeros(0), *(np.ravel(line.y) for line in series)])
    values = values[np.isfinite(values)]
    if log is None:
        log = bool(len(values) and 0 < values.min() < values.max() / _SPAN_FOR_LOG)
    names = list(dict.fromkeys(printable(line.name) for line in series))
    axes = {
        "x": field("x", title=x, **_horizontal(series, log_x)),
        "y": field(
            "y",
            title=y,
            **_vertical(np.append(values, [end[1] for end in guide or ()]), log, zero, percent),
        ),
    }
    if not len(values):  # A run that has only just begun has no data to take the axes' extent from.
        axes = {name: {**axis, "scale": {"domain": [0, 1]}} for name, axis in axes.items()}
    drawn = list(dict.fromkeys(printable(line.name) for line in series if np.size(line.x)))
    colour = field(
        "name",
        "nominal",
        scale={"domain": names, "range": theme.PALETTE},
        legend=_legend(drawn) if len(names) > 1 else None,
    )
    tooltip = [field("x", title=x, format=",.7~g"), field("y", title=y, format=".2%" if percent else ".4~g")]
    tooltip = [field("name", "nominal", title="Series")] * (len(names) > 1) + tooltip
    rows = [_row(index, line, log, dots) for index, line in enumerate(series) if np.size(line.x)]
    layers = _layers(rows, colour, tooltip)
    if guide:
        layers.insert(0, {"data": {"values": [{"x": a, "y": b} for a, b in guide]}, "mark": theme.GUIDE})
    return Chart.of(title, subtitle, rows, encoding=axes, layer=layers)


def _checked(line: Line) -> Line:
    if not isinstance(line, Line):
        raise DataError(f"Each series must be a Line(name, x, y), not {type(line).__name__}.")
    x, y = (numbers(part, f"{name} of a line").ravel() for name, part in (("x", line.x), ("y", line.y)))
    check_paired(x=x, y=y)
    return line._replace(x=x, y=y)


def _row(index: int, line: Line, log: bool, dots: bool) -> Spec:
    y = np.asarray(line.y, float)
    return {
        "index": index,
        "name": printable(line.name),
        "joined": line.joined,
        "dotted": not line.joined or (dots and len(y) <= _MOST_DOTTED),
        "x": rounded(np.ravel(line.x), 10),
        "y": rounded(np.where(y > 0, y, np.nan) if log else y),
    }


def _horizontal(series: Sequence[Line], log: bool) -> Spec:
    places = np.concatenate([np.zeros(0), *(np.ravel(line.x) for line in series)])
    whole = (places % 1 == 0).all() and places.max(initial=0) > 1
    axis = {"format": ",d", "tickMinStep": 1} if whole else {"format": _format(places)}
    padding = 0 if all(line.joined for line in series) else 10
    scale = {"type": "log"} if log else {"zero": False}
    return {
        "scale": scale | {"nice": False, "padding": padding},
        "axis": axis | {"grid": False, "labelOverlap": True, "labelSeparation": 8, "labelFlush": 8},
    }


def _vertical(values: Any, log: bool, zero: bool, percent: bool) -> Spec:
    positive = values[values > 0]
    if not (log and len(positive)):
        return {"scale": {"zero": zero}, "axis": {"format": ".2~%" if percent else _format(values)}}
    low, high = np.log10([positive.min(), positive.max()])
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    steps = (1, 2, 5) if high - low < 2 else (1, 3) if high - low < 3.5 else (1,)
    ticks = [float(f"{step}e{power:.0f}") for power in powers[:: len(powers) // 8 + 1] for step in steps]
    scale = {"type": "log", "nice": bool(high - low < 0.5), "padding": 8}
    return {"scale": scale, "axis": {"format": _format(positive), "values": ticks, "tickCount": len(ticks)}}


def _format(values: Any) -> str:
    """Plain decimals, unless they would be long."""
    return ",.6~r" if 1e-4 <= np.abs(values).max(initial=0) < 1e7 else ".3~g"


def _legend(names: list[str]) -> Spec:
    """In rows that fit a phone."""
    columns = max(1, 280 // (6 * min(max(map(len, names), default=0), _LEGEND_LETTERS) + 26))
    return {
        "title": None,
        "orient": "bottom",
        "columns": columns,
        **labelled(names, _LEGEND_LETTERS),
        "symbolType": "circle",
        "values": names,
    }


def _layers(rows: list[Spec], colour: Spec, tooltip: list[Spec]) -> list[Spec]:
    """The lines; their points, where they are few; and larger ones that only catch the pointer."""
    points = {"flatten": ["x", "y"]}
    dot = {"type": "circle", "aria": False}
    line = {"type": "line", "strokeWidth": 1.8, "strokeJoin": "round", "aria": False}
    kinds: dict[str, tuple[Spec, Spec]] = {
        "joined": (line, {"detail": field("index", "nominal"), "order": {"value": None}}),
        "dotted": (dot | {"size": 30, "opacity": 1}, {}),
    }
    layers = [
        {
            "transform": [{"filter": f"datum.{kind}"}, points],
            "mark": mark,
            "encoding": {"color": colour, **more},
        }
        for kind, (mark, more) in kinds.items()
        if any(row[kind] for row in rows)
    ]
    catchers = {"transform": [points, {"sample": 300}], "mark": dot | {"size": 260, "opacity": 0}}
    return [*layers, catchers | {"encoding": {"color": colour, "tooltip": tooltip}}]
