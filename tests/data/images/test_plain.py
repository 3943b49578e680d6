"""Small PNG files skip Pillow, and must give what it gives."""

import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import lamella as lm
from lamella import resources
from lamella.data.images.plain import plain_pixels
from lamella.data.sources.files import File
from lamella.errors import DataError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "1"])
@pytest.mark.parametrize("channels", [1, 3])
def test_pixels_are_those_of_pillow(tmp_path, mode, channels):
    picture = Image.fromarray(PIXELS[:4]).convert(mode)
    picture.save(path := tmp_path / "a.png", dpi=(72, 72))
    expected = np.asarray(picture.convert("L" if channels == 1 else "RGB")).reshape(4, 6, channels)
    np.testing.assert_array_equal(lm.read_images([path], channels=channels).x[0], expected)
    is_direct = plain_pixels(File.at(path), 4, 6, channels) is not None
    assert is_direct == (mode == "L" or (mode, channels) == ("RGB", 3))


def test_what_changes_a_picture_is_heeded_among_plain_ones(tmp_path):
    exif, info = Image.Exif(), PngInfo()
    exif[0x112] = 3
    info.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="3"/>')
    extras = [{}, {"exif": exif}, {}, {"pnginfo": info}, {"transparency": tuple(PIXELS[0, 0].tolist())}]
    for at, extra in enumerate(extras):
        Image.fromarray(PIXELS).save(tmp_path / f"{at}.png", **extra)
    clear = PIXELS.copy()
    clear[0, 0] = 255
    expected = [PIXELS, PIXELS[::-1, ::-1], PIXELS, PIXELS[::-1, ::-1], clear]
    np.testing.assert_array_equal(lm.read_images(tmp_path).x, expected)
    np.testing.assert_array_equal(
        [lm.read_images([tmp_path / f"{at}.png"]).x[0] for at in range(5)], expected
    )


@pytest.mark.parametrize("damage", [lambda data: data[:60], lambda data: data[:45] + bytes(30) + data[75:]])
def test_a_broken_one_is_named(tmp_path, damage, capfd):
    for name in ("a.png", "b.png"):
        Image.fromarray(PIXELS).save(path := Path(tmp_path, name))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=r"b\.png is broken"):
        lm.read_images(tmp_path)
    assert not capfd.readouterr().err


def test_threads_take_over_once_tasks_are_slow(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(resources, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def task(at):
        clock[0] += 0.5 if at < 100 else 9
        return at, threading.current_thread() is threading.main_thread()

    done = list(resources.in_order((partial(task, at) for at in range(110)), 2, brief=1))
    assert done == [(at, at < 102) for at in range(110)]
