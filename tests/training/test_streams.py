"""Batches from any iterable."""

import itertools

import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella.model import sampling

X = np.random.default_rng(0).normal(5, 2, size=(50, 3))
Y = np.array(["a"] * 20 + ["b"] * 29 + ["c"])
BATCHES = [(X[start : start + 16], Y[start : start + 16]) for start in range(0, 50, 16)]
SAME_ITERATOR = iter(BATCHES)


def small(**settings):
    return lm.Network([lm.Dense(8), lm.Dropout(0.2), lm.Output()], **settings)


def in_one_buffer():
    buffer = np.empty((16, 3))
    for x, y in BATCHES:
        buffer[: len(x)] = x
        yield buffer[: len(x)], y


@pytest.mark.parametrize(
    ("source", "epochs"),
    [
        (lambda: BATCHES, 2),
        (lambda: in_one_buffer, 2),
        (in_one_buffer, 1),
        (lambda: [lm.Dataset(x, y) for x, y in BATCHES], 2),
        (lambda: map(list, BATCHES), 1),
    ],
    ids=["list", "function", "iterator", "datasets", "loader"],
)
def test_batches_train_as_the_same_rows_in_memory_do(source, epochs):
    streamed, whole = small(preprocess="standardize"), small(preprocess="standardize")
    scores = whole.fit(X, Y, epochs=epochs, batch_size=16, shuffle=False).scores
    np.testing.assert_allclose(streamed.fit(source(), epochs=epochs).scores, scores, rtol=1e-5)
    assert streamed.classes == ("a", "b", "c")
    assert streamed.saved().progress == whole.saved().progress


def test_batches_of_x_alone_train_an_autoencoder():
    streamed, whole = (
        lm.Network([lm.Dense(2), lm.Output(loss="mse")], preprocess="min_max") for _ in range(2)
    )
    streamed.fit(lambda: np.split(X, 2))
    whole.fit(X, X, batch_size=25, shuffle=False)
    np.testing.assert_allclose(streamed.predict(X), whole.predict(X), rtol=1e-5)


def test_sequences_may_differ_in_length_from_batch_to_batch():
    net = lm.Network([lm.GRU(3, sequences=True), lm.Output()], preprocess="standardize")
    history = net.fit([(X[:length][None], Y[-length:][None]) for length in (4, 50, 7)])
    assert (len(history.scores), net.classes) == (3, ("a", "b", "c"))


def test_a_long_stream_is_sampled_but_no_class_is_missed(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_NUMBERS", 600)
    net = small(preprocess="standardize")
    net.fit(
        lambda: itertools.chain([BATCHES[0]] * 50, [(X[:16] + 100, Y[20:36])] * 50, BATCHES[3:]), epochs=0
    )
    assert net.classes == ("a", "b", "c")
    assert abs(net.activations(X + 50, "input").mean()) < 0.3
    with pytest.warns(lm.LamellaWarning, match="iterator's first 216 rows"):
        small(preprocess="standardize").fit(iter(BATCHES * 9))


def test_an_endless_stream_is_read_only_until_its_classes_are_known():
    net = lm.Network([lm.Output(3)])
    assert net.fit(lambda: itertools.cycle(BATCHES), listeners=[lm.TimeBudget(0.01)]).stopped
    assert net.classes == ("a", "b", "c")


def test_batches_of_a_table_are_read_ahead_by_the_first_fit_alone():
    table, read = lm.read_table(pd.DataFrame({"size": X[:, 0], "kind": Y}), target="kind"), []

    def batches():
        for start in (0, 25):
            read.append(start)
            yield table[start : start + 25]

    net = small(classes=table.classes)
    net.fit(batches, epochs=0)
    net.fit(batches, epochs=0)
    assert read == [0, 25, 0]
    assert net.activations(table, "input").std() == pytest.approx(1)


def test_a_schedule_takes_its_length_from_a_list_but_not_from_a_function():
    net = small(updater=lm.Adam(lm.CosineSchedule(0.1)))
    with pytest.raises(lm.SpecError, match="give CosineSchedule.* a length"):
        net.fit(in_one_buffer)
    net.fit(BATCHES, epochs=3)
    assert net.spec["updater"]["lr"]["length"] == 12


def test_a_bad_batch_is_named_and_leaves_the_steps_before_it():
    net, good = small(classes=["a", "b", "c"]), small(classes=["a", "b", "c"])
    with pytest.raises(lm.DataError, match="In batch 2: x has NaN in row 1"):
        net.fit([*BATCHES[:2], ([[1, 2, 3], [1, np.nan, 3]], ["a", "b"])])
    good.fit(BATCHES[:2])
    np.testing.assert_array_equal(net.output(X), good.output(X))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (iter(BATCHES), {"epochs": 2}, "only once"),
        (BATCHES, {"batch_size": 4}, "taken as they come"),
        (BATCHES, {"validation": 0.1}, "taken as they come"),
        (iter([]), {}, "no batches"),
        (lambda: 5, {}, "must return an iterable"),
        (lambda: SAME_ITERATOR, {}, "new iterator each time"),
        (iter([(X, Y, Y, Y)]), {}, "tuple of 4"),
        (iter([X]), {}, "no targets"),
        (list(zip(X, Y, strict=True)), {}, "an entry for each row"),
        ([(X, Y), (X[:, :2], Y)], {}, "differ"),
    ],
)
def test_a_wrong_source_settles_nothing(source, options, message):
    net = small()
    with pytest.raises(lm.LamellaError, match=message):
        net.fit(source, **options)
    assert net.blueprint == small().blueprint
