"""Small pictures side by side."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.charts import theme
from lamella.charts.chart import Chart, field
from lamella.charts.inputs import check_paired, numbers
from lamella.errors import ShapeError
from lamella.labels import printable

_COLUMNS = 8
_LONGEST_SIDE = 128
_LINE = 14


def pictures(
    images: Sequence[ArrayLike] | NDArray[Any],
    captions: Sequence[Any] = (),
    *,
    title: str,
    subtitle: str = "",
) -> Chart:
    """A grid of pictures.

    Args:
        images: Each of shape (height, width) or (height, width, channels), from 0 to 255.
        captions: For each picture a label, or a tuple of lines, to set under it.
        title: The heading.
        subtitle: A line under it.
    """
    lines = [[*map(printable, each if isinstance(each, tuple | list) else [each])] for each in captions]
    if lines:
        check_paired(images=images, captions=lines)
    cell = theme.WIDTH // _COLUMNS
    tall = cell + _LINE * max(map(len, lines), default=0)
    rows = [
        {
            "url": data_url(image, _LONGEST_SIDE),
            "caption": lines[index] if lines else [],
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


def data_url(image: ArrayLike, side: int) -> str:
    """A picture of values from 0 to 255 as a PNG, no longer than `side`."""
    from PIL import Image

    values = numbers(image, "pictures")
    if values.ndim not in (2, 3) or not values.size:
        raise ShapeError(f"A picture has the shape (height, width, channels), not {values.shape}.")
    pixels = np.atleast_3d(np.nan_to_num(values.astype(float))).clip(0, 255).round().astype(np.uint8)
    picture = Image.fromarray(pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels[..., 0])
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
