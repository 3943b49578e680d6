"""Layers for clips and volumes, (time, height, width, channels). A volume's depth takes the place of time."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from lamella.errors import ShapeError, SpecError, unknown
from lamella.graph import compose, ops
from lamella.graph.frames import fold, frame_of, on_frames, unfold
from lamella.graph.value import Value
from lamella.nn.initializers import Initializer
from lamella.nn.layers.base import Layer, Reads, SequenceLayer
from lamella.nn.layers.convolution import Conv2D
from lamella.nn.layers.heads import Head
from lamella.nn.layers.merging import Input
from lamella.nn.layers.pooling import AvgPool1D, AvgPool2D, MaxPool1D, MaxPool2D
from lamella.nn.layers.windows import Padding, SequencePadding, along_time
from lamella.nn.scope import Ledger, Scope
from lamella.nn.settings import Count, Whole

T = TypeVar("T")

Three = Annotated[tuple[T, ...], msgspec.Meta(min_length=3, max_length=3)]
Size = Count | Three[Count]
ClipPadding = Literal["valid", "same"] | Whole | Three[Whole]

# Of a kernel. Each takes ops of its own, which cost time before any data is seen.
_MOST_FRAMES = 64


class TimeDistributed(Layer):
    """Run layers on each step of a sequence, such as each frame of a clip: shape (time, ...) to (time, their shape).

    Args:
        layers: One layer or a list, wired as in a network, with the step as "input". The last gives the
            result. Set `updater` and `clip` on this layer, not on them.

    All steps share the parameters, which are named by the inner layer's name or position, as in
    `frames.0.weight`. Batch norm counts every frame and no padding. `Dropout` and `Augment` draw anew for
    each frame.

    >>> import numpy as np
    >>> import lamella as lm
    >>> frames = lm.TimeDistributed([lm.Conv2D(8, 3), lm.MaxPool2D(2), lm.Dense(20)])
    >>> lm.Network([frames]).output(np.ones((4, 10, 16, 16, 3))).shape  # 4 clips of 10 frames
    (4, 10, 20)
    """

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        if not isinstance(self.layers, list | tuple):
            msgspec.structs.force_setattr(self, "layers", [self.layers])
        super().__post_init__()

    def check(self) -> None:
        if not self.layers:
            raise SpecError("TimeDistributed needs a layer to run.")
        for layer in self.layers:
            if isinstance(layer, Head | Input | TimeDistributed | ClipLayer):
                raise SpecError(f"{layer.title()} cannot go inside TimeDistributed. Put it before or after.")
            if layer.updater or layer.clip:
                raise SpecError("Set updater and clip on TimeDistributed itself, not on a layer inside it.")

    @property
    def reads(self) -> Reads:
        return "clip" if any(layer.reads == "image" for layer in self.layers) else "sequence"

    def lower(self, x: Value, scope: Scope) -> Value:
        x, outer = _as_sequence(x), scope.ledger
        # A frame carries no state, and what its layers add to the step has to be unfolded first.
        ledger = Ledger(outer.seed, False, outer.declarations)
        last = self._run(frame_of(x), replace(scope, ledger=ledger))
        last, *others = on_frames([last, *ledger.updates.values(), *ledger.losses], x)
        outer.updates.update(zip(ledger.updates, others, strict=False))
        outer.losses += [unfold(loss, x.shape[0], x.lengths) for loss in others[len(ledger.updates) :]]
        return unfold(last, x.shape[0], x.lengths)

    def _run(self, last: Value, scope: Scope) -> Value:
        values = {"input": last}
        for position, layer in enumerate(self.layers):
            key = layer.name or str(position)
            names = layer.inputs if isinstance(layer.inputs, tuple) else (layer.inputs,)
            try:
                if key in values:
                    raise SpecError("another layer has that name.")
                for name in (name for name in names if name is not None and str(name) not in values):
                    raise SpecError(unknown("earlier layer", name, values))
                sources = [last if name is None else values[str(name)] for name in names]
                last = values[key] = values[str(position)] = layer.connect(sources, _inner(scope, key, layer))
            except (ShapeError, SpecError) as error:
                raise type(error)(f"inner layer {key} ({layer.title()}): {error}") from None
        return last


def _inner(scope: Scope, key: str, layer: Layer) -> Scope:
    penalties = {
        name: own for name in ("l1", "l2", "weight_decay") if (own := getattr(layer, name)) is not None
    }
    init = layer.init if isinstance(layer.init, Initializer) else scope.init
    frozen = scope.frozen or layer.frozen
    return replace(scope.within(key), rule=replace(scope.rule, **penalties), init=init, frozen=frozen)


class ClipLayer(SequenceLayer):
    """A layer for (time, height, width, channels)."""

    abstract: ClassVar[bool] = True

    @property
    def reads(self) -> Reads:
        return "clip"


class Conv3D(ClipLayer):
    """A convolution over a clip or a volume: (time, height, width, channels) to (time', height', width', filters).

    Args:
        filters: The number of output channels.
        kernel: The window's size: one number, or (time, height, width). It may span up to 64 frames.
        stride: How far the window moves, in the same form.
        padding: "valid", "same", or the zeros to add on each side. Along time it works as in `Conv1D`.
        dilation: The distance between the cells that the kernel reads, in the same form as `kernel`.
        activation: The activation that is applied to the result, such as "relu", "tanh" or "identity".
        bias: The bias's starting value, or False for no bias.

    Parameters: weight (height, width, time * channels, filters), the channels varying fastest; bias
    (filters,). From a Keras kernel `k`, the weight is `k.transpose(1, 2, 0, 3, 4)` with the axes of time and
    channels merged.
    """

    filters: Count
    kernel: Size
    stride: Size = 1
    padding: ClipPadding = "valid"
    dilation: Size = 1
    activation: str = "relu"
    bias: float | bool = 0.0

    def check(self) -> None:
        if split(self.kernel)[0] > _MOST_FRAMES:
            raise SpecError(f"Conv3D's kernel may span {_MOST_FRAMES} frames, not {split(self.kernel)[0]:,}.")

    def lower(self, x: Value, scope: Scope) -> Value:
        x = as_clip(x)
        (depth, kernel), (step, stride), (gap, dilation) = map(
            split, (self.kernel, self.stride, self.dilation)
        )
        in_time, around = _split_padding(self.padding)
        flat = Conv2D(self.filters, kernel, stride, around, dilation, self.activation, self.bias)
        reach, made = (depth - 1) * gap + 1, []

        def slide(column: Value) -> Value:
            """The frames of a window become the channels of one picture."""
            steps, _ = ops.window_counts(column, (reach, 1), (step, 1))
            taps = []
            for start in range(0, reach, gap):
                tap = ops.pad(column, [(-start, start + 1 - reach), (0, 0), (0, 0)])
                tap = ops.pool("sum", tap, (1, 1), (step, 1)) if step > 1 else tap
                taps.append(fold(ops.reshape(tap, (steps, *x.shape[1:]))))
            made.append(flat.lower(ops.concat(taps), scope))
            return ops.reshape(unfold(made[0], steps), (steps, 1, made[0].size))

        return _framed(along_time(_flat(x), in_time, reach, step, slide), made[0])


class _Pool3D(ClipLayer):
    abstract: ClassVar[bool] = True
    parts: ClassVar[tuple[type[MaxPool1D | AvgPool1D], type[MaxPool2D | AvgPool2D]]]

    size: Size = 2
    stride: Size | None = None
    padding: ClipPadding = "valid"

    def check(self) -> None:
        self._pools()

    def _pools(self) -> list[Layer]:
        size, stride, padding = (
            split(self.size),
            split(self.stride or self.size),
            _split_padding(self.padding),
        )
        return [self.parts[0](size[0], stride[0], padding[0]), self.parts[1](size[1], stride[1], padding[1])]

    def lower(self, x: Value, scope: Scope) -> Value:
        x, (in_time, in_frames) = as_clip(x), self._pools()
        frames = in_frames.lower(fold(x), scope)
        return _framed(in_time.lower(_flat(unfold(frames, x.shape[0], x.lengths)), scope), frames)


class MaxPool3D(_Pool3D):
    """The largest value of each window: (time, height, width, channels) to (time', height', width', channels).

    Args:
        size: The window's size: one number, or (time, height, width).
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", or the cells to add on each side, as in `Conv3D`. They never count towards
            the result.
    """

    parts: ClassVar[tuple[type[MaxPool1D], type[MaxPool2D]]] = MaxPool1D, MaxPool2D


class AvgPool3D(_Pool3D):
    """The mean of each window: (time, height, width, channels) to (time', height', width', channels).

    Args:
        size: The window's size: one number, or (time, height, width).
        stride: How far the window moves. By default `size`.
        padding: "valid", "same", or the cells to add on each side, as in `Conv3D`. They never count towards
            the result.
    """

    parts: ClassVar[tuple[type[AvgPool1D], type[AvgPool2D]]] = AvgPool1D, AvgPool2D


def split(size: int | Sequence[int]) -> tuple[int, ops.Pair]:
    """Along time, and within a frame."""
    return (size, (size, size)) if isinstance(size, int) else (size[0], (size[1], size[2]))


def _split_padding(padding: ClipPadding) -> tuple[SequencePadding, Padding]:
    return (padding, padding) if isinstance(padding, str) else split(padding)


def _as_sequence(x: Value) -> Value:
    if len(x.shape) < 2:
        compose.lengths_of(x)
    return x if x.lengths else ops.reshape(x, x.shape, ops.filled((1,), x.shape[0]))


def as_clip(x: Value) -> Value:
    """A value that has to be a clip, with its lengths."""
    if len(x.shape) != 4:
        raise ShapeError(f"expected shape (time, height, width, channels), but got shape {x.shape}.")
    return _as_sequence(x)


def _flat(clip: Value) -> Value:
    return ops.reshape(clip, (clip.shape[0], clip.size // clip.shape[0]), clip.lengths)


def _framed(x: Value, frame: Value) -> Value:
    return ops.reshape(x, (x.shape[0], *frame.shape), x.lengths)
