"""A finished chart: showing it and saving it."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamella.charts.theme import CONFIG
from lamella.errors import SpecError
from lamella.files import StrPath, replacing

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
    """A chart that shows in a notebook and saves as a file. `spec` is Vega-Lite, with its data inside."""

    spec: dict[str, Any]

    @classmethod
    def themed(cls, chart: Any, rows: list[dict[str, Any]]) -> "Chart":
        """An Altair chart in the shared theme. `rows` join last, as Altair is slow to validate them."""
        spec = chart.properties(data={"values": []}).to_dict()
        spec.pop("datasets", None)
        return cls(spec | {"config": CONFIG, "data": {"values": rows}})

    def save(self, path: StrPath) -> None:
        """Write PNG, SVG or a page that needs no network, as the suffix says."""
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
        import vl_convert

        return vl_convert.vegalite_to_png(self.spec, scale=2, allowed_base_urls=[])

    def to_svg(self) -> str:
        """The drawing, as SVG text."""
        import vl_convert

        return vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[])

    def to_html(self) -> str:
        """A whole page, with tooltips, that carries its own scripts."""
        import vl_convert

        return _PAGE.format(
            title=html.escape(self._title),
            library=vl_convert.javascript_bundle(),  # type: ignore[call-arg]
            spec=json.dumps(self.spec).replace("<", "\\u003c"),  # So that no label can end the script.
        )

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        png = self.to_png()
        return png, {"width": int.from_bytes(png[16:20]) // 2}

    def __repr__(self) -> str:
        return f"Chart({self._title!r})"

    @property
    def _title(self) -> str:
        return str(self.spec.get("title", {}).get("text") or "Chart")


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, since SVG cannot hold them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))
