"""Matrix products, attention and normalisation."""

import math

import numpy as np
from onnx import NodeProto

from lamella.errors import ModelFileError
from lamella.formats.importing import arithmetic, movement, products, tensor
from lamella.formats.importing.arithmetic import combined, either
from lamella.formats.importing.builder import Array
from lamella.formats.importing.tensor import Operand, Tensor, axis_of
from lamella.formats.onnx.readers.walk import Operator, Walk, reads
from lamella.nn import layers

# A score that has this added gets a weight of exactly 0, in any model that works.
_HIDDEN = -1e8


@reads("MatMul")
def _matmul(op: Operator) -> Operand:
    return _attention(op) or _product(op, op.operand(0), op.operand(1))


@reads("Gemm")
def _gemm(op: Operator) -> Operand:
    a, b = (
        movement.turned(op.operand(at), (1, 0) if op.get(name, 0) else (0, 1))
        for at, name in enumerate(("transA", "transB"))
    )
    op.get("broadcast", 0)
    alpha, beta = (np.array(op.get(name, 1.0), np.float32) for name in ("alpha", "beta"))
    product = _product(op, a, b if alpha == 1 else either(op.net, "multiply", b, alpha))
    if not op.given(2):
        return product
    return either(op.net, "add", product, either(op.net, "multiply", op.operand(2), beta))


@reads("Einsum")
def _einsum(op: Operator) -> Tensor:
    if len(op.inputs) != 2 or not any(isinstance(x, Tensor) for x in op.inputs):
        raise ModelFileError("Lamella computes it only for two operands, not both constant.")
    return products.einsum(op.net, op.get("equation"), op.operand(0), op.operand(1))


@reads("Attention")
def _attention_operator(op: Operator) -> Tensor:
    net, parts = op.net, [op.tensor(at) for at in range(3)]
    if any(map(op.given, range(3, 7))):
        raise ModelFileError("Lamella cannot run it with a mask or a cache.")
    op.only("softcap", 0.0)
    op.only("qk_matmul_output_mode", 0)
    counts, shape = [op.get(f"{name}_num_heads", 0) for name in ("q", "kv", "kv")], parts[0].shape
    if len(shape) == 3:
        split = (
            tensor.reshaped(net, x, (*x.shape[:2], n, x.shape[2] // n))
            for x, n in zip(parts, counts, strict=True)
        )
        parts = [tensor.moved(x, 2, 1) for x in split]
    query, key, value = parts
    scale = op.get("scale", query.shape[-1] ** -0.5)
    result = products.attention(net, query, key, value, scale, bool(op.get("is_causal", 0)))
    if len(shape) == 4:
        return result
    return tensor.reshaped(net, tensor.moved(result, 1, 2), (*shape[:2], counts[0] * value.shape[-1]))


@reads("BatchNormalization")
def _batch_norm(op: Operator) -> Tensor:
    op.only("spatial", 1)
    op.only("training_mode", 0)
    if not op.get("is_test", op.walk.version > 6) or any(op.node.output[1:]):
        raise ModelFileError(
            "it uses the batch's statistics even outside training. Export the model in eval mode."
        )
    if isinstance(op.operand(3), Tensor):
        return _spelled_out_norm(op)
    params = {name: op.array(at) for at, name in enumerate(("gamma", "beta", "mean", "variance"), 1)}
    decay = round(op.get("momentum", 0.9), 6)
    layer = layers.BatchNorm(decay if 0 <= decay < 1 else 0.9, max(op.get("epsilon", 1e-5), 1e-37))
    return products.normalised(op.net, op.tensor(), 1, layer, **params)


def _spelled_out_norm(op: Operator) -> Tensor:
    """tf2onnx writes a layer norm so, with each step as a channel and that step's own statistics."""
    x, net = op.tensor(), op.net
    op.get("momentum", None)
    ones = [1] * (x.ndim - 2)
    gain, shift, mean, variance = (
        movement.in_shape(net, op.operand(at), (math.prod(op.operand(at).shape), *ones)) for at in range(1, 5)
    )
    widened = combined(net, "add", variance, np.array(op.get("epsilon", 1e-5)))
    deviation = tensor.applied(net, widened, layers.Elementwise("sqrt"))
    normal = combined(net, "divide", combined(net, "subtract", x, mean), deviation)
    return combined(net, "add", combined(net, "multiply", normal, gain), shift)


@reads("LayerNormalization", "RMSNormalization")
def _layer_norm(op: Operator) -> Tensor:
    x, net, eps = op.tensor(), op.net, op.get("epsilon", 1e-5)
    op.get("stash_type", 1)
    axes, gain, shift = range(axis_of(x, op.get("axis", -1)), x.ndim), op.array(1), op.optional(2)
    if op.kind == "LayerNormalization":
        return products.layer_norm(net, x, axes, eps, gain, np.zeros_like(gain) if shift is None else shift)
    return combined(net, "multiply", products.over_deviation(net, x, axes, eps), gain)


@reads("InstanceNormalization", "GroupNormalization")
def _group_norm(op: Operator) -> Tensor:
    x, net = op.tensor(), op.net
    groups = op.get("num_groups", x.shape[1])
    op.get("stash_type", 1)
    # In opset 18 there is a gain for each group, and not for each channel.
    gain, shift = (op.array(at).repeat(x.shape[1] // len(op.array(at))) for at in (1, 2))
    return products.group_norm(net, x, groups, op.get("epsilon", 1e-5), gain, shift)


def _product(op: Operator, a: Operand, b: Operand) -> Operand:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return products.matmul(op.net, a, b)
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    op.net.afford([*leading, *a.shape[-2:-1], b.shape[-1], -(-a.shape[-1] // 256)])
    return np.asarray(a @ b)


def _attention(op: Operator) -> Tensor | None:
    """The product as one layer, if it is of softmax(query @ key.T * scale) and values, perhaps with a causal mask."""
    walk, value = op.walk, op.operand(1)
    node = _maker(walk, op.node.input[0])
    if not (node and node.op_type == "Softmax" and isinstance(value, Tensor) and value.ndim > 2):
        return None
    if Operator(walk, node, []).get("axis", 1 if walk.version < 13 else -1) not in (-1, value.ndim - 1):
        return None
    scale, causal, source = 1.0, False, node.input[0]
    while (node := _maker(walk, source)) and node.op_type in ("Mul", "Div", "Add", "Where"):
        constants = [x for name in node.input if not isinstance(x := walk.value(name), Tensor)]
        if len(constants) != len(node.input) - 1:
            return None
        varying = next(at for at, name in enumerate(node.input) if isinstance(walk.value(name), Tensor))
        if constants[0].size == 1 and (node.op_type == "Mul" or (node.op_type, varying) == ("Div", 0)):
            scale *= float(constants[0].item()) ** (1 if node.op_type == "Mul" else -1)
        elif scale == 1 and _is_causal(node, constants, varying, walk.value(source).shape):
            causal = True
        else:
            return None
        source = node.input[varying]
    if node is None or node.op_type != "MatMul" or not 0 < scale < math.inf:
        return None
    query, key = map(walk.value, node.input)
    if not all(isinstance(x, Tensor) and x.shape[:-2] == value.shape[:-2] for x in (query, key)):
        return None
    if op.operand(0).shape != (*query.shape[:-1], key.shape[-1]):
        return None
    (query, factor), (key, other) = (arithmetic.unscaled(op.net, x) for x in (query, key))
    return products.attention(op.net, query, tensor.moved(key, -1, -2), value, scale * factor * other, causal)


def _maker(walk: Walk, name: str) -> NodeProto | None:
    """The operator that gives a value, past those that change nothing."""
    node = walk.makers.get(name)
    while node and node.op_type in ("Identity", "Cast") and _is_same(walk, node.output[0], node.input[0]):
        node = walk.makers.get(node.input[0])
    return node


def _is_same(walk: Walk, *names: str) -> bool:
    a, b = map(walk.value, names)
    return isinstance(a, Tensor) and a == b


def _is_causal(node: NodeProto, constants: list[Array], varying: int, shape: tuple[int, ...]) -> bool:
    """Whether an operator hides each step's later ones, and does nothing else."""
    if node.op_type == "Add":
        hidden, is_clean = constants[0] <= _HIDDEN, ((constants[0] <= _HIDDEN) | (constants[0] == 0)).all()
    elif node.op_type == "Where" and varying:
        hidden, is_clean = constants[0] == (varying == 2), (constants[1] <= _HIDDEN).all()
    else:
        return False
    return bool(
        is_clean and hidden.shape[-2:] == shape[-2:] and (hidden != np.tri(shape[-2], shape[-1])).all()
    )
