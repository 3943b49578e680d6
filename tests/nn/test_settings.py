"""A wrong declaration is refused where it is made, with what to write instead."""

import numpy as np
import pytest

import lamella as lm

HEAD = [lm.Output(2)]


def graph(*layers):
    return lm.Network([*layers, lm.Output(2)], input_shape=4)


MISTAKES = [
    (lambda: lm.Dense(unit=3), "Did you mean 'units'"),
    (lambda: lm.Dense(), "Dense: Missing required argument 'units'"),
    (lambda: lm.Dense(0), "Dense's units cannot be 0"),
    (lambda: lm.Dense(2.5), "Dense's units cannot be 2.5"),
    (lambda: lm.Dense(3, "reul"), "Did you mean 'relu'"),
    (lambda: lm.Dense(3, name="a.b"), "without a dot"),
    (lambda: lm.Dense(3, name="7"), "cannot be called '7'"),
    (lambda: lm.Activation("relu", 0.1), "not for relu"),
    (lambda: lm.Dropout(1), "rate cannot be 1"),
    (lambda: lm.Conv2D(4, (3, 3, 3)), "kernel cannot be"),
    (lambda: lm.Conv2D(4, 3, padding="SAME"), "Did you mean 'same'"),
    (lambda: lm.MaxPool2D(2, padding=2), "less padding"),
    (lambda: lm.Output(1), "always 1"),
    (lambda: lm.Output(2, activation="relu"), "needs probabilities"),
    (lambda: lm.Output(2, "mse", label_smoothing=0.1), "not for mse"),
    (lambda: lm.Bidirectional(lm.Dense(3)), "Expected a layer"),
    (lambda: lm.Bidirectional(lm.GRU(3, l2=0)), "Set l2 on Bidirectional"),
    (lambda: lm.Layer(), "base class"),
    (lambda: lm.Adam(float("nan")), "must be finite"),
    (lambda: lm.Adam(-1), "lr cannot be -1"),
    (lambda: lm.Adam({5: 0.1}), "needs one for step 0"),
    (lambda: lm.MinMax(1, 0), "low below high"),
    (lambda: type("Lion", (lm.Adam,), {}), "cannot be added"),
    (lambda: lm.Network([]), "from 1 to"),
    (lambda: lm.Network([lm.Input()]), "leads to no output"),
    (lambda: lm.Network(lm.Output(2)), "must be a list"),
    (lambda: lm.Network([lm.Dense(2), lm.Flatten]), r"position 1: Flatten is a class"),
    (lambda: lm.Network(HEAD, updater="adamm"), "Did you mean 'adam'"),
    (lambda: lm.Network(HEAD, updater=0.1), "Expected a"),
    (lambda: lm.Network(HEAD, init="xaiver"), "Did you mean 'xavier'"),
    (lambda: lm.Network(HEAD, engine="torch"), "native, jax"),
    (lambda: lm.Network(HEAD, threads=0), "Network's threads cannot be 0"),
    (lambda: lm.Network(HEAD, classes=["a", "a"]), "each class once"),
    (lambda: lm.Network(HEAD, input_shape=(2, 2, 2, 2, 2)), "none of"),
    (lambda: lm.Network(HEAD, input_shape=4, init=lm.Normal(1e39)).params, "too large for float32"),
    (lambda: lm.Network([lm.Dense(1 << 20)], input_shape=1 << 20), "must hold between"),
    (
        lambda: lm.Network([lm.Conv2D(2, 9)], input_shape=(8, 8, 1)),
        r"Layer 0 \(Conv2D\).*\(9, 9\).*\(8, 8, 1\)",
    ),
    (lambda: lm.Network([lm.GRU(2), lm.GRU(2)], input_shape=(None, 1)), "Layer 1.*sequences=True"),
    (lambda: graph(lm.Dense(1), lm.Loss()), "always 1"),
    (lambda: graph(lm.Reshape((3, -1))), r"cannot reshape \(4,\)"),
    (lambda: graph(lm.Dense(2, name="a"), lm.Dense(2, name="a")), "called 'a'"),
    (lambda: graph(lm.Dense(2, name="first"), lm.Dense(2, inputs="frist")), "Did you mean 'first'"),
    (lambda: graph(lm.Dense(2, inputs="b"), lm.Dense(2, name="b")), "must come before"),
    (lambda: graph(lm.Dense(2), lm.Dense(2, inputs="input")), "Layer 0.*leads to no output"),
    (lambda: graph(lm.Dense(2), lm.Add(inputs=["input", 0])), r"\(4,\) and \(2,\)"),
    (lambda: graph(lm.Dense(2), lm.Dense(2, inputs=["input", 0])), "Concat or Add"),
    (lambda: graph(lm.Add()), "two or more"),
    (lambda: graph(lm.Dense(2, "softmax"), lm.Loss()), "a softmax already"),
    (lambda: lm.Network(HEAD, updater=lm.Adam), "get an updater"),
    (lambda: lm.Network(HEAD, preprocess=True), "Expected a preprocessing"),
    (lambda: lm.Network.from_spec({"layers": ["output"], "patience": 3}), "in the table fit"),
    (lambda: lm.zoo.resnet(()), "one stage"),
    (lambda: lm.zoo.mlp("wide"), "hidden must be a list"),
]

HABITS = [
    (lambda: lm.Dense(3, input_shape=(4,)), "Give input_shape to Network"),
    (lambda: lm.Dense(3, activation="linear"), "'identity'"),
    (lambda: lm.Dense(3, kernel_initializer="he"), "'init'"),
    (lambda: lm.Conv2D(3, kernel_size=3), "'kernel'"),
    (lambda: lm.MaxPool2D(pool_size=2), "'size'"),
    (lambda: lm.LSTM(3, return_sequences=True), "'sequences'"),
    (lambda: lm.Output(loss="categorical_crossentropy"), "'cross_entropy'"),
    (lambda: lm.Output(loss="binary_crossentropy"), "'binary_cross_entropy'"),
    (lambda: lm.Adam(learning_rate=0.1), "'lr'"),
    (lambda: lm.Sgd(0.1, momentum=0.9), "Nesterovs"),
    (lambda: lm.Network(HEAD, optimizer="adam"), "'updater'"),
    (lambda: lm.Network(HEAD, learning_rate=0.1), "belongs to the updater"),
    (lambda: lm.Network(HEAD, random_state=1), "'seed'"),
    (lambda: lm.Network(HEAD, loss="mse"), "Output layer"),
    (lambda: lm.Network(HEAD, init="glorot_uniform"), "'xavier_uniform'"),
    (lambda: graph().fit([], [], callbacks=[]), "'listeners'"),
    (lambda: graph().fit([], [], validation_split=0.1), "'validation'"),
    (lambda: graph().fit([], [], sample_weight=[]), "'weights'"),
    (lambda: graph().fit([], [], class_weight={}), "'class_weights'"),
    (lambda: graph().fit([], [], verbose=1), "ProgressBar"),
    (lambda: lm.EarlyStopping(monitor="val_loss"), "'metric'"),
    (lambda: lm.EarlyStopping(metric="val_loss"), "'loss'"),
]


@pytest.mark.parametrize(
    ("mistake", "message"), MISTAKES + HABITS, ids=[text for _, text in MISTAKES + HABITS]
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(lm.LamellaError, match=message):
        mistake()


def test_a_method_of_another_library_points_to_ours():
    with pytest.raises(AttributeError, match="Did you mean 'output'"):
        graph().predict_proba([])


@pytest.mark.parametrize(
    ("name", "ours"), [("Sequential", "Network"), ("ReLU", "Activation"), ("read_csv", "read_table")]
)
def test_a_name_of_another_library_points_to_ours(name, ours):
    with pytest.raises(AttributeError, match=f"Did you mean '{ours}'") as caught:
        getattr(lm, name)
    assert caught.value.name is None  # Or Python adds a suggestion of its own.


@pytest.mark.parametrize("name", ["updater", "lr", "seed", "batch_size"])
def test_assigning_a_setting_is_not_silently_ignored(name):
    with pytest.raises(AttributeError, match="cannot be assigned"):
        setattr(graph(), name, 1)


def test_one_width_stands_for_a_list_of_one():
    assert lm.zoo.mlp(64).spec == lm.zoo.mlp([64]).spec


def test_settings_take_numpy_values_and_names():
    given = lm.Network(
        [lm.Conv2D(np.int64(4), np.array([3, 2]), bias=np.float32(0.5)), "flatten", lm.Output()],
        input_shape=np.zeros((5, 5, 1)).shape,
        classes=np.array(["a", "b"]),
        updater=lm.Sgd({np.int64(0): np.float64(0.5)}),
        preprocess="standardize",
    )
    plain = lm.Network(
        [lm.Conv2D(4, (3, 2), bias=0.5), lm.Flatten(), lm.Output(2)],
        input_shape=(5, 5, 1),
        classes=["a", "b"],
        updater=lm.Sgd(lm.MapSchedule({0: 0.5})),
        preprocess=lm.Standardize(),
    )
    assert given.spec == plain.spec


def test_repr_shows_what_was_set():
    assert repr(lm.Dense(3, bias=False, l2=0)) == "Dense(units=3, bias=False, l2=0.0)"
