"""However the same data is passed, the same model comes of it."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from same import assert_same_state

import lamella as lm
from lamella.data.encoders.image import ImageEncoder

X = np.random.default_rng(0).integers(0, 100, (40, 4)).astype(np.float32)
Y = np.arange(40) % 3
NAMES = ["a", "b", "c", "d"]


def fitted(x, y, head=None, **settings):
    net = lm.Network([lm.Dense(8), head or lm.Output()], **{"preprocess": "standardize", **settings})
    net.fit(x, y, epochs=2, batch_size=16)
    return net


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = {
    **{
        str(kind): lambda x, kind=kind: x.astype(kind)
        for kind in ("u1", "i1", "i8", "f2", "f8", "g", ">f4", "O")
    },
    "fortran": np.asfortranarray,
    "reversed rows": lambda x: x[::-1].copy()[::-1],
    "reversed columns": lambda x: x[:, ::-1].copy()[:, ::-1],
    "every other row": lambda x: x.repeat(2, 0)[::2],
    "some columns": lambda x: np.c_[x, x][:, :4],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.array,
    "lists": np.ndarray.tolist,
    "list of rows": list,
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES),
    "pandas, nullable": lambda x: pd.DataFrame(x).astype("Int64"),
    "polars": lambda x: pl.DataFrame(x, NAMES),
    "arrow": lambda x: pa.table(list(x.T), NAMES),
    "dataset": lm.Dataset,
    "by name": lambda x: {"input": x},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_x_changes_nothing(form):
    net, plain = fitted(form(X), Y), fitted(X, Y)
    np.testing.assert_array_equal(net.output(form(X)), plain.output(X))
    np.testing.assert_array_equal(plain.output(form(X)), plain.output(X))


def test_rows_may_share_their_memory():
    net = fitted(X, Y)
    np.testing.assert_array_equal(net.output(np.broadcast_to(X[0], (5, 4))), net.output(X[[0] * 5]))


WORDS = np.array(["ant", "bee", "cow"])


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (Y + 1, (1, 2, 3)),
        (Y * 2 - 1, (-1, 1, 3)),
        (Y.astype(float), (0, 1, 2)),
        (Y / 2, (0, 0.5, 1)),
        (Y[:, None].astype(np.uint8), (0, 1, 2)),
        (np.eye(3, dtype=bool)[Y], (0, 1, 2)),
        (WORDS[Y], tuple(WORDS)),
        (WORDS[Y].tolist(), tuple(WORDS)),
        (WORDS[Y].astype("S"), tuple(WORDS)),
        (pd.Series(WORDS[Y], range(100, 140), "category"), tuple(WORDS)),
        (pd.DataFrame({"kind": WORDS[Y]}), tuple(WORDS)),
        (pl.Series(WORDS[Y]), tuple(WORDS)),
    ],
)
@pytest.mark.parametrize("units", [None, 3])
def test_the_form_of_labels_changes_only_the_answers(y, classes, units):
    net, plain = fitted(X, y, lm.Output(units)), fitted(X, Y)
    assert net.classes == classes
    np.testing.assert_array_equal(net.output(X), plain.output(X))
    np.testing.assert_array_equal(net.predict(X), np.array(classes)[plain.output(X).argmax(1)])
    np.testing.assert_array_equal(net.evaluate(X, y).confusion, plain.evaluate(X, Y).confusion)


def test_classes_that_the_first_data_lacks():
    assert fitted(X, Y + 1, lm.Output(5)).classes == (0, 1, 2, 3, 4)
    net = fitted(X, WORDS[Y % 2], classes=["cow", "bee", "ant"])
    net.fit(X, WORDS[Y])
    np.testing.assert_array_equal(net.predict(X), WORDS[::-1][net.output(X).argmax(1)])


def test_real_targets_train_alike_in_either_shape_and_come_back_in_it():
    flat, column = (fitted(X, y, lm.Output(loss="mse")) for y in (X[:, 0], X[:, :1]))
    assert (flat.predict(X).shape, column.predict(X).shape) == ((40,), (40, 1))
    np.testing.assert_array_equal(flat.predict(X), column.predict(X)[:, 0])
    assert flat.evaluate(X, X[:, :1]).mse == pytest.approx(((flat.predict(X) - X[:, 0]) ** 2).mean())


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_scaled_target_may_be_large_beside_its_spread(dtype):
    y, head = X[:, 0].astype(dtype), lm.Output(loss="mse", scale_target=True)
    near, far = fitted(X, y, head), fitted(X, y + 1_700_000_000, head)
    np.testing.assert_allclose(far.predict(X) - 1_700_000_000, near.predict(X), atol=1e-3)
    assert far.evaluate(X, y + 1_700_000_000).r2 == pytest.approx(near.evaluate(X, y).r2, abs=1e-4)


def test_a_column_that_float32_flattens_gets_a_warning():
    with pytest.warns(lm.LamellaWarning, match="Column 2 varies by only"):
        fitted(X + np.array([0, 0, 1.7e9, 0]), Y)


def test_fractions_under_binary_cross_entropy_are_answered_with_fractions():
    net = fitted(X, X[:, 0] / 100, lm.Output(loss="binary_cross_entropy"))
    np.testing.assert_array_equal(net.predict(X), net.output(X)[:, 0])
    assert net.evaluate(X, X[:, 0] / 100).mse == pytest.approx(((net.predict(X) - X[:, 0] / 100) ** 2).mean())


def test_one_feature_needs_no_axis():
    heads = lm.Output(loss="mse")
    assert_same_state(fitted(X[:, 0], X[:, 1], heads), fitted(X[:, :1], X[:, 1], heads))


@pytest.mark.parametrize("frame", [FORMS[name] for name in ("pandas", "polars", "arrow")])
def test_a_frames_columns_go_by_name(frame, tmp_path):
    fitted(frame(X), Y).save(tmp_path / "frame.lamella")
    net, columns = lm.load(tmp_path / "frame.lamella"), dict(zip(NAMES[::-1], X.T[::-1], strict=True))
    for other in (pd.DataFrame, pl.DataFrame, pa.table):
        np.testing.assert_array_equal(net.output(other(columns | {"kind": WORDS[Y]})), net.output(X))
    with pytest.raises(lm.DataError, match="lacks columns.*c"):
        net.output(pd.DataFrame(columns).rename(columns={"c": "e"}))


PIXELS = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)


@pytest.mark.parametrize("first", [lm.Conv2D(2, 3), lm.Dense(4)], ids=repr)
def test_images_may_be_flat_or_lack_their_channel(first):
    forms, outputs = (PIXELS[..., None], PIXELS, PIXELS.reshape(40, 64)), []
    for x in forms:
        net = lm.Network([first, lm.Output()], input_shape=(8, 8, 1) if x.ndim == 2 else None)
        net.fit(x, Y)
        outputs += [net.output(other) for other in forms]
    assert all((output == outputs[0]).all() for output in outputs)


def pictures():
    return lm.Dataset(PIXELS[..., None], Y, schema=ImageEncoder(height=8, width=8, channels=1))


def test_a_model_of_an_image_dataset_always_takes_pixels():
    net = lm.Network([lm.Output()])
    net.fit(pictures())
    for x in (PIXELS, PIXELS.astype(float), pictures()):
        np.testing.assert_allclose(net.activations(x, "input")[..., 0], PIXELS / 255, rtol=1e-6)


@pytest.mark.parametrize("looked_first", [False, True])
def test_input_on_another_scale_gets_a_warning(looked_first):
    net = lm.Network([lm.Output(3)])
    if looked_first:
        net.evaluate(pictures())
    net.fit(pictures())
    net.output(PIXELS[..., None].astype(np.float32))
    with pytest.warns(lm.LamellaWarning, match="reach 1, but the training data's reached 255") as caught:
        net.output((PIXELS[..., None] / 255).astype(np.float32))
    assert caught[0].filename == __file__
    with pytest.warns(lm.LamellaWarning, match="reach 255"):
        fitted(PIXELS / 255, Y).evaluate(PIXELS, Y)


def test_data_like_the_training_data_gets_no_warning():
    random = np.random.default_rng(0)
    counts = random.lognormal(0, 2, (700, 1)) * random.poisson(1, (700, 50))
    heavy, narrow = fitted(counts[:500], np.arange(500) % 2), fitted(X, Y)
    with warnings.catch_warnings(action="error"):
        for row in counts[500:]:
            heavy.predict(row[None])
        heavy.predict(np.zeros((3, 50)))
        narrow.predict([[0.1, 0, 0, 0]])
        narrow.predict(X * 5)


@pytest.mark.parametrize("arguments", [lambda x: (x, x), lambda x: (x, x.copy()), lambda x: (x,)])
def test_an_autoencoder_learns_the_preprocessed_input_and_answers_in_its_units(arguments):
    net = lm.Network([lm.Output(loss="mse")], preprocess=lm.MinMax(-1, 1), updater=lm.Sgd(1))
    net.fit(*arguments(X), epochs=200, batch_size=40, validation=0.1)
    np.testing.assert_allclose(net.output(X), net.activations(X, "input"), atol=1e-4)
    np.testing.assert_allclose(net.predict(X), X, atol=1e-2)
    assert net.evaluate(X).mse == net.evaluate(X, X).mse < 1e-8
    for call in (net.fit, net.evaluate):
        with pytest.raises(lm.DataError, match="y must be x"):
            call(X, X + 1)


def test_an_autoencoder_of_images_answers_in_the_shape_it_was_given():
    net, data = lm.Network([lm.Dense(4), lm.Output(loss="binary_cross_entropy")]), pictures()
    net.fit(data, data)
    net.fit(data)
    for x in (PIXELS, PIXELS.reshape(40, 64)):
        np.testing.assert_allclose(net.predict(x), net.output(x).reshape(x.shape) * 255, rtol=1e-5)


def test_a_model_of_a_table_reads_files_and_frames_by_itself(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "kind": WORDS[Y], "price": 1000 * X[:, 0] + 90_000 * Y})
    frame.to_csv(path := tmp_path / "prices.csv", index=False)
    net = lm.Network([lm.Output(loss="mse")], updater=lm.Sgd(0.1))
    net.fit(lm.read_table(path, target="price"), epochs=100)
    np.testing.assert_allclose(net.predict(frame[["kind", "size"]]), frame["price"], atol=5)
    assert net.evaluate(path).r2 > 0.9999
    with pytest.warns(lm.LamellaWarning, match="Missing values: 1 in 'size', 1 in 'kind'"):
        assert np.isfinite(net.predict(pd.DataFrame({"size": [None, 3], "kind": ["ant", None]}))).all()
