"""Pooling and depthwise convolution, forward and backward."""

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.movement import zeros
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, Argument, Call
from lamella.graph.value import Value


def _geometry(plan: Builder, patches: Patches) -> dict[str, Argument]:
    return {
        "corners": plan.table(patches.corners),
        "cells": plan.table(patches.cells),
        "images": COUNT,
        "pixels": patches.size // patches.channels,
        "windows": patches.count,
        "area": len(patches.cells),
        "channels": patches.channels,
    }


@emitter("pool", "depthwise")
def _slide(plan: Builder, node: Value) -> None:
    shared = {"x": plan[node.inputs[0]], "out": plan.result(node), **_geometry(plan, Patches.of(node))}
    if node.attrs.get("kind") == "max":
        choices = plan.by_product(node, "choices", node.size) if plan.is_saved(node) else None
        plan.add(node, Call("max_pool", choices=choices, **shared))
    else:
        plan.add(node, Call("window_sum", kernel=plan.optional(node, 1), **shared))


@emitter("unpool")
def _unpool(plan: Builder, node: Value) -> None:
    (g, choices), out = node.inputs, plan.result(node)
    sizes = {
        "images": COUNT,
        "pixels": node.size // node.width,
        "windows": g.size // g.width,
        "channels": g.width,
    }
    unpool = Call("max_unpool", g=plan[g], choices=plan[choices], x_gradient=out, **sizes)
    plan.add(node, zeros(out, COUNT * node.size), unpool)


@emitter("window_scatter")
def _window_scatter(plan: Builder, node: Value) -> None:
    g, out, geometry = plan[node.inputs[0]], plan.result(node), _geometry(plan, node.attrs["patches"])
    scatter = Call("window_scatter", g=g, kernel=plan.optional(node, 1), x_gradient=out, **geometry)
    plan.add(node, zeros(out, COUNT * node.size), scatter)


@emitter("window_products")
def _window_products(plan: Builder, node: Value) -> None:
    (x, g), geometry = node.inputs, _geometry(plan, node.attrs["patches"])
    parts = plan.parts[node] = plan.new_parts(node.size)
    plan.add(node, Call("window_products", x=plan[x], g=plan[g], out=parts.own, add=parts.add, **geometry))
