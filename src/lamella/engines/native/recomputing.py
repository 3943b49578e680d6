"""Computing cheap values again in the backward pass, where keeping them for the whole batch would cost more.

Batch normalisation makes every row wait for all others, so a large value that is kept leaves the cache. The
backward pass reads the normalisation's input anyway, and what follows from that takes one quick pass.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from lamella.engines.native.finish import extras_of
from lamella.graph.value import Value, ancestry

_CHEAP = ("unary", "pad", "patch_rows")
_WEIGHT_GRADIENTS = (
    "weight_gradient",
    "winograd_weight_gradient",
    "pooled_weight_gradient",
    "window_products",
)
# In numbers for the batch: a smaller value stays in the cache.
_SMALLEST = 128 * 1024


def recompute(outputs: Sequence[Value], rows: int) -> list[Value]:
    """A training step whose backward pass reads copies of such values, each made `after` a gradient is."""
    nodes = ancestry(outputs)
    normalised = {node.inputs[1] for node in nodes if node.op == "batch_products"}
    cheap: set[Value] = set()
    rebuilt: dict[Value, Value] = {}
    copies: dict[Value, Value] = {}

    def copy(node: Value, gradient: Value) -> Value:
        if node not in copies:
            x, *others = (rebuilt[source] for source in node.inputs)
            x = (
                Value("after", (x, gradient), x.shape)
                if node.op == "affine"
                else copy(node.inputs[0], gradient)
            )
            copies[node] = replace(node, inputs=(x, *others))
        return copies[node]

    for node in nodes:
        if node.op == "affine" and len(node.inputs) == 4 and node.inputs[0] in normalised:
            if node.size * rows >= _SMALLEST:
                cheap.add(node)
        elif node.op in _CHEAP and node.inputs[0] in cheap:
            cheap.add(node)
        inputs = [rebuilt[source] for source in node.inputs]
        if (found := _kept_and_gradient(node)) and node.inputs[found[0]] in cheap:
            inputs[found[0]] = copy(node.inputs[found[0]], inputs[found[1]])
        rebuilt[node] = node if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs))
    return [rebuilt[output] for output in outputs]


def _kept_and_gradient(node: Value) -> tuple[int, int] | None:
    """Which input of a backward op comes from the forward pass, and which is a gradient."""
    if node.op in _WEIGHT_GRADIENTS:
        return 0, 1
    if node.op == "slope":
        return 1, 0
    return (len(node.inputs) - 1, 0) if "gate" in extras_of(node) else None
