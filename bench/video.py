"""Reading a folder of clips, beside a plain PyAV loop on as many threads, and the memory that it takes.

Usage: python -m bench.video CLIP. The folder is made of links to that clip.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

import lamella as lm
from bench import markdown
from lamella.resources import thread_count

JOBS = {
    "16 frames of 224 × 224": (224, 16),
    "4 frames of 224 × 224": (224, 4),
    "Every frame, 64 × 64": (64, None),
}


def plainly(side, frames, path):
    """It decodes every frame, and converts only those that are wanted."""
    with av.open(path) as file:
        stream, reformatter = file.streams.video[0], VideoReformatter()
        stream.thread_count, count = 1, frames or stream.frames
        wanted = {int((at + 0.5) * stream.frames / count) for at in range(count)}
        chosen = (frame for at, frame in enumerate(file.decode(stream)) if at in wanted)
        return np.stack(
            [reformatter.reformat(own, side, side, "rgb24", threads=1).to_ndarray() for own in chosen]
        )


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser("python -m bench.video", description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--threads", type=int, default=thread_count(None))
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.threads) as pool:
        paths = [Path(folder, f"{number}{options.clip.suffix}") for number in range(options.clips)]
        for path in paths:
            path.symlink_to(options.clip.resolve())
        reads = (
            partial(lm.read_videos, folder, size=side, frames=frames, step=None if frames else 1)
            for side, frames in JOBS.values()
        )
        times = [seconds(partial(read, threads=options.threads)) for read in reads]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        for (title, job), own in zip(JOBS.items(), times, strict=True):
            theirs = seconds(lambda job=job: list(pool.map(partial(plainly, *job), paths)))
            rows.append(
                [title, markdown.duration(own), markdown.duration(theirs), markdown.ratio(theirs / own)]
            )
    print(markdown.table([f"{options.clips:,} clips", "Lamella", "PyAV loop", "Ratio"], rows))
    print(f"\nLamella's peak memory: {peak:,.0f} MB")


if __name__ == "__main__":
    main()
