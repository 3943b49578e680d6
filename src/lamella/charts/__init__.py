"""Charts, each defined once for notebooks, PNG, SVG and offline pages."""

from lamella.charts.chart import Chart
from lamella.charts.points import scatter

__all__ = ["Chart", "scatter"]
