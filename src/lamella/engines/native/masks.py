"""Finding the masks that have nothing to hide, since every sequence has all of its steps.

Only their calls are left out. The rest of a plan stays as it is, so a sequence gets the same bits either way.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.graph.value import Value, ancestry

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "less", "floor")
}


class Masks:
    """Those of a graph."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        sequences = (node for node in ancestry(outputs) if node.op == "input" and node.lengths)
        self._steps = {
            node.lengths.attrs["name"]: node.shape[0]
            for node in sequences
            if node.lengths and node.lengths.op == "input"
        }

    def are_idle(self, feeds: Feeds) -> bool:
        """Whether there are sequences, and none of them is padded."""
        return bool(self._steps) and all(
            name in feeds and (feeds[name] == steps).all() for name, steps in self._steps.items()
        )

    def idle_among(self, nodes: Sequence[Value]) -> set[Value]:
        """The ops that then give their first input back."""
        known: dict[Value, NDArray[Any]] = {}
        idle = set()
        for node in nodes:
            function, values = node.attrs.get("function"), [known.get(source) for source in node.inputs]
            if node.op == "input" and node.attrs["name"] in self._steps:
                known[node] = np.full(node.shape, self._steps[node.attrs["name"]])
            elif node.op == "constant" and not node.shape:
                known[node] = node.attrs["array"]
            elif node.op == "step_index":
                known[node] = np.arange(node.size).reshape(node.shape)
            elif not values or (last := values[-1]) is None:
                continue
            elif node.op in ("unary", "binary") and function in _ARITHMETIC and values[0] is not None:
                with np.errstate(all="ignore"):
                    known[node] = _ARITHMETIC[function](*(np.asarray(x, np.float32) for x in values))
            elif node.op == "binary" and (node.inputs[0].shape, node.inputs[0].batched) == (node.shape, True):
                keeps_all, adds_nothing = (
                    function == "keep" and last.all(),
                    function == "add" and not last.any(),
                )
                if keeps_all or adds_nothing:
                    idle.add(node)
        return idle
