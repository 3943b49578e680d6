"""A training step of two networks for video, beside PyTorch's, in interleaved rounds."""

import argparse

import numpy as np
import torch
from torch import nn

import lamella as lm
from bench import markdown
from bench.attention import raced
from lamella.resources import thread_count

BATCH, STEPS, CLASSES = 16, 3, 4


class FramesThenLstm(nn.Module):
    def __init__(self):
        super().__init__()
        first, second = nn.Conv2d(3, 30, 10, 4), nn.Conv2d(30, 10, 3, 2)
        layers = [first, nn.ReLU(), nn.MaxPool2d(3, 2), second, nn.ReLU(), nn.Flatten(), nn.Linear(490, 50)]
        self.frames = nn.Sequential(*layers, nn.ReLU()).to(memory_format=torch.channels_last)
        self.lstm, self.head = nn.LSTM(50, 50, batch_first=True), nn.Linear(50, CLASSES)

    def forward(self, clips):
        steps = self.frames(clips.flatten(0, 1).permute(0, 3, 1, 2)).unflatten(0, clips.shape[:2])
        return self.head(self.lstm(steps)[0]).mT


class Cubes(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for channels, filters in ((1, 16), (16, 32), (32, 64)):
            pool = nn.MaxPool3d(2) if filters < 64 else nn.AdaptiveAvgPool3d(1)
            layers += [nn.Conv3d(channels, filters, 3, padding=1), nn.ReLU(), pool]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, CLASSES))
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, clips):
        return self.layers(clips.permute(0, 4, 1, 2, 3))


def jobs():
    """Each one's title, layers, peer, a clip's shape and that of its labels."""
    frames = lm.TimeDistributed([lm.Conv2D(30, 10, 4), lm.MaxPool2D(3, 2), lm.Conv2D(10, 3, 2), lm.Dense(50)])
    title = "Two convolutions on each frame and an LSTM, 30 × 130 × 130 × 3"
    yield title, [frames, lm.LSTM(50, True)], FramesThenLstm(), (30, 130, 130, 3), (30,)
    first, second, third = (lm.Conv3D(filters, 3, padding=1) for filters in (16, 32, 64))
    layers = [first, lm.MaxPool3D(), second, lm.MaxPool3D(), third, lm.GlobalAvgPool()]
    yield "Three 3-D convolutions, 16 × 32 × 32 × 1", layers, Cubes(), (16, 32, 32, 1), ()


def race(options, title, layers, peer, shape, labelled):
    random, optimizer = np.random.default_rng(0), torch.optim.Adam(peer.parameters(), fused=True)
    x = random.integers(256, size=(STEPS * BATCH, *shape), dtype=np.uint8)
    y = random.integers(CLASSES, size=(len(x), *labelled))
    net = lm.Network([*layers, lm.Output(CLASSES)], preprocess=lm.Rescale(1 / 255), threads=options.threads)

    def fit_peer():
        for clips, labels in zip(*(torch.from_numpy(part).split(BATCH) for part in (x, y)), strict=True):
            nn.functional.cross_entropy(peer(clips / 255), labels).backward()
            optimizer.step()
            optimizer.zero_grad()

    _, (own, theirs) = raced(options.rounds, lambda: net.fit(x, y, batch_size=BATCH), fit_peer)
    return [
        title,
        markdown.duration(own / STEPS),
        markdown.duration(theirs / STEPS),
        markdown.ratio(theirs / own),
    ]


def main():
    parser = argparse.ArgumentParser("python -m bench.clips", description=__doc__)
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows = [race(options, *job) for job in jobs()]
    print(markdown.table([f"A step of {BATCH} clips", "Lamella", "PyTorch", "Ratio"], rows))


if __name__ == "__main__":
    main()
