import msgspec
import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella import defaults, zoo
from lamella.data.encoders.image import ImageEncoder

random = np.random.default_rng(0)


def labelled(*shape, rows=24, **more):
    return lm.Dataset(
        random.normal(size=(rows, *shape)).astype(np.float32), np.arange(rows) % 2, (0, 1), **more
    )


def pictures(height, width, channels=1):
    x = random.integers(0, 256, (8, height, width, channels), np.uint8)
    schema = ImageEncoder(height=height, width=width, channels=channels)
    return lm.Dataset(x, np.arange(8) % 2, (0, 1), schema)


def briefly(spec, data):
    return defaults.train_spec(defaults.override(spec, epochs=1), data, threads=1).network


KINDS = {
    "table": labelled(5),
    "two rows": labelled(3, rows=2),
    "few groups": labelled(3, rows=120, groups=np.arange(120) // 60),
    "numbers": lm.Dataset(random.normal(size=(120, 3)), random.normal(size=(120, 2))),
    "label sets": lm.Dataset(random.normal(size=(30, 3)), random.integers(0, 2, (30, 4))),
    "one pixel": pictures(1, 1),
    "small": pictures(9, 9),
    "strip": pictures(2, 70, 3),
    "large": pictures(100, 130, 3),
    "sequences": labelled(7, 2, lengths=np.arange(24) % 7 + 1),
    "long sequences": labelled(200, 1, rows=6),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_printed_recipe_trains_to_the_same_model(kind):
    data = KINDS[kind]
    spec = defaults.recipe(data, seed=3)
    printed = msgspec.toml.encode(spec).decode()
    assert defaults.Plan.of(printed).spec() == spec
    spec["ensemble"] = 1
    np.testing.assert_array_equal(
        briefly(spec, data).output(data), briefly(msgspec.toml.encode(spec).decode(), data).output(data)
    )


@pytest.mark.parametrize("kind", ["table", "small", "sequences"])
def test_an_autoencoder_gives_back_as_many_values(kind):
    data = KINDS[kind]
    network = defaults.train(data, task="autoencode", threads=1)
    assert network.output(data).size == data.x.size
    # The table's columns are independent, so each may need a unit.
    assert network.activations(data, "code").shape[1] < data.x[0].size + (kind == "table")


def test_a_recipe_depends_on_size_and_kinds_alone():
    first, second = labelled(5, rows=300), labelled(5, rows=300)
    assert defaults.recipe(first) == defaults.recipe(second) != defaults.recipe(first[:120])


def test_targets_decide_the_loss():
    losses = [defaults.recipe(KINDS[k])["layers"][-1].get("loss") for k in ("table", "numbers", "label sets")]
    assert losses == [None, "mse", "binary_cross_entropy"]


def test_the_table_recipe_finds_a_threshold_among_noise_and_outliers():
    x = np.random.default_rng(1).lognormal(sigma=3, size=(700, 8)).astype(np.float32)
    data = lm.Dataset(x, np.where(x[:, 2] > 1, "high", "low"))
    assert defaults.train(data[:200], threads=1).evaluate(data[200:]).accuracy > 0.93


def test_the_image_recipe_learns_digits_from_a_few_hundred():
    train, test = lm.datasets.digits()
    few = train.split(300)[1]
    spec = defaults.recipe(few)
    assert spec["layers"][0]["type"] == "augment"
    network = defaults.train_spec(defaults.override(spec, epochs=15), few, threads=1).network
    assert network.evaluate(test).accuracy > 0.88


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_forecast_follows_a_trend_past_every_level_that_it_saw(horizon):
    noise = np.random.default_rng(0).normal(size=(2, 500))
    frame = pd.DataFrame({"shop": ["a", "b"] * 250, "rain": noise[0], "sales": np.cumsum(noise[1] + 1)})
    train, test = lm.read_series(frame, target="sales", window=6, horizon=horizon).split()
    errors = defaults.train(train, threads=1).predict(test) - test.y
    repeating = test.x[:, -1, 2:] - test.y.reshape(len(test), -1)
    assert np.mean(errors**2) < np.mean(repeating**2)


@pytest.mark.parametrize("name", [name for name in zoo.MODELS if name not in zoo.FOR_TEXT])
def test_every_ready_network_trains_by_name(name):
    data = KINDS["sequences"] if name == "lstm" else pictures(16, 16)
    spec = defaults.named(name, data)
    data = lm.Dataset(data.x, schema=data.schema) if name == "autoencoder" else data
    assert briefly(spec, data).output(data).shape == (len(data), 256 if name == "autoencoder" else 2)


def test_ready_networks_have_their_published_sizes():
    def size(network):
        return sum(a.size for name, a in network.params.items() if not name.endswith(("mean", "variance")))

    assert size(zoo.lenet(output=lm.Output(10), input_shape=(28, 28, 1))) == 431_080
    # He et al.'s ResNet-20 with projection shortcuts.
    assert size(zoo.resnet(blocks=3, output=lm.Output(10), input_shape=(32, 32, 3))) == 272_474


def test_override_keeps_a_schedule_and_leaves_the_original():
    spec = defaults.recipe(KINDS["table"])
    changed = defaults.override(spec, lr=0.5, epochs=2, batch_size=7, seed=9)
    assert changed["updater"]["lr"] == {"type": "one_cycle", "lr": 0.5}
    assert (changed["fit"]["epochs"], changed["fit"]["batch_size"], changed["seed"]) == (2, 7, 9)
    assert spec == defaults.recipe(KINDS["table"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ensembel": 2}, "Did you mean 'ensemble'"),
        ({"ensemble": 0}, "ensemble cannot be 0"),
        ({"fit": {"patience": 3}}, "patience needs rows"),
        ({"fit": {"validaton": 0.1}}, "Did you mean 'validation'"),
        ({"fit": 3}, "fit must be a table"),
    ],
)
def test_a_wrong_spec_is_named(change, message):
    with pytest.raises(lm.SpecError, match=message):
        defaults.Plan.of({"layers": [{"type": "output"}], **change})


def test_a_network_for_other_data_is_refused():
    with pytest.raises(lm.DataError, match="lenet is made for images, but the data is a table"):
        defaults.named("lenet", KINDS["table"])


def test_quantile_ramps_rise_away_from_the_median_and_spare_bins_for_rare_values():
    x = np.stack([np.arange(101), np.r_[np.zeros(92), np.arange(1, 10)]], axis=1).astype(np.float32)
    network = lm.Network([lm.Output()], preprocess=lm.Quantiles(4))
    network.fit(x, np.arange(101) % 2, epochs=0)
    even = [(0, 25, 0), (0, 50, 25), (0, 50, 75), (0, 75, 100)]
    assert list(network.blueprint.inputs[0].encoding.bins) == [*even, (1, 0, 3), (1, 3, 6), (1, 6, 9)]
    ramps = network.activations(np.float32([[50, 0], [20, 4.5]]), "input")[:, 2:]
    np.testing.assert_allclose(ramps, [[0] * 7, [0.2, 1, 0, 0, 1, 0.5, 0]], atol=1e-6)
