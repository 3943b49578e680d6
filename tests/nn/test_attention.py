"""Attention and the general ops beneath it: plain NumPy formulas, and the float64 gradients."""

import itertools
import math

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, assert_engines_agree, labels, native_engine, normal, ragged

import lamella as lm
from lamella import compose, ops
from lamella.engines.native import assembly


def attention(query, value, key, p, heads, causal=False):
    q, k, v = (
        np.split(x @ p[f"{name}.weight"] + p.get(f"{name}.bias", 0), heads, axis=1)
        for name, x in (("query", query), ("key", key), ("value", value))
    )
    mixed = []
    for head in range(heads):
        scores = q[head] @ k[head].T / math.sqrt(q[head].shape[1])
        weights = np.exp(scores - scores.max(1, keepdims=True)) * (np.tri(*scores.shape) if causal else 1)
        mixed.append(weights / weights.sum(1, keepdims=True) @ v[head])
    return np.hstack(mixed) @ p["output.weight"] + p.get("output.bias", 0)


def stirred(net, layer):
    """Gives the network random parameters, and returns one layer's in float64."""
    net.set_params({name: normal(*x.shape, seed=at) * 0.4 for at, (name, x) in enumerate(net.params.items())})
    own = {name.removeprefix(f"{layer}."): x for name, x in net.params.items()}
    return {name: x.astype(float) for name, x in own.items()}


@pytest.mark.parametrize("engine", ["native", "jax"])
@pytest.mark.parametrize("causal", [False, True])
def test_long_and_short_sequences_follow_the_formula(engine, causal):
    net = lm.Network([lm.MultiHeadAttention(2, causal=causal)], input_shape=(None, 6), engine=engine)
    p, x = stirred(net, 0), ragged([1, 700, 65, 64], 6)
    for example, answer in zip(x, net.output(x), strict=True):
        expected = attention(example, example, example, p, 2, causal)
        np.testing.assert_allclose(answer[: len(example)], expected, atol=1e-5)


def crossing(*inputs, **settings):
    ports = [lm.Input(name=name, shape=(None, width)) for name, width in zip(inputs, (3, 4, 5), strict=False)]
    return [*ports, lm.MultiHeadAttention(3, 5, 2, 7, inputs=inputs, name="it", **settings)]


def test_cross_attention_takes_sequences_of_other_lengths():
    net = lm.Network(crossing("query", "value", "key", bias=False))
    p, lengths = stirred(net, "it"), [9, 1, 80]
    x = {"query": ragged([2, 70, 5], 3), "value": ragged(lengths, 4), "key": ragged(lengths, 5)}
    for answer, *example in zip(net.output(x), *x.values(), strict=True):
        np.testing.assert_allclose(answer[: len(example[0])], attention(*example, p, 3), atol=1e-5)
    with pytest.raises(lm.ShapeError, match="differ in length in row 0"):
        net.output(x | {"key": ragged([8, 1, 80], 5)})


def test_huge_scores_do_not_overflow():
    net = lm.Network([lm.MultiHeadAttention(1)], input_shape=(None, 4))
    p, x = stirred(net, 0), normal(150, 4) * 1e6
    expected = attention(*[x.astype(float)] * 3, p, 1)
    np.testing.assert_allclose(net.output(x[None])[0], expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize(
    ("lengths", "width", "block"),
    [
        ([5, 1, 17], 3, lm.TransformerBlock(1, 5, norm_first=False, dropout=0.2)),
        ([130, 64, 65, 3], 8, lm.TransformerBlock(2, 9, causal=True, dropout=0.1, head_size=17)),
        ([70, 129], 6, lm.TransformerBlock(2, 4, head_size=70, bias=False)),
        ([600], 4, lm.TransformerBlock(4, 4, causal=True, dropout=0.3)),
    ],
)
def test_gradients_of_a_block(lengths, width, block):
    layers = [lm.Dense(width, "tanh"), lm.PositionEmbedding(600), lm.PositionEmbedding(), block, lm.Output(3)]
    assert_engines_agree(layers, ragged(lengths, 2), [labels(length, classes=3) for length in lengths])


@pytest.mark.parametrize("causal", [False, True])
def test_gradients_of_cross_attention(causal):
    layers = [*crossing("query", "value", causal=causal), lm.GlobalAvgPool(), lm.Output(2, "mse")]
    x = {"query": ragged([2, 70, 5, 33], 3), "value": ragged([9, 1, 80, 40], 4)}
    assert_engines_agree(layers, x, normal(4, 2), batch_size=3)


class Difference(lm.Layer):
    """The attention op less the general ops that define it."""

    def lower(self, x, scope):
        fused = ops.attention(x, x * x, x + 1.0, 2, scale=0.3, causal=True, rate=0.25, random_key=5)
        return fused - compose.unfused(fused)


def test_the_op_is_what_the_general_ops_give():
    net = lm.Network([Difference()], input_shape=(None, 6))
    assert max(abs(row).max() for row in net.output(ragged([3, 90], 6))) < 1e-5


def test_any_number_of_threads_gives_the_same_bits():
    def trained(threads):
        layers = [lm.Dense(32), lm.TransformerBlock(4, causal=True, dropout=0.1), lm.LastStep(), lm.Output(2)]
        net = lm.Network(layers, threads=threads)
        net.fit(ragged([300, 200, 290], 3), [0, 1, 1], epochs=2, batch_size=2)
        return net.params

    np.testing.assert_equal(trained(16), trained(1))


def test_memory_does_not_hold_the_scores(monkeypatch):
    needed = []
    monkeypatch.setattr(assembly, "check_memory", lambda size, rows: needed.append(size))
    net = lm.Network([lm.MultiHeadAttention(1), lm.GlobalAvgPool(), lm.Output(2)], threads=1)
    net.fit(normal(2, 4096, 8), [0, 1])
    assert 0 < max(needed) < 4 * 4096**2 / 10


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_learned_positions_refuse_a_longer_sequence(engine):
    net = lm.Network([lm.PositionEmbedding(9)], input_shape=(None, 2), engine=engine)
    np.testing.assert_array_equal(net.output(np.zeros((1, 9, 2)))[0], net.params["0.weight"])
    with pytest.raises(lm.ShapeError, match="up to 9 steps, but gets 10 in row 1"):
        net.output(ragged([3, 10], 2))
    with pytest.raises(lm.ShapeError, match="up to 9 steps, but gets 10"):
        lm.Network([lm.Reshape((10, 2)), lm.PositionEmbedding(9)], input_shape=20).summary()


def test_heads_must_divide_the_features():
    with pytest.raises(lm.ShapeError, match="5 features cannot be shared among 2 heads"):
        lm.Network([lm.TransformerBlock(2)], input_shape=(None, 5)).summary()


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("shape", [(1, 1), (35, 18), (3, 17, 1, 20)])
def test_every_order_of_the_axes(isa, shape):
    x, orders = normal(2, *shape), list(itertools.permutations(range(len(shape))))
    source = ops.input_("x", shape)
    values = [ops.permute(source, order) for order in orders]
    for order, moved in zip(orders, native_engine(values, isa).predictor(values)({"x": x}), strict=True):
        np.testing.assert_array_equal(moved, [example.transpose(order) for example in x])


class Products(lm.Layer):
    def lower(self, x, scope):
        shared, one = scope.weight("shared", (5, 17)), scope.weight("one", (2, 1, 3, 3))
        scores = ops.product(x, ops.permute(ops.sum_(x, 0), (0, 1, 3, 2)))
        weights = compose.masked_softmax(scores, ops.constant(np.tri(3, k=-1)))
        mixed = ops.product(one, ops.product(weights, ops.product(x, shared)))
        return ops.pad(mixed, [(0, 1), (-1, 0), (1, 0), (2, -3)])


def test_products_of_computed_values():
    layers = [lm.Dense(120, "tanh"), lm.Reshape((4, 5, 2, 3)), lm.Permute((2, 0, 3, 1)), Products()]
    net, x = lm.Network(layers, input_shape=7), normal(3, 7)
    p = stirred(net, 3)
    for example, answer in zip(net.activations(x, 2), net.output(x), strict=True):
        weights = np.exp(example @ example.sum(0).swapaxes(1, 2)) * np.tri(3, k=-1)
        mixed = p["one"] @ (
            weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ example @ p["shared"]
        )
        expected = np.pad(mixed, [(0, 1), (0, 0), (1, 0), (2, 0)])[:, 1:, :, :-3]
        np.testing.assert_allclose(answer, expected, atol=1e-5)
    assert_engines_agree([*layers, lm.Output(2, "mse")], x, normal(3, 2))


def writer(positions):
    layers = [
        lm.Embedding(9, 4),
        positions,
        lm.TransformerBlock(2, causal=True),
        lm.GRU(3, True),
        lm.Output(9),
    ]
    return lm.Network(layers, input_shape=(None,))


def test_a_stepper_gives_what_whole_sequences_do():
    net, x = writer(lm.PositionEmbedding()), labels(2, 20, classes=9)
    step, whole = net.stepper(), net.output(x)
    for _ in range(2):
        np.testing.assert_allclose(step(x[:, 0]), whole[:, 0], atol=1e-6)
        np.testing.assert_allclose(step([x[0, 1:12], x[1, 1:3]])[1, :2], whole[1, 1:3], atol=1e-6)
        np.testing.assert_allclose(step(x[[0, 1], [12, 3]]), whole[[0, 1], [12, 3]], atol=1e-6)
        with pytest.raises(lm.DataError, match="number of sequences has changed"):
            step(x[:1, 0])
        step.reset()


def test_a_stepper_slides_over_more_steps_than_there_are_positions():
    net, x = writer(lm.PositionEmbedding(5)), labels(1, 9, classes=9)
    step = net.stepper()
    for end in range(1, 10):
        np.testing.assert_allclose(step(x[:, end - 1]), net.output(x[:, :end][:, -5:])[:, -1], atol=1e-6)


def test_pieces_are_refused_where_they_would_change_the_answers():
    net = lm.Network([lm.PositionEmbedding(), lm.TransformerBlock(1)], input_shape=(None, 2))
    with pytest.raises(lm.SpecError, match="Layer 1.*causal=True"):
        net.stepper()
    with pytest.raises(lm.SpecError, match="needs whole sequences"):
        writer(lm.PositionEmbedding()).fit(labels(2, 8, classes=9), labels(2, 8, classes=9), truncate=4)


@pytest.mark.parametrize("network", [lm.zoo.text_cnn, lm.zoo.transformer])
def test_the_networks_for_text_learn_the_order_of_tokens(network):
    random, y = np.random.default_rng(0), np.arange(600) % 2
    filler = [random.integers(2, 20, random.integers(0, 8)) for _ in y]
    x = [np.insert(row, len(row) // 2, [label, 1 - label]) for row, label in zip(filler, y, strict=True)]
    net = network(20, width=16, updater=lm.Adam(0.005))
    net.fit(x[:500], y[:500], epochs=20, batch_size=16)
    assert net.evaluate(x[500:], y[500:]).accuracy >= 0.95
