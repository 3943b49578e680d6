"""Small sharded tables and folders of pictures, and what a stream of them holds."""

from itertools import pairwise

import numpy as np
from PIL import Image

import lamella as lm
from lamella.data.images.pixels import PICTURES_IN_A_PART
from lamella.data.images.read import find_images


def written(frame, folder, suffix="csv", cuts=(0, 130, 130, 600, 1000), **options):
    """As Spark leaves a table: uneven parts, one of them empty, with markers and checksums."""
    (folder / "_temporary").mkdir(parents=True)
    for name in ("_SUCCESS", ".part-00000.crc", "_temporary/part-00009.csv"):
        (folder / name).write_text("x")
    for number, (start, stop) in enumerate(pairwise(cuts)):
        write = frame[start:stop].to_parquet if suffix.endswith("parquet") else frame[start:stop].to_csv
        write(folder / f"part-{number:05}.{suffix}", index=False, **options)
    return folder


def pictures(folder, count=40, classes=("dark", "very light")):
    random = np.random.default_rng(0)
    for number in range(count):
        (below := folder / classes[number % 2]).mkdir(exist_ok=True, parents=True)
        pixels = random.integers(0, 100, (6, 6, 3), np.uint8) + np.uint8(number % 2 * 150)
        Image.fromarray(pixels).save(below / f"{number}.png")
    return folder


def pictures_of_others(folder, rank):
    """Those that the other of two processes reads."""
    paths = enumerate(find_images(folder).paths)
    return [path for row, path in paths if row // PICTURES_IN_A_PART % 2 != rank]


def spoil(path, start=0, stop=None):
    content = bytearray(path.read_bytes())
    content[start:stop] = b"\0" * len(content[start:stop])
    path.write_bytes(content)


def network(**settings):
    return lm.Network([lm.Dense(8), lm.Output()], updater=lm.Adam(lm.CosineSchedule(0.02)), **settings)


def assert_same_rows(found, expected):
    np.testing.assert_equal(rows_of(found), rows_of(expected))


def rows_of(data):
    """Asking a stream for `x` would load it for good, so a copy is asked."""
    data = data[:]
    return data.x, data.y, data.classes, data.groups, data.times
