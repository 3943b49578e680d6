"""Products with a table's bins and categories go by entries, and give what the plain product gives."""

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, assert_close, assert_engines_agree, native_engine, normal
from guards import guarded

import lamella as lm
from lamella.engines.native.ramps import with_ramps
from lamella.graph import ops
from lamella.graph.value import ancestry
from lamella.nn.encoding import Encoding


def quantile_bins(x, bins):
    net = lm.Network([lm.Output(loss="mse")], preprocess=lm.Quantiles(bins))
    net.fit(x, x[:, 0], epochs=0)
    return net.blueprint.inputs[0].encoding.bins


def product(encoding, width, units, bias):
    x = encoding.lower(ops.input_("x", (width,)))
    return ops.matmul(x, ops.variable("w", (x.width, units)), ops.variable("b", (units,)) if bias else None)


def by_hand(encoding, x):
    ramps = [np.clip((x[:, at] - low) / (high - low), 0, 1) for at, low, high in encoding.bins]
    return np.column_stack([x, *ramps, *(x[:, at] == code for at, code in encoding.categories)])


def takes_ramps(output):
    return any(node.op == "table_matmul" for node in ancestry(with_ramps([output])))


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize(
    ("units", "bins", "categories", "bias"),
    [(1, 12, 0, True), (17, 48, 3, False), (130, 20, 0, False), (65, 33, 200, True), (256, 48, 5, True)],
)
def test_the_answers_are_those_of_float64_and_the_same_for_any_rows(isa, units, bins, categories, bias):
    """The columns are even, skewed, mostly at their lowest or highest, full of ties, and far from 0."""
    z = normal(700, 6)
    x = np.column_stack(
        [z[:, 0], np.exp(z[:, 1]), z[:, 2].clip(0.5), z[:, 3].clip(None, -0.5), (3 * z[:, 4]).round()]
    )
    x = np.column_stack([x, 900 + z[:, 5]]).astype(np.float32)
    encoding = Encoding(
        bins=quantile_bins(x[:400], bins), categories=tuple((4, n) for n in range(categories))
    )
    output = product(encoding, 6, units, bias)
    arrays = {"w": normal(output.inputs[0].width, units, seed=1), "b": bias * normal(units, seed=2)}
    arrays["w"][5] = 0  # Or the raw 900 would hide every error.
    with guarded():
        (engine := native_engine([output], isa)).write(arrays)
        predictor = engine.predictor([output])
        (found,) = predictor({"x": x})
        for rows in (slice(1), slice(5, 42)):
            np.testing.assert_array_equal(predictor({"x": x[rows]})[0], found[rows])
    assert takes_ramps(output)
    assert_close(found, by_hand(encoding, x.astype(float)) @ arrays["w"] + arrays["b"], isa, 2e-6)


@pytest.mark.parametrize(
    "last",
    [(0, 8.5, 10.0), (0, 10.0, 9.0), (0, 3.0, 4.0), (0, 9.5, 10.0), (0, 0.0, -1.0)],
    ids=["overlapping", "falling", "out of order", "apart", "the other side"],
)
def test_bins_need_not_rise_in_turn_nor_codes_be_in_order(last):
    bins = (
        *((0, float(low), low + 1.0) for low in range(9)),
        last,
        *((0, -n, -n - 1.0) for n in range(9, 0, -1)),
    )
    encoding = Encoding(bins=bins, categories=tuple((0, code) for code in [*range(3, 40), 0, 2, 1, 1]))
    output, x = product(encoding, 1, 4, False), np.arange(-12, 45, 0.25, np.float32)[:, None]
    weight = normal(output.inputs[0].width, 4)
    (engine := native_engine([output], INSTRUCTION_SETS[0])).write({"w": weight})
    assert takes_ramps(output)
    assert_close(
        engine.predictor([output])({"x": x})[0], by_hand(encoding, x.astype(float)) @ weight, "", 2e-6
    )


def test_narrow_bins_far_from_zero_stay_one_run():
    x = (37.6 + normal(2000, 1) / 100).astype(np.float32)
    (output,) = with_ramps([product(Encoding(bins=quantile_bins(x, 48)), 1, 4, False)])
    assert output.inputs[0].size == 2 * 3  # the number, and two entries for its bins


def table(rows):
    z = normal(rows, 4)
    z[::7, 1] = np.nan
    words = {name: [f"w{at * 7 % size}" for at in range(rows)] for name, size in [("few", 30), ("many", 90)]}
    columns = {**dict(zip("abcd", z.T, strict=True)), **words, "y": np.sign(z[:, 0]) + z[:, 2]}
    return lm.read_table(columns, target="y", kinds=dict.fromkeys(words, "category"))


@pytest.mark.parametrize(
    ("embeds", "scales", "units", "batch"),
    [(False, False, 130, 200), (False, True, 64, 32), (True, True, 70, 170), (True, False, 17, 9)],
)
def test_training_agrees_with_the_reference(plans, embeds, scales, units, batch):
    layers = [
        *[lm.EmbedCategories(5, over=40)] * embeds,
        lm.LearnedScale(bias=False, name="scaled") if scales else lm.Activation("identity", name="scaled"),
        lm.Dense(units),
        lm.Dropout(0.2),
        lm.Dense(20, "tanh", name="hidden"),
        lm.Concat(inputs=("scaled", "hidden")),
        lm.Output(loss="mse"),
    ]
    preprocess = lm.Quantiles(30, balanced=scales)
    assert_engines_agree(layers, table(300), None, batch_size=batch, steps=2, preprocess=preprocess)
    assert plans.kernels().count("entry_matmul") == 2


def test_the_summed_weight_follows_a_change_of_the_gain():
    x = normal(200, 3)
    net = lm.Network(
        [lm.LearnedScale(bias=False), lm.Output(1, "mse", bias=False)], preprocess=lm.Quantiles(20)
    )
    net.fit(x, x[:, 0], epochs=0)
    before = net.activations(x, 1)
    net.set_params({"0.weight": 2 * net.params["0.weight"]})
    assert_close(net.activations(x, 1), 2 * before, "the doubled answers")
