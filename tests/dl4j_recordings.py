"""Recordings by the real DL4J: a model's zip with its data, its answers and ten training steps.

tests/dl4j-java makes them. Their arrays have channels first, as DL4J's do, and Lamella's have them last.
"""

import itertools
import warnings
import zipfile
from pathlib import Path

import numpy as np

import lamella as lm
from lamella.errors import LamellaWarning
from lamella.formats.dl4j.arrays import Stream, array_bytes

RECORDED = Path(__file__).parent / "formats" / "dl4j" / "recorded"
TOLERANCE = {"atol": 1e-5, "rtol": 1e-4}


def channels_last(array):
    return np.moveaxis(array[:, None] if array.ndim == 1 else array, 1, -1).astype(np.float32)


def read_array(path):
    return channels_last(Stream(Path(path).read_bytes(), str(path)).array())


def load(path, **options):
    """The network, and the text of the notices that opening it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LamellaWarning)
        return lm.load(path, **options), [str(warning.message) for warning in caught]


def rewritten(source, target, **changes):
    """A copy of a zip with some members, named without their suffix, changed by a function or replaced."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for stem, change in changes.items():
        name = next((name for name in members if name.partition(".")[0] == stem), f"{stem}.bin")
        members[name] = change(members[name]) if callable(change) else change
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)
    return target


def add_arrays(path, **arrays):
    """Put lists of arrays in a model's zip, for the Java program to replay."""
    with zipfile.ZipFile(path, "a") as archive:
        for name, listed in arrays.items():
            for number, array in enumerate(listed):
                archive.writestr(f"{name}{number}", array_bytes(np.moveaxis(np.asarray(array), -1, 1)))


class Recording:
    def __init__(self, path):
        self.path = path
        with zipfile.ZipFile(path) as archive:
            self._members = {name: archive.read(name) for name in archive.namelist()}
        self.x, self.y, self.before, self.after = map(self._examples, ("x", "y", "before", "after"))
        self.scores = next(self._arrays("scores"), None)
        mask = next(self._arrays("mask"), None)
        self.lengths = None if mask is None else mask.sum(axis=1).astype(int)

    def _arrays(self, name):
        names = itertools.takewhile(self._members.__contains__, (f"{name}{n}" for n in itertools.count()))
        return (Stream(self._members[name], name).array() for name in names)

    def _examples(self, name):
        moves = not self.path.stem.startswith("channels-last")
        return [channels_last(array) if moves else array.astype(np.float32) for array in self._arrays(name)]

    def inputs(self, net):
        """The batch, as `net` takes it."""
        x = self.x
        if self.path.stem.endswith("of-rows"):  # DL4J's rows hold an image channel by channel.
            x = [channels_last(x[0].reshape(-1, 2, 5, 4))]
        if self.path.stem.startswith("frames"):  # And so do the steps of its clips.
            x = [np.moveaxis(x[0].reshape(*x[0].shape[:2], 2, 5, -1), 2, -1)]
        if self.lengths is not None:
            x = [lm.Dataset(x[0], lengths=self.lengths)]
        return x if len(x) > 1 else x[0]

    def shapes(self):
        """The input_shape of a model that may not show its own."""
        if not (self.x[0].ndim >= 4 or self.path.stem.startswith("keras-embedding")):
            return None
        if len(self.x) == 1:
            return self.x[0].shape[1:]
        return {f"in{number or ''}": x.shape[1:] for number, x in enumerate(self.x)}

    def answers(self, net):
        """What `net` gives for the batch, in the targets' own units, as a list by output."""
        outputs = net.output(self.inputs(net))
        outputs = list(outputs.values()) if isinstance(outputs, dict) else [outputs]
        scalings = [port.scaling for port in net.blueprint.outputs] or [None]
        return [y if to is None else to.inverse().apply(y) for y, to in zip(outputs, scalings, strict=True)]

    def check_answers(self, net, expected):
        for ours, theirs in zip(self.answers(net), expected, strict=True):
            if self.lengths is not None and theirs.ndim == 3:
                theirs = theirs * (np.arange(theirs.shape[1]) < self.lengths[:, None])[..., None]
            np.testing.assert_allclose(ours, theirs, **TOLERANCE)

    def train(self, net):
        """The scores of as many steps on the batch as were recorded."""
        y = self.y if len(self.y) > 1 else self.y[0]
        steps = len(self.scores)
        scores = net.fit(self.inputs(net), y, epochs=steps, batch_size=len(self.x[0]), shuffle=False).scores
        # Of the pieces of a truncated sequence, DL4J reports the last.
        return np.asarray(scores).reshape(steps, -1)[:, -1]


# Where DL4J gives the same outputs but trains differently, and why. docs/coming-from-dl4j.md lists these too.
OTHER_STEPS = {
    "updater-nadam": "DL4J does not correct the bias of the second moment",
    "truncated": "DL4J drifts a little from the exact gradient of the later pieces",
    **dict.fromkeys(("zeros", "zeros-last", "zeros-inside-last"), "DL4J's gradient ignores the mask"),
    "response-norm": "DL4J's gradient is only close to that of its output",
}
OTHER_SCORES = {
    **dict.fromkeys(("attention-self", "attention-learned"), "DL4J leaves these layers' penalties out"),
    "loss-kld": "DL4J takes the labels' own entropy off",
    "weight-decay-without-rate": "the decay is the same, but its coefficient is divided by the rate",
}
# Where a release is at odds with the other, which Lamella follows.
FAULTY_STEPS = {
    ("1.0.0-beta6", name) for name in ("prelu", "prelu-of-images", "convolutions-1d", "upsampling-1d")
} | {
    # It doubles the gradient in each layer that is defined in SameDiff.
    ("1.0.0-M2.1", name)
    for name in (
        "attention", "attention-first", "attention-self", "attention-recurrent", "attention-vertex",
        "local-1d", "local-2d",
    )
}  # fmt: skip


def check_recording(path, release):
    """Lamella gives DL4J's answers, then its scores over ten steps, then its answers again."""
    recording = Recording(path)
    net, _ = load(path, input_shape=recording.shapes())
    recording.check_answers(net, recording.before)
    if (
        recording.scores is not None
        and path.stem not in OTHER_STEPS
        and (release, path.stem) not in FAULTY_STEPS
    ):
        scores = recording.train(net)
        if path.stem not in OTHER_SCORES:
            np.testing.assert_allclose(scores, recording.scores, **TOLERANCE)
        recording.check_answers(net, recording.after)
