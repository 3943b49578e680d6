"""The last steps of an import: operators that make up one layer are merged, and each output gets a loss."""

import collections
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lamella.formats.importing import idioms
from lamella.formats.importing.builder import Array, Builder, Built, Node
from lamella.nn import layers
from lamella.nn.layers.heads import LossName
from lamella.nn.layers.recurrent import Recurrent

_WITH_BIAS = (layers.Dense, layers.Conv1D, layers.Conv2D, layers.DepthwiseConv2D, layers.ConvTranspose2D)
_WITH_ACTIVATION = (*_WITH_BIAS, layers.SeparableConv2D, layers.BatchNorm, layers.LayerNorm)
_FROM_PROBABILITIES: dict[str, LossName] = {"softmax": "cross_entropy", "sigmoid": "binary_cross_entropy"}


class Training(NamedTuple):
    """The loss that an output was trained by, whether that took its values for logits, and its settings."""

    loss: LossName
    logits: bool = False
    delta: float = 1.0
    label_smoothing: float = 0.0


def ended(net: Builder, ends: Sequence[tuple[Node, str, Training | None]], across: bool) -> list[int]:
    """The positions of the heads for these values, names and losses."""
    outputs = []
    for node, net.origin, _ in ends:
        outputs.append(int(net.append(layers.Loss("mse"), node).source))
    order = sorted(net.needed(outputs))
    readers = collections.Counter(source for position in order for source in net.built[position].sources)

    def before(built: Built) -> Built | None:
        return net.maker(built.inputs[0]) if readers[built.sources[0]] == 1 else None

    for position in order:
        built = net.built[position]
        earlier = before(built)
        if earlier and (across or earlier.origin == built.origin) and (both := _merged(earlier, built)):
            net.built[position] = both
    probabilities = _probabilities(net, order)
    for position, (_, _, training) in zip(outputs, ends, strict=True):
        head, function = net.built[position], "identity"
        last = before(head)
        if last and (own := _function(last.layer)):
            head, function = replace(head, inputs=last.inputs), own
            last = before(last)
        dense = None
        if last and isinstance(last.layer, layers.Dense) and "identity" in (function, last.layer.activation):
            head, dense = replace(head, inputs=last.inputs, params=last.params), last.layer
            function = dense.activation if function == "identity" else function
        elif function == "identity" and head.sources[0] in probabilities:
            function = "after " + probabilities[head.sources[0]]
        elif last and function == "identity":
            function = "after " + getattr(last.layer, "activation", "identity")
        head.layer = _head(dense, function, training)
        net.built[position] = head
    return outputs


def _probabilities(net: Builder, order: Sequence[int]) -> dict[int | str, str]:
    """Softmax or sigmoid for each layer that gives one, or a mean of several as an ensemble does."""
    multiples: dict[int | str, tuple[str, float]] = {}
    for position in order:
        built = _unstacked(net, net.built[position])
        layer, parts = built.layer, [multiples.get(source, ("", 0.0)) for source in built.sources]
        name, total = parts[0][0], sum(factor for _, factor in parts)
        if (own := getattr(layer, "activation", None)) in _FROM_PROBABILITIES:
            multiples[position] = own, 1.0
        elif layer == layers.Elementwise("exp") and idioms.argument(net, built.inputs[0], "log_softmax"):
            multiples[position] = "softmax", 1.0
        elif not name or any(other != name for other, _ in parts):
            continue
        elif isinstance(layer, layers.Average):
            multiples[position] = name, total / len(parts)
        elif isinstance(layer, layers.Add | layers.GlobalAvgPool):
            multiples[position] = name, total
        elif isinstance(layer, layers.ScaleShift) and layer.factor > 0 and not layer.offset:
            multiples[position] = name, total * layer.factor
    return {position: name for position, (name, total) in multiples.items() if idioms.is_near(total, 1)}


def _unstacked(net: Builder, built: Built) -> Built:
    """The mean over a stack of values as their Average."""
    stack = net.maker(built.inputs[0]) if isinstance(built.layer, layers.GlobalAvgPool) else None
    joined = net.maker(stack.inputs[0]) if stack and isinstance(stack.layer, layers.Reshape) else None
    if joined and isinstance(joined.layer, layers.Concat):
        is_mean = all(node.value.width == built.inputs[0].value.width for node in joined.inputs)
        return replace(joined, layer=layers.Average()) if is_mean else built
    return built


def _function(layer: layers.Layer) -> str | None:
    """What a layer does, if a head can do it instead."""
    if isinstance(layer, layers.Activation) and layer.alpha is None:
        return layer.activation
    return "log_softmax" if layer == layers.Elementwise("log_softmax") else None


def _head(dense: layers.Dense | None, function: str, training: Training | None) -> layers.Head:
    """`function` is the head's own activation, or "after" the one that its input has had."""
    had = function.removeprefix("after ")
    activation = function if had == function else "identity"
    settings: dict[str, Any] = {"scale_target": False}
    if dense:
        settings |= {"units": dense.units, "bias": dense.bias, "frozen": dense.frozen}
    if had == "log_softmax" or (had == "identity" and (training is None or training.logits)):
        known: Any = training.loss if training and training.logits else None
        return layers.Scores(log=had == "log_softmax", trained_by=known, **settings)
    fitting = _FROM_PROBABILITIES.get(had, "mse")
    # A cross-entropy that does not match the activation was a slip, or was given other values than these.
    loss = fitting if training is None or training.loss in _FROM_PROBABILITIES.values() else training.loss
    settings |= {"loss": loss, "activation": activation, "delta": training.delta if training else 1.0}
    if training and training.loss == loss:
        settings["label_smoothing"] = training.label_smoothing
    return layers.Output(**settings) if dense else layers.Loss(**settings)


def _is_lone_bias(first: Built, layer: layers.ScaleShift) -> bool:
    """The bias of a single unit is one number, and so was taken for a constant."""
    is_single = first.params["weight"].shape[-1] == 1 and not isinstance(first.layer, layers.DepthwiseConv2D)
    return is_single and "bias" not in first.params and layer.factor == 1


def _merged(first: Built, second: Built) -> Built | None:
    """One layer that does what both do."""
    a, b = first.layer, second.layer
    is_plain = getattr(a, "activation", "identity") == "identity"
    params: dict[str, Array] = {}
    if isinstance(a, _WITH_ACTIVATION) and is_plain and isinstance(b, layers.Activation) and b.alpha is None:
        if b.activation == "softmax" and not isinstance(a, layers.Dense):
            return None
        layer: layers.Layer = a.replace(activation=b.activation)
    elif isinstance(a, layers.DepthwiseConv2D) and type(b) is layers.Conv2D and first.origin == second.origin:
        settings = a.kernel, a.stride, a.padding, a.dilation, a.multiplier, b.activation, b.bias
        params = {"depthwise": first.params["weight"], **second.params}
        params["pointwise"] = params.pop("weight")
        return replace(
            first, layer=layers.SeparableConv2D(b.filters, *settings, frozen=a.frozen), params=params
        )
    elif isinstance(a, Recurrent) and isinstance(b, layers.LastStep):
        layer = a.replace(sequences=False)
    elif type(a) in _WITH_BIAS and is_plain and isinstance(b, layers.ScaleShift) and _is_lone_bias(first, b):
        layer, params = a.replace(bias=0.0), {"bias": np.array([b.offset])}
    elif (
        not isinstance(b, layers.LearnedScale)
        or not is_plain
        or (a.frozen, getattr(a, "fixed", False)) != (b.frozen, b.fixed)
    ):
        return None
    elif type(a) in _WITH_BIAS and not b.weight:
        layer, params = a.replace(bias=0.0), {"bias": first.params.get("bias", 0.0) + second.params["bias"]}
    elif isinstance(a, layers.LayerNorm) or (
        isinstance(a, layers.LearnedScale) and a.weight and not b.weight
    ):
        gain, shift = ("gamma", "beta") if isinstance(a, layers.LayerNorm) else ("weight", "bias")
        factor = second.params.get("weight", np.ones(1))
        layer = a
        params = {
            gain: first.params[gain] * factor,
            shift: first.params[shift] * factor + second.params["bias"],
        }
    else:
        return None
    return replace(first, layer=layer, params=first.params | params)
