"""Kinds of network that people train, each drawn with fresh sizes from a seed."""

import math
from typing import NamedTuple

import numpy as np

import lamella as lm
from lamella import zoo


class Drawn(NamedTuple):
    """A network without its output layer, and what it is fed. With a `vocabulary` the examples are word numbers."""

    words: str
    layers: list
    shape: tuple[int, ...]
    batch: int
    classes: int
    vocabulary: int = 0

    @property
    def title(self):
        return f"{'×'.join(map(str, self.shape))}, {self.words}, {self.classes} classes, batch {self.batch}"


class Dice:
    """Sizes that are uniform in their logarithm, so that few are round numbers."""

    def __init__(self, *seed):
        self.rng = np.random.default_rng(seed)

    def size(self, low, high, multiple=1):
        return multiple * round(math.exp(self.rng.uniform(math.log(low), math.log(high))) / multiple)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]


def _listed(sizes):
    return "-".join(map(str, sizes))


def embedding(dice):
    words, units, hidden = dice.size(20_000, 100_000), dice.size(32, 160), dice.size(32, 128)
    layers = [lm.Embedding(words, units), lm.GlobalAvgPool(), lm.Dense(hidden)]
    title = f"{words:,} words of {units}, mean, {hidden}"
    return Drawn(title, layers, (dice.size(30, 200),), dice.size(32, 128), dice.size(2, 20), words)


def text_cnn(dice):
    words, units = dice.size(5_000, 30_000), dice.size(48, 160)
    filters, kernel = dice.size(64, 256), dice.pick(3, 5)
    layers = [lm.Embedding(words, units), lm.Conv1D(filters, kernel), lm.GlobalMaxPool()]
    title = f"{words:,} words of {units}, {filters} filters of {kernel}, max"
    return Drawn(title, layers, (dice.size(40, 200),), dice.size(32, 96), dice.size(2, 20), words)


def _sequences(dice, title, layers):
    return Drawn(title, layers, (dice.size(20, 80), dice.size(8, 128)), dice.size(16, 64), dice.size(2, 20))


def lstms(dice):
    units = dice.size(160, 320)
    return _sequences(dice, f"two LSTMs of {units}", [lm.LSTM(units, sequences=True), lm.LSTM(units)])


def bidirectional(dice):
    units = dice.size(64, 192)
    return _sequences(dice, f"LSTMs of {units} both ways", [lm.Bidirectional(lm.LSTM(units))])


def gru(dice):
    units = dice.size(48, 256)
    return _sequences(dice, f"GRU of {units}", [lm.GRU(units)])


def classes(dice):
    units = dice.size(128, 512)
    shape = (dice.size(64, 512),)
    return Drawn(f"{units} relu", [lm.Dense(units)], shape, dice.size(64, 256), dice.size(1500, 6000))


def _dense(dice, low, high, activation, after=()):
    widths = [dice.size(low, high) for _ in range(dice.pick(2, 3))]
    layers = [layer for units in widths for layer in (lm.Dense(units, activation), *after)]
    title = " ".join([_listed(widths), activation, *(layer.type_name() for layer in after)])
    return Drawn(title, layers, (dice.size(20, 800),), dice.size(32, 256), dice.size(2, 50))


def relu(dice):
    return _dense(dice, 64, 1024, "relu")


def tanh(dice):
    return _dense(dice, 512, 1536, "tanh")


def gelu(dice):
    return _dense(dice, 128, 640, "gelu", [lm.Dropout(0.2)])


def layer_norm(dice):
    return _dense(dice, 128, 640, "identity", [lm.LayerNorm(activation="relu")])


def _pictures(dice, title, layers, largest=48):
    side = dice.size(24, largest)
    return Drawn(title, layers, (side, side, 3), dice.size(16, 64), dice.size(5, 100))


def _doubling(dice, low, high, stages):
    first = dice.size(low, high, multiple=8)
    return [first << stage for stage in range(stages)]


def vgg(dice):
    filters = _doubling(dice, 24, 64, dice.pick(2, 3))
    layers = zoo.vgg(filters, dropout=0).blueprint.spec.layers[:-1]
    return _pictures(dice, f"pairs of 3×3 with {_listed(filters)}", list(layers))


def _normalised(layer):
    return [layer.replace(activation="identity", bias=False), lm.BatchNorm(activation="relu")]


def strided(dice):
    filters, kernel = _doubling(dice, 16, 48, 3), dice.pick(3, 3, 5)
    layers = [layer for count in filters for layer in _normalised(lm.Conv2D(count, kernel, 2, kernel // 2))]
    title = f"{kernel}×{kernel} of stride 2 with {_listed(filters)}, batch norm"
    return _pictures(dice, title, [*layers, lm.GlobalAvgPool()], 96)


def depthwise(dice):
    first, *filters = _doubling(dice, 16, 40, 4)
    layers = _normalised(lm.Conv2D(first, 3, 2, 1))
    for count, stride in zip(filters, (1, 2, 2), strict=True):
        layers += [*_normalised(lm.DepthwiseConv2D(3, stride, 1)), *_normalised(lm.Conv2D(count, 1))]
    title = f"depthwise and 1×1 with {_listed([first, *filters])}, batch norm"
    return _pictures(dice, title, [*layers, lm.GlobalAvgPool()], 96)


def residual(dice):
    filters = _doubling(dice, 16, 40, 3)
    layers = zoo.resnet(filters).blueprint.spec.layers[:-1]
    return _pictures(dice, f"residual blocks of {_listed(filters)}", list(layers), 40)


def convolutions(dice):
    """Up to three, of any kernel, stride and padding, most of them pooled."""
    side = dice.size(12, 48)
    shape, layers, words = (side, side, dice.pick(1, 3, dice.size(2, 32))), [], []
    for _ in range(dice.pick(1, 2, 3)):
        kernel, filters, stride = dice.pick(*range(1, 8)), dice.size(10, 128), dice.pick(1, 1, 1, 1, 2)
        padding = "same" if side < kernel + 2 else dice.pick("same", "valid")
        side = -(-(side if padding == "same" else side - kernel + 1) // stride)
        layers.append(lm.Conv2D(filters, kernel, stride, padding))
        words.append(f"{kernel}×{kernel}×{filters} {padding}" + (" stride 2" if stride == 2 else ""))
        if side >= 4 and dice.rng.random() < 0.6:
            layers, words, side = [*layers, lm.MaxPool2D(2)], [*words, "pool"], side // 2
    return Drawn(", ".join(words), layers, shape, dice.size(16, 128), dice.size(10, 100))


FAMILIES = {
    family.__name__.replace("_", "-"): family
    for family in (
        *(embedding, text_cnn, lstms, bidirectional, gru),
        *(classes, relu, tanh, gelu, layer_norm),
        *(vgg, strided, depthwise, residual, convolutions),
    )
}


def draw(family, seed):
    """An untrained network of a family, and its description."""
    dice = Dice(seed, *family.encode())
    drawn = FAMILIES[family](dice)
    updaters = [lm.Adam(1e-4), lm.Adam(1e-4), lm.Sgd(0.003)]
    if not drawn.vocabulary:  # No peer has momentum for the rows that were used alone.
        updaters.append(lm.Nesterovs(0.001, 0.9))
    updater = dice.pick(*updaters)
    net = lm.Network([*drawn.layers, lm.Output(drawn.classes)], updater=updater, init="xavier", seed=seed)
    return net, drawn._replace(words=f"{drawn.words}, {type(updater).__name__}")


def examples(drawn, rows):
    """Noise around a faint pattern for each class, or words that are as unevenly frequent as in prose."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % drawn.classes)
    if drawn.vocabulary:
        ranks = (drawn.vocabulary ** rng.random((rows, *drawn.shape))).astype(np.int64)
        return (ranks + y[:, None]) % drawn.vocabulary, y
    patterns = rng.standard_normal((drawn.classes, *drawn.shape), np.float32)
    return rng.standard_normal((rows, *drawn.shape), np.float32) + 0.3 * patterns[y], y
