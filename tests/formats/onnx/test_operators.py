"""Graphs drawn at random answer as they do in ONNX Runtime, whatever their axes, attributes and batch."""

import math

import numpy as np
import pytest
from onnx_graphs import Graph, run

import lamella as lm


def counts(quick, long):
    return pytest.mark.parametrize("count", [quick, pytest.param(long, marks=pytest.mark.slow)])


def agrees(path, x, *, first=False, seed=None):
    """Each example's answer, laid out flat. `first`: the file has its channels first."""
    expected, net = run(path, x), lm.load(path, threads=1)
    found = net.output(np.moveaxis(x, 1, -1) if first else x)
    if first and found.ndim > 2:
        found = np.moveaxis(found, -1, 1)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, 2e-4, 2e-5, err_msg=f"Seed {seed}")
    return net


class Walker:
    """Applies operators to a value of a known shape, whose axis `batch` is the batch and nothing else."""

    def __init__(self, random, rows):
        self.random, self.shape, self.batch = random, [rows, *random.choice([1, 2, 3, 4, 6], 2).tolist()], 0
        self.graph, self.x = Graph(*self.shape), "x"

    def axis(self):
        return int(self.random.choice([at for at in range(len(self.shape)) if at != self.batch]))

    def noise(self, *shape):
        return self.random.standard_normal(shape)

    def transpose(self):
        order = self.random.permutation(len(self.shape)).tolist()
        self.x = self.graph.Transpose(self.x, perm=order)
        self.shape, self.batch = [self.shape[at] for at in order], order.index(self.batch)

    def reshape(self):
        sides = []
        for size in (math.prod(self.shape[: self.batch]), math.prod(self.shape[self.batch + 1 :])):
            part = int(self.random.choice([n for n in range(1, size + 1) if size % n == 0]))
            sides.append([part, size // part] if self.random.random() < 0.6 else [size])
        self.shape, self.batch = [*sides[0], self.shape[self.batch], *sides[1]], len(sides[0])
        self.x = self.graph.Reshape(self.x, self.shape)

    def slice(self):
        axis, step = self.axis(), int(self.random.choice([1, 1, 2, -1]))
        start, stop = int(self.random.integers(self.shape[axis])), 99 * step
        self.x = self.graph.Slice(self.x, [start], [stop], [axis], [step])
        self.shape[axis] = len(range(self.shape[axis])[start:stop:step])

    def gather(self):
        axis = self.axis()
        self.x = self.graph.Gather(
            self.x, self.random.integers(-self.shape[axis], self.shape[axis], 3), axis=axis
        )
        self.shape[axis] = 3

    def pad(self):
        axis = self.axis()
        mode = self.random.choice(["constant", "edge"])
        self.x = self.graph.Pad(self.x, [1, 2], self.random.choice([0.0, 0.5]), [axis], mode=str(mode))
        self.shape[axis] += 3

    def concat(self):
        axis = self.axis()
        token = self.noise(*(1 if at in (axis, self.batch) else n for at, n in enumerate(self.shape)))
        token = self.graph.Expand(token, [1 if at == axis else n for at, n in enumerate(self.shape)])
        self.x = self.graph.Concat(token, self.x, self.graph.Tanh(self.detour()), axis=axis)
        self.shape[axis] = 2 * self.shape[axis] + 1

    def detour(self):
        """The same shape, but held in another order."""
        return self.graph.Softmax(self.x, axis=self.axis())

    def reduce(self):
        axes = list({self.axis(), self.axis()})
        kind = self.random.choice(["ReduceMean", "ReduceMax", "ReduceSum", "ReduceMin", "ReduceL2"])
        self.x = getattr(self.graph, kind)(self.x, axes)
        self.shape = [1 if at in axes else size for at, size in enumerate(self.shape)]

    def pair(self):
        shape = [
            size if at != self.batch and self.random.random() < 0.5 else 1
            for at, size in enumerate(self.shape)
        ]
        others = self.noise(*shape), self.detour(), self.graph.ReduceMean(self.detour(), [self.axis()])
        operands = [self.x, others[self.random.integers(3)]][:: self.random.choice([1, -1])]
        self.x = getattr(self.graph, self.random.choice(["Add", "Sub", "Mul", "Max", "Min"]))(*operands)

    def widen(self):
        axis = self.axis()
        if self.shape[axis] == 1:
            self.shape[axis] = 3
            shape = [3 if at == axis else 1 for at in range(len(self.shape))]
            self.x = (
                self.graph.Expand(self.x, shape) if axis % 2 else self.graph.Mul(self.x, self.noise(*shape))
            )

    def where(self):
        self.x = self.graph.Where(self.graph.Greater(self.x, 0.123), self.detour(), self.random.random())

    def dense(self):
        if self.batch != len(self.shape) - 1:
            self.x = self.graph.Add(
                self.graph.MatMul(self.x, self.noise(self.shape[-1], 4) / 3), self.noise(4)
            )
            self.shape[-1] = 4

    def product(self):
        if self.batch < (rank := len(self.shape)) - 2:
            turned = self.graph.Transpose(self.detour(), perm=[*range(rank - 2), rank - 1, rank - 2])
            scores = self.graph.MatMul(self.x, turned)
            if self.random.random() < 0.5:
                self.x = self.graph.MatMul(self.graph.Softmax(self.graph.Mul(scores, 0.7)), self.x)
            else:
                self.x, self.shape[-1] = scores, self.shape[-2]

    def finish(self):
        others = [at for at in range(len(self.shape)) if at != self.batch]
        self.graph.Flatten(self.graph.Transpose(self.x, perm=[self.batch, *others]))


@counts(100, 5000)
def test_chains_of_operators_on_any_axes(count, tmp_path):
    moves = "transpose transpose reshape reshape slice gather pad concat reduce pair pair widen where dense product"
    for seed in range(count):
        random = np.random.default_rng(seed)
        walker = Walker(random, rows := int(random.choice([1, 2, 5])))
        x = random.standard_normal(walker.shape, np.float32)
        is_trained = seed % 5 == 0
        for move in ["dense"] * is_trained + [*random.choice(moves.split(), 6)]:
            getattr(walker, move)()
        walker.finish()
        net = agrees(walker.graph.saved(tmp_path), x, seed=seed)
        # The batch is free, whatever the file fixed it at.
        np.testing.assert_allclose(net.output(np.tile(x, (2, 1, 1)))[rows:], net.output(x), atol=1e-5)
        if is_trained:
            net.fit(x, net.output(x) + 0.25)


def along_time(graph, random, x):
    """One operator on (rows, 3, time), which gives the same form."""
    size, stride, before, after = (int(n) for n in random.integers([2, 1, 0, 0], [4, 3, 2, 2]))
    padding = [{"pads": [before, after]}, {"auto_pad": "SAME_UPPER"}][random.integers(2)]
    window = {"kernel_shape": [size], "strides": [stride], **padding}
    turned = graph.Transpose(x, perm=[0, 2, 1])
    moves = [
        lambda: graph.Conv(x, random.standard_normal((3, 3, size)), random.standard_normal(3), **window),
        lambda: graph.MaxPool(x, **window),
        lambda: graph.AveragePool(
            x, **window, count_include_pad=before, ceil_mode=after * ("pads" in window)
        ),
        lambda: graph.Slice(x, [before], [-after or 2**62], [2], [stride]),
        lambda: graph.Slice(x, [-1], [-(2**62)], [2], [-1]),
        lambda: graph.Pad(x, [before, after], float(stride - 1), [2], mode=["constant", "edge"][size - 2]),
        lambda: graph.Sub(
            x, getattr(graph, random.choice(["ReduceMean", "ReduceMax", "ReduceL2"]))(x, [stride])
        ),
        lambda: graph.Mul(x, graph.Slice(x, [-before], [2**62 if before else 1], [2])),
        lambda: graph.Softmax(x, axis=stride),
        lambda: graph.Log(graph.Add(graph.Abs(x), random.random((3, 1)) + 1)),
        lambda: graph.Concat(x, graph.Tanh(x), axis=2),
        lambda: graph.Resize(x, "", [1, 1, 2.0], mode=["nearest", "linear"][before]),
        lambda: graph.InstanceNormalization(
            x, random.standard_normal(3), random.standard_normal(3), epsilon=0.1
        ),
        lambda: graph.Transpose(graph.MatMul(graph.Softmax(graph.MatMul(turned, x)), turned), perm=[0, 2, 1]),
    ]
    return moves[random.integers(len(moves))]()


@counts(50, 2000)
def test_free_time_is_right_for_sequences_of_any_lengths_or_is_asked_for(count, tmp_path):
    opened = 0
    for seed in range(count):
        random, graph = np.random.default_rng(seed), Graph("rows", "time", 3, opset=19)
        x = graph.Transpose("x", perm=[0, 2, 1])
        graph.Transpose(graph.Neg(along_time(graph, random, along_time(graph, random, x))), perm=[0, 2, 1])
        try:
            net = lm.load(path := graph.saved(tmp_path), threads=1)
        except lm.ModelFileError as error:
            assert "Give input_shape" in str(error), seed
            continue
        opened, rows = opened + 1, [random.standard_normal((steps, 3), np.float32) for steps in (9, 14, 12)]
        for row, found in zip(rows, net.output(rows), strict=True):
            (expected,) = run(path, row[None])
            np.testing.assert_allclose(found[: len(expected)], expected, 2e-4, 2e-5, err_msg=f"Seed {seed}")
            assert not found[len(expected) :].any(), seed
    assert opened >= count / 4


@counts(60, 3000)
def test_windows(count, tmp_path):
    for seed in range(count):
        random = np.random.default_rng(seed)
        kind = random.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
        rank = int(random.choice([1, 2, 2, 3][: 3 if kind == "ConvTranspose" else 4]))
        x = random.standard_normal((2, 4, *random.integers(5, 9, rank)), np.float32)
        size, stride = random.integers(1, 4, (2, rank))
        settings = {"kernel_shape": size.tolist(), "strides": stride.tolist()}
        if kind != "ConvTranspose" and random.random() < 0.3 and (size >= stride).all():
            settings["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        else:
            settings["pads"] = random.integers(0, size, (2, rank)).ravel().tolist()
        graph, weights = Graph(*x.shape, opset=19), []
        if "Conv" in kind:
            groups = int(random.choice([1, 1, 2, 4])) if kind == "Conv" else 1
            weights = [random.standard_normal((8, 4 // groups, *size) if kind == "Conv" else (4, 8, *size))]
            weights += [random.standard_normal(8)]
            settings |= {
                "group": groups,
                "dilations": random.integers(1, 2 + ("pads" in settings), rank).tolist(),
            }
        elif "pads" in settings:
            settings["ceil_mode"] = int(random.integers(2))
        if kind == "ConvTranspose":
            settings["output_padding"] = random.integers(0, stride).tolist()
        if kind == "AveragePool":
            settings["count_include_pad"] = int(random.integers(2))
        getattr(graph, kind)("x", *weights, **settings)
        agrees(graph.saved(tmp_path), x, first=True, seed=seed)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("places", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
def test_resizing(mode, places, tmp_path):
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 6), np.float32)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        for sizes in (["", [1, 1, 2.0, 1.7]], ["", "", [2, 3, 3, 9]], ["", "", [2, 3, 1, 4]]):
            graph = Graph(*x.shape)
            graph.Resize("x", *sizes, mode=mode, coordinate_transformation_mode=places, nearest_mode=rounding)
            agrees(graph.saved(tmp_path), x, first=True)


def _recurrent(kind, gates, direction="forward", result=0, peepholes=False, **settings):
    def build(graph):
        random, ways = np.random.default_rng(0), 1 + (direction == "bidirectional")
        weights = [
            random.normal(0, 0.5, (ways, *shape)) for shape in ((gates * 3, 5), (gates * 3, 3), (gates * 6,))
        ]
        weights += ["", "", "", random.standard_normal((ways, 9))] * peepholes
        steps = graph.Transpose("x", perm=[1, 0, 2])
        results = getattr(graph, kind)(
            steps, *weights, results=2, hidden_size=3, direction=direction, **settings
        )
        graph.Flatten(graph.Transpose(results[result], perm=[1, 0, 2] if result else [2, 0, 1, 3]))

    return build


def _gelu(graph):
    gate = graph.Add(graph.Erf(graph.Div("x", math.sqrt(2))), 1.0)
    graph.Mul(graph.Mul("x", gate), 0.5)


def _layer_norm(graph):
    centred = graph.Sub("x", graph.ReduceMean("x", [-1]))
    deviation = graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2.0), [-1]), 1e-5))
    graph.Add(graph.Mul(graph.Div(centred, deviation), np.arange(5.0)), np.arange(5.0) - 2)


def _hard_swish(graph):
    graph.Div(graph.Mul("x", graph.Clip(graph.Add("x", 3.0), 0.0, 6.0)), 6.0)


IDIOMS = {
    "gelu": _gelu,
    "hard_swish": _hard_swish,
    "mish": lambda graph: graph.Mul("x", graph.Tanh(graph.Softplus("x"))),
}
OTHERS = {
    **{
        f"{kind} {direction} {result}": _recurrent(kind, gates, direction, result)
        for kind, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
        for direction in ("reverse", "bidirectional")
        for result in (0, 1)
    },
    "GRU that resets last": _recurrent("GRU", 3, linear_before_reset=1),
    "LSTM with peepholes": _recurrent("LSTM", 4, peepholes=True),
    "LSTM with hard gates": _recurrent(
        "LSTM", 4, activations=["HardSigmoid", "Relu", "Relu"], activation_alpha=[0.2], activation_beta=[0.5]
    ),
    **{
        f"{kind} {settings}": lambda graph, kind=kind, settings=settings: getattr(graph, kind)("x", **settings)
        for kind, settings in [
            ("Celu", {"alpha": 2.0}), ("Elu", {"alpha": 0.5}), ("Selu", {"gamma": 2.0}), ("LeakyRelu", {"alpha": -0.5}),
            ("HardSigmoid", {"alpha": 0.3, "beta": 0.1}), ("ThresholdedRelu", {}), ("LogSoftmax", {"axis": 1}),
            ("LpNormalization", {"axis": 1}), ("Floor", {}), ("Sin", {}), ("Reciprocal", {}), ("Neg", {}),
        ]
    },
    **{f"Pow {n}": lambda graph, n=n: graph.Pow("x", n) for n in (2.0, 3.0, 4.0, 5.0, -1.0)},
    "truncation": lambda graph: graph.Cast(graph.Cast(graph.Mul("x", 3.0), to=7), to=1),
    "mean of three": lambda graph: graph.Mean("x", graph.Abs("x"), np.arange(5.0)),
    "einsum": lambda graph: graph.Einsum("x", graph.Tanh("x"), equation="...ij,...kj->...ki"),
    "weights first": lambda graph: graph.MatMul(np.arange(8.0).reshape(2, 4), "x"),
    "tile": lambda graph: graph.Tile("x", [1, 2, 3]),
    "codes from the end": lambda graph: graph.Flatten(
        graph.Gather(np.arange(18.0).reshape(9, 2), graph.Cast(graph.Mul("x", 0.9), to=7))
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", OTHERS)
def test_other_operators(name, tmp_path):
    OTHERS[name](graph := Graph("rows", 4, 5))
    agrees(graph.saved(tmp_path), 2 * np.random.default_rng(0).standard_normal((3, 4, 5), np.float32))


@pytest.mark.parametrize("name", IDIOMS)
def test_an_activation_that_is_spelled_out_becomes_one(name, tmp_path):
    IDIOMS[name](graph := Graph("rows", 5))
    net = agrees(graph.saved(tmp_path), 3 * np.random.default_rng(0).standard_normal((3, 5), np.float32))
    assert [layer.activation for layer in net.blueprint.spec.layers] == [name]


def test_a_layer_norm_that_is_spelled_out_becomes_one(tmp_path):
    _layer_norm(graph := Graph("rows", "time", 5))
    net = agrees(graph.saved(tmp_path), np.random.default_rng(0).standard_normal((3, 4, 5), np.float32))
    assert [type(layer) for layer in net.blueprint.spec.layers] == [lm.LayerNorm, lm.Scores]


def test_softmax_of_an_old_opset_runs_over_all_later_axes(tmp_path):
    (graph := Graph(2, 4, 5, opset=11)).Softmax("x", axis=1)
    agrees(graph.saved(tmp_path), np.random.default_rng(0).standard_normal((2, 4, 5), np.float32))


def test_attention_as_one_operator(tmp_path):
    graph = Graph("rows", "time", 6, opset=23)
    graph.Attention("x", graph.Tanh("x"), graph.Sin("x"), q_num_heads=2, kv_num_heads=2, is_causal=1)
    agrees(graph.saved(tmp_path), np.random.default_rng(0).standard_normal((3, 4, 6), np.float32))
