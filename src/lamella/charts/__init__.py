"""Charts, each defined once, in Vega-Lite, for notebooks, PNG, SVG and offline pages."""

from lamella.charts.bars import bars
from lamella.charts.chart import Chart
from lamella.charts.lines import Line, lines
from lamella.charts.matrix import confusion
from lamella.charts.pictures import pictures
from lamella.charts.points import agreement, scatter
from lamella.charts.ridges import Ridge, ridges

__all__ = [
    "Chart",
    "Line",
    "Ridge",
    "agreement",
    "bars",
    "confusion",
    "lines",
    "pictures",
    "ridges",
    "scatter",
]
