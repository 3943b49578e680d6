"""DL4J's video example: label each frame with the shape that passed last. Reaches 0.90 of held-out frames.

Usage: python video_shapes.py [CLIPS]. It draws 500 clips into shapes/, and needs the video extra. Their frames
take 3.8 GB in a temporary file.
"""

import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

import lamella as lm

SIDE, FRAMES, TURN = 130, 150, 50
SHAPES = ("circle", "square", "arc", "line")


def drawn(random):
    """Each frame with its label. A shape crosses in the first half of its turn, and the rest shows nothing."""
    ground = Image.fromarray(random.integers(60, size=(6, 6, 3), dtype=np.uint8)).resize((SIDE, SIDE))
    for shape in random.choice(SHAPES, FRAMES // TURN):
        colour, size = tuple(random.integers(130, 256, 3).tolist()), random.integers(24, 34)
        ends = random.permutation([[0, random.uniform(0, 1)], [1, random.uniform(0, 1)]])
        path = np.linspace(*(5 + ends * (SIDE - size - 15)), random.integers(20, 31))
        for at in range(TURN):
            frame = ground.copy()
            if at < len(path):
                pen, box = ImageDraw.Draw(frame), [*path[at], *path[at] + size]
                match shape:
                    case "circle":
                        pen.ellipse(box, outline=colour, width=4)
                    case "square":
                        pen.rectangle(box, outline=colour, width=4)
                    case "arc":
                        pen.arc(box, 180, 360, colour, width=4)
                    case "line":
                        pen.line(box, colour, width=4)
            yield frame, shape


def write(path, seed):
    frames, labels = zip(*drawn(np.random.default_rng(seed)), strict=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(
            "libx264", 25, {"preset": "ultrafast"}, width=SIDE, height=SIDE, thread_count=1
        )
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame))))
        file.mux(stream.encode())
    path.with_suffix(".txt").write_text("\n".join(labels))


Path("shapes").mkdir(exist_ok=True)
paths = [Path(f"shapes/{number}.mp4") for number in range(int(sys.argv[1]) if sys.argv[1:] else 500)]
for number, path in enumerate(paths):
    if not path.with_suffix(".txt").exists():
        write(path, number)

train, test = lm.read_videos(paths, size=SIDE).split(test=0.1)
frame = [lm.Conv2D(30, 10, 4), lm.MaxPool2D(3, 2), lm.Conv2D(10, 3, 2), lm.Dense(50)]
net = lm.Network(
    [lm.TimeDistributed(frame), lm.LSTM(50, sequences=True), lm.Output()],
    updater=lm.Adam(lm.OneCycle(0.003)),
    clip=lm.ClipNorm(1),
)
net.fit(train, epochs=3, batch_size=4, truncate=30)
evaluation = net.evaluate(test)
print(evaluation)
