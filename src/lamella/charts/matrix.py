"""The confusion matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lamella.charts import theme
from lamella.charts.chart import Chart, field
from lamella.charts.inputs import numbers
from lamella.charts.names import labelled
from lamella.errors import ShapeError
from lamella.labels import printable

_MOST_NUMBERED = 14


def confusion(
    counts: ArrayLike, classes: Sequence[object], *, subtitle: str = "", weighted: bool = False
) -> Chart:
    """A confusion matrix, in which a cell is shaded by its share of its row.

    Args:
        counts: Of shape (classes, classes). Rows are actual, and columns predicted.
        classes: Their names.
        subtitle: A line under the heading.
        weighted: The cells are sums of weights, which need not be whole.
    """
    names, counts = [printable(name) for name in classes], numbers(counts, "counts")
    if counts.shape != (len(names), len(names)) or (not weighted and (counts % 1).any()):
        raise ShapeError(
            f"{len(names)} classes need a square of as many whole counts, not {counts.dtype} of shape {counts.shape}."
        )
    amount, form = ("Weight", ",.4~r") if weighted else ("Examples", ",")
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    rows = [
        {
            "Actual": names[i],
            "Predicted": names[j],
            amount: (float if weighted else int)(counts[i, j]),
            "share": round(float(shares[i, j]), 4),
            "right": i == j,
        }
        for i, j in np.argwhere(counts).tolist()
    ]
    upright = len(names) * max(map(len, names)) <= 36
    scale = {"domain": names, "paddingInner": 0.06}
    axis = labelled(names, theme.AXIS_LETTERS)
    axes = {
        "x": field("Predicted", "nominal", scale=scale, axis=axis | {"labelAngle": 0 if upright else -40}),
        "y": field("Actual", "nominal", scale=scale, axis=axis),
        "tooltip": [
            field("Actual", "nominal"),
            field("Predicted", "nominal"),
            field(amount, format=form),
            field("share", title="Share of the row", format=".1%"),
        ],
    }
    # The root keeps a few mistakes visible beside many right answers.
    shade = {"type": "sqrt", "domain": [0, 1], "range": [0.08, 0.95]}
    cells = {
        "mark": {"type": "rect", "cornerRadius": 3},
        "encoding": {
            "color": {"condition": {"test": "datum.right", "value": theme.PALETTE[0]}, "value": theme.WRONG},
            "opacity": field("share", scale=shade, legend=None),
        },
    }
    figures = {
        "mark": {"type": "text", "fontSize": 13 if len(names) <= 5 else 10},
        "encoding": {
            "text": field(amount, format=form),
            "color": {"condition": {"test": "datum.share > 0.5", "value": "#fff"}, "value": theme.INK},
        },
    }
    layers = [cells, figures] if len(names) <= _MOST_NUMBERED else [cells]
    height = min(max(theme.LOW_HEIGHT, 30 * len(names)), theme.WIDTH)
    return Chart.of("Confusion matrix", subtitle, rows, height=height, encoding=axes, layer=layers)
