"""Pictures as cameras, phones and scanners write them."""

import io
import struct
import zlib

import imagecodecs
import msgspec
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import lamella as lm
from lamella.data.images import decode
from lamella.data.images.read import find_images, read_image_splits, read_images

NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
DEEP = {
    "png": imagecodecs.png_encode,
    "tif": lambda values: imagecodecs.tiff_encode(values, photometric="rgb", compression="lzw"),
    "planar.tif": lambda values: imagecodecs.tiff_encode(
        np.moveaxis(values, 2, 0).copy(), photometric="rgb", planarconfig="separate"
    ),
    "jp2": lambda values: imagecodecs.jpeg2k_encode(values, reversible=True),
    "ppm": lambda values: b"P6 40 24 65535\n" + values.astype(">u2").tobytes(),
}


def deep(white):
    return (NOISE / 255 * white).round().astype(np.uint16)


def saved(form, pixels=NOISE, **options):
    Image.fromarray(pixels).save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


def shown(content):
    return np.asarray(Image.open(io.BytesIO(content)))


@pytest.fixture
def read(tmp_path):
    def read(content, suffix, **options):
        (path := tmp_path / f"a.{suffix}").write_bytes(content)
        return read_images(path, **options)

    return read


@pytest.mark.parametrize("suffix", DEEP)
@pytest.mark.parametrize("white", [1023, 65535])
def test_deep_colour_keeps_its_range(read, suffix, white):
    np.testing.assert_array_equal(read(DEEP[suffix](deep(white)), suffix).x[0], NOISE)


@pytest.mark.parametrize("channels", [1, 3])
def test_opacity_is_no_part_of_the_range(read, channels):
    alpha = np.where(np.arange(40) < 5, 0, 65535) + np.zeros((24, 1), int)
    content = imagecodecs.png_encode(np.dstack([deep(1023)[..., :channels], alpha]).astype(np.uint16))
    expected = np.where(alpha[..., None], NOISE[..., :channels], 255)
    np.testing.assert_array_equal(read(content, "png").x[0], expected)


def test_deep_colour_is_turned_upright_whatever_else_its_file_holds_or_lacks(read):
    png = with_chunk(imagecodecs.png_encode(deep(1023)), b"eXIf", exif()[6:])
    for content in (png, png[:-12], with_chunk(png, b"iCCP", b"method\0\x07")):
        np.testing.assert_array_equal(read(content, "png").x[0], np.rot90(NOISE, -1))
    with pytest.raises(lm.DataError, match="is broken"):
        read(png[:-500], "png")


def test_a_model_keeps_the_range_and_one_that_never_knew_it_takes_the_high_byte(read, tmp_path):
    data = read(content := imagecodecs.png_encode(deep(4095)), "png")
    (net := lm.Network([lm.Flatten(), lm.Output(1, "mse")])).fit(data, [0.5])
    net.save(tmp_path / "m.lamella")
    schema = lm.load(tmp_path / "m.lamella").blueprint.inputs[0].schema
    np.testing.assert_array_equal(read(content, "png", schema=schema).x[0], NOISE)
    earlier = msgspec.convert({"height": 24, "width": 40, "channels": 3, "white": 4095}, type(schema))
    np.testing.assert_array_equal(read(content, "png", schema=earlier).x[0], deep(4095) >> 8)
    assert "deep_colour" not in msgspec.to_builtins(read(saved("PNG"), "png").schema)


def exif(*entries):
    """Of a picture that lies on its side, and with these further (tag, type, count, value)."""
    entries = [(0x112, 3, 1, b"\x06"), *entries]
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


def with_segment(jpeg, marker, content):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content + jpeg[2:]


def with_chunk(png, name, content, damage=0):
    check = struct.pack(">I", zlib.crc32(name + content) ^ damage)
    return png[:33] + struct.pack(">I", len(content)) + name + content + check + png[33:]


@pytest.mark.parametrize("resolution", [b"72\0", b"7\0"])
def test_a_photo_with_odd_exif_is_turned_upright(read, resolution):
    odd = exif((0x11A, 2, len(resolution), resolution), (0x128, 3, 1, b"\x02"))
    data = read(with_segment(jpeg := saved("JPEG"), 0xE1, odd), "jpg")
    np.testing.assert_array_equal(data.x[0], np.rot90(shown(jpeg), -1))


@pytest.mark.parametrize(
    ("marker", "content"), [(0xE1, b"Exif\0\0nonsense"), (0xE2, b"ICC_PROFILE\0"), (0xE2, b"MPF\0x")]
)
def test_a_jpeg_is_read_whatever_its_metadata(read, marker, content):
    data = read(with_segment(jpeg := saved("JPEG"), marker, content), "jpg")
    np.testing.assert_array_equal(data.x[0], shown(jpeg))


@pytest.mark.parametrize(
    "chunk",
    [
        (b"eXIf", b"nonsense"),
        (b"iCCP", b"large\0\0" + zlib.compress(bytes(2 << 20))),
        (b"iCCP", b"method\0\x07"),
        (b"iCCP", b"checksum\0\0" + zlib.compress(b"x"), 1),
        (b"tEXt", b"Raw profile type exif\0\nexif\n4\nno hex"),
    ],
    ids=lambda chunk: chunk[1][:5].decode(),
)
def test_so_is_a_png(read, chunk):
    np.testing.assert_array_equal(read(with_chunk(saved("PNG"), *chunk), "png").x[0], NOISE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str)
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_pixels(read, options):
    jpeg = saved("JPEG", exif=exif(), **options)
    for lacking in (1, 2):
        np.testing.assert_array_equal(read(jpeg[:-lacking], "jpg").x[0], np.rot90(shown(jpeg), -1))
    for end in (len(jpeg) - 30, len(jpeg) - 200, *filter((0).__lt__, [jpeg.rfind(b"\xff\xd3")])):
        with pytest.raises(lm.DataError, match="is broken"):
            read(jpeg[:end], "jpg")


def test_a_photo_of_200_megapixels_is_read_at_reduced_scale(read):
    # Every row of blocks starts afresh, so the file can be put together from two such rows.
    def row(level):
        strip = saved("JPEG", np.full((8, 16320), level, np.uint8), restart_marker_rows=1)
        return strip[: (start := strip.index(b"\xff\xda") + 10)], strip[start:-2]

    (head, dark), (_, light) = row(40), row(200)
    rows = [(dark if at < 765 else light) + bytes([0xFF, 0xD0 + at % 8]) for at in range(1530)]

    def photo(height):
        sides = (struct.pack(">HH", side, 16320) for side in (8, height))
        return head.replace(*sides) + b"".join(rows)[:-2] + b"\xff\xd9"

    x = read(photo(12240), "jpg").x[0, ..., 0]
    assert x.shape == (48, 64) and (x[:23] == 40).all() and (x[25:] == 200).all()
    with pytest.raises(lm.DataError, match="the limit is 250 million pixels"):
        read(photo(16000), "jpg")


def test_so_is_a_large_heic(read, monkeypatch):
    monkeypatch.setattr(decode, "MAX_PIXELS", 1000)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    pillow_heif.from_pillow(Image.new("RGB", (128, 96), (200, 40, 90))).save(
        stream := io.BytesIO(), quality=95
    )
    np.testing.assert_allclose(read(stream.getvalue(), "heic", size=8).x[0, 4, 4], (200, 40, 90), atol=3)


def fill(folder, names, content=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content or saved("PNG"))


def test_all_broken_files_are_named_at_once(tmp_path):
    fill(
        tmp_path, [f"{part}/{kind}/{n}.png" for part in ("train", "test") for kind in "ab" for n in range(20)]
    )
    broken = {
        "train/a/3.png": b"<html>",
        "train/b/19.png": saved("PNG")[:900],
        "test/b/0.jpg": saved("JPEG")[:900],
    }
    for name, content in broken.items():
        fill(tmp_path, [name], content)
    with pytest.raises(lm.DataError, match="^3 pictures cannot be read") as caught:
        read_image_splits(tmp_path)
    assert all(f"{tmp_path / name} is" in str(caught.value) for name in broken)


def test_class_folders_that_differ_only_in_case_are_one_class(tmp_path):
    fill(tmp_path, ["Cat/1.png", "cat/2.png", "cat/3.png", "dog/4.png"])
    if (tmp_path / "cat/1.png").exists():
        pytest.skip("on this disk they are one folder")
    data = read_images(tmp_path)
    assert data.classes == ("cat", "dog") and data.y.tolist() == ["cat", "cat", "cat", "dog"]
    assert "Cat/ as cat/" in data.notices[0]
    # A model that has learned both is still scored on both.
    assert find_images(tmp_path).spelled_as(["Cat", "cat", "dog"]).labels == ("Cat", "cat", "cat", "dog")
