"""The default network and training for each kind of data. docs/defaults.md gives the reasons."""

import math
from dataclasses import replace
from typing import Any

from lamella import zoo
from lamella.data.dataset import Dataset
from lamella.defaults.plan import Plan, Spec
from lamella.defaults.profile import Profile
from lamella.errors import SpecError, unknown
from lamella.nn.layers import LSTM, Augment, Conv2D, Dense, Dropout, Layer, MaxPool2D
from lamella.nn.preprocessing import Quantiles, Standardize
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam


def recipe(data: Dataset, *, task: str | None = None, seed: int = 0) -> Spec:
    """The default spec for `data`, chosen by its size and kinds alone."""
    plan = _plan(Profile.of(data, task))
    return replace(plan, network=plan.network.replace(seed=seed)).spec()


def named(name: str, data: Dataset, *, task: str | None = None, seed: int = 0) -> Spec:
    """The spec of one of `zoo.MODELS`, with an output and training that suit `data`."""
    if name not in zoo.MODELS:
        raise SpecError(unknown("model", name, zoo.MODELS))
    profile = Profile.of(data, "autoencode" if name == "autoencoder" else task)
    sizes: dict[str, Any] = {} if name == "autoencoder" else {"output": profile.output}
    layers = zoo.MODELS[name](**sizes).blueprint.spec.layers
    return Plan(_plan(profile).network.replace(layers=layers, seed=seed)).spec()


def _plan(data: Profile) -> Plan:
    layers: list[Layer]
    if data.task == "autoencode":
        layers = list(zoo.autoencoder().blueprint.spec.layers)
    elif data.kind == "table":
        layers = [Dense(128), Dropout(0.15), Dense(128), Dropout(0.15), data.output]
        network = _network(layers, 0.005, 40, 128, preprocess=Quantiles(16), weight_decay=0.02)
        return Plan(network, 4, *((0.1, 20) if data.rows >= 50 else ()))
    elif data.kind == "images":
        layers = [Conv2D(24, 5), MaxPool2D(2), Conv2D(32, 3), MaxPool2D(2), Dense(256), data.output]
        layers = [Augment(), *layers] if data.rows < 20_000 else layers
        return Plan(_network(layers, 0.005, math.ceil(20_000 / data.rows), 64, preprocess=Standardize()))
    else:
        layers = [LSTM(64), data.output]
    return Plan(_network(layers, 0.005, 20, 32, preprocess=Standardize()))


def _network(layers: list[Layer], lr: float, epochs: int, batch_size: int, **settings: Any) -> NetworkSpec:
    return NetworkSpec(layers, updater=Adam(OneCycle(lr)), fit=Fit(epochs, batch_size), **settings)
