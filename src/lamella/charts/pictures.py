"""Small pictures side by side."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.charts import theme
from lamella.charts.chart import Chart, field, printable

_COLUMNS = 8
_LONGEST_SIDE = 128
_LINE = 14


def pictures(
    images: Sequence[NDArray[Any]], captions: Sequence[Sequence[str]] = (), *, title: str, subtitle: str = ""
) -> Chart:
    """A grid of `images`, each (height, width, channels) from 0 to 255, with its lines of caption under it."""
    cell = theme.WIDTH // _COLUMNS
    tall = cell + _LINE * max(map(len, captions), default=0)
    rows = [
        {
            "url": _data_url(image),
            "caption": [printable(line) for line in captions[index]] if captions else [],
            "x": (index % _COLUMNS + 0.5) * cell,
            "y": index // _COLUMNS * tall + cell - 6,
        }
        for index, image in enumerate(images)
    ]
    picture = {"type": "image", "width": cell - 6, "height": cell - 6, "smooth": False, "baseline": "bottom"}
    caption = {"type": "text", "baseline": "top", "dy": 3, "fontSize": 10, "limit": cell, "color": theme.INK}
    return Chart.of(
        title,
        subtitle,
        rows,
        height=math.ceil(len(rows) / _COLUMNS) * tall,
        usermeta={"pictures": True},
        encoding={axis: field(axis, scale=None, axis=None) for axis in "xy"},
        layer=[
            {"mark": picture, "encoding": {"url": field("url", "nominal")}},
            {"mark": caption, "encoding": {"text": field("caption", "nominal")}},
        ],
    )


def _data_url(image: NDArray[Any]) -> str:
    from PIL import Image

    pixels = np.nan_to_num(image).clip(0, 255).round().astype(np.uint8)
    picture = Image.fromarray(pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels[..., 0])
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
