"""How far things have changed, and how."""

from collections.abc import Mapping, Sequence

from lamella.charts import theme
from lamella.charts.chart import Chart, Spec, field
from lamella.labels import printable

_BAR = 22


def changes(
    distances: Sequence[tuple[str, float, bool]],
    bins: Mapping[str, Sequence[tuple[str, float, float]]],
    *,
    title: str,
    subtitle: str = "",
) -> Chart:
    """A bar for each (name, distance, drifted); then for each of `bins`, its (name, share before, share now)."""
    verdicts = {"domain": ["Drifted", "No drift"], "range": [theme.WRONG, theme.OTHER]}
    rows = [
        {"name": printable(name), "distance": round(distance, 4), "verdict": verdicts["domain"][not drifted]}
        for name, distance, drifted in distances
    ]
    overview = {
        "width": theme.WIDTH,
        "height": _BAR * len(rows),
        "mark": {"type": "bar", "cornerRadiusEnd": 3, "height": {"band": 0.7}},
        "encoding": {
            "x": field("distance", title="Largest change in a share", axis={"format": ".0%"}),
            "y": field("name", "nominal", title=None, sort=None),
            "color": field("verdict", "nominal", title=None, scale=verdicts),
            "tooltip": [field("name", "nominal", title="Column"), field("distance", format=".1%")],
        },
    }
    views = [overview, *(_side_by_side(name, own) for name, own in bins.items())]
    return Chart.of(
        title,
        subtitle,
        rows,
        vconcat=views,
        resolve={"scale": {"color": "independent", "xOffset": "independent"}},
    )


def _side_by_side(name: str, bins: Sequence[tuple[str, float, float]]) -> Spec:
    sides = {"domain": ["Training", "New"], "range": [theme.OTHER, theme.PALETTE[0]]}
    rows = [
        {"bin": printable(label), "data": side, "share": round(share, 4)}
        for label, *shares in bins
        for side, share in zip(sides["domain"], shares, strict=True)
    ]
    return {
        "title": {"text": printable(name), "fontSize": 13, "offset": 6},
        "width": theme.WIDTH,
        "height": 110,
        "data": {"values": rows},
        "mark": "bar",
        "encoding": {
            "x": field("bin", "nominal", title=None, sort=None, axis={"labelAngle": -30, "labelLimit": 100}),
            "xOffset": field("data", "nominal", sort=None),
            "y": field("share", title=None, axis={"format": ".0%", "tickCount": 3}),
            "color": field("data", "nominal", title=None, scale=sides),
            "tooltip": [field("bin", "nominal"), field("data", "nominal"), field("share", format=".1%")],
        },
    }
