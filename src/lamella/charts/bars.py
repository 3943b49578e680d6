"""Bar charts."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from lamella.charts import theme
from lamella.charts.chart import Chart, field, rounded
from lamella.charts.inputs import check_paired, numbers
from lamella.charts.names import labelled
from lamella.errors import DataError
from lamella.labels import printable

_THINNEST, _THICKEST = 24, 40


def bars(names: Sequence[object], values: ArrayLike, *, title: str, subtitle: str = "", x: str) -> Chart:
    """A chart of horizontal bars, in the order given.

    Args:
        names: A different name for each bar.
        values: Their lengths.
        title: The heading.
        subtitle: A line under it.
        x: The name of the axis.
    """
    labels, lengths = [printable(name) for name in names], numbers(values, "values").ravel()
    check_paired(names=labels, values=lengths)
    if len(set(labels)) < len(labels):  # Their bars would be stacked into one.
        raise DataError("Each bar needs a name of its own.")
    return Chart.of(
        title,
        subtitle,
        [{"name": name, "value": value} for name, value in zip(labels, rounded(lengths), strict=True)],
        height=min(max(theme.HEIGHT, _THINNEST * len(labels)), _THICKEST * len(labels)),
        mark={"type": "bar", "color": theme.PALETTE[0], "cornerRadiusEnd": 3, "height": {"band": 0.7}},
        encoding={
            "x": field("value", title=x, stack=None),  # Stacking fails on a name such as "constructor".
            "y": field(
                "name",
                "nominal",
                title=None,
                scale={"domain": labels},
                axis=labelled(labels, theme.AXIS_LETTERS),
            ),
            "tooltip": [field("name", "nominal", title="Name"), field("value", title=x, format=".3~g")],
        },
    )
