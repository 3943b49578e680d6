"""One workload, described once for every contender. The peers' networks are built from its steps."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import lamella as lm
from lamella.graph.random import shuffled, stream_key
from lamella.nn.lowering import lower

_KINDS = {
    lm.Dense: "dense",
    lm.Output: "dense",
    lm.Conv2D: "conv",
    lm.Conv1D: "conv1d",
    lm.DepthwiseConv2D: "depthwise",
    lm.MaxPool2D: "pool",
    lm.GlobalAvgPool: "mean",
    lm.GlobalMaxPool: "max",
    lm.BatchNorm: "norm",
    lm.LayerNorm: "layer_norm",
    lm.Dropout: "dropout",
    lm.Embedding: "embed",
    lm.LSTM: "lstm",
    lm.GRU: "gru",
    lm.Bidirectional: "bilstm",
    lm.Add: "add",
}
RECURRENT = {"lstm", "gru", "bilstm"}
CONVOLUTIONS = {"conv", "conv1d", "depthwise"}


@dataclass(frozen=True)
class Step:
    """One call in a peer's network. Its parameters are `name.weight` and so on, in Lamella's layouts.

    kind: a value of `_KINDS`, "flatten", or an activation.
    reads, shape: one example's shape before and after it, channels last.
    """

    name: str
    kind: str
    sources: tuple[str, ...]
    reads: tuple[int, ...]
    shape: tuple[int, ...]
    layer: Any = None

    def own(self, params):
        """This step's parameters, by the rest of their names."""
        return {
            name.partition(".")[2]: x for name, x in params.items() if name.partition(".")[0] == self.name
        }

    @property
    def margins(self):
        """The zeros before and after a convolution's rows, and its columns."""
        layer = self.layer
        if layer.padding == "valid":
            return (0, 0), (0, 0)
        if layer.padding != "same":
            return ((layer.padding, layer.padding),) * 2
        totals = (
            max((after - 1) * layer.stride + layer.kernel - before, 0)
            for before, after in zip(self.reads[:2], self.shape[:2], strict=True)
        )
        return tuple((total // 2, total - total // 2) for total in totals)


@dataclass(frozen=True, eq=False)
class Job:
    """A round is `epochs` passes over `x` in training or, if `y` is None, `calls` calls of `output`."""

    spec: dict
    steps: list[Step]
    params: dict
    updater: Any
    loss: str
    x: np.ndarray
    y: np.ndarray | None
    batch: int = 0
    epochs: int = 1
    calls: int = 1
    kinds: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, net, x, y=None, **round_):
        """The job of an untrained network, whose starting weights every contender gets."""
        is_sequence = x.ndim == 3 or isinstance(net.blueprint.spec.layers[0], lm.Embedding)
        shape = (None, *x.shape[2:]) if is_sequence else x.shape[1:]
        spec = net.spec | {"input_shape": shape}
        net = lm.Network.from_spec(spec)
        settings, steps = net.blueprint.spec, _steps(net, x.shape[1])
        kinds = {step.kind for step in steps}
        job = cls(
            spec, steps, net.params, settings.updater, settings.layers[-1].loss, x, y, kinds=kinds, **round_
        )
        if job.trains and len(x) % job.batch:
            raise ValueError("The rows must be whole batches, so that no peer compiles a second shape.")
        return job

    @property
    def trains(self):
        return self.y is not None

    @property
    def smoothing(self):
        return self.spec["layers"][-1]["label_smoothing"]

    @property
    def count(self):
        """The steps or calls in a round."""
        return self.epochs * len(self.x) // self.batch if self.trains else self.calls

    @property
    def rates(self):
        """(count,) the learning rate of each step, if there is a schedule; it spans one round."""
        lr = self.updater.lr
        return None if isinstance(lr, float) else lr.replace(length=self.count).at(np.arange(self.count))

    @property
    def flops(self):
        """Twice the multiply-adds in one step's or call's matrix products, with no zeros skipped."""
        total = 0
        for step in self.steps:
            positions = step.reads[0] if step.kind in RECURRENT else math.prod(step.shape[:-1])
            for part, weight in step.own(self.params).items():
                if weight.ndim > 1 and step.kind != "embed":
                    reads_data = part.endswith("weight") and step.sources[0] in ("input", "input/flatten")
                    total += 2 * positions * weight.size * (3 - reads_data if self.trains else 1)
        return total * (self.batch if self.trains else len(self.x))

    def order(self, round_):
        """(count, batch) the rows of each step of a round: those that Lamella's shuffle draws."""
        rows, key = np.arange(len(self.x)), stream_key(self.spec["seed"], "shuffle")
        epochs = range(round_ * self.epochs, (round_ + 1) * self.epochs)
        orders = [
            shuffled(key, epoch, rows, len(rows)) if self.batch < len(rows) else rows for epoch in epochs
        ]
        return np.concatenate(orders).astype(np.int64).reshape(-1, self.batch)


def _steps(net, time_steps):
    wiring = net.blueprint.wiring
    shapes = {key: value.shape for key, value in lower(net.blueprint, {"input": time_steps}).values.items()}
    steps, latest = [], {"input": "input"}

    def add(name, kind, sources, shape, layer=None):
        steps.append(Step(name, kind, sources, shapes[sources[0]], shape, layer))
        shapes[name] = shape
        return name

    for key, layer in list(wiring.layers.items())[1:]:
        sources = tuple(latest[source] for source in wiring.sources[key])
        kind = None if isinstance(layer, lm.Activation) else _KINDS[type(layer)]
        if kind == "dense" and len(shape := shapes[sources[0]]) > 1:
            sources = (add(f"{sources[0]}/flatten", "flatten", sources, (math.prod(shape),)),)
        latest[key] = add(key, kind, sources, shapes[key], layer) if kind else sources[0]
        activation = getattr(layer, "activation", None)
        if kind not in RECURRENT and activation not in (None, "identity", "softmax"):
            latest[key] = add(f"{key}/{activation}", activation, (latest[key],), shapes[key])
    return _pooled_before_relu(steps)


def _pooled_before_relu(steps):
    """The same function with a quarter of the ReLU's work, as Lamella arranges for itself."""
    readers = [source for step in steps for source in step.sources]
    for at in range(len(steps) - 1):
        relu, pool = steps[at : at + 2]
        if (relu.kind, pool.kind, pool.sources) == ("relu", "pool", (relu.name,)) and readers.count(
            relu.name
        ) == 1:
            steps[at] = replace(pool, name=relu.name, sources=relu.sources)
            steps[at + 1] = replace(
                relu, name=pool.name, sources=pool.sources, reads=pool.shape, shape=pool.shape
            )
    return steps
