"""Embeddings, masks, recurrent layers and attention."""

from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.importing import arithmetic, movement, products, recurrent, tensor
from lamella.formats.importing.builder import Array
from lamella.formats.importing.recurrent import Cell
from lamella.formats.importing.tensor import Tensor
from lamella.formats.keras.conf import Conf
from lamella.formats.keras.readers.dense import function
from lamella.formats.keras.readers.walk import Flow, Mask, Step, reads
from lamella.nn import layers

_GATES = {"SimpleRNN": "c", "GRU": "zrc", "LSTM": "ifco"}
_MODES = {"concat": "concat", "sum": "add", "mul": "multiply", "ave": "average"}


@reads("Embedding")
def _embedding(step: Step) -> Flow:
    conf, codes = step.conf, step.unmasked(step.flow)
    (table,) = conf.take(True)
    conf.ignore("units", "output_dim", "dropout")
    mask = _mask(step, codes, 0.0) if conf.get("mask_zero", bool) else None
    return Flow(products.embedded(step.net, codes, table), mask)


@reads("Masking")
def _masking(step: Step) -> Flow:
    net, x, value = step.net, step.unmasked(step.flow), step.conf.get("mask_value", float)
    mask = _mask(step, x, value)
    if value:  # It sets the masked steps to 0.
        differing = arithmetic.negated(net, arithmetic.combined(net, "equal", x, np.array(value)))
        assert isinstance(differing, Tensor)
        x = arithmetic.combined(net, "keep", x, movement.reduced(net, differing, "max", [2]))
    return Flow(x, mask)


@reads("NotEqual")
def _not_equal(step: Step) -> Mask:
    """With `Any`, this is how Keras 3 writes out a mask."""
    flow, value = step.args
    return _mask(step, flow.plain(), float(value))


@reads("Any")
def _any(step: Step) -> Mask:
    step.conf.only("axis", -1, [-1])
    step.conf.only("keepdims", False)
    if not isinstance(mask := step.args[0], Mask):
        raise ModelFileError("Lamella runs it only as part of a mask.")
    return mask


@reads(*_GATES)
def _recurrent(step: Step) -> list[Any]:
    conf, x = step.conf, _sequence(step)
    sequences, backwards = conf.get("return_sequences", bool), conf.get("go_backwards", bool)
    if backwards:
        x = tensor.view(step.net.append(layers.ReverseSteps(), tensor.held_as(step.net, x, [1, 2])), x.rows)
    result = last = recurrent.run(step.net, x, _cell(conf), sequences)
    flow = Flow(result)
    if sequences:
        last = tensor.view(step.net.append(layers.LastStep(), result.node), x.rows)
        flow = step.restored(result, step.flow, not conf.get("zero_output_for_mask", bool, False))
    if step.flow.mask and (backwards if sequences else conf.get("zero_output_for_mask", bool, False)):
        raise ModelFileError("Lamella cannot run it on a mask with go_backwards or zero_output_for_mask.")
    return [flow, last, None] if conf.get("return_state", bool, False) else [flow]


@reads("Bidirectional")
def _bidirectional(step: Step) -> Flow:
    conf, x = step.conf, _sequence(step)
    forward = Conf(conf.get("layer", dict), conf.version)
    backward = Conf(conf.get("backward_layer", dict, forward.plain), conf.version)
    weights = conf.take(*[True] * len(conf.weights))
    forward.weights, backward.weights = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    if {forward.kind, backward.kind} - _GATES.keys() or forward.is_custom or backward.is_custom:
        raise ModelFileError(f"Lamella has no counterpart of {forward.kind}.")
    sequences = forward.get("return_sequences", bool)
    forward.only("go_backwards", False)
    backward.ignore("go_backwards")
    cells = []
    for own in (forward, backward):
        own.only("return_sequences", sequences)
        own.only("return_state", False)
        cells.append(_cell(own))
        own.check_read()
    mode = _MODES[conf.only("merge_mode", *_MODES) if conf.get("merge_mode", str) else ""]
    result = recurrent.run(step.net, x, cells[0], sequences, cells[1], mode)
    return (
        step.restored(result, step.flow, False, unsure=conf.version < (2, 4)) if sequences else Flow(result)
    )


@reads("TimeDistributed")
def _time_distributed(step: Step) -> Flow:
    net, flow = step.net, step.flow
    rows, steps, *shape = flow.values.shape
    folded = Flow(tensor.reshaped(net, flow.values, (rows * steps, *shape)))
    (result,) = step.walk.call(Step(step.walk, inner := step.layer.inner[0], [folded], {}))
    for built in net.built:
        built.origin = step.conf.name if built.origin == inner.conf.name else built.origin
    return replace(flow, values=tensor.reshaped(net, result.plain(), (rows, steps, *result.values.shape[1:])))


@reads("MultiHeadAttention")
def _multi_head_attention(step: Step) -> Tensor:
    conf, net = step.conf, step.net
    flows = [
        *step.flows(),
        *filter(None, (step.kwargs.pop(name, None) for name in ("query", "value", "key"))),
    ]
    parts = [step.unmasked(flow) for flow in flows]
    if len(parts) < 2 or any(x.ndim != 3 for x in parts):
        raise ModelFileError("Lamella runs it only on a query and a value that are sequences.")
    conf.only("attention_axes", [1], 1, [-2])
    conf.only("use_gate", False)
    conf.ignore("query_shape", "key_shape", "value_shape", "flash_attention")
    has_bias = conf.get("use_bias", bool)
    weights = conf.take(*[True, has_bias] * 4)
    heads, units = conf.get("num_heads", int), weights[6].shape[-1]
    conf.only("output_shape", units, [units])
    params: dict[str, Array] = {}
    for name, weight, bias in zip(
        ("query", "key", "value", "output"), weights[::2], weights[1::2], strict=True
    ):
        params[f"{name}.weight"] = weight.reshape((-1, units) if name == "output" else (len(weight), -1))
        params |= {f"{name}.bias": bias.ravel()} if has_bias else {}
    layer = layers.MultiHeadAttention(
        heads, conf.get("key_dim", int), conf.get("value_dim", int, None), units,
        bool(step.kwargs.pop("use_causal_mask", False)), conf.get("dropout", float, 0.0), has_bias,
    )  # fmt: skip
    return tensor.view(
        net.append(layer, *(tensor.held_as(net, x, [1, 2]) for x in parts), **params), parts[0].rows
    )


@reads("Attention")
def _attention(step: Step) -> Tensor:
    conf, net = step.conf, step.net
    query, value, *others = (step.unmasked(flow) for flow in step.flows())
    conf.only("score_mode", "dot")
    conf.ignore("dropout")
    (scale,) = conf.take(conf.get("use_scale", bool))
    causal = conf.get("causal", bool, False) | bool(step.kwargs.pop("use_causal_mask", False))
    query = query if scale is None else arithmetic.scaled(net, query, float(scale))
    return products.attention(net, query, (*others, value)[0], value, 1.0, causal)


def _mask(step: Step, x: Tensor, value: float) -> Mask:
    """Codes are read as they come in, which leaves their number free."""
    if x.ndim == 2:
        return Mask(tensor.unshaped(step.net, tensor.held_as(step.net, x, [1])), value)
    return Mask(tensor.held_as(step.net, x, [1, 2]), value)


def _sequence(step: Step) -> Tensor:
    if len(step.flows()) > 1 or step.kwargs.get("initial_state"):
        raise ModelFileError("it starts from a given state, and Lamella's recurrent layers start from zeros.")
    return step.skipped(step.flow)


def _cell(conf: Conf) -> Cell:
    conf.only("stateful", False)
    conf.only("time_major", False)
    conf.ignore("dropout", "recurrent_dropout", "zero_output_for_mask", "use_cudnn")
    gates, resets_first = _GATES[conf.kind], conf.kind == "GRU" and not conf.get("reset_after", bool, False)
    if len(conf.weights) == 3 * len(gates) > 3:  # Keras 1 has three arrays for each gate.
        parts = conf.take(*[True] * len(conf.weights))
        weight, inner, bias = (np.concatenate(parts[at::3], axis=-1) for at in range(3))
        gates = gates.replace("ifc", "icf")
    else:
        weight, inner, bias = conf.take(True, True, conf.get("use_bias", bool, True))
    conf.only("units", len(inner))
    biases = np.zeros((2, weight.shape[-1]), np.float32)
    if bias is not None:
        biases[: bias.ndim] = bias
    names = [function(conf), function(conf, "recurrent_activation") if len(gates) > 1 else "sigmoid"]
    if "leaky_relu" in names:
        raise ModelFileError("Lamella's recurrent layers have another slope for leaky_relu.")
    return Cell(gates, weight, inner, biases, names[0], names[1], None, resets_first)
