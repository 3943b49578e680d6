"""A series' history and forecast, with the interval as a band."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.charts import theme
from lamella.charts.chart import Chart, Spec, field, rounded
from lamella.labels import printable

_MOST_DOTTED = 30


class Band(NamedTuple):
    """The ends of an interval, (steps,) each, and what to call it."""

    name: str
    lower: NDArray[Any]
    upper: NDArray[Any]


def spelled_times(times: NDArray[Any]) -> list[str]:
    """Dates without a time of day, unless some have one. Anything else as it is."""
    if times.dtype.kind != "M":
        return [f"{time:.15g}" if isinstance(time, float) else str(time) for time in times.tolist()]
    unit = next((unit for unit in ("D", "m", "s") if (times.astype(f"M8[{unit}]") == times).all()), "us")
    return [text.replace("T", " ") for text in times.astype(f"M8[{unit}]").astype(str).tolist()]


def forecast(
    times: NDArray[Any],
    actual: NDArray[Any],
    predicted: NDArray[Any],
    band: Band | None,
    *,
    title: str,
    subtitle: str,
    y: str,
) -> Chart:
    """The `actual` values are those of the first `times`, which are dates or steps, and the `predicted` of the last."""
    dated, ahead = times.dtype.kind == "M", slice(len(times) - len(predicted), None)
    places = (times.astype("M8[ms]").view(np.int64) if dated else times).tolist()
    when = [{"x": x, "when": text} for x, text in zip(places, spelled_times(times), strict=True)]
    rows = [
        own | {"name": name, "y": value}
        for name, some, values in (
            ("Actual", when[: len(actual)], actual),
            ("Forecast", when[ahead], predicted),
        )
        for own, value in zip(some, rounded(values, 7), strict=True)
    ]
    names, x = ["Actual", "Forecast", *([band.name] if band else [])], "Date" if dated else "Step"
    scale = {"domain": names, "range": [*theme.PALETTE[:2], theme.PALETTE[11]]}
    axis = {"grid": False, "labelOverlap": True, "labelSeparation": 8, "labelFlush": 8}
    across = {"type": "utc", "padding": 6} if dated else {"nice": False, "padding": 6}
    encoding = {
        "x": field("x", "temporal" if dated else "quantitative", title=x, scale=across, axis=axis),
        "y": field("y", title=printable(y), scale={"zero": False}),
        "color": field(
            "name", "nominal", scale=scale, legend={"title": None, "orient": "bottom", "symbolType": "circle"}
        ),
    }
    tooltip = [
        field("when", "nominal", title=x),
        field("name", "nominal", title="Series"),
        field("y", title="Value"),
    ]
    layers: list[Spec] = [{"mark": {"type": "line", "strokeWidth": 1.8, "strokeJoin": "round"}}]
    if len(predicted) <= _MOST_DOTTED:
        dots = {"type": "circle", "size": 30, "opacity": 1}
        layers.append({"transform": [{"filter": "datum.name == 'Forecast'"}], "mark": dots})
    layers.append({"mark": {"type": "circle", "size": 200, "opacity": 0}, "encoding": {"tooltip": tooltip}})
    if band:
        ends = zip(when[ahead], rounded(band.lower, 7), rounded(band.upper, 7), strict=True)
        values = [own | {"name": band.name, "y": low, "upper": high} for own, low, high in ends]
        mark = {"type": "area", "opacity": 0.5} if len(values) > 1 else {"type": "rule", "strokeWidth": 8}
        layers.insert(0, {"data": {"values": values}, "mark": mark, "encoding": {"y2": {"field": "upper"}}})
    return Chart.of(title, subtitle, rows, encoding=encoding, layer=layers)
