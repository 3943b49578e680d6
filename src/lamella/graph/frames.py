"""Folding time into the batch, so that ops for one picture can take each frame of a clip as an example."""

from collections.abc import Sequence

import numpy as np

from lamella.errors import ShapeError
from lamella.graph import compose, ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value


def fold(x: Value) -> Value:
    """Each step of (time, ...) as an example of shape (...), padding included. Only `unfold` may leave that batch."""
    if len(x.shape) < 2:
        raise ShapeError(f"expected a sequence of shape (time, ...), but got shape {x.shape}.")
    source = x
    while source.op == "reshape":
        source = source.inputs[0]
    if source.op == "unfold" and source.shape[0] == x.shape[0]:
        return ops.reshape(source.inputs[0], x.shape[1:])
    return Value("fold", (x,), x.shape[1:])


def unfold(frames: Value, steps: int, lengths: Value | None = None) -> Value:
    """What has been made of the `steps` frames of each folded example, as that example again: (steps, ...)."""
    return Value("unfold", (frames,), (steps, *frames.shape), lengths=lengths)


def frame_of(clip: Value) -> Value:
    """A stand-in for one step of a sequence, which layers can take for an ordinary example."""
    return Value("frame", (), fold(clip).shape)


def on_frames(values: Sequence[Value], clip: Value) -> list[Value]:
    """`values`, which are computed from `frame_of(clip)`, computed from the folded clip instead.

    Padding is left out of what is summed over the batch, and whatever makes examples from nothing makes frames.
    """
    steps = clip.shape[0]
    valid = fold(ops.reshape(compose.valid_steps(clip), (steps, 1)))

    def rule(node: Value, _: object) -> Value:
        match node.op:
            case "frame":
                return fold(clip)
            case "fold":
                raise ShapeError("its layers get one frame each, so they cannot fold time again.")
            case "filled":
                return ops.reshape(valid * 0.0 + np.full(node.size, node.attrs["value"]), node.shape)
            case "uniform":
                return fold(ops.uniform((steps, *node.shape), node.attrs["key"]))
            case "batch_rows":
                return ops.batch_sum(valid)
            case "batch_sum":
                return ops.batch_sum(ops.binary("keep", node.inputs[0], valid), len(node.shape))
            case "batch_squares":
                centred = ops.binary("keep", node.inputs[0] - node.inputs[1], valid)
                return ops.batch_sum(ops.unary("square", centred), 1)
        return node

    return rewrite(values, rule)
