"""Keras 3's TimeDistributed, which tf2onnx writes out for each step, as one layer again."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from lamella.formats.importing.builder import Array

# These do the same to each step as to all steps at once, if their constants have no more axes than this.
_BY_STEP = {"MatMul": 2, "Add": 1, "Mul": 1, "Relu": 0, "Sigmoid": 0, "Tanh": 0, "Softmax": 0}


def roll_up(graph: GraphProto, constants: Mapping[str, Array], version: int) -> None:
    """Replace each Concat of like chains, one for each step, by one such chain."""
    makers, nodes = {name: node for node in graph.node for name in node.output}, []
    for node in graph.node:
        is_stack = (
            version >= 13 and node.op_type == "Concat" and _attributes(node) == {"axis": 0} and node.input[1:]
        )
        first = _chain(node.input[0], 0, makers, constants) if is_stack else None
        others = (_chain(name, step, makers, constants) for step, name in enumerate(node.input))
        if first and all(other and _signature(other) == _signature(first) for other in others):
            nodes += _rolled(first, node)
        else:
            nodes.append(node)
    if len(nodes) > len(graph.node):
        nodes = copy.deepcopy(nodes)
        del graph.node[:]
        graph.node.extend(nodes)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {
        attribute.name: attribute.i if attribute.type == attribute.INT else None
        for attribute in node.attribute
    }


def _chain(
    name: str, step: int, makers: Mapping[str, NodeProto], constants: Mapping[str, Array]
) -> list[NodeProto] | None:
    """The Slice that cuts a step out, and what is then done to the step before it is stacked."""

    def has(node: NodeProto | None, kind: str, *values: int) -> bool:
        if node is None or node.op_type != kind or len(node.input) != 1 + len(values):
            return False
        return all(
            np.array_equal(constants.get(name, ()), [value])
            for name, value in zip(node.input[1:], values, strict=True)
        )

    node, chain = makers.get(name), list[NodeProto]()
    if not (node and has(node, "Unsqueeze", 0)):
        return None
    name = node.input[0]
    while (node := makers.get(name)) and node.op_type in _BY_STEP and node.input and len(chain) < 16:
        fits = all(
            name in constants and constants[name].ndim <= _BY_STEP[node.op_type] for name in node.input[1:]
        )
        if not fits or _attributes(node) not in ({}, {"axis": -1}):
            return None
        chain.append(node)
        name = node.input[0]
    cut = makers.get(node.input[0]) if node and has(node, "Squeeze", 0) else None
    return [cut, *reversed(chain)] if cut and chain and has(cut, "Slice", step, step + 1, 0) else None


def _signature(chain: list[NodeProto]) -> list[Any]:
    return [chain[0].input[0], *((node.op_type, list(node.input[1:])) for node in chain[1:])]


def _rolled(chain: list[NodeProto], stack: NodeProto) -> list[NodeProto]:
    cut, *steps = copy.deepcopy(chain)
    whole = stack.output[0]
    count = helper.make_node(
        "Constant", [], [f"{whole}/steps"], value=numpy_helper.from_array(np.array([len(stack.input)]))
    )
    cut.input[2], cut.output[0] = count.output[0], f"{whole}/0"
    for at, node in enumerate(steps):
        node.input[0], node.output[0] = f"{whole}/{at}", f"{whole}/{at + 1}"
    steps[-1].output[0] = whole
    return [count, cut, *steps]
