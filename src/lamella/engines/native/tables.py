"""Tables in a plan: pooled lookups become bags, and a lazy table's gradient is kept as the entries that read it."""

from collections.abc import Sequence

from msgspec.structs import replace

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


def _pooled_lookup(node: Value) -> Value | None:
    """The lazy lookup whose steps this node adds up, as `compose.masked` leaves them."""
    if node.op != "sum" or node.attrs["axis"] or node.inputs[0].attrs.get("function") != "keep":
        return None
    vectors, valid = node.inputs[0].inputs
    lookup = vectors.inputs[0] if vectors.op == "reshape" else vectors
    if lookup.op != "lookup" or not lookup.attrs.get("lazy") or valid.attrs.get("function") != "less":
        return None
    codes, (index, lengths) = lookup.inputs[0], valid.inputs
    fits = vectors.shape == (codes.size, lookup.width) and codes.size == codes.shape[0]
    return lookup if fits and index.op == "step_index" and lengths is codes.lengths else None


def _priced(node: Value) -> Value:
    if node.op != "bag":
        return node
    return replace(node, attrs={**node.attrs, "cost": node.inputs[0].shape[0] * (60 + 3 * node.width)})


def used_gradient(reader: Value, g: Value) -> tuple[Value, Value]:
    """What stands for the gradient of the table that a lookup or a bag reads: its entries in bins, and its own."""
    x, table, *lengths = reader.inputs
    summed = reader.op == "bag"
    if not summed and x.lengths is not None:
        lengths = [x.lengths]
    count = x.shape[0] if summed else x.size
    costs = {"cost": 80 * count, "step_cost": count * (200 + 20 * table.width)}
    return Value(
        "binned", (x, *lengths), (1,), {"table": table, "summed": summed, "entries": count, **costs}
    ), g
