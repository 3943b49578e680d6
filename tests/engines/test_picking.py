"""Cells that are picked from a wide input are computed alone, and are the same."""

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, assert_close, assert_engines_agree, native_engine, normal

import lamella as lm
from lamella.engines.native.fusion import simplify
from lamella.graph import compose, ops
from lamella.graph.value import ancestry
from lamella.nn.encoding import Encoding, Scaling

STEPS, CODES = 20, 40
ENCODING = Encoding(
    numbers=(0, 1), flagged=(1,), fills=(0, 9), categories=tuple((2, n) for n in range(CODES))
)
WIDTH = 3 + CODES


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_they_are_those_of_the_whole(isa):
    raw, lengths = normal(7, STEPS, 3).astype(np.float32), np.arange(14, 21, dtype=np.float32)[:, None]
    raw[..., 2], raw[:, ::3, 1] = np.random.default_rng(0).integers(0, 5, (7, STEPS)), np.nan
    whole = (
        np.dstack(
            [np.nan_to_num(raw[..., :2], nan=9), np.isnan(raw[..., 1]), raw[..., 2:] == np.arange(CODES)]
        )
        * (np.arange(STEPS) < lengths)[..., None]
    )
    x = compose.masked(ENCODING.lower(ops.input_("x", (STEPS, 3), ops.input_("lengths", (1,)))))
    places = [*range(16 * WIDTH + 8, 15 * WIDTH, -1), 0, 0, 19 * WIDTH + 2]
    outputs = [ops.take(ops.reshape(x, (x.size,)), places), ops.take(x, [4, 1])]
    assert max(node.size for node in ancestry(simplify(outputs))) < x.size / 4
    flat, columns = native_engine(outputs, isa).predictor(outputs)({"x": raw, "lengths": lengths})
    np.testing.assert_array_equal(flat, whole.reshape(7, -1)[:, places])
    np.testing.assert_array_equal(columns, whole[..., [4, 1]])


def test_wide_numbers_are_scaled_only_where_they_are_read():
    raw = normal(5, STEPS, 30).astype(np.float32)
    shift, scale, offset = normal(3, 30)
    x = Encoding(fills=(0,) * 30, scaling=Scaling.of(shift, scale, offset)).lower(
        ops.input_("x", (STEPS, 30))
    )
    outputs = [ops.take(x, [7, 2])]
    assert [node.op for node in ancestry(simplify(outputs)) if node.size == x.size] == ["input", "reshape"]
    (found,) = native_engine(outputs, INSTRUCTION_SETS[0]).predictor(outputs)({"x": raw})
    assert_close(found, ((raw - shift) * scale + offset)[..., [7, 2]], "the columns")


def test_a_forecast_of_many_series_trains_as_the_reference_does():
    rows = {
        "shop": np.repeat([f"s{n}" for n in range(30)], 20),
        "sales": 5 + normal(600),
        "price": normal(600),
    }
    data = lm.read_series(rows, "sales", id="shop", window=16, horizon=2, kinds={"shop": "category"})
    assert len(data.schema.features[0].categories) == 30
    assert_engines_agree([lm.Forecast(2, units=8, dropout=0), lm.Loss("mse")], data, None, batch_size=32)
