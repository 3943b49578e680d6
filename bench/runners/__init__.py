"""One module for each library. Each has a `Runner(job, **options)` with the methods of `Base`."""

import functools
import time

import numpy as np

_CHUNKS = (32, 100, 500, 2000)


class Base:
    """A network in one library. `x` is the job's data in the form that the library likes best."""

    def __init__(self, job):
        self.job = job
        self.x = self.convert(job.x)

    def convert(self, x):
        """Channels-last NumPy rows in the library's own form."""
        return x

    def restart(self, params, seed):
        """Take these weights and forget the updater's state, keeping whatever has been compiled."""
        raise NotImplementedError

    def train(self, order):
        """One step on each row of `order`, (steps, batch) row numbers."""
        raise NotImplementedError

    def forward(self, x):
        """The last layer's values for converted rows, as a NumPy array."""
        raise NotImplementedError

    def output(self, x):
        """The last layer's values for NumPy rows. Only checks use it, so it is never timed."""
        return self.forward(self.convert(x))

    def infer(self):
        """One round of inference."""
        run, x = self._in_best_chunks, self.x
        for _ in range(self.job.calls):
            self._answers = run(x)

    def answers(self, rows):
        """The first rows of what the last round gave."""
        return self._answers[:rows]

    @functools.cached_property
    def _in_best_chunks(self):
        """Many rows go faster in pieces that fit the cache, so try several sizes."""
        chunked = [functools.partial(self._in_chunks, size) for size in _CHUNKS if size < len(self.x)]
        whole = [self.forward] if len(self.x) <= _CHUNKS[-1] else []
        return min([*chunked, *whole], key=self._trial) if chunked else self.forward

    def _in_chunks(self, size, x):
        return np.concatenate([self.forward(x[start : start + size]) for start in range(0, len(x), size)])

    def _trial(self, run):
        x = self.x[: _CHUNKS[-1]]
        run(x)
        began = time.perf_counter()
        run(x)
        return time.perf_counter() - began


def flow(steps, x, apply):
    """The last step's value, where `apply(step, *inputs)` gives each one's."""
    values = {"input": x}
    for step in steps:
        x = values[step.name] = apply(step, *[values[source] for source in step.sources])
    return x


def candidate_third(gates):
    """An LSTM's input, forget, output and candidate gates in the order of PyTorch and Keras."""
    entry, forget, out, candidate = np.split(gates, 4, axis=-1)
    return np.concatenate([entry, forget, candidate, out], axis=-1)


def channels_first_weight(step, steps, weight):
    """A dense weight for a library that flattens images channels first."""
    for flatten in steps:
        if flatten.kind == "flatten" and step.sources == (flatten.name,):
            return weight.reshape(*flatten.reads, -1).transpose(2, 0, 1, 3).reshape(weight.shape)
    return weight
