"""Bags and lazy tables: against arithmetic in NumPy, the dense rule, and the float64 reference."""

import json
import zipfile

import numpy as np
import pytest
from agreement import assert_engines_agree, labels, normal
from peaks import peak_of

import lamella as lm

UPDATERS = [
    lm.Sgd(0.1), lm.Nesterovs(0.05, 0.8), lm.Adam(0.01, eps=1e-4), lm.AdaMax(0.01), lm.Nadam(0.01, eps=1e-4),
    lm.AMSGrad(0.01, beta2=0.5, eps=1e-4), lm.AdaGrad(0.02, eps=1e-3), lm.AdaDelta(), lm.RmsProp(0.005, eps=1e-4),
]  # fmt: skip


def bags(lengths, vocabulary, weighted=False, strays=2):
    """Some codes lie outside the table, and some weights are 0."""
    random = np.random.default_rng(0)
    codes = [random.integers(-strays, vocabulary + strays, length) for length in lengths]
    if not weighted:
        return codes
    return [np.column_stack([own, random.normal(size=len(own)).round(1)]) for own in codes]


def side_by_side(layers):
    named = [layer.replace(name=f"b{at}", inputs="input") for at, layer in enumerate(layers)]
    return [*named, lm.Concat(inputs=[layer.name for layer in named])]


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize(("weighted", "combine"), [(False, "mean"), (True, "sum")])
def test_a_bag_adds_up_its_rows(engine, weighted, combine):
    x = bags([5, 0, 1, 40], 9, weighted)
    net = lm.Network([lm.EmbeddingBag(9, 3, combine, weighted, "tanh", bias=0.5)], engine=engine)
    found, table = net.output(x), net.params["0.weight"]
    for row, bag in zip(found, x, strict=True):
        pairs = bag if weighted else [(code, 1) for code in bag]
        total = sum((weight * table[int(code)] for code, weight in pairs if 0 <= code < 9), np.zeros(3))
        expected = np.tanh(total / (max(len(bag), 1) if combine == "mean" else 1) + 0.5)
        np.testing.assert_allclose(row, expected, atol=1e-6)


@pytest.mark.parametrize(("weighted", "widths"), [(False, (1, 3, 9, 300)), (True, (2, 6, 16, 77))])
def test_widths_on_every_instruction_set(weighted, widths):
    layers = side_by_side([lm.EmbeddingBag(700, units, "mean", weighted) for units in widths])
    x = bags([90, 0, 1, 1500, *[60] * 37], 700, weighted)
    assert_engines_agree([*layers, lm.Output(3)], x, labels(41, classes=3), batch_size=24, l2=1e-3)


@pytest.mark.parametrize(
    "extras",
    [{"l1": 1e-4, "weight_decay": 0.1, "clip": lm.ClipValue(0.02)}, {"l2": 0.01, "clip": lm.ClipNorm(0.05)}],
    ids=["value", "norm"],
)
def test_updaters_with_limits_and_penalties(extras):
    layers = side_by_side([lm.EmbeddingBag(60, 5, bias=True, updater=updater) for updater in UPDATERS])
    x = bags([3, 9] * 8, 60)
    assert_engines_agree([*layers, lm.Output(3)], x, labels(16, classes=3), batch_size=4, steps=6, **extras)


@pytest.mark.parametrize(
    "reader", [[lm.GlobalAvgPool()], [lm.Conv1D(4, 1), lm.GlobalMaxPool()]], ids=["pooled", "by step"]
)
def test_a_lazy_embedding(reader):
    x = bags([150, 3, *[90] * 30], 2000, strays=0)
    layers, settings = [lm.Embedding(2000, 33), *reader, lm.Output(3)], {"l2": 0.01, "clip": lm.UnitNorm()}
    assert_engines_agree(layers, x, labels(32, classes=3), batch_size=16, **settings)


@pytest.mark.parametrize("lazy", [True, False])
def test_a_lookup_writes_the_zeros_past_the_end(plans, lazy):
    """A padded window reads them, where the padding's code has a vector of its own."""
    layers = [
        lm.Embedding(40, 19, lazy=lazy),
        lm.Conv1D(6, 5, padding="same"),
        lm.GlobalAvgPool(),
        lm.Output(3),
    ]
    x = bags([9, 1, 12, 7, 3, 12, 11], 40, strays=0)
    assert_engines_agree(layers, x, labels(7, classes=3), batch_size=4)
    calls = [call for stage in plans[-1] for job in stage.jobs for call in job.calls]
    assert any(call.kernel == "lookup" and call.arguments["lengths"] for call in calls)
    masks = [call for call in calls if call.kernel == "binary" and call.arguments["n3"] == 19]
    assert len(masks) == (0 if lazy else 1)


def test_a_bag_that_shares_its_input_is_padded():
    pooled = [lm.Embedding(20, 3, inputs="input"), lm.GlobalSumPool(name="pooled")]
    layers = [lm.EmbeddingBag(9, 4, name="bag"), *pooled, lm.Concat(inputs=["bag", "pooled"]), lm.Output(3)]
    assert_engines_agree(layers, bags([4, 1, 7], 20, strays=0), labels(3, classes=3))


@pytest.mark.parametrize("updater", UPDATERS, ids=lambda updater: updater.type_name())
def test_rows_that_every_step_uses_follow_the_dense_rule(updater):
    x, y = np.random.default_rng(0).permuted(np.tile(np.arange(6), (8, 1)), axis=1), normal(8, 2)
    found = []
    for lazy in (True, False):
        layers = [lm.Embedding(6, 5, sequences=False, lazy=lazy), lm.Output(loss="mse")]
        net = lm.Network(layers, updater=updater, l2=0.01, weight_decay=0.1, clip=lm.ClipNorm(0.1))
        found.append((net.fit(x, y, epochs=3, batch_size=4).scores, net.params["0.weight"]))
    for lazy, dense in zip(*found, strict=True):
        np.testing.assert_allclose(lazy, dense, atol=2e-6)


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize("lazy", [True, False])
def test_unused_rows_stand_still_and_padding_uses_none(engine, lazy):
    layers = [lm.Embedding(6, 4, lazy=lazy), lm.LSTM(3), lm.Output(2)]
    net = lm.Network(layers, updater=lm.Adam(0.1), l2=0.1, engine=engine)
    net.fit([[0, 1, 2], [3]], [0, 1])
    before = net.saved()
    net.fit([[3, 4, 4], [2]], [0, 1])
    after = net.saved()
    for name in ("0.weight", "0.weight:mean", "0.weight:square"):
        changed = ((after.params | after.moments)[name] != (before.params | before.moments)[name]).any(axis=1)
        assert np.flatnonzero(changed).tolist() == ([2, 3, 4] if lazy else [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize("units", [2, 20])
def test_a_row_makes_up_for_the_steps_that_it_missed(engine, units):
    """Row 1 is first used in the fourth step. Its gradient is 2 * w / units, as the target is 0."""
    layers = [lm.EmbeddingBag(2, units, init=lm.Constant(1)), lm.Loss("mse")]
    net = lm.Network(layers, updater=lm.Adam(0.1, beta1=0.5, beta2=0.75), l2=0.5, engine=engine)
    net.fit([[0], [0], [0], [1]], np.zeros((4, units)), batch_size=1, shuffle=False)
    g = 2 / units + 0.5
    mean, reach = 0.5 * g, 0.1 * np.sqrt(1 - 0.75**4) / (1 - 0.5**4) / np.sqrt(0.25 * g**2)
    expected = (1 - reach * mean * (1 + 0.5 + 0.25 + 0.125)) / (1 + 3 * reach * 0.5)
    np.testing.assert_allclose(net.params["0.weight"][1], expected, rtol=1e-5)
    np.testing.assert_allclose(net.saved().moments["0.weight:mean"][1], mean * 0.125, rtol=1e-5)


@pytest.mark.parametrize("updater", [lm.Adam(0.003), lm.Nesterovs(0.02), lm.AdaGrad(0.1)], ids=repr)
def test_a_penalty_shrinks_rare_rows_as_the_dense_rule_does(updater):
    """Each code is in one row of 100, with a target of 1. Loss and penalty balance at 0.02 / (0.02 + 0.01)."""
    x, layers = np.arange(100)[:, None], [lm.EmbeddingBag(100, 1, init=lm.Constant(0)), lm.Loss("mse")]
    net = lm.Network(layers, updater=updater, l2=0.01)
    net.fit(x, np.ones((100, 1)), epochs=300, batch_size=4)
    assert net.params["0.weight"].mean() == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_the_clock_wraps_around(engine):
    x, y, found = bags([2] * 12, 9), labels(12, classes=2), []
    for start in (0, 2**24 - 3):
        net = lm.Network([lm.EmbeddingBag(9, 3), lm.Output()], l2=0.1)
        net.fit(x, y)
        saved = net.saved()
        saved.moments["0.weight:last_use"][:] = start
        net = lm.Network.from_saved(saved, engine)
        net.fit(x, y, batch_size=2)
        found.append(net.params["0.weight"])
    assert np.array_equal(*found)


def test_a_file_that_does_not_say_lazy_keeps_the_dense_rule(tmp_path):
    lm.Network([lm.Embedding(5, 2), lm.GRU(2)], input_shape=(None,)).save(tmp_path / "new.lamella")
    with (
        zipfile.ZipFile(tmp_path / "new.lamella") as new,
        zipfile.ZipFile(tmp_path / "old.lamella", "w") as old,
    ):
        manifest = json.loads(new.read("model.json"))
        assert manifest["network"]["layers"][0].pop("lazy") is True
        for name in new.namelist():
            old.writestr(name, json.dumps(manifest) if name == "model.json" else new.read(name))
    assert lm.load(tmp_path / "old.lamella").blueprint.spec.layers[0].lazy is False


def large_table():
    """A model whose table has a journal, with a function that takes a few steps on other rows each time."""
    net, random = lm.Network([lm.EmbeddingBag(70_000, 16), lm.Output(2)], l2=1e-4), np.random.default_rng(0)

    def train(**options):
        net.fit(random.integers(0, 3000, (256, 200)), labels(256, classes=2), batch_size=128, **options)

    train()
    assert net._model.engine.store.journals
    return net, train


def assert_same_arrays(net, saved):
    now = net.saved()
    for name, array in (saved.params | saved.moments).items():
        assert np.array_equal((now.params | now.moments)[name], array), name


def test_snapshots_of_a_large_table_lead_back_in_any_order():
    net, train = large_table()
    engine, moments = net._model.engine, []
    for overwrites in (False, True, False):
        moments.append((engine.snapshot(), net.saved()))
        train()
        if overwrites:
            net.set_params({"0.weight": normal(70_000, 16)})
    for at in (1, 2, 0, 1):
        engine.restore(moments[at][0])
        assert_same_arrays(net, moments[at][1])
        train()


def test_a_large_table_that_diverges_is_found_out_and_put_back():
    net, _ = large_table()
    before = net.saved()
    net.set_learning_rate(1e39)
    net.freeze(1)
    with pytest.raises(lm.DivergenceError):
        net.fit([[5, 69_999]], [1])
    assert_same_arrays(net, before)


def test_a_row_that_overflows_is_seen_without_reading_the_table():
    net, _ = large_table()
    engine = net._model.engine
    journal = engine.store.journals["0.weight"]
    assert engine.is_finite()
    with engine.store.changing():
        journal.arrays["0.weight:square"][journal.listed[1]] = np.inf
    assert not engine.is_finite()


def test_a_short_fit_copies_no_large_table():
    _, train = large_table()
    assert peak_of(train) < 70_000 * 16 * 4 / 2


@pytest.mark.parametrize("inner", [lm.Embedding(50, 20, sequences=False), lm.EmbeddingBag(50, 3)], ids=repr)
def test_tables_within_time_distributed(inner):
    x = [labels(length, 5, classes=50).astype(np.float32) for length in [1, 4, 2, 3] * 10]
    layers = [lm.TimeDistributed([lm.Reshape((5,)), inner]), lm.GRU(3), lm.Output(3)]
    assert_engines_agree(layers, x, labels(40, classes=3), batch_size=16, l2=0.01, clip=lm.ClipNorm(0.01))
