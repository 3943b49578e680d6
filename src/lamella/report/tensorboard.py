"""The listener that writes TensorBoard's event files."""

import numpy as np

from lamella.errors import FileError, require
from lamella.files import StrPath, expanded
from lamella.report.events import Event, Histogram, Layers, Scores, Start, Validation
from lamella.report.watcher import Watcher
from lamella.training.run import Run


class TensorBoard(Watcher):
    """Writes what a Recorder would as TensorBoard events. Read them with `tensorboard --logdir FOLDER`.

    Args:
        folder: Where to write them.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = expanded(folder)
        self._library = require("tensorboardX", "tensorboard", "Writing TensorBoard events")

    def open(self, start: Start) -> None:
        try:
            # The suffix keeps apart the files of two fits that start within a second.
            self._writer = self._library.SummaryWriter(
                str(self.folder), flush_secs=2, filename_suffix=f".{start.time:.6f}"
            )
        except OSError as error:
            raise FileError(f"Cannot write events in {self.folder}: {error.strerror or error}.") from error

    def write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Scores):
                for step, score, rate in zip(event.steps, event.scores, event.rates, strict=True):
                    self._scalars("training", {"score": score, "learning_rate": rate}, step)
                self._scalars("training", {"steps_per_second": event.speed}, event.steps[-1])
            elif isinstance(event, Validation):
                self._scalars("validation", event.metrics, event.step)
            elif isinstance(event, Layers):
                for key, state in event.layers.items():
                    self._scalars(
                        f"layer_{key}", {"update_ratio": state.ratio, "dead": state.dead}, event.step
                    )
                    for name in ("weights", "updates", "activations"):
                        self._histogram(f"layer_{key}/{name}", getattr(state, name), event.step)

    def close(self, run: Run) -> None:
        self._writer.close()

    def _scalars(self, group: str, values: dict[str, float | None], step: int) -> None:
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def _histogram(self, tag: str, histogram: Histogram | None, step: int) -> None:
        if histogram and histogram.counts:
            low, high, counts = histogram.low, histogram.high, histogram.counts
            edges = np.linspace(low, high, len(counts) + 1)
            centres = (edges[1:] + edges[:-1]) / 2
            sums = (sum(counts), centres @ counts, centres**2 @ counts)
            self._writer.add_histogram_raw(tag, low, high, *sums, edges[1:].tolist(), counts, step)
