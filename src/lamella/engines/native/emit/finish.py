"""The arguments that tell a kernel how to finish a product."""

from lamella.engines.native.emit.builder import Builder
from lamella.engines.native.finish import extras_of
from lamella.engines.native.plan import Argument, Number
from lamella.graph.value import Value


def finish(plan: Builder, node: Value, first: Number = 0, top: int = 0) -> dict[str, Argument]:
    """For the result's columns from `first` on, and its pixels from `top`."""
    function, alpha = node.attrs.get("activation", (None, None))
    extras = {
        name: plan[value] + first + (top * node.width if value.batched else 0)
        for name, value in extras_of(node).items()
    }
    return {**extras, "function": function, "alpha": alpha}
