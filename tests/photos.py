"""Synthetic photos of handwritten digits: a pen, a paper, a light and a camera, each drawn at random.

Run this file to measure how well each scene is read.
"""

import io
import tempfile

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from sklearn.svm import SVC

from lamella.data import datasets
from lamella.data.images.read import read_images

# What sets each scene apart from a black marker on white paper. A pair is a range to draw from.
SCENES = {
    "white": {},
    "thin pen": {"pen": (0.008, 0.025), "ink": (20, 90)},
    "small": {"extent": (0.08, 0.2), "pen": (0.03, 0.08), "side": (900, 1400)},
    "cropped": {"extent": (0.85, 0.98), "side": (40, 300), "pen": (0.06, 0.16)},
    "squared": {"paper": (120, 170), "grid": (0.15, 0.4), "shade": (0.1, 0.4)},
    "squared, thin pen": {"paper": (120, 170), "grid": (0.15, 0.4), "shade": (0.1, 0.4), "pen": (0.01, 0.03)},
    "bold squares": {"paper": (130, 230), "grid": (0.5, 0.7), "ink": (10, 40), "pen": (0.03, 0.08)},
    "pencil": {"paper": (190, 230), "ink": (110, 150), "pen": (0.015, 0.04), "grid": (0.05, 0.15)},
    "shadow": {"paper": (150, 230), "shade": (0.3, 0.6), "shadow": (0.3, 0.55), "specks": (3, 9)},
    "on a table": {"paper": (150, 230), "table": (30, 90), "grid": (0, 0.25), "extent": (0.2, 0.45)},
    "notebook": {"paper": (170, 240), "grid": (0.1, 0.3), "margin": (0.3, 0.6), "pen": (0.02, 0.06)},
    "enlarged": {"paper": (120, 255), "grid": (0, 0.3), "enlarged": (1, 1), "side": (60, 900)},
    "chalk": {"paper": (0, 80), "ink": (190, 255), "shade": (0, 0.3)},
}
_PLAIN = {"side": (300, 900), "extent": (0.25, 0.7), "pen": (0.04, 0.12), "paper": (235, 255), "ink": (0, 50)}


def photo(digit, scene, rng):
    """An RGB picture of the MNIST `digit` (28, 28), written again in one of `SCENES`."""
    drawn = {name: rng.uniform(*span) for name, span in (_PLAIN | SCENES[scene]).items()}
    height, width = rng.permutation([int(drawn["side"]), int(drawn["side"] * rng.uniform(0.6, 1))]).tolist()
    down, across = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].astype(np.float32)

    def slope():
        angle = rng.uniform(0, 2 * np.pi)
        return down * np.sin(angle) + across * np.cos(angle)

    paper = drawn["paper"] * (1 - drawn.get("grid", 0) * _grid(height, width, rng))
    paper *= 1 - drawn.get("margin", 0) * (abs(across + 0.05 * down - rng.uniform(-0.8, 0.8)) < 3 / width)
    ink = (_enlarged if "enlarged" in drawn else _handwriting)(digit, height, width, drawn, rng)
    scenery = paper * (1 - ink) + drawn["ink"] * ink
    if "table" in drawn:
        tilt = rng.uniform(-0.1, 0.1)
        off = np.maximum(abs(down + tilt * across), abs(across - tilt * down)) > rng.uniform(0.75, 0.95)
        scenery = np.where(off, drawn["table"] * (1 + 0.15 * np.sin(60 * slope())), scenery)
    scenery *= 1 - drawn.get("shade", 0) * ((slope() + 1.4) / 4 + (down**2 + across**2) / 6)
    scenery *= 1 - drawn.get("shadow", 0) * np.clip(slope() * rng.uniform(5, 40), 0, 1)
    scenery += rng.standard_normal(scenery.shape, np.float32) * rng.uniform(0, 5)
    tinted = (scenery[..., None] * rng.uniform(0.93, 1, 3)).clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(tinted).save(file, "JPEG", quality=int(rng.integers(60, 95)))
    return Image.open(file)


def _grid(height, width, rng):
    lines = Image.new("L", (2 * width, 2 * height))
    span, angle = 2 * max(height, width), rng.normal(0, 0.08)
    step, weight, vanish = span / rng.uniform(6, 30), int(rng.integers(2, 6)), rng.uniform(-0.05, 0.05)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    for at in np.arange(-span, span, step) + rng.uniform(0, step):
        for ends in ([[at * (1 - vanish), -span], [at * (1 + vanish), span]], [[-span, at], [span, at]]):
            ImageDraw.Draw(lines).line((ends @ turn + [width, height]).ravel().tolist(), 255, weight)
    return np.asarray(lines.reduce(2), np.float32) / 255


def _enlarged(digit, height, width, drawn, rng):
    side = int(min(1, 1.4 * drawn["extent"]) * min(height, width))
    layer = Image.new("L", (width, height))
    corner = rng.integers(0, [width - side + 1, height - side + 1]).tolist()
    layer.paste(Image.fromarray(digit).resize((side, side), Image.Resampling(int(rng.integers(4)))), corner)
    return np.asarray(layer, np.float32) / 255


def _handwriting(digit, height, width, drawn, rng):
    points = np.argwhere(_skeleton(digit))[:, ::-1].astype(float)
    extent = drawn["extent"] * min(height, width)
    pen = max(1.2, drawn["pen"] * extent)
    points = (points - points.min(axis=0)) * (extent - pen) / np.ptp(points, axis=0).max()
    room = np.array([width, height]) - points.max(axis=0) - pen
    points += pen / 2 + room * (rng.uniform(0.3, 0.7, 2) if "table" in drawn else rng.uniform(0.05, 0.95, 2))
    layer = Image.new("L", (2 * width, 2 * height))
    draw = ImageDraw.Draw(layer)
    apart = np.abs(points[:, None] - points).max(axis=2)
    for first, second in np.argwhere(np.triu(apart < 1.5 * apart[apart > 0].min())):
        draw.line((2 * points[[first, second]]).ravel().tolist(), 255, round(2 * pen))
        draw.circle((2 * points[first]).tolist(), pen - 0.5, 255)
    for _ in range(int(drawn.get("specks", 0))):
        draw.circle((2 * rng.random(2) * [width, height]).tolist(), rng.uniform(1, 5), 255)
    return np.asarray(layer.reduce(2).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.8))), np.float32) / 255


def _skeleton(digit):
    """The middle of the strokes, by Zhang and Suen's thinning."""
    ink = np.asarray(Image.fromarray(digit).resize((112, 112), Image.Resampling.BICUBIC)) > 100
    ring = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
    for turn in range(24):
        near = np.array([np.roll(ink, (-down, -across), (0, 1)) for down, across in ring])
        north, east, south, west = np.roll(near[::2], 2 * turn, axis=0)
        count, arcs = near.sum(axis=0), (~near & np.roll(near, -1, axis=0)).sum(axis=0)
        ink = ink & ~((count >= 3) & (count <= 6) & (arcs == 1) & ~(east & south & (north | west)))
    return ink


if __name__ == "__main__":
    train, test = datasets.digits()
    test = test[500:600]
    model = SVC(C=5).fit(train.x.reshape(len(train), -1) / 255, train.y)
    print(f"{'the originals':20}{model.score(test.x.reshape(len(test), -1) / 255, test.y):.2f}")
    for seed, scene in enumerate(SCENES):
        rng = np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as folder:
            for row, digit in enumerate(test.x):
                photo(digit[..., 0], scene, rng).save(f"{folder}/{row}.bmp")
            x = read_images(folder, schema=train.schema).x
        print(f"{scene:20}{model.score(x.reshape(len(x), -1) / 255, test.y):.2f}", flush=True)
