"""What is timed, and how many times faster than the fastest peer Lamella aims to be."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lamella as lm
from bench.job import Job
from examples import mnist_99
from lamella import zoo


class Workload(NamedTuple):
    title: str
    goal: float | None
    job: Callable[[], Job]


@functools.cache
def mnist(standardised=False):
    """Training and test (images, labels), with float32 pixels from 0 to 1 or standardised."""
    parts = lm.datasets.mnist()
    mean, deviation = (parts[0].x.mean(), parts[0].x[::10].std()) if standardised else (0, 255)
    return [((part.x - np.float32(mean)) / np.float32(deviation), part.y.astype(np.int64)) for part in parts]


def synthetic(rows, shape, classes):
    """Normal noise around a faint pattern for each class, so that there is something to learn."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % classes)
    patterns = rng.standard_normal((classes, *shape), np.float32)
    return rng.standard_normal((rows, *shape), np.float32) + 0.3 * patterns[y], y


def mlp_network():
    return lm.Network(
        [lm.Dense(1000), lm.Output(10)], updater=lm.Nesterovs(0.006, 0.9), init="xavier", l2=1e-4, seed=123
    )


def lenet_network():
    return zoo.lenet(output=lm.Output(10), updater=lm.Nesterovs(0.01, 0.9), init="xavier", l2=5e-4)


def table_network():
    return lm.Network([lm.Dense(128), lm.Dense(64), lm.Output(7)], updater=lm.Adam())


def mlp(standardised=False):
    x, y = mnist(standardised)[0]
    return Job.of(mlp_network(), x[:12_800].reshape(-1, 784), y[:12_800], batch=128)


def lenet():
    x, y = mnist()[0]
    return Job.of(lenet_network(), x[:1920], y[:1920], batch=64)


def convolutions():
    features = [layer for n in (32, 64, 64) for layer in (lm.Conv2D(n, 3, padding="same"), lm.MaxPool2D(2))]
    net = lm.Network([*features, lm.Output(10)], updater=lm.Nesterovs(0.002, 0.9), init="xavier")
    return Job.of(net, *synthetic(768, (32, 32, 3), 10), batch=64)


def table():
    return Job.of(table_network(), *synthetic(32_000, (54,), 7), batch=32)


def iris():
    data = lm.datasets.iris()
    net = lm.Network(
        [lm.Dense(100, "tanh"), lm.Dense(50, "tanh"), lm.Output(3)], updater=lm.Sgd(0.01), init="xavier"
    )
    x, y = (data.x - data.x.mean(0)) / data.x.std(0), np.unique(data.y, return_inverse=True)[1]
    return Job.of(net, x, y, batch=150, epochs=1000)


def autoencoder():
    x = lm.datasets.iris().x
    x = (x - x.min(0)) / np.ptp(x, 0) * 2 - 1
    net = lm.Network(
        [lm.Dense(2, "tanh"), lm.Output(4, "mse", "tanh")], updater=lm.Sgd(0.03), init="xavier", l2=1e-4
    )
    return Job.of(net, x, x, batch=150, epochs=1000)


def lstm():
    net = lm.Network([lm.LSTM(64), lm.Output(6)], updater=lm.Adam())
    return Job.of(net, *synthetic(1600, (60, 8), 6), batch=32)


def resnet():
    net = zoo.resnet(output=lm.Output(10), updater=lm.Nesterovs(0.01, 0.9))
    return Job.of(net, *synthetic(256, (32, 32, 3), 10), batch=64)


def to_99_percent(seed=0, batches=None):
    """The recipe of examples/mnist_99.py or, with `batches`, so many of its steps at a constant rate."""
    spec, batch = mnist_99.network(seed).spec, mnist_99.BATCH_SIZE
    x, y = mnist()[0]
    if batches:
        spec["updater"]["lr"] = 1e-3
    rows = batches * batch if batches else mnist_99.ROWS
    return Job.of(lm.Network.from_spec(spec), x[:rows], y[:rows], batch=batch)


WORKLOADS = {
    "mlp": Workload("784-1000-10 on MNIST, batch 128", 3.5, mlp),
    "mlp-standardised": Workload("The same, standardised pixels", 1.3, lambda: mlp(standardised=True)),
    "lenet": Workload("LeNet on MNIST, batch 64", 3.5, lenet),
    "convolutions": Workload("Three 3×3 convolutions on 32×32×3, batch 64", 1.5, convolutions),
    "table": Workload("54-128-64-7, Adam, batch 32", 2.5, table),
    "iris": Workload("4-100-50-3, tanh, batch 150", 2, iris),
    "autoencoder": Workload("4-2-4 autoencoder, batch 150", 2, autoencoder),
    "lstm": Workload("LSTM(64), 60 steps of 8, batch 32", 3, lstm),
    "resnet": Workload("Small ResNet on 32×32×3, batch 64", 2, resnet),
    "output-row": Workload(
        "Output, one row of 54-128-64-7",
        2,
        lambda: Job.of(table_network(), synthetic(1, (54,), 7)[0], calls=2000),
    ),
    "output-mlp": Workload(
        "Output, 10,000 images, 784-1000-10",
        1.2,
        lambda: Job.of(mlp_network(), mnist()[1][0].reshape(-1, 784)),
    ),
    "output-lenet": Workload(
        "Output, 10,000 images, LeNet", 1.2, lambda: Job.of(lenet_network(), mnist()[1][0])
    ),
    "mnist-99": Workload("A step of the 99% recipe", None, lambda: to_99_percent(batches=20)),
}
