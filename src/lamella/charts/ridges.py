"""Histograms over time, each in front of the one before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamella.charts.chart import Chart, field, rounded

_MOST_RIDGES = 12
_OVERLAP = 3.0


class Ridge(NamedTuple):
    """One histogram for `charts.ridges`.

    Args:
        at: Its time, such as a step.
        low, high: The range of its bins, which are equally wide.
        counts: The count in each bin.
    """

    at: int
    low: float
    high: float
    counts: Sequence[int]


def ridges(histograms: Sequence[Ridge], *, title: str, subtitle: str = "", time: str = "Step") -> Chart:
    """Histograms over time, the earliest at the back, each scaled to its own peak.

    Args:
        histograms: A `charts.Ridge` for each, in order. Up to 12 are drawn, evenly spread.
        title: The heading.
        subtitle: A line under it.
        time: The name of the axis of time.
    """
    picked = np.unique(np.linspace(0, len(histograms) - 1, min(len(histograms), _MOST_RIDGES)).round())
    shown = [histograms[int(index)] for index in picked]
    rows = []
    for depth, (at, low, high, counts) in enumerate(shown):
        edges = np.linspace(low, high, len(counts) + 1)
        heights = np.pad(counts, 1) / max(*counts, 1) * _OVERLAP
        centres = [low, *(edges[1:] + edges[:-1]) / 2, high]
        rows.append({"at": at, "floor": -depth, "x": rounded(centres, 4), "y": rounded(heights - depth, 4)})
    labelled = list(range(len(shown)))[:: -2 if len(shown) > 6 else -1]
    times = {
        "grid": False,
        "values": [-depth for depth in labelled],
        "labelExpr": f"format({[int(ridge.at) for ridge in shown]}[-datum.value], ',')",
    }
    shades = {"domain": [-max(len(shown) - 1, 1), 0], "range": ["#4a86e8", "#d3e4fc"]}
    return Chart.of(
        title,
        subtitle,
        rows,
        height=190,
        transform=[{"flatten": ["x", "y"]}],
        mark={
            "type": "area",
            "interpolate": "monotone",
            "stroke": "#1f4fa8",
            "strokeWidth": 0.6,
            "aria": False,
        },
        encoding={
            "x": field(
                "x",
                title=None,
                scale={"nice": False},
                axis={"format": ".2~g", "tickCount": 4, "labelSeparation": 10, "grid": False},
            ),
            "y": field(
                "y",
                title=time,
                scale={"nice": False, "zero": False},
                axis=times if len(shown) > 1 else None,
                stack=None,
            ),
            "y2": {"field": "floor"},
            "fill": field("floor", scale=shades, legend=None),
            "opacity": {"value": 0.92},
            "tooltip": [field("at", title=time, format=",")],
        },
    )
