"""Rebuilding a graph node by node."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from lamella.graph.value import Value, ancestry

# Given a node whose inputs are already rebuilt, and a test of whether a value has just one reader.
Rule = Callable[[Value, Callable[[Value], bool]], Value]


def rewrite(outputs: Sequence[Value], rule: Rule) -> list[Value]:
    """`outputs` with `rule` applied to every node that they are computed from."""
    nodes = ancestry(outputs)
    readers = Counter([*outputs, *(source for node in nodes for source in node.inputs)])
    rebuilt: dict[Value, Value] = {}
    rebuilt_readers: Counter[Value] = Counter()
    for node in nodes:
        inputs = tuple(rebuilt[source] for source in node.inputs)
        same = all(map(operator.is_, inputs, node.inputs))
        rebuilt[node] = rule(
            node if same else replace(node, inputs=inputs), lambda x: rebuilt_readers[x] == 1
        )
        rebuilt_readers[rebuilt[node]] += readers[node]
    return [rebuilt[output] for output in outputs]
