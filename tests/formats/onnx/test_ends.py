"""A file takes raw input and gives answers in the user's terms."""

import csv
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import lamella as lm
from lamella import defaults

COUNT = 120


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(0)
    size = np.where(rng.random(COUNT) < 0.1, np.nan, rng.lognormal(size=COUNT).round(3))
    return {
        "size": size,
        "northing": 5_400_000_000 + rng.normal(size=COUNT).round(2),
        "output": rng.choice([-999.0, 1.5, 2.5, 7.25], COUNT),
        "colour": rng.choice(["Dark red", "Grün", "blue", "NA"], COUNT).astype(object),
        "member": rng.choice(["yes", "no", ""], COUNT).astype(object),
        "seen": 60.0 * rng.integers(-(10**6), 10**6, COUNT),
    }


def as_csv(path, columns):
    def cell(name, value):
        if name == "seen" and not np.isnan(value):
            return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)).isoformat()
        return value

    with path.open("w", newline="", encoding="utf-8") as file:
        rows = zip(
            *([cell(name, value) for value in values] for name, values in columns.items()), strict=True
        )
        csv.writer(file).writerows([columns, *rows])
    return path


def table(tmp_path, columns, target):
    return lm.read_table(as_csv(tmp_path / "train.csv", columns | {"target": target}), missing=["-999"])


def test_the_default_classifier_takes_raw_columns(export, tmp_path, columns):
    data = table(tmp_path, columns, np.where(columns["size"] > 1, "large", "små"))
    net = defaults.train(data)
    file = export(net)
    assert file.inputs == {name: ["rows"] for name in columns}
    kinds = [column["kind"] for column in file.metadata["columns"]]
    assert kinds == ["number", "number", "number", "category", "boolean", "date"]
    assert file.metadata["classes"] == ["large", "små"]
    file.gives(net.output(data), "output_", **columns)
    assert file(**columns)["prediction"].tolist() == net.predict(data).tolist()


def test_other_spellings_new_categories_and_gaps_are_read_as_lamella_reads_them(export, tmp_path, columns):
    data = table(tmp_path, columns, np.arange(COUNT) % 3)
    net = lm.Network([lm.Dense(8, "tanh"), lm.Output()])
    net.fit(data)
    new = {name: values[:7].copy() for name, values in columns.items()}
    new["colour"][:] = [" Dark red", "DARK RED", "blue.", "grün ", "purple", "?", "nan"]
    new["member"][:] = ["True", "0", "N", " Yes", "perhaps", "NaN", "no"]
    new["seen"][0] = new["northing"][1] = np.nan
    read = lm.read_table(as_csv(tmp_path / "new.csv", new), schema=data.schema)
    export(net).gives(net.output(read), "output_", **new)


def test_the_default_regression_answers_in_its_own_units(export, tmp_path, columns):
    data = table(tmp_path, columns, 200_000 + 30_000 * np.nan_to_num(columns["size"]) + np.arange(COUNT) / 7)
    net = defaults.train(data)
    assert net.predict(data).min() > 100_000
    export(net).gives(net.predict(data), "output_", **columns)


@pytest.mark.parametrize("preprocess", [lm.Standardize(), lm.Quantiles(4)], ids=repr)
def test_an_autoencoder_of_a_table_gives_its_features_back(export, tmp_path, columns, preprocess):
    data = table(tmp_path, columns, np.arange(COUNT) % 2)
    data = lm.Dataset(data.x, schema=data.schema)
    net = lm.Network([lm.Dense(4, "tanh"), lm.Output(loss="mse", activation="tanh")], preprocess=preprocess)
    net.fit(data)
    actual, spread = export(net)(**columns)["output_"], np.nanstd(data.x, axis=0)
    np.testing.assert_allclose(actual / spread, net.predict(data) / spread, rtol=1e-4, atol=1e-5)


def test_a_forecast_takes_each_column_over_time(export, tmp_path):
    days = np.arange(60)
    series = {"seen": 1.6e9 - 1.6e9 % 86_400 + 86_400.0 * days, "level": (50 + 9 * np.sin(days)).round(2)}
    data = lm.read_series(as_csv(tmp_path / "series.csv", series), window=5, horizon=2)
    net = lm.Network([lm.GRU(4), lm.Output(loss="mse")])
    net.fit(data)
    file = export(net)
    windows = {
        name: np.lib.stride_tricks.sliding_window_view(series[name][:-2], 5).copy() for name in file.inputs
    }
    file.gives(net.predict(data), **windows)


def test_a_sequence_to_a_row(export, tmp_path):
    steps = np.random.default_rng(0).normal(30, 5, (20, 6)).round(3)
    np.savetxt(tmp_path / "rows.txt", steps, "%.3f")
    data = lm.read_sequences(tmp_path / "rows.txt", labels=np.arange(20) % 2)
    net = lm.Network([lm.LSTM(4), lm.Output()])
    net.fit(data)
    export(net).gives(net.output(data), input=steps[..., None])


def test_images_come_as_pixels_from_0_to_255(export):
    digits = lm.datasets.digits()[1][::20]
    net = lm.Network([lm.Conv2D(2, 5), lm.Output()])
    net.fit(digits)
    file, pixels = export(net), digits.x.astype(np.float32)
    file.gives(net.output(digits), input=pixels)
    assert file(input=pixels)["prediction"].tolist() == net.predict(digits).tolist()


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("positive", [None, False, True])
def test_the_prediction_honours_a_threshold(export, loss, positive):
    x = np.linspace(-3, 3, 50, dtype=np.float32)[:, None]
    net = lm.Network([lm.Output(loss=loss)], updater=lm.Sgd(1))
    net.fit(x, x[:, 0] > 0, epochs=3)
    if positive is not None:
        net.set_threshold(0.9, positive)
    file = export(net)
    assert file(input=x)["prediction"].tolist() == net.predict(x).tolist()
    assert file.metadata.get("positive") is positive


def test_several_inputs_and_outputs(export):
    rng = np.random.default_rng(0)
    x = {
        "row": rng.normal(5, 2, (9, 2)).astype(np.float32),
        "steps": rng.normal(size=(9, 4, 3)).astype(np.float32),
    }
    y = {
        "tags": rng.integers(2, size=(9, 3)),
        "amount": rng.normal(100, 9, 9),
        "each": rng.integers(2, size=(9, 4)),
    }
    layers = [
        lm.Input(name="row", preprocess=lm.MinMax()),
        lm.Input(name="steps"),
        lm.GRU(3, sequences=True, name="states"),
        lm.Output(name="each"),
        lm.LastStep(inputs="states", name="last"),
        lm.Concat(inputs=("row", "last"), name="both"),
        lm.Output(loss="binary_cross_entropy", name="tags"),
        lm.Output(loss="mse", name="amount", inputs="both", scale_target=True),
    ]
    net = lm.Network(layers)
    net.fit(x, y)
    file, expected = export(net), net.predict(x)
    file.gives(expected["amount"], "amount.output", **x)
    file.gives(expected["tags"], "tags.prediction", **x)
    file.gives(expected["each"], "each.prediction", **x)
    assert file.metadata["each.classes"] == [0, 1]


def test_preprocessing_is_never_left_out(export):
    scaled, x = (
        lm.Network([lm.Output(2)], input_shape=3, preprocess=lm.Rescale(0.1)),
        np.ones((1, 3), np.float32),
    )
    export(scaled).gives(scaled.output(x), input=x)
    with pytest.raises(lm.ModelFileError, match="first fit"):
        export(lm.Network([lm.Output(2)], input_shape=3, preprocess=lm.Standardize()))


@pytest.mark.parametrize("start", [0, -86_400 * 400])
def test_the_hours_at_which_a_wave_is_0_fall_in_the_same_bins(export, tmp_path, start):
    hours = {"seen": start + 6 * 3600.0 * np.arange(COUNT)}
    data = table(tmp_path, hours, np.arange(COUNT) % 4 * 1.5)
    net = lm.Network([lm.Output(loss="mse")], preprocess=lm.Quantiles())
    net.fit(data)
    export(net).gives(net.predict(data), **hours)
