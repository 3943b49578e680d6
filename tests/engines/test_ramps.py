"""A forward pass takes a table's bins by running sums, and gives what the plain product gives."""

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, assert_close, native_engine, normal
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
    return any(node.op == "ramp_matmul" for node in ancestry(with_ramps([output])))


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
    "last", [(0, 8.5, 10.0), (0, 10.0, 9.0), (0, 3.0, 4.0)], ids=["overlapping", "falling", "out of order"]
)
def test_bins_that_do_not_rise_in_turn_take_the_plain_product(last):
    bins = tuple((0, float(low), low + 1.0) for low in range(9))
    assert takes_ramps(product(Encoding(bins=(*bins, (0, 9.0, 10.0))), 1, 4, True))
    assert not takes_ramps(product(Encoding(bins=(*bins, last)), 1, 4, True))
