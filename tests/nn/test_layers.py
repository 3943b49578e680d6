"""Every layer, built from its spec, against a plain NumPy formula for one example."""

import itertools
import json
import math
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

import lamella as lm
from lamella.nn import layers

ROW, IMAGE, STEPS, CODES = (6,), (7, 6, 3), (None, 3), (None,)
CLIP = (None, 4, 5, 2)
LENGTHS = (9, 5, 6, 12)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def slide(x, size, stride, reduce, dilation=(1, 1)):
    reach = [(size[axis] - 1) * dilation[axis] + 1 for axis in (0, 1)]
    down, across = (range(0, x.shape[axis] - reach[axis] + 1, stride[axis]) for axis in (0, 1))
    windows = [
        [x[i : i + reach[0] : dilation[0], j : j + reach[1] : dilation[1]] for j in across] for i in down
    ]
    return np.array([[reduce(window) for window in row] for row in windows])


def conv(x, kernel, stride=(1, 1), dilation=(1, 1)):
    return slide(x, kernel.shape, stride, lambda window: np.einsum("hwi,hwio->o", window, kernel), dilation)


def conv1d(x, p, stride=1, dilation=1):
    return relu(conv(x[:, None], p["weight"], (stride, 1), (dilation, 1))[:, 0] + p["bias"])


def scatter(x, kernel, stride):
    size = len(kernel)
    total = np.zeros((*((side - 1) * stride + size for side in x.shape[:2]), kernel.shape[-1]))
    for i, j in np.ndindex(x.shape[:2]):
        total[i * stride : i * stride + size, j * stride : j * stride + size] += x[i, j] @ kernel
    return total


def forecast(x, p):
    """Two steps of feature 0 from five, with a season of 2. Feature 1 tells the time, and 2 is known ahead."""

    def gelu(x):
        return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2

    level, scale = x[:, 0].mean(), np.abs(x[:, 0] - x[:, 0].mean()).mean()
    z, answers = (x[:, 0] - level) / scale, []
    summary = np.array([*z[1:], *(z[2:] - z[:3]), z.mean()])
    context = summary @ p["summary"] + np.tanh(x[-1] / 2) @ p["latest"]
    for step in (0, 1):
        lags = z[[3 + step, 1 + step]]
        usual = lags.mean() - z[1:].mean()
        known = x[[3 + step, 2 + step, 2, 1 + step, 0], 2] / 2
        own = np.array([*lags, usual, x[3 + step, 1], *known])
        hidden = gelu(gelu(own @ p["steps"] + context + p["places"][step]) @ p["hidden"] + p["bias"])
        learned = usual + np.append(hidden, own) @ p["correction"][:, 0] + summary @ p["direct"][:, step]
        answers.append(p["blend"] @ [learned, z[-1], lags[0]])
    return level + scale * np.array(answers)


def yolo(x, p):
    centre, size, confidence, classes = np.split(x, [2, 4, 5], -1)
    return np.concatenate(
        [sigmoid(centre), np.exp(size) * [0.5, 2], sigmoid(confidence), softmax(classes)], -1
    )


def depthwise(x, kernel):
    return slide(x, kernel.shape, (1, 1), lambda window: np.einsum("hwi,hwim->im", window, kernel).ravel())


def pool(x, size, stride, reduce):
    return slide(x, size, stride, lambda window: reduce(window, axis=(0, 1)))


def pool1d(x, size, stride, reduce):
    return pool(x[:, None], (size, 1), (stride, 1), reduce)[:, 0]


def pad(x, *amounts, value=0.0):
    return np.pad(x, [*amounts, (0, 0)], constant_values=value)


def simple(x, p):
    h = np.zeros(len(p["recurrent"]))
    return np.array([h := np.tanh(step @ p["weight"] + h @ p["recurrent"] + p["bias"]) for step in x])


def gru(x, p):
    found = [np.zeros(len(p["recurrent"]))]
    for step in x:
        new, old = np.split(step @ p["weight"] + p["bias"], 3), np.split(found[-1] @ p["recurrent"], 3)
        reset, update = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        found.append(
            update * found[-1] + (1 - update) * np.tanh(new[2] + reset * (old[2] + p["candidate_bias"]))
        )
    return np.array(found[1:])


def lstm(x, p):
    found, cell, peek = [np.zeros(len(p["recurrent"]))], 0, np.split(p.get("peepholes", np.zeros(3)), 3)
    for step in x:
        i, f, o, g = np.split(step @ p["weight"] + found[-1] @ p["recurrent"] + p["bias"], 4)
        cell = sigmoid(f + peek[1] * cell) * cell + sigmoid(i + peek[0] * cell) * np.tanh(g)
        found.append(sigmoid(o + peek[2] * cell) * np.tanh(cell))
    return np.array(found[1:])


def part(p, name):
    return {key.removeprefix(f"{name}."): array for key, array in p.items() if key.startswith(f"{name}.")}


def both_ways(cell, x, p):
    return cell(x, part(p, "forward")), cell(x[::-1], part(p, "backward"))[::-1]


def dense(x, p, name):
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def attend(x, p, heads):
    q, k, v = (dense(x, p, name).reshape(len(x), heads, -1) for name in ("query", "key", "value"))
    weights = softmax(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[-1]))
    return dense(np.einsum("hqk,khd->qhd", weights, v).reshape(len(x), -1), p, "output")


def attend_to(queries, x, p, heads):
    q, k, v = (
        (y @ p[f"{name}.weight"]).reshape(len(y), heads, -1)
        for name, y in (("query", queries), ("key", x), ("value", x))
    )
    weights = softmax(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[-1]))
    return np.einsum("hqk,khd->qhd", weights, v).reshape(len(queries), -1) @ p["output.weight"]


def recurrent_attention(x, p):
    found = []
    for step in x:
        seen = attend_to(found[-1][None], x, p, 2)[0] @ p["recurrent"] if found else 0
        found.append(np.tanh(step @ p["weight"] + seen + p["bias"]))
    return np.array(found)


def local(x, p, size):
    windows = slide(x, size, (1, 1), lambda window: window.transpose(2, 0, 1).ravel())
    return relu(np.einsum("hwk,hwkf->hwf", windows, p["weight"].reshape(*windows.shape, -1)) + p["bias"])


def standardise(x, p, eps):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps) * p["gamma"] + p["beta"]


def gpt_block(x, p):
    x = x + attend(standardise(x, part(p, "attention_norm"), 1e-5), part(p, "attention"), 3)
    hidden = relu(dense(standardise(x, part(p, "feed_forward_norm"), 1e-5), p, "expand"))
    return x + dense(hidden, p, "contract")


def bert_block(x, p):
    x = standardise(x + attend(x, part(p, "attention"), 1), part(p, "attention_norm"), 0.1)
    return standardise(
        x + dense(np.tanh(dense(x, p, "expand")), p, "contract"), part(p, "feed_forward_norm"), 0.1
    )


def cubes(x):
    """Windows of 2 × 2 × 2, as (time, height, width, channels, 2, 2, 2)."""
    return np.lib.stride_tricks.sliding_window_view(x, (2, 2, 2), (0, 1, 2))


def conv3d(x, p):
    return relu(np.einsum("zyxcdhw,hwdcf->zyxf", cubes(x), p["weight"].reshape(2, 2, 2, 2, 3)) + p["bias"])


def each_frame(x, p):
    return np.array([relu(conv(frame, p["0.weight"]) + p["0.bias"]).ravel() for frame in x])


def sinusoids(x, p):
    t = np.arange(len(x))
    return x + np.column_stack([np.sin(t), np.cos(t), np.sin(t / 10_000 ** (2 / 3))])


def classic_gru(x, p):
    h = np.zeros(len(p["candidate"]))
    for step in x @ p["weight"] + p["bias"]:
        reset, update = np.split(sigmoid(step[: 2 * len(h)] + h @ p["recurrent"]), 2)
        h = update * h + (1 - update) * np.tanh(step[2 * len(h) :] + (reset * h) @ p["candidate"])
    return h


class Case(NamedTuple):
    """`formula(x, params)` gives one example's output. A merging layer reads x and tanh(x)."""

    spec: dict
    shape: tuple
    formula: object


def motion(x, p):
    """Frames of 4 by 5 have one scale, and the 2 by 3 pixels inside them make four quarters of 1 by 2."""
    grey = x.mean(-1)
    change, level = (grey[:-1] - grey[1:])[:, 1:-1, 1:-1], (grey[:-1] + grey[1:]) / 2
    down, across = (
        (slope[:, 1:-1, 1:-1] for slope in np.gradient(level, axis=(1, 2))) if len(x) > 1 else [change] * 2
    )
    products = np.stack([change * across, change * down, change**2, across**2 + down**2], -1)
    right, lower, changes, edges = np.moveaxis((products[:, :, :2] + products[:, :, 1:]) / 2, -1, 0)
    edges = edges + 1e-4
    size = np.sqrt((changes + edges / 100 + 1e-4) * edges)
    found = np.stack([right / size, lower / size, changes / (changes + edges)], -1).reshape(-1, 12)
    return 2 * np.pad(found, [(1, 0), (0, 0)])


def case(kind, shape, formula, /, **settings):
    return Case({"type": kind, **settings}, shape, formula)


def merge(kind, formula, shape=STEPS):
    return case(kind, shape, lambda x, p: formula(x, np.tanh(x)), inputs=["input", "other"])


INNER = {"type": "lstm", "units": 4}
INNER_STEPS = {"type": "gru", "units": 4, "sequences": True}

CASES = [
    case("multi_head_attention", STEPS, lambda x, p: attend(x, p, 2), heads=2, head_size=4, dropout=0.5),
    case("transformer_block", STEPS, gpt_block, heads=3, activation="relu", dropout=0.5),
    case("transformer_block", STEPS, bert_block, heads=1, hidden=5, norm_first=False, activation="tanh", eps=0.1),
    case("position_embedding", STEPS, lambda x, p: x + p["weight"][: len(x)], steps=12),
    case("position_embedding", STEPS, sinusoids),
    case("conv3d", CLIP, conv3d, filters=3, kernel=2),
    case("max_pool3d", CLIP, lambda x, p: cubes(x)[::2, ::2, ::2].max((4, 5, 6))),
    case("avg_pool3d", CLIP, lambda x, p: cubes(x)[::3, :, ::2].mean((4, 5, 6)), stride=[3, 1, 2]),
    case("motion", CLIP, motion, factor=2),
    case("time_distributed", CLIP, each_frame, layers=[{"type": "conv2d", "filters": 2, "kernel": 3}, "flatten"]),
    case("permute", IMAGE, lambda x, p: x.transpose(2, 0, 1), axes=[2, 0, 1]),
    case("dense", ROW, lambda x, p: relu(x @ p["weight"] + p["bias"]), units=5),
    case("dense", IMAGE, lambda x, p: np.tanh(x.ravel() @ p["weight"]), units=5, activation="tanh", bias=False),
    case("dense", STEPS, lambda x, p: relu(x @ p["weight"] + p["bias"]), units=5),
    case("output", ROW, lambda x, p: softmax(x @ p["weight"] + p["bias"]), units=3),
    case("output", STEPS, lambda x, p: x @ p["weight"] + p["bias"], units=2, loss="mse"),
    case("loss", IMAGE, lambda x, p: sigmoid(x), loss="binary_cross_entropy"),
    case("input", ROW, lambda x, p: x),
    case("activation", ROW, lambda x, p: np.where(x > 0, x, 0.2 * x), activation="leaky_relu", alpha=0.2),
    case("dropout", STEPS, lambda x, p: x),
    case("augment", IMAGE, lambda x, p: x, rotation=10, flip=True),
    case("variational", ROW, lambda x, p: x @ p["mean.weight"] + p["mean.bias"], units=2),
    case("embedding", CODES, lambda x, p: p["weight"][x], vocabulary=7, units=3),
    case("embedding", (4,), lambda x, p: p["weight"][x].ravel(), vocabulary=7, units=3, sequences=False),
    case("embedding_bag", CODES, lambda x, p: p["weight"][x].mean(0), vocabulary=7, units=3, combine="mean"),
    case("embed_categories", (4,), lambda x, p: np.r_[x[:2], p["vectors0"][x[2]], p["vectors1"][x[3]]],
         units=3, sizes=[7, 9]),
    case("conv2d", IMAGE, lambda x, p: relu(conv(x, p["weight"]) + p["bias"]), filters=4, kernel=3),
    case("conv2d", IMAGE, lambda x, p: relu(conv(pad(x, (1, 1), (0, 1)), p["weight"], (2, 2)) + p["bias"]),
         filters=4, kernel=3, stride=2, padding="same"),
    case("conv2d", IMAGE, lambda x, p: relu(conv(pad(x, (1, 1), (2, 2)), p["weight"], dilation=(2, 2)) + p["bias"]),
         filters=4, kernel=[3, 2], dilation=2, padding=[1, 2]),
    case("depthwise_conv2d", IMAGE, lambda x, p: relu(depthwise(x, p["weight"]) + p["bias"]), kernel=3, multiplier=2),
    case("separable_conv2d", IMAGE, lambda x, p: relu(conv(depthwise(x, p["depthwise"]), p["pointwise"]) + p["bias"]),
         filters=4, kernel=2, multiplier=2),
    case("conv1d", STEPS, conv1d, filters=4, kernel=3),
    case("conv1d", STEPS, lambda x, p: conv1d(x, p, stride=2), filters=4, kernel=2, stride=2),
    case("conv1d", STEPS, lambda x, p: conv1d(pad(x, (1, 2)), p), filters=4, kernel=4, padding="same"),
    case("conv1d", STEPS, lambda x, p: conv1d(pad(x, (4, 0)), p, dilation=2),
         filters=4, kernel=3, dilation=2, padding="causal"),
    case("max_pool2d", IMAGE, lambda x, p: pool(x, (2, 2), (2, 2), np.max)),
    case("max_pool2d", IMAGE, lambda x, p: pool(pad(x, (1, 1), (0, 1), value=np.nan), (3, 3), (2, 2), np.nanmax),
         size=3, stride=2, padding="same"),
    case("avg_pool2d", IMAGE, lambda x, p: pool(x, (3, 2), (3, 2), np.mean), size=[3, 2]),
    case("avg_pool2d", IMAGE, lambda x, p: pool(pad(x, (1, 1), (1, 1), value=np.nan), (3, 3), (1, 1), np.nanmean),
         size=3, stride=1, padding=1),
    case("max_pool1d", STEPS, lambda x, p: pool1d(x, 2, 2, np.max)),
    case("max_pool1d", STEPS, lambda x, p: pool1d(pad(x, (0, 1), value=np.nan), 2, 2, np.nanmax), padding="same"),
    case("avg_pool1d", STEPS, lambda x, p: pool1d(pad(x, (1, 1), value=np.nan), 3, 1, np.nanmean),
         size=3, stride=1, padding="same"),
    case("global_avg_pool", IMAGE, lambda x, p: x.mean((0, 1))),
    case("global_avg_pool", STEPS, lambda x, p: x.mean(0)),
    case("global_max_pool", IMAGE, lambda x, p: x.max((0, 1))),
    case("global_max_pool", STEPS, lambda x, p: x.max(0)),
    case("batch_norm", IMAGE, lambda x, p: (x - p["mean"]) / np.sqrt(p["variance"] + 1e-5) * p["gamma"] + p["beta"]),
    case("batch_norm", STEPS, lambda x, p: (x - p["mean"]) / np.sqrt(p["variance"] + 1e-5) * p["gamma"] + p["beta"]),
    case("layer_norm", STEPS,
         lambda x, p: (x.T - x.mean(1)).T / np.sqrt(x.var(1) + 1e-5)[:, None] * p["gamma"] + p["beta"]),
    case("simple_rnn", STEPS, simple, units=4, sequences=True),
    case("gru", STEPS, lambda x, p: gru(x, p)[-1], units=4),
    case("lstm", STEPS, lambda x, p: lstm(x, p)[-1], units=4),
    case("lstm", STEPS, lstm, units=4, sequences=True, peepholes=True),
    case("bidirectional", STEPS, lambda x, p: np.r_[both_ways(lstm, x, p)[0][-1], both_ways(lstm, x, p)[1][0]],
         layer=INNER),
    case("bidirectional", STEPS, lambda x, p: np.mean(both_ways(gru, x, p), 0), layer=INNER_STEPS, mode="average"),
    case("last_step", STEPS, lambda x, p: x[-1]),
    case("flatten", IMAGE, lambda x, p: x.ravel()),
    case("reshape", ROW, lambda x, p: x.reshape(3, 2, 1), shape=[3, -1, 1]),
    case("pad2d", IMAGE, lambda x, p: pad(x, (1, 2), (0, 3)), amount=[[1, 2], [0, 3]]),
    case("crop2d", IMAGE, lambda x, p: x[1:-1, 2:-2], amount=[1, 2]),
    case("pad1d", STEPS, lambda x, p: pad(x, (1, 2)), amount=[1, 2]),
    case("crop1d", STEPS, lambda x, p: x[1:-2], amount=[1, 2]),
    case("upsample2d", IMAGE, lambda x, p: x.repeat(2, 0).repeat(3, 1), size=[2, 3]),
    case("upsample1d", STEPS, lambda x, p: x.repeat(2, 0)),
    merge("concat", lambda a, b: np.concatenate([a, b], -1), IMAGE),
    merge("concat", lambda a, b: np.concatenate([a, b], -1)),
    merge("add", np.add),
    merge("subtract", np.subtract),
    merge("multiply", np.multiply),
    merge("maximum", np.maximum),
    merge("average", lambda a, b: (a + b) / 2),
    merge("distance", lambda a, b: np.linalg.norm(a - b)[None], ROW),
    case("nonlinearity", ROW, lambda x, p: x * np.tanh(np.log1p(np.exp(x))), function="mish"),
    case("scale_shift", STEPS, lambda x, p: x * 2 - 1, factor=2, offset=-1),
    case("learned_scale", STEPS, lambda x, p: x * p["weight"] + p["bias"]),
    case(layers.PReLU.type_name(), STEPS, lambda x, p: np.where(x > 0, x, x * p["slope"])),
    case("conv_transpose2d", IMAGE, lambda x, p: relu(scatter(x, p["weight"][::-1, ::-1], 2) + p["bias"]),
         filters=2, kernel=3, stride=2),
    case("yolo_boxes", (2, 2, 7), yolo, anchors=[[0.5, 2]]),
    case("select_columns", STEPS, lambda x, p: x[:, [2, 0]], columns=[2, 0]),
    case("space_to_depth", (4, 6, 3), lambda x, p: slide(x, (2, 2), (2, 2), np.ravel)),
    case("repeat_steps", ROW, lambda x, p: np.tile(x, (3, 1)), count=3),
    case("reverse_steps", STEPS, lambda x, p: x[::-1]),
    case("centred_steps", STEPS, lambda x, p: x[1 - len(x) % 2 :: 2], stride=2, reach=3),
    case("elementwise", STEPS, lambda x, p: np.log(softmax(x)), function="log_softmax"),
    case("elementwise", STEPS, lambda x, p: np.trunc(x), function="truncate"),
    case("broadcast", STEPS, lambda x, p: x / np.tanh(x), function="divide", inputs=["input", "other"]),
    case("learned_array", ROW, lambda x, p: p["values"], shape=[2, 3]),
    case("reduce", STEPS, lambda x, p: x.max(-1, keepdims=True), function="max"),
    case("pad", IMAGE, lambda x, p: np.pad(x[1:], [(0, 0), (0, 0), (2, 1)], constant_values=3),
         amounts=[[-1, 0], [0, 0], [2, 1]], value=3),
    case("take", IMAGE, lambda x, p: x[:, [4, 0, 4]], positions=[4, 0, 4], axis=1),
    merge("mat_mul", np.matmul, (2, 3, 3)),
    case("attend", STEPS, lambda x, p: softmax(x @ x.T) @ np.tanh(x), inputs=["input", "input", "other"]),
    case("learned_attention", STEPS, lambda x, p: attend_to(p["queries"], x, p, 2), queries=4, heads=2, units=6),
    case("recurrent_attention", (5, 3), recurrent_attention, units=4, heads=2),
    case("locally_connected2d", IMAGE, lambda x, p: local(x, p, (3, 2)), filters=2, kernel=[3, 2]),
    case("locally_connected1d", (5, 3), lambda x, p: local(x[:, None], p, (2, 1))[:, 0], filters=2, kernel=2),
    case("dilated_pool2d", IMAGE, lambda x, p: slide(x, (2, 2), (2, 2), lambda w: w.max((0, 1)), (2, 2))),
    case("masked_lstm", STEPS, lambda x, p: lstm(x, p)[-1], units=4),
    case("one_class", ROW, lambda x, p: sigmoid(x @ p["weight"]) @ p["score"], hidden=3),
    case("pad3d", CLIP, lambda x, p: np.pad(x, [(1, 2), (0, 0), (1, 1), (0, 0)]), amount=[[1, 2], 0, 1]),
    case("crop3d", CLIP, lambda x, p: x[1:-1, 1:-1, 1:-1], amount=1),
    case("upsample3d", CLIP, lambda x, p: x.repeat(2, 0).repeat(3, 2), size=[2, 1, 3]),
    case("forecast", (5, 3), forecast, horizon=2, seasons=[2], calendar=[1], ahead=[2], units=4),
    case("first_step", STEPS, lambda x, p: x[0]),
    merge("skip_steps", lambda a, b: a),
    merge("restore_steps", lambda a, b: a),
    case("grouped_conv2d", IMAGE, lambda x, p: relu(np.dstack(
        [conv(x[..., [at]], p[f"{at}.weight"]) + p[f"{at}.bias"] for at in range(3)])), filters=6, kernel=2, groups=3),
    case("classic_gru", (5, 3), classic_gru, units=4),
    case("scores", ROW, lambda x, p: np.log(softmax(x @ p["weight"] + p["bias"])), units=3, log=True),
    case("member_answer", ROW, lambda x, p: softmax(x @ p["weight"] + p["bias"]), head=lm.Output(3)),
    case("member_loss", ROW, lambda x, p: x, loss="mse", head=lm.Output(loss="mse")),
    case("unit_length", STEPS, lambda x, p: x / np.linalg.norm(x)),
    case("global_sum_pool", STEPS, lambda x, p: x.sum(0)),
    case("local_response_norm", IMAGE, lambda x, p: x / (2 + x**2 @ [[1, 1, 0], [1, 1, 1], [0, 1, 1]]) ** 0.75,
         size=3, alpha=1),
]  # fmt: skip

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.spec["type"])


def examples(case):
    random = np.random.default_rng(0)
    shapes = [(length, *case.shape[1:]) if case.shape[0] is None else case.shape for length in LENGTHS]
    if case.spec["type"] in ("embedding", "embedding_bag", "embed_categories"):
        return [random.integers(0, 7, shape) for shape in shapes]
    return [random.standard_normal(shape) for shape in shapes]


def network(case):
    """The layer, called "it", with random parameters; and those by their own names."""
    before = [{"type": "activation", "activation": "tanh", "name": "other"}] * ("inputs" in case.spec)
    after = [{"type": "activation", "activation": "identity"}] * (case.spec["type"] == "input")
    net = lm.Network.from_spec(
        {"layers": [*before, {**case.spec, "name": "it"}, *after], "input_shape": case.shape}
    )
    random = np.random.default_rng(1)
    draws = {name: random.normal(0, 0.5, array.shape) for name, array in net.params.items()}
    net.set_params({name: abs(x) + 0.5 if name.endswith(".variance") else x for name, x in draws.items()})
    return net, part(net.params, "it")


def test_every_layer_has_a_case():
    kinds = {getattr(layers, name) for name in layers.__all__} - {layers.Layer, layers.Head}
    assert {kind.type_name() for kind in kinds} == {case.spec["type"] for case in CASES}


@every_case
def test_a_layer_follows_its_formula_in_a_batch_and_alone(case):
    (net, params), x = network(case), examples(case)
    for example, in_batch in zip(x, net.output(x), strict=True):
        expected = case.formula(example, params)
        np.testing.assert_allclose(net.output(example[None])[0], expected, atol=1e-5)
        assert net.output(example[None])[0].shape == expected.shape
        np.testing.assert_allclose(in_batch[: len(expected)], expected, atol=1e-5)
        assert not in_batch[len(expected) :].any()


@every_case
def test_a_layer_survives_spec_files_and_the_model_file(case, tmp_path):
    (net, _), x = network(case), examples(case)
    for text in (json.dumps(net.spec), msgspec.toml.encode(net.spec).decode()):
        rebuilt = lm.Network.from_spec(text)
        assert rebuilt.blueprint.spec == net.blueprint.spec
        assert repr(rebuilt) == repr(net)
    net.save(tmp_path / "layer.lamella")
    np.testing.assert_array_equal(lm.load(tmp_path / "layer.lamella").output(x), net.output(x))


SEQUENCE_LAYERS = [
    lm.Conv1D(3, 3, stride=2, padding="same"),
    lm.Pad1D(1),
    lm.MaxPool1D(2, padding="causal"),
    lm.Bidirectional(lm.SimpleRnn(3, sequences=True)),
    lm.AvgPool1D(3, 1, padding=1),
]


@pytest.mark.parametrize("last", [lm.GlobalMaxPool(), lm.GlobalAvgPool(), lm.GRU(3)], ids=repr)
def test_padding_reaches_neither_outputs_nor_gradients_of_a_stack(last):
    x, y = examples(case("", STEPS, None)), np.array([0, 1, 1, 0])

    def after_a_step(rows):
        # The bias turns padding into something other than zeros for the layers that follow.
        stack = itertools.chain(*((lm.Dense(3, "tanh", bias=0.5), layer) for layer in SEQUENCE_LAYERS))
        net = lm.Network([*stack, last, lm.Output(2)], updater=lm.Sgd(1), input_shape=STEPS)
        net.fit([x[row] for row in rows], y[rows])
        return net.params

    alone = [after_a_step([row]) for row in range(4)]
    for name, together in after_a_step([0, 1, 2, 3]).items():
        np.testing.assert_allclose(together, np.mean([params[name] for params in alone], 0), atol=1e-6)


def test_batch_norm_trains_on_the_batch_and_keeps_running_values():
    x = [example * 3 + 2 for example in examples(case("", STEPS, None))]
    steps = np.concatenate(x)
    net = lm.Network([lm.BatchNorm(decay=0.8), lm.Loss("mse")], updater=lm.Sgd(0), input_shape=STEPS)
    history = net.fit(x, [np.ones_like(example) for example in x])
    standardised = (steps - steps.mean(0)) / np.sqrt(steps.var(0) + 1e-5)
    assert history.scores[0] == pytest.approx(((standardised - 1) ** 2).mean(1).sum() / 4, rel=1e-5)
    np.testing.assert_allclose(net.params["0.mean"], 0.2 * steps.mean(0), rtol=1e-5)
    np.testing.assert_allclose(net.params["0.variance"], 0.8 + 0.2 * steps.var(0), rtol=1e-5)


def test_batch_norm_takes_a_last_batch_of_one_without_learning_from_it():
    x, y = np.random.default_rng(0).normal(size=(5, 3)), np.arange(5) % 2
    net = lm.Network([lm.BatchNorm(), lm.Output()])
    assert np.isfinite(net.fit(x, y, batch_size=4, shuffle=False).scores).all()
    np.testing.assert_allclose(net.params["0.variance"], 0.9 + 0.1 * x[:4].var(0), rtol=1e-5)


def test_dropout_drops_its_share_anew_in_each_step():
    net = lm.Network([lm.Dropout(0.25), lm.BatchNorm(decay=0), lm.Output(1, "mse")])
    means = []
    for _ in range(2):
        net.fit(np.ones((4000, 8)), np.zeros(4000), batch_size=4000)
        means.append(net.params["1.mean"])
        np.testing.assert_allclose(net.params["1.mean"], 1, atol=0.04)
        np.testing.assert_allclose(net.params["1.variance"], 0.25 / 0.75, atol=0.03)
    assert (means[0] != means[1]).any()


def test_augment_mirrors_half_of_the_images():
    x = np.tile(np.array([[1.0, 0.0]] * 2)[..., None], (2000, 1, 1, 1))
    net = lm.Network(
        [lm.Augment(shift=0, flip=True), lm.Flatten(), lm.BatchNorm(decay=0), lm.Output(1, "mse")]
    )
    net.fit(x, np.zeros(2000), batch_size=2000)
    np.testing.assert_allclose(net.params["2.mean"], 0.5, atol=0.05)
    np.testing.assert_allclose(net.params["2.variance"], 0.25, atol=0.01)


def test_variational_draws_from_its_distribution_and_pays_the_divergence():
    net = lm.Network([lm.Variational(1, beta=2), lm.Loss("mse")], input_shape=2, updater=lm.Sgd(0))
    net.set_params({"0.mean.bias": [0.5], "0.log_variance.bias": [np.log(4)]})
    score = net.fit(np.zeros((40_000, 2)), np.zeros(40_000), batch_size=40_000).scores[0]
    assert score == pytest.approx((0.25 + 4) + 2 * (0.25 + 4 - np.log(4) - 1) / 2, abs=0.1)
