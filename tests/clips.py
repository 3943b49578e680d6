"""Clips for the tests, written by PyAV."""

from fractions import Fraction

import av
import numpy as np
from pretrained_models import scenes


def write(path, frames, rate=25, codec="libx264", rotation=0, container=None, times=None, **options):
    """(time, height, width, 3) frames as a file. `times` are in thousandths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container) as file:
        stream = file.add_stream(codec, rate, {"crf": "10", **options} if codec == "libx264" else options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.thread_count = {"png": "rgb24", "mjpeg": "yuvj420p"}.get(codec, "yuv420p"), 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for at, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = at if times is None else times[at]
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def counting(count, size=(16, 16)):
    """Frames whose grey is 4 times their number."""
    return np.broadcast_to(4 * np.arange(count, dtype=np.uint8)[:, None, None, None], (count, *size, 3))


def numbers(clip):
    """Of frames that were `counting`."""
    return np.rint(clip.mean((1, 2, 3)) / 4).astype(int).tolist()


def sliding(generator, direction, count=8, size=(16, 16)):
    """A square that starts anywhere and wraps around, so that no frame tells where it goes."""
    first = np.full((*size, 3), 30, np.uint8)
    first[: size[0] // 4, : size[1] // 4] = generator.integers(150, 256, 3)
    down, across = generator.integers(size)
    moves = np.arange(count) * size[1] // (2 * count) * {"left": -1, "right": 1}[direction]
    return np.stack([np.roll(first, (down, across + move), (0, 1)) for move in moves])


def panning(seed, direction, count=6, side=48):
    """A camera that moves over a scene of many tones."""
    scene = scenes(1, (side, side + 2 * count), seed)[0]
    frames = np.stack([scene[:, 2 * at : 2 * at + side] for at in range(count)])
    return frames if direction == "right" else frames[::-1]


def sliding_folder(folder, each=6, seed=0):
    generator = np.random.default_rng(seed)
    for number in range(each):
        for direction in ("left", "right"):
            count, size = 8 + number % 3 * 4, [(16, 16), (24, 32)][number % 3 == 2]
            frames = sliding(generator, direction, count, size)
            write(folder / direction / f"{number}.mp4", frames, rate=(25, 30)[number % 2])
    return folder


def lamps_folder(folder, count=10, seed=0):
    """Clips of a lamp that goes on and off, with a label for each frame."""
    generator = np.random.default_rng(seed)
    for number in range(count):
        lit = generator.random(6 + number % 4) < 0.5
        frames = np.broadcast_to((40 + 150 * lit).astype(np.uint8)[:, None, None, None], (len(lit), 8, 8, 3))
        write(folder / f"{number}.mp4", frames, rate=10)
        (folder / f"{number}.txt").write_text("".join("on\n" if own else "off\n" for own in lit))
    return folder
