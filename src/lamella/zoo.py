"""Well-known networks, ready to train.

Each function takes its sizes, an `output` layer (by default a softmax over the data's classes), and any
setting of `Network`. The input's shape and the number of classes come from the first `fit`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

from lamella.engines import EngineChoice
from lamella.errors import SpecError
from lamella.files import StrPath
from lamella.network import Network
from lamella.nn.initializers import Normal
from lamella.nn.layers import (
    LSTM,
    Activation,
    Add,
    BatchNorm,
    Concat,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    GlobalAvgPool,
    GlobalMaxPool,
    Layer,
    LayerNorm,
    MaxPool2D,
    Output,
    PositionEmbedding,
    ScaleShift,
    TransformerBlock,
)
from lamella.nn.settings import Count, checked

TOKENS = "tokens"
"""The name of the Embedding that a network for text begins with."""

_SOFTMAX = Output()


def mlp(
    hidden: Sequence[int] = (128, 128), dropout: float = 0.0, *, output: Layer = _SOFTMAX, **settings: Any
) -> Network:
    """A multilayer perceptron of ReLU layers. It takes (features,) or images.

    Args:
        hidden: The width of each layer.
        dropout: The share to drop after each layer.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.

    >>> import lamella as lm
    >>> lm.zoo.mlp((32,), output=lm.Output(loss="mse"))
    Network([Dense(units=32), Output(loss='mse')])
    """
    return Network([*_dense(_sizes(hidden, "hidden"), dropout), output], **settings)


def lenet(*, output: Layer = _SOFTMAX, **settings: Any) -> Network:
    """LeNet: two pooled 5×5 convolutions, of 20 and 50 filters, and a dense layer of 500 units.

    Args:
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.

    It takes (height, width, channels), from 16×16 up.
    """
    return Network([Conv2D(20, 5), MaxPool2D(2), Conv2D(50, 5), MaxPool2D(2), Dense(500), output], **settings)


def vgg(
    filters: Sequence[int] = (32, 64, 96), dropout: float = 0.3, *, output: Layer = _SOFTMAX, **settings: Any
) -> Network:
    """A small VGG: stages of convolutions, then a dense layer of 256 units. It takes (height, width, channels).

    Args:
        filters: Those of each stage, which is two 3×3 convolutions and a pooling that halves the image.
        dropout: The share to drop before the output.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.
    """
    layers: list[Layer] = []
    for count in _sizes(filters, "filters"):
        layers += [Conv2D(count, 3, padding="same"), Conv2D(count, 3, padding="same"), MaxPool2D(2)]
    return Network([*layers, *_dense([256], dropout), output], **settings)


def resnet(
    filters: Sequence[int] = (16, 32, 64), blocks: int = 1, *, output: Layer = _SOFTMAX, **settings: Any
) -> Network:
    """A residual network with batch normalisation. It takes (height, width, channels).

    Args:
        filters: Those of each stage. Every stage but the first halves the image.
        blocks: The residual blocks in a stage: 1 gives ResNet-8, and 3 ResNet-20.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.
    """
    filters, blocks = _sizes(filters, "filters"), checked(blocks, Count, "blocks")
    if not filters:
        raise SpecError("A residual network needs filters for one stage at least.")
    layers, source = _normalised(filters[0], 3, 1, None, "relu", "stem"), "stem"
    for stage, count in enumerate(filters):
        for block in range(blocks):
            name = f"stage{stage + 1}_block{block + 1}"
            layers += _residual(source, name, count, halve=stage > 0 and block == 0)
            source = name
    return Network([*layers, GlobalAvgPool(), output], **settings)


def lstm(units: int = 64, *, output: Layer = _SOFTMAX, **settings: Any) -> Network:
    """One answer for each sequence (time, features), from an `LSTM`'s last step.

    Args:
        units: The size of its state.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.
    """
    return Network([LSTM(units), output], **settings)


def text_cnn(
    vocabulary: int,
    width: int = 64,
    filters: int = 64,
    kernels: Sequence[int] = (2, 3, 4),
    dropout: float = 0.5,
    *,
    output: Layer = _SOFTMAX,
    **settings: Any,
) -> Network:
    """A CNN for text: one answer for each sequence of token numbers (time,), from the phrases that match best.

    Args:
        vocabulary: How many different tokens there are.
        width: The length of a token's vector.
        filters: How many there are of each size.
        kernels: The filters' sizes, in tokens.
        dropout: The share to drop before the output.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.
    """
    sizes = dict.fromkeys(_sizes(kernels, "kernels"))
    if not sizes:
        raise SpecError("A text CNN needs one size of kernel at least.")
    layers: list[Layer] = [Embedding(vocabulary, width, name=TOKENS)]
    for size in sizes:
        layers += [Conv1D(filters, size, padding="same", inputs=TOKENS), GlobalMaxPool(name=f"best{size}")]
    if len(sizes) > 1:
        layers.append(Concat(inputs=tuple(f"best{size}" for size in sizes)))
    return Network([*layers, Dropout(dropout), output], **settings)


def transformer(
    vocabulary: int,
    width: int = 64,
    blocks: int = 2,
    heads: int = 4,
    dropout: float = 0.1,
    causal: bool = False,
    *,
    output: Layer = _SOFTMAX,
    **settings: Any,
) -> Network:
    """A transformer: one answer for each sequence of token numbers (time,), of any length, from the mean of its steps.

    Args:
        vocabulary: How many different tokens there are.
        width: The length of a token's vector.
        blocks: The number of `TransformerBlock` layers.
        heads: The attention heads of each.
        dropout: The share to drop within the blocks.
        causal: Give an answer at each step instead, from the tokens up to it, as a language model does.
        output: The last layer. By default a softmax over the data's classes.
        settings: Any setting of `Network`.
    """
    # Small vectors learn quickly, and the factor keeps the positions' waves from drowning them.
    layers = [Embedding(vocabulary, width, name=TOKENS, init=Normal(0.02)), ScaleShift(16.0)]
    layers += [PositionEmbedding()]
    layers += [TransformerBlock(heads, causal=causal, dropout=dropout)] * checked(blocks, Count, "blocks")
    ending = [] if causal else [GlobalAvgPool()]
    return Network([*layers, LayerNorm(), *ending, output], **settings)


def autoencoder(hidden: Sequence[int] = (128, 64), code: int = 8, **settings: Any) -> Network:
    """An autoencoder. It takes (features,) or images, and gives as many values. Train it with `fit(x, x)`.

    Args:
        hidden: The widths of the encoder's layers. The decoder has them in reverse.
        code: The width of the linear layer between the two, which is named "code".
        settings: Any setting of `Network`.
    """
    hidden, narrowest = _sizes(hidden, "hidden"), Dense(code, "identity", name="code")
    return Network([*_dense(hidden), narrowest, *_dense(hidden[::-1]), Output(loss="mse")], **settings)


def pretrained(name: StrPath, *, engine: EngineChoice = "native", threads: int | None = None) -> Network:
    """A network that others have trained, with its own input size, scaling or tokeniser.

    Args:
        name: A short name such as "mobilenet", "resnet18" or "minilm"; a name on the Hugging Face Hub; a
            folder with such a model's files; or a model file. What comes from the Hub is downloaded once.
        engine, threads: As for `Network`.
    """
    from lamella.pretrained import read

    return Network.from_saved(read(name), engine, threads)


MODELS: dict[str, Callable[..., Network]] = {
    model.__name__: model for model in (mlp, lenet, vgg, resnet, lstm, autoencoder)
}
FOR_TEXT: dict[str, Callable[..., Network]] = {"text_cnn": text_cnn, "transformer": transformer}
MODELS |= {name: partial(model, vocabulary=50_000) for name, model in FOR_TEXT.items()}


def _sizes(given: object, name: str) -> tuple[int, ...]:
    """One number stands for a list of one."""
    return tuple(checked([given] if isinstance(given, Integral) else given, Sequence[Count], name))


def _dense(widths: Sequence[int], dropout: float = 0.0) -> list[Layer]:
    after = [Dropout(dropout)] if dropout else []
    return [layer for units in widths for layer in (Dense(units), *after)]


def _residual(source: str, name: str, filters: int, halve: bool) -> list[Layer]:
    layers = _normalised(filters, 3, 2 if halve else 1, source, "relu", None)
    layers += _normalised(filters, 3, 1, None, "identity", f"{name}_change")
    if halve:
        layers += _normalised(filters, 1, 2, source, "identity", f"{name}_shortcut")
        source = f"{name}_shortcut"
    return [*layers, Add(inputs=(source, f"{name}_change")), Activation("relu", name=name)]


def _normalised(
    filters: int, kernel: int, stride: int, source: str | None, activation: str, name: str | None
) -> list[Layer]:
    convolution = Conv2D(filters, kernel, stride, "same", activation="identity", bias=False, inputs=source)
    return [convolution, BatchNorm(activation=activation, name=name)]
