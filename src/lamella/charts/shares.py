"""Shares that add up to an answer: as bars, over words, over a picture and over steps."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.charts import theme
from lamella.charts.chart import Chart, Spec, field, rounded
from lamella.charts.names import labelled
from lamella.charts.pictures import data_url
from lamella.labels import printable

Words = Mapping[str, Sequence[tuple[str, float]]]

_DOWN, _UP = theme.PALETTE[:2]
_BAR, _PICTURE = 26, 360
# Words are set in letters of one width, since only the page that shows them could measure any others.
_LETTER, _LINE = 7.8, 22


def spelled(number: float) -> str:
    """Three digits, or all that come before the point."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"


def waterfall(
    base: float, shares: Sequence[tuple[str, float]], words: Words, *, title: str, subtitle: str
) -> Chart:
    """Each bar starts where the one above it ends, and the first at `base`. Any `words` follow below."""
    ends = (base + np.cumsum([share for _, share in shares])).tolist()
    rows = [
        {
            "name": printable(name),
            "from": end - share,
            "to": end,
            "share": share,
            "right": max(end, end - share),
        }
        | {"text": f"{'+' if share >= 0 else ''}{spelled(share)}"}
        for (name, share), end in zip(shares, ends, strict=True)
    ]
    x = field("from", title=None, scale={"zero": False, "padding": 36})
    colour = {"condition": {"test": "datum.share >= 0", "value": _UP}, "value": _DOWN}
    y = field(
        "name",
        "nominal",
        title=None,
        scale={"domain": [row["name"] for row in rows]},
        axis=labelled([row["name"] for row in rows], 42),
    )
    view: Spec = {
        "width": theme.WIDTH,
        "height": _BAR * len(rows),
        "layer": [
            {
                "mark": theme.GUIDE | {"type": "rule"},
                "data": {"values": [{"from": base}]},
                "encoding": {"x": x},
            },
            {
                "mark": {"type": "bar", "height": {"band": 0.7}},
                "encoding": {"x": x, "x2": {"field": "to"}, "y": y, "color": colour},
            },
            {
                "mark": {"type": "text", "align": "left", "dx": 4, "fontSize": 11, "color": theme.INK},
                "encoding": {"x": field("right"), "y": y, "text": field("text", "nominal")},
            },
        ],
    }
    return Chart.of(title, subtitle, rows, **({"vconcat": [view, _set(words)]} if words else view))


def highlighted(words: Words, *, title: str, subtitle: str) -> Chart:
    """Each column's text, with its pieces on a ground that is the stronger the larger their share."""
    return Chart.of(title, subtitle, [], **_set(words))


def _set(words: Words) -> Spec:
    rows, line = list[Spec](), -1
    for name, pieces in words.items():
        left, line = 0.0, line + 1
        for text, share in [(f"{name}: ", 0.0), *pieces] if len(words) > 1 else pieces:
            # A piece of a long text has several words, which may take more than a line.
            for word in [f"{word} " for word in text.split()] if text[-1:].isspace() else [text]:
                word = printable(word)
                width = _LETTER * sum(1.7 if unicodedata.east_asian_width(c) in "WF" else 1 for c in word)
                if left and left + width > theme.WIDTH:
                    left, line = 0.0, line + 1
                right = left + width - (_LETTER if word.endswith(" ") else 0)
                place = {"x": left, "right": right, "top": line * _LINE, "bottom": (line + 1) * _LINE - 3}
                rows.append({"word": word.strip(), "share": rounded([share])[0], **place})
                left += width
    letters = {
        "type": "text",
        "align": "left",
        "baseline": "top",
        "dy": 3,
        "fontSize": 13,
        "color": theme.INK,
    }
    return {
        "width": theme.WIDTH,
        "height": (line + 1) * _LINE,
        "data": {"values": rows},
        "encoding": {"x": field("x", scale=None, axis=None), "y": field("top", scale=None, axis=None)},
        "layer": [
            {
                "mark": "rect",
                "encoding": _tiles(rows) | {"x2": {"field": "right"}, "y2": {"field": "bottom"}},
            },
            {
                "mark": letters | {"font": "Liberation Mono, Menlo, monospace"},
                "encoding": {"text": field("word", "nominal")},
            },
        ],
    }


def over_picture(pixels: NDArray[Any], grid: NDArray[Any], *, title: str, subtitle: str) -> Chart:
    """A (height, width, channels) picture, and beside it its grey copy under the (down, across) shares."""
    if pixels.dtype != np.uint8:
        pixels = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
    zoom = min(theme.WIDTH / 2 / pixels.shape[1], _PICTURE / pixels.shape[0])
    height, width = (math.floor(size * zoom) for size in pixels.shape[:2])
    tops, lefts = (
        np.arange(count + 1) * size // count * zoom
        for count, size in zip(grid.shape, pixels.shape, strict=False)
    )
    lefts += width + 10
    rows = [
        {
            "x": lefts[across],
            "right": lefts[across + 1],
            "top": tops[down],
            "bottom": tops[down + 1],
            "share": share,
        }
        for (down, across), share in zip(np.ndindex(grid.shape), rounded(grid.ravel()), strict=True)
    ]
    grey = 170 + pixels[..., : 3 if pixels.shape[2] > 2 else 1].mean(axis=2) / 3
    both = [{"url": data_url(x, 256), "x": left, "top": 0} for x, left in ((pixels, 0), (grey, width + 10))]
    image = {
        "type": "image",
        "width": width,
        "height": height,
        "smooth": False,
        "align": "left",
        "baseline": "top",
    }
    return Chart.of(
        title,
        subtitle,
        rows,
        width=2 * width + 10,
        height=height,
        encoding={"x": field("x", scale=None, axis=None), "y": field("top", scale=None, axis=None)},
        layer=[
            {"mark": image, "data": {"values": both}, "encoding": {"url": field("url", "nominal")}},
            {
                "mark": {"type": "rect", "blend": "multiply"},
                "encoding": _tiles(rows) | {"x2": {"field": "right"}, "y2": {"field": "bottom"}},
            },
        ],
    )


def over_steps(
    steps: Sequence[str], columns: Sequence[str], grid: NDArray[Any], *, title: str, subtitle: str
) -> Chart:
    """The (steps, columns) shares of a sequence, with time running to the right."""
    names = list(map(printable, columns))
    rows = [
        {"steps": steps[step], "column": names[column], "share": share}
        for (step, column), share in zip(np.ndindex(grid.shape), rounded(grid.ravel()), strict=True)
    ]
    axes = {
        "x": field("steps", "ordinal", title="Step", sort=None, axis={"labelOverlap": True, "labelAngle": 0}),
        "y": field("column", "nominal", title=None, sort=None, axis=labelled(names, theme.AXIS_LETTERS)),
    }
    return Chart.of(
        title, subtitle, rows, height=max(_BAR * len(columns), 80), mark="rect", encoding=axes | _tiles(rows)
    )


def _tiles(rows: list[Spec]) -> Spec:
    most = max((abs(row["share"] or 0) for row in rows), default=0) or 1
    scale = {"domain": [-most, 0, most], "range": ["#5b93ee", "white", _UP], "interpolate": "rgb"}
    return {
        "fill": field("share", title="Share", scale=scale, legend={"gradientLength": 80, "format": ".2~g"}),
        "tooltip": [field("share", title="Share", format=".3~g")],
    }
