"""The look that every chart shares."""

from typing import Any, Final

WIDTH, HEIGHT, LOW_HEIGHT = 520, 380, 260
AXIS_LETTERS = 24

# Ten strong colours, then ten more for when those run out.
PALETTE = (
    "#2f6fdb", "#f08a24", "#12a37f", "#d1437f", "#7b57c9",
    "#d9b310", "#3cb8dc", "#8c5a3c", "#7fb539", "#56657f",
    "#9dbdf5", "#f8c391", "#8fd9c2", "#f0a5c5", "#c3b0ee",
    "#8a7600", "#126e82", "#b3261e", "#3f6b16", "#cfae99",
)  # fmt: skip
OTHER, WRONG = "#b8bec7", "#e5484d"
GRADIENT: Final = "viridis"

# The report's style sheet finds these three, and white, by value, to recolour them in the dark.
INK, MUTED, RULE = "#1f2937", "#6b7280", "#eceef2"

GUIDE: dict[str, Any] = {"type": "line", "color": MUTED, "strokeWidth": 1, "strokeDash": [4, 4]}

CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "padding": 18,
    "view": {"stroke": None},
    "title": {
        "anchor": "start",
        "frame": "group",
        "color": INK,
        "fontSize": 16,
        "limit": WIDTH,
        "offset": 14,
        "subtitleColor": MUTED,
        "subtitleFontSize": 12,
        "subtitlePadding": 5,
    },
    "axis": {
        "domain": False,
        "ticks": False,
        "tickCount": 6,
        "gridColor": RULE,
        "labelColor": MUTED,
        "labelFontSize": 11,
        "labelPadding": 8,
        "labelLimit": 140,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleLimit": HEIGHT,
        "titlePadding": 10,
    },
    "axisX": {"labelSeparation": 8},
    "legend": {
        "labelColor": INK,
        "labelFontSize": 12,
        "rowPadding": 4,
        "symbolOpacity": 1,
        "symbolSize": 90,
        "gradientThickness": 10,
        "gradientLabelOffset": 6,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
}
