"""A finished chart: showing it and saving it."""

import html
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lamella.charts import theme
from lamella.charts.library import converter, vega_library
from lamella.errors import SpecError
from lamella.files import StrPath, replacing
from lamella.labels import printable

Spec = dict[str, Any]

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<script>{library}</script>
<div id="chart"></div>
<script>vegaEmbed("#chart", {spec}, {{actions: false, renderer: "svg"}});</script>
</html>
"""


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """A chart that shows in a notebook and saves as a file.

    Attributes:
        spec: Its Vega-Lite, with the data inside.
    """

    spec: Spec

    @classmethod
    def of(cls, title: str, subtitle: str, rows: list[Spec], **view: Any) -> Self:
        """A chart of your own, in the shared theme.

        Args:
            title: The heading.
            subtitle: A line under it.
            rows: The data, as a dict for each row.
            view: The rest of its Vega-Lite, such as `mark` and `encoding`.
        """
        return cls(
            {
                "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
                "title": {"text": printable(title), "subtitle": printable(subtitle)},
                "width": theme.WIDTH,
                "height": theme.LOW_HEIGHT,
                "config": theme.CONFIG,
                "data": {"values": rows},
                **view,
            }
        )

    @property
    def title(self) -> str:
        """The heading."""
        return str(self.spec["title"]["text"])

    @property
    def subtitle(self) -> str:
        """The line under the heading."""
        return str(self.spec["title"]["subtitle"])

    def save(self, path: StrPath) -> None:
        """Save the chart.

        Args:
            path: Its suffix picks the format: .png, .svg, or .html for a page that needs no network.
        """
        writers: dict[str, Callable[[], bytes]] = {
            ".png": self.to_png,
            ".svg": lambda: self.to_svg().encode(),
            ".html": lambda: self.to_html().encode(),
        }
        suffix = Path(path).suffix.lower()
        if suffix not in writers:
            raise SpecError(f"Cannot save a chart as {path}. End the name in .png, .svg or .html.")
        with replacing(path) as file:
            file.write(writers[suffix]())

    def to_png(self) -> bytes:
        """The picture, at twice its nominal size."""
        return bytes(converter().vegalite_to_png(self.spec, scale=2, allowed_base_urls=[]))

    def to_svg(self) -> str:
        """The drawing, as SVG text."""
        return str(converter().vegalite_to_svg(self.spec, allowed_base_urls=[]))

    def to_html(self) -> str:
        """A whole page, with tooltips, that carries its own scripts."""
        return _PAGE.format(
            title=html.escape(self.title),
            library=vega_library(),
            spec=json.dumps(self.spec).replace("<", "\\u003c"),  # So that no label can end the script.
        )

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        png = self.to_png()
        return png, {"width": int.from_bytes(png[16:20]) // 2}

    def __repr__(self) -> str:
        return f"Chart({self.title!r})"


def rounded(values: Iterable[Any], digits: int = 5) -> list[float | None]:
    """Numbers as a chart carries them: a few significant digits, and None where they are not finite."""
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in map(float, values)]


def field(name: str, kind: str = "quantitative", **settings: Any) -> Spec:
    """One channel of an encoding."""
    return {"field": name, "type": kind, **settings}
