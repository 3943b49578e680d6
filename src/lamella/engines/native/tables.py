"""Tables in a plan: pooled lookups become bags, and a lazy table's gradient is kept as the entries that read it."""

from collections.abc import Sequence

from msgspec.structs import replace

from lamella.engines.native.maxima import operands
from lamella.graph import ops
from lamella.graph.rewrite import rewrite
from lamella.graph.value import Value, ancestry


def with_bags(outputs: Sequence[Value]) -> list[Value]:
    """Add up a sequence's vectors as they are looked up, unless something else needs them one by one."""
    nodes = ancestry(outputs)
    if not any(node.attrs.get("lazy") for node in nodes):
        return list(outputs)
    pooled = {lookup.inputs[1] for node in nodes if (lookup := _pooled_lookup(node))}

    def rule(node: Value, _: object) -> Value:
        if (lookup := _pooled_lookup(node)) and lookup.inputs[1] in pooled:
            node = ops.reshape(_priced(ops.bag(*lookup.inputs)), node.shape)
        return _priced(node)

    rewritten = rewrite(outputs, rule)
    if needed := pooled & {node.inputs[1] for node in ancestry(rewritten) if node.op == "lookup"}:
        pooled -= needed
        return rewrite(outputs, rule)
    return rewritten


def _unmasked(node: Value, codes: Value) -> Value:
    """A vector for each code, without the zeros that `compose.masked` has put past the codes' end, if it has."""
    vectors, valid = operands(node, "keep")
    index, lengths = operands(valid, "less")
    if not (vectors and index) or index.op != "step_index" or lengths is not codes.lengths:
        return node
    fits = vectors.batched and vectors.shape == (codes.size, node.width) and codes.size == codes.shape[0]
    return vectors if fits else node


def _masked_lookup(node: Value) -> Value | None:
    """The lookup that this node masks."""
    if not (vectors := operands(node, "keep")[0]):
        return None
    lookup = vectors.inputs[0] if vectors.op == "reshape" else vectors
    fits = lookup.op == "lookup" and lookup.width == node.width
    return lookup if fits and _unmasked(node, lookup.inputs[0]) is vectors else None


def _pooled_lookup(node: Value) -> Value | None:
    """The lazy lookup whose steps this node adds up."""
    lookup = _masked_lookup(node.inputs[0]) if node.op == "sum" and not node.attrs["axis"] else None
    return lookup if lookup and lookup.attrs.get("lazy") else None


def into_lookup(node: Value) -> Value | None:
    """A lookup that writes the zeros past a sequence's end itself, if that is what this node does."""
    lookup = _masked_lookup(node)
    return lookup and replace(node, op="lookup", inputs=(*lookup.inputs, node.inputs[1].inputs[1]), attrs={})


def _priced(node: Value) -> Value:
    if node.op != "bag":
        return node
    return replace(node, attrs={**node.attrs, "cost": node.inputs[0].shape[0] * (60 + 3 * node.width)})


def used_gradient(reader: Value, g: Value) -> tuple[Value, Value]:
    """What stands for the gradient of the table that a lookup or a bag reads: its entries in bins, and its own."""
    x, table, *lengths = reader.inputs
    summed = reader.op == "bag"
    if not summed and x.lengths is not None:
        lengths, g = [x.lengths], _unmasked(g, x)  # No entry past the end is binned.
    count = x.shape[0] if summed else x.size
    costs = {"cost": 80 * count, "step_cost": count * (200 + 20 * table.width)}
    return Value(
        "binned", (x, *lengths), (1,), {"table": table, "summed": summed, "entries": count, **costs}
    ), g
