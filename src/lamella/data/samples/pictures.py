"""Sample pictures and clips. Each function writes one file, or a folder with a subfolder for each class."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lamella.data.datasets import digits

_SIDE = 128
# The colour, the half-length, the half-width and the bend, where the picture runs from -1 to 1.
_FRUITS = {
    "apple": ((190, 30, 35), 0.55, 0.5, 0.25),
    "banana": ((235, 205, 70), 0.8, 0.17, 0.55),
    "lemon": ((240, 220, 50), 0.55, 0.38, 0.0),
    "orange": ((245, 135, 20), 0.52, 0.52, 0.0),
}


def fruit(path: Path) -> None:
    random = np.random.default_rng(0)
    for name in _FRUITS:
        (path / name).mkdir(parents=True)
        for number in range(30):
            _still_life(name, random).save(path / name / f"{number}.jpg", quality=90)


def snack(path: Path) -> None:
    _still_life("orange", np.random.default_rng(1)).save(path, quality=90)


def _still_life(name: str, random: np.random.Generator) -> Image.Image:
    """A lit, bent ellipsoid on a blurred background, with enough tones to pass for a photograph."""
    colour, length, width, bend = _FRUITS[name]
    down, across = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j] + random.uniform(-0.15, 0.15, (2, 1, 1))
    turned = (across + 1j * down) * np.exp(1j * random.uniform(0, 2 * np.pi)) / random.uniform(0.8, 1.1)
    along, side = turned.real, turned.imag - bend * turned.real**2
    height = np.sqrt(np.clip(1 - (along / length) ** 2 - (side / width) ** 2, 0, 1))[..., None]
    light = 0.5 + 0.5 * height - 0.2 * (across + down)[..., None]
    peel = np.multiply(colour, random.uniform(0.9, 1.1, 3)) * light + 60 * height**40
    patches = random.uniform(40, 220, (3, 3, 1)) + random.uniform(-30, 30, (3, 3, 3))
    ground = Image.fromarray(patches.astype(np.uint8)).resize((_SIDE, _SIDE))
    cover = np.clip(height * 4, 0, 1)
    pixels = cover * peel + (1 - cover) * np.asarray(ground) + random.normal(0, 3, (_SIDE, _SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def handwriting(path: Path) -> None:
    train = digits()[0]
    for digit in range(10):
        (path / str(digit)).mkdir(parents=True)
        for number, pixels in enumerate(np.asarray(train.x)[train.y == digit][:100]):
            Image.fromarray(pixels[..., 0]).save(path / str(digit) / f"{number}.png")


def note(path: Path) -> None:
    """The first test digit, a 7, in blue ink on cream paper."""
    page = Image.new("L", (320, 240))
    page.paste(Image.fromarray(np.asarray(digits()[1].x)[0, :, :, 0]).resize((168, 168)), (90, 30))
    ImageOps.colorize(page, black=(235, 228, 210), white=(25, 35, 90)).save(path)


def swipes(path: Path) -> None:
    """The square starts anywhere and wraps around, so no single frame tells where it goes."""
    random, first = np.random.default_rng(0), np.full((32, 32), 40, np.uint8)
    first[:8, :8] = 220
    for name, pace in {"left": -2, "right": 2}.items():
        (path / name).mkdir(parents=True)
        for number in range(20):
            down, across = random.integers(32, size=2)
            frames = [np.roll(first, (down, across + pace * step), (0, 1)) for step in range(8)]
            # Y4M is raw pixels, so writing it needs no video library.
            body = b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
            (path / name / f"{number}.y4m").write_bytes(b"YUV4MPEG2 W32 H32 F10:1 Cmono\n" + body)
