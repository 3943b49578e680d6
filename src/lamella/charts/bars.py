"""Bar charts."""

from collections.abc import Sequence

from lamella.charts import theme
from lamella.charts.chart import Chart, field, printable, rounded

_THINNEST, _THICKEST = 24, 40


def bars(
    names: Sequence[object], values: Sequence[float], *, title: str, subtitle: str = "", x: str
) -> Chart:
    """A horizontal bar for each name, in the order given. `x` names the axis."""
    labels = [printable(name) for name in names]
    return Chart.of(
        title,
        subtitle,
        [{"name": name, "value": value} for name, value in zip(labels, rounded(values), strict=True)],
        height=min(max(theme.HEIGHT, _THINNEST * len(labels)), _THICKEST * len(labels)),
        mark={"type": "bar", "color": theme.PALETTE[0], "cornerRadiusEnd": 3, "height": {"band": 0.7}},
        encoding={
            "x": field("value", title=x),
            "y": field("name", "nominal", title=None, scale={"domain": labels}),
            "tooltip": [field("name", "nominal", title="Name"), field("value", title=x, format=".3~g")],
        },
    )
