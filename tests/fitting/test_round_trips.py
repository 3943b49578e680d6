"""Every setting of everything, away from its default, trains the same by whichever way it reaches a network."""

import contextlib
import json
import pickle
import random
import typing

import msgspec
import numpy as np
import pytest
from nn.test_layers import CASES, examples

import lamella as lm
from lamella.defaults import Plan
from lamella.formats import native
from lamella.nn.initializers import Initializer
from lamella.nn.layers import Head
from lamella.nn.preprocessing import Preprocess
from lamella.nn.schedules import Schedule
from lamella.nn.settings import _by_name
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Clip, Updater

X = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)
Y = np.arange(24) % 2
VALUES = [False, True, 0, 1, 2, 0.25, 1.5, None, (), (1, 2), (2, 1, 1), "tanh"]
NEEDED = {"lr": 0.1, "rates": {0: 0.1, 2: 0.0}, "decay": 0.5, "every": 2, "gamma": 0.5}
BASE = NetworkSpec([lm.Dense(4), lm.Output(2)], 3, l1=0.01, l2=0.01, weight_decay=0.1, fit=Fit(2, 8))


def words(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [word for part in typing.get_args(annotation) for word in words(part)]


def variants(settings, leave=()):
    """It, and each valid way to change one of its settings."""
    found = {repr(settings): settings}
    for field in msgspec.structs.fields(settings):
        for value in () if field.name in leave else (*VALUES, *words(field.type)):
            with contextlib.suppress(lm.SpecError):
                changed = settings.replace(**{field.name: value})
                found[repr(msgspec.structs.astuple(changed))] = changed
    return list(found.values())


def family(base):
    for kind in _by_name(base).values():
        if kind.__module__.startswith("lamella."):
            needed = {
                field.name: NEEDED[field.name] for field in msgspec.structs.fields(kind) if field.required
            }
            yield from variants(kind(**needed))


def networks():
    """Each with its examples."""
    for case in {case.spec["type"]: case for case in CASES}.values():
        before = [lm.Activation("tanh", name="other")] * ("inputs" in case.spec)
        for layer in variants(lm.Layer.from_plain(case.spec), lm.Layer.__struct_fields__):
            after = [] if isinstance(layer, Head) else [lm.Output(2, "mse")]
            layers = [*before, layer, *after]
            yield BASE.replace(layers=layers, input_shape=case.shape), examples(case)
    own = [("updater", Updater), ("clip", Clip), ("init", Initializer)]
    changes = [{name: value} for name, base in own for value in family(base)]
    changes += [{"updater": lm.Sgd(schedule)} for schedule in family(Schedule)]
    firsts = [*variants(lm.Dense(4), ["inputs"]), *(lm.Dense(4, **change) for change in changes[::3])]
    changes += [{"layers": [first, lm.Output(2)]} for first in firsts]
    changes += [{"preprocess": value} for value in family(Preprocess)]
    changes += [{"fit": fit} for fit in variants(BASE.fit)]
    for spec in [*variants(BASE, ["layers", "input_shape"]), *(BASE.replace(**change) for change in changes)]:
        yield spec, X


def built(spec):
    return lm.Network.from_spec(Plan(spec))


def through_files(net, folder):
    for suffix in ("toml", "json", "yaml"):
        net.save_spec(folder / f"spec.{suffix}")
        yield lm.Network.from_spec(folder / f"spec.{suffix}")
    net.save(folder / "net.lamella")
    yield lm.load(folder / "net.lamella")
    yield pickle.loads(pickle.dumps(net))
    yield lm.Network.from_spec(net.spec)
    printed = Plan.of(net.spec).spec()
    yield from map(lm.Network.from_spec, (json.dumps(printed), msgspec.toml.encode(printed).decode()))


def targets(spec, x):
    if x is X:
        return Y
    net = built(spec)
    return [
        np.eye(own.shape[-1])[np.zeros(own.shape[:-1], int)]
        for own in (net.output(row[None])[0] for row in x)
    ]


def check(spec, x, folder):
    """Whether it is a network that trains at all."""
    try:
        y, net = targets(spec, x), built(spec)
        scores = net.fit(x, y).scores
    except (lm.LamellaError, lm.LamellaWarning):
        return False
    for other in through_files(built(spec), folder):
        np.testing.assert_array_equal(other.fit(x, y).scores, scores, repr(spec))
        np.testing.assert_equal(dict(other.params), dict(net.params), repr(spec))
    return True


def test_a_printed_spec_keeps_every_setting():
    for spec, _ in networks():
        printed = msgspec.toml.encode(Plan(spec).spec()).decode()
        assert repr(Plan.of(printed).network.to_mapping()) == repr(spec.to_mapping())


def test_some_networks_train_the_same_by_every_way(tmp_path):
    assert sum(check(*own, tmp_path) for own in random.Random(0).sample(list(networks()), 20)) >= 10


@pytest.mark.slow
def test_all_networks_train_the_same_by_every_way(tmp_path):
    assert np.mean([check(*own, tmp_path) for own in networks()]) > 0.7


def test_no_bias_is_not_a_bias_of_zero():
    assert lm.Dense(3, bias=False) != lm.Dense(3) == lm.Dense(3, bias=0)
    assert lm.Dense(3, bias=True) not in {lm.Dense(3, bias=1.0)}
    spec = {"layers": [{"type": "dense", "units": 3, "bias": False}, lm.Output(bias=False)]}
    assert list(lm.workflows.train("iris", spec=spec).network.params) == ["0.weight", "1.weight"]


def test_a_checkpoint_tells_whether_its_run_had_a_bias(tmp_path):
    def train(bias, **options):
        return lm.defaults.train_spec({"layers": [lm.Output(bias=bias)]}, lm.Dataset(X, Y), **options).network

    first = train(0.0, checkpoint=tmp_path / "run")
    with pytest.raises(lm.SpecError, match="had layers"):
        train(False, resume=tmp_path / "run")
    saved = native.read(tmp_path / "run")
    saved.notes["unfinished/Identity/0"].data["edition"] = 2  # Its workflows left out bias=False.
    native.write(saved, tmp_path / "run")
    np.testing.assert_array_equal(train(False, resume=tmp_path / "run").output(X), first.output(X))


@pytest.mark.parametrize(
    ("annotation", "default", "value"),
    [
        (float | None, 2.0, None),
        (float | None, msgspec.NODEFAULT, None),
        (lm.Layer | None, lm.Dense(2), None),
        (lm.Layer, lm.Dense(2), lm.Dense(2, bias=False)),
        (int | float | bool, 1, 1.0),
        (int | float | bool, 1, True),
        (tuple[int | None, ...], (), (1, None, -1)),
        (dict, msgspec.NODEFAULT, {1: 2.0, "1": None, (2, 3): {0.5: True}}),
        (dict[int, float | None], msgspec.NODEFAULT, {1: 2.0, 2: None}),
        (typing.Any, None, [{True: 1}]),
    ],
)
def test_a_setting_of_ones_own_comes_back(annotation, default, value, tmp_path, monkeypatch):
    class Kept(lm.Layer):
        rate: annotation = default
        other: annotation = default

        def lower(self, x, scope):
            return x * 2

    Kept.__qualname__ = "Kept"  # for pickle
    monkeypatch.setitem(globals(), "Kept", Kept)
    net = lm.Network([Kept(value, value)], input_shape=3)
    for other in through_files(net, tmp_path):
        (layer,) = other.blueprint.spec.layers
        assert repr(layer.rate) == repr(layer.other) == repr(value)


@pytest.mark.parametrize("classes", [("no", "1e3"), ("a\x85b", "c\u2028"), (True, False), (1.0, 2.0), (0, 1)])
def test_classes_come_back(classes, tmp_path):
    for other in through_files(lm.Network([lm.Output()], input_shape=3, classes=classes), tmp_path):
        assert repr(other.blueprint.spec.classes) == repr(classes)
