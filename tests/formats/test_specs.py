"""Spec files."""

import json
import tomllib

import numpy as np
import pytest

import lamella as lm

TOML = """
# Für Ziffern 🙂
seed = 123
l2 = 1e-4
updater = { type = "nesterovs", lr = 0.006, momentum = 0.9 }
layers = [{ type = "dense", units = 10, name = "größe" }, { type = "output" }]
fit = { epochs = 3, batch_size = 4 }
"""


def test_a_spec_is_the_same_network_with_defaults_for_fit():
    x, y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    net = lm.Network(
        [lm.Dense(10, name="größe"), lm.Output()], seed=123, l2=1e-4, updater=lm.Nesterovs(0.006)
    )
    np.testing.assert_array_equal(
        lm.Network.from_spec(TOML).fit(x, y).scores, net.fit(x, y, epochs=3, batch_size=4).scores
    )
    assert len(lm.Network.from_spec(TOML).fit(x, y, epochs=1).scores) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [TOML, json.dumps(tomllib.loads(TOML), indent=1, ensure_ascii=False)])
def test_a_file_is_read_as_editors_save_it(text, encoding, tmp_path):
    (tmp_path / "net [1].txt").write_text(text, encoding, newline="\r\n")
    for path in (tmp_path / "net [1].txt", str(tmp_path / "net [1].txt")):
        assert lm.Network.from_spec(path).spec == lm.Network.from_spec(TOML).spec


@pytest.mark.parametrize("name", ["net.toml", "net.JSON"])
def test_every_kind_of_setting_survives_a_file(name, tmp_path):
    net = lm.Network(
        [
            lm.Input(name="steps", shape=(None, 2), preprocess=lm.MinMax(-1, 1)),
            lm.Bidirectional(lm.LSTM(3), updater=lm.Sgd({0: 0.1, 10: 0.01}), init=lm.Normal(2), frozen=True),
            lm.Output(bias=False, clip=lm.UnitNorm("parameter"), l1=0),
        ],
        classes=["a", 2, 0.5],
        updater=lm.Adam(lm.OneCycle(0.1, per="epoch")),
        init="he",
    )
    net.save_spec(tmp_path / name)
    assert repr(lm.Network.from_spec(str(tmp_path / name)).blueprint) == repr(net.blueprint)


@pytest.mark.parametrize("spelling", ["max_pool2d", "MaxPool2D", "max-pool-2d"])
def test_a_type_may_be_spelled_as_its_class_is(spelling):
    assert repr(lm.Network.from_spec({"layers": [spelling]})) == "Network([MaxPool2D()])"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers = [", "neither TOML nor JSON"),
        ('{"layers": [}', "neither TOML nor JSON"),
        ("seed = 1", "layers"),
        ('layers = ["output"]\nepochs = 3', "in the table called fit"),
        ('layers = ["output"]\nfit = { epoch = 3 }', "Did you mean 'epochs'"),
        ('layers = ["output"]\nfit = 3', "fit"),
        ('layers = ["flatten", { type = "dens" }]', "position 1: Unknown layer 'dens'. Did you mean 'dense'"),
        ("layers = [{ units = 3 }]", "its type"),
        ('layers = [{ type = "dense", units = "3" }]', "units cannot be '3'"),
        ("seed = 1\nl2 =\xa00.1", r"line 2.*'l2 =\\xa00.1'"),
        ('{"seed": 1,\n"layers": [,]}', r"line 2.*layers"),
        ("absent.toml", "Cannot read absent.toml"),
        ('{"layers": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_spec_is_named(text, message):
    with pytest.raises(lm.LamellaError, match=message):
        lm.Network.from_spec(text)
