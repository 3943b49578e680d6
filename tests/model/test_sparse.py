"""SciPy's sparse matrices, and ragged bags, on their way through a Network."""

import numpy as np
import pytest
from agreement import assert_engines_agree, labels, normal
from peaks import peak_of
from scipy import sparse

import lamella as lm
from lamella.data.sparse import Sparse
from lamella.errors import DataError, ShapeError


def matrix(rows=60, columns=50, share=0.1):
    """Its first and last rows are empty."""
    dense = normal(rows, columns) * (np.random.default_rng(1).random((rows, columns)) < share)
    dense[[0, -1]] = 0
    return sparse.csr_array(dense)


def wide(rows, columns, each=20):
    """A row's class is that of its first column, one of six."""
    random = np.random.default_rng(0)
    codes = random.integers(6, columns, (rows, each))
    codes[:, 0] = random.integers(0, 6, rows)
    x = sparse.csr_array(
        (np.ones(codes.size, np.float32), codes.ravel(), np.arange(rows + 1) * each), (rows, columns)
    )
    return x, codes[:, 0] % 3


@pytest.fixture(scope="module", params=["on sparse", "on dense"])
def trained(request):
    net = lm.Network([lm.Dense(70), lm.Output()])
    net.fit(matrix() if request.param == "on sparse" else matrix().toarray(), labels(60, classes=3), epochs=2)
    return net


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format_answers_as_its_dense_array_does(trained, layout, kind):
    x = getattr(sparse, f"{layout}_{kind}")(matrix(20))
    np.testing.assert_allclose(trained.output(x), trained.output(x.toarray()), atol=1e-6)
    assert (trained.predict(x) == trained.predict(x.toarray())).all()


@pytest.mark.parametrize("dtype", [bool, np.int64, np.uint8, np.float64])
def test_duplicates_add_up_and_the_matrix_is_left_alone(trained, dtype):
    columns = np.array([7, 3, 9 if dtype is bool else 7, 49, 0], np.int64)
    x = sparse.csr_array((np.array([1, 2, 3, 0, 1], dtype), columns.copy(), np.array([0, 4, 4, 5])), (3, 50))
    np.testing.assert_allclose(trained.output(x), trained.output(x.toarray()), atol=1e-6)
    assert (x.indices == columns).all()


def test_a_matrix_of_zeros_gives_the_answer_for_zeros(trained):
    np.testing.assert_allclose(
        trained.output(sparse.csr_array((2, 50))), trained.output(np.zeros((2, 50))), atol=1e-6
    )


@pytest.mark.parametrize(("value", "called"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "too large")])
def test_a_value_that_is_no_number_is_refused_by_its_place(trained, value, called):
    x = matrix().astype(float).tolil()
    x[7, 31] = value
    with pytest.raises(DataError, match=f"{called}.* in row 7, column 31"):
        trained.predict(x)
    assert len(trained.predict(lm.Dataset(x)[np.arange(60) != 7])) == 59


def test_bad_matrices_are_refused(trained):
    damaged = matrix()
    damaged.indices[3] = 50
    for x, error, message in [
        (damaged, DataError, "damaged"),
        (matrix(columns=49), ShapeError, r"\(50,\).*\(60, 49\)"),
        (matrix().astype(complex), DataError, "real numbers"),
        (sparse.coo_array(np.ones(50)), DataError, "rows, columns"),
        (sparse.csr_array((0, 50)), DataError, "no rows"),
    ]:
        with pytest.raises(error, match=message):
            trained.predict(x)


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_plain_descent_gives_the_model_that_dense_rows_give(engine):
    x, y, found = matrix(), labels(60, classes=3), []
    for given in (x, x.toarray()):
        net = lm.Network(
            [lm.Dense(9), lm.Output()], updater=lm.Sgd(0.1), preprocess=lm.Rescale(0.5), engine=engine
        )
        history = net.fit(given, y, epochs=2, batch_size=16, validation=0.2, weights=np.linspace(0, 2, 60))
        found.append([*net.params.values(), history.validation[-1]["loss"], net.evaluate(given, y).accuracy])
    for of_sparse, of_dense in zip(*found, strict=True):
        np.testing.assert_allclose(of_sparse, of_dense, atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "settings"),
    [
        ([lm.Dense(9), lm.Output()], {"preprocess": lm.Standardize()}),
        ([lm.Dropout(0.2), lm.Dense(9), lm.Output()], {}),
    ],
    ids=["centred", "dropout"],
)
def test_other_first_steps_see_dense_batches(layers, settings):
    x, y = matrix(), labels(60, classes=3)
    nets = [lm.Network(layers, **settings) for _ in range(2)]
    nets[0].fit(x, y, epochs=2)
    nets[1].fit(x.toarray(), y, epochs=2)
    np.testing.assert_allclose(nets[0].output(x), nets[1].output(x.toarray()), atol=1e-6)


@pytest.mark.parametrize("preprocess", [lm.MaxAbs(), lm.MaxAbs(enlarge=False), lm.MinMax()], ids=repr)
def test_a_scaling_that_keeps_zeros_keeps_the_rows_sparse(preprocess):
    dense = np.abs(matrix().toarray())
    dense[:, 3] = 0
    largest = dense.max(axis=0)
    divisor = (
        np.maximum(largest, 1) if preprocess == lm.MaxAbs(enlarge=False) else np.where(largest, largest, 1)
    )
    nets = [lm.Network([lm.Dense(5), lm.Output()], preprocess=own) for own in (preprocess, None)]
    for net, x in zip(nets, (dense, dense / divisor), strict=True):
        net.fit(sparse.csr_array(x), labels(60, classes=3), batch_size=4, validation=0)
    np.testing.assert_allclose(nets[0].output(dense), nets[1].output(dense / divisor), atol=1e-5)
    np.testing.assert_allclose(
        nets[0].activations(sparse.csr_array(dense), "input"), dense / divisor, rtol=1e-6
    )
    assert "0.weight:last_use" in nets[0].saved().moments


def test_a_column_without_zeros_has_its_own_range():
    x = Sparse.of_matrix(sparse.csr_array(np.array([[2, 0, -1, 0], [3, -4, -5, 0]])))
    assert x.extremes().tolist() == [[2, -4, -5, 0], [3, 0, -1, 0]]


def test_an_autoencoder_gives_dense_rows_back():
    x, net = matrix(), lm.Network([lm.Dense(8), lm.Output(loss="mse")])
    net.fit(x, x)
    np.testing.assert_allclose(net.predict(x), net.predict(x.toarray()), atol=1e-6)
    assert net.evaluate(x).mse == pytest.approx(net.evaluate(x.toarray()).mse)


def test_sparse_targets_are_labels():
    y, net = labels(60, 4, classes=2), lm.Network([lm.Output(loss="binary_cross_entropy")])
    net.fit(matrix(), sparse.csr_array(y))
    assert net.predict(matrix()).shape == (60, 4)


@pytest.mark.parametrize(("units", "clip"), [(2, None), (150, lm.ClipNorm(0.1))])
def test_the_engines_agree(units, clip):
    x, y = matrix(130, 900, 0.05), labels(130, classes=3)
    assert_engines_agree([lm.Dense(units, "tanh"), lm.Output(3)], x, y, batch_size=64, l2=1e-3, clip=clip)


def test_a_model_of_dense_rows_trains_on_with_sparse_ones():
    """Its weights lie in panels. The one that began with sparse rows has them row by row."""
    x, y, nets = matrix(), labels(60, classes=3), []
    for first in (x, x.toarray()):
        nets.append(net := lm.Network([lm.Dense(150), lm.Output()], updater=lm.Sgd(0.0), l2=0.01))
        net.fit(first, y)
        net.set_updater(lm.Adam(0.01))
        net.fit(x, y, epochs=2, batch_size=8)
    np.testing.assert_allclose(nets[0].params["0.weight"], nets[1].params["0.weight"], atol=1e-6)


def test_training_goes_on_from_a_file_as_if_unbroken(tmp_path):
    x, y = matrix(), labels(60, classes=3)
    unbroken, net = (lm.Network([lm.Dense(7), lm.Output()], l2=0.01) for _ in range(2))
    unbroken.fit(x, y, epochs=2, batch_size=4)
    net.fit(x, y, batch_size=4)
    net.save(tmp_path / "m.lamella")
    net = lm.load(tmp_path / "m.lamella")
    net.fit(x.toarray(), y, batch_size=4)
    assert np.array_equal(net.output(x), unbroken.output(x))


def test_a_dataset_splits_as_the_dense_one_does():
    x = sparse.vstack([matrix(100)] * 2)
    y = np.tile(labels(100, classes=2), 2)
    for own, dense in zip(lm.Dataset(x, y).split(), lm.Dataset(x.toarray(), y).split(), strict=True):
        assert isinstance(own.x, Sparse)
        assert np.array_equal(own.x.toarray(), dense.x)
        assert np.array_equal(own.x.tocsr().toarray(), dense.x)


def test_half_a_million_columns_are_never_dense():
    (x, y), net = wide(2000, 500_000), lm.Network([lm.Output()], updater=lm.Adam(0.05))

    def work():
        train, test = lm.Dataset(x, y).split()
        net.fit(train, epochs=3, validation=0.1)
        assert net.evaluate(test).accuracy == 1

    # The weights, their moments and a snapshot take 0.2 GB, and the dense rows would take 4 GB.
    assert peak_of(work) < 0.5e9


def test_batches_from_an_iterable_may_reuse_their_arrays():
    (x, y), nets = wide(96, 300), [lm.Network([lm.Output()]) for _ in range(2)]

    def batches():
        reused = x[:32].copy()
        for start in range(0, 96, 32):
            reused.indices[:] = x[start : start + 32].indices
            yield reused, y[start : start + 32]

    nets[0].fit(batches())
    nets[1].fit(x, y, shuffle=False)
    np.testing.assert_allclose(nets[0].output(x), nets[1].output(x), atol=1e-6)


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_one_long_bag_beside_a_table_costs_only_its_own_codes(engine):
    random = np.random.default_rng(0)
    words = [random.integers(0, 50, 100_000 if row == 5 else 10) for row in range(1000)]
    x, y = {"words": words, "table": normal(1000, 3)}, labels(1000, classes=2)
    layers = [
        lm.Input(name="table"),
        lm.Input(name="words"),
        lm.EmbeddingBag(50, 4, "mean", name="bag"),
        lm.Concat(inputs=["table", "bag"]),
        lm.Output(),
    ]
    net = lm.Network(layers, engine=engine)
    # Padded, the codes would take 0.4 GB.
    assert peak_of(lambda: (net.fit(x, y, batch_size=100, validation=0.1), net.evaluate(x, y))) < 0.1e9
    alone = net.output({"words": words[5:6], "table": x["table"][5:6]})
    np.testing.assert_allclose(net.output(x)[5], alone[0], atol=1e-5)


def test_bags_give_one_answer_in_every_form():
    net, bags = lm.Network([lm.EmbeddingBag(6, 3, weighted=True)]), [[(1, 0.5), (4, 2.0)], [(2, -1.0)]]
    expected, padded = net.output(bags), np.array([bags[0], [(2, -1), (np.nan, np.nan)]])
    matrix = sparse.csr_array(np.array([[0, 0.5, 0, 0, 2], [0, 0, -1, 0, 0]]))
    for x in (lm.Dataset(padded, lengths=[2, 1]), np.nan_to_num(padded, nan=-1), matrix):
        assert np.array_equal(net.output(x), expected)
    assert not net.output([[]]).any()
    assert np.array_equal(net.activations(bags, "input")[:, :2], np.nan_to_num(padded))


def test_bad_bags_are_refused():
    net = lm.Network([lm.EmbeddingBag(6, 3, weighted=True)], input_shape=(None, 2))
    for x, error, message in [
        ([[(1, 1)], [(2, 1), (1.5, 1)]], DataError, "whole numbers, but there is 1.5 in row 1"),
        ([[(np.nan, 1)]], DataError, "whole numbers"),
        ([[(1, 1)], [(2, np.nan)]], DataError, "NaN in row 1, as the weight of code 2"),
        ([[1, 2], [3]], ShapeError, r"expects examples of shape \(time, 2\)"),
        ([["free", "entry"]], DataError, "numbers"),
    ]:
        with pytest.raises(error, match=message):
            net.output(x)


def test_sparse_rows_go_through_the_workflow_and_the_report(tmp_path):
    data = lm.Dataset(*wide(300, 2000))
    result = lm.workflows.train(data)
    assert result.metrics["accuracy"] > 0.9
    lm.Report(result.network, data).save(tmp_path / "report.html")
    assert "Accuracy" in (tmp_path / "report.html").read_text()
