"""Pooling and depthwise convolution, forward and backward."""

import numpy as np

from lamella.engines.native.emit.builder import Builder, emitter
from lamella.engines.native.emit.finish import finish
from lamella.engines.native.emit.movement import zeros
from lamella.engines.native.patches import Patches
from lamella.engines.native.plan import COUNT, Argument, Call, cut
from lamella.engines.native.taps import Axis, groups_of
from lamella.graph.value import Value


def _groups(
    plan: Builder, node: Value, image: Value, result: Value, band: tuple[int, int] | None = None
) -> dict[str, Argument]:
    """The tables for windows that slide over `image` and give `result`. A sum pool's taps all weigh the same."""
    patches, before, channels = node.attrs["patches"], node.attrs.get("before", (0, 0)), image.width
    settings = zip(
        image.shape, result.shape, patches.taps, patches.stride, patches.dilation, before, strict=False
    )
    down, across = (Axis._make((*axis, node.op == "window_scatter")) for axis in settings)
    found = groups_of(down, across, band or (0, result.shape[0]))
    tables = {
        "sources": found.sources * channels,
        "targets": found.targets * channels,
        "groups": found.groups,
    }
    tables["taps"] = found.taps * (channels, channels if len(node.inputs) > 1 else 0)
    sizes = {"images": COUNT, "channels": channels, "group_count": len(found.groups)}
    return {name: plan.table(table) for name, table in tables.items()} | sizes


@emitter("pool", "depthwise", "window_scatter")
def _slide(plan: Builder, node: Value) -> None:
    if node.attrs.get("kind") == "max":
        return _max_pool(plan, node)
    x = node.inputs[0]
    kernel = plan.optional(node, 1) or plan.constant(np.ones(x.width))
    image, result = (node, x) if node.op == "window_scatter" else (x, node)
    arrays = {
        "x": plan[x],
        "x_size": x.size,
        "kernel": kernel,
        "out": plan.result(node),
        "out_size": node.size,
    }
    groups = [
        _groups(plan, node, image, result, band) for band in cut(node.shape[0], plan.bands(node.shape[0]))
    ]
    return plan.add_bands(
        node, [[Call("window_sum", **arrays, **own, **finish(plan, node))] for own in groups]
    )


def _max_pool(plan: Builder, node: Value) -> None:
    """A second input is a sequence's lengths."""
    x, patches = node.inputs[0], Patches.of(node)
    sizes = {"images": COUNT, "pixels": x.size // x.width, "windows": patches.count, "channels": x.width}
    windows = {
        "corners": plan.table(patches.corners),
        "cells": plan.table(patches.cells),
        "area": len(patches.cells),
    }
    choices = plan.by_product(node, "choices", node.size) if plan.is_saved(node) else None
    arrays = {"x": plan[x], "out": plan.result(node), "choices": choices, "lengths": plan.optional(node, 1)}
    plan.add(node, Call("max_pool", **arrays, **windows, **sizes))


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


@emitter("window_products")
def _window_products(plan: Builder, node: Value) -> None:
    x, g = node.inputs
    parts = plan.parts[node] = plan.new_parts(node.size)
    arrays = {"x": plan[x], "x_size": x.size, "g": plan[g], "g_size": g.size, "out": parts.own}
    clearing = zeros(parts.own, parts.add * -node.size + node.size)
    plan.add(node, clearing, Call("window_products", **arrays, **_groups(plan, node, x, g)))
