import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from lamella.data.images.read import read_images
from lamella.errors import DataError, MissingExtraError

GREY = np.kron(np.uint8([[0, 85, 170], [255, 170, 0]]), np.ones((8, 8), np.uint8))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *((mode, "png") for mode in ("L", "LA", "P", "RGB", "RGBA")),
        ("CMYK", "tif"),
        ("L", "gif"),
        ("RGB", "bmp"),
    ],
)
def test_every_mode_gives_the_same_pixels(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_images(tmp_path).x, GREY[None, ..., None], strict=True)


@pytest.mark.parametrize(
    ("values", "suffix"),
    [*((np.uint16(GREY) * 257, suffix) for suffix in ("png", "tif", "pgm")), (np.float32(GREY) / 255, "tif")],
)
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, values, suffix):
    Image.fromarray(values).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_images(tmp_path).x[0, ..., 0], GREY)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 4095), (np.uint16, 1023), (np.float32, 255)])
def test_the_depth_that_the_training_pictures_use_is_kept(tmp_path, dtype, white):
    for name, share in (("a", 1), ("dim", 1 / 5), ("deeper", 16)):
        Image.fromarray((GREY / 255 * white * share).round().astype(dtype)).save(tmp_path / f"{name}.tif")
    data = read_images([tmp_path / "dim.tif", tmp_path / "a.tif"])
    np.testing.assert_array_equal(data.x[..., 0], [GREY // 5, GREY])
    np.testing.assert_array_equal(read_images(tmp_path / "dim.tif", schema=data.schema).x, data.x[:1])
    with pytest.raises(DataError, match=f"must lie from 0 to {white:,}"):
        read_images(tmp_path / "deeper.tif", schema=data.schema)


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - GREY), (255, GREY)])
def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path, ink, expected):
    Image.fromarray(np.dstack([np.full_like(GREY, ink)] * 3 + [GREY])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_images(tmp_path).x[0, ..., 0], expected)


@pytest.mark.parametrize(
    "picture", [Image.fromarray(GREY).convert("P"), Image.fromarray(np.uint16(GREY) * 257)]
)
def test_one_transparent_colour(tmp_path, picture):
    picture.save(tmp_path / "a.png", transparency=0)
    np.testing.assert_array_equal(read_images(tmp_path).x[0, ..., 0], np.where(GREY == 0, 255, GREY))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(2, GREY[:, ::-1]), (6, np.rot90(GREY)), (8, np.rot90(GREY, -1))]
)
def test_exif_rotation(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_allclose(read_images(tmp_path).x[0, ..., 0], GREY, atol=1)


def test_heic_is_read_or_asks_for_its_extra(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), (200, 40, 90))).save(
        tmp_path / "IMG_1.HEIC", quality=95
    )
    np.testing.assert_allclose(read_images(tmp_path).x[0, 20, 20], (200, 40, 90), atol=3)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(MissingExtraError, match=r"IMG_1.HEIC needs the heic extra"):
        read_images(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "gif"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_broken_picture_is_named(tmp_path, suffix, share):
    path = tmp_path / f"holiday.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=f"holiday.{suffix} .*broken"):
        read_images(tmp_path)


@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_an_enormous_picture_is_refused_by_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    png = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(DataError, match="huge.png is too large"):
        read_images(tmp_path)


def test_schemas_and_data_sets_load_no_heavy_library():
    modules = "lamella.data.encoders.image, lamella.data.datasets, lamella.data.arrays, lamella.charts"
    code = f"import sys, {modules}; assert not {{'PIL', 'pooch', 'altair'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
