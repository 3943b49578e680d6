"""Computing only those cells of a wide, preprocessed input that are picked from it.

A forecast reads a few columns of its window and one whole row, which may have a thousand categories.
"""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.graph import ops
from lamella.graph.value import Value, ancestry

_BY_CELL = ("take", "concat", "binary", "affine")
_NARROW, _LEAST_SAVING = 16, 3


def picked_early(node: Value) -> Value:
    """A `take`, moved before the ops that treat each cell by itself."""
    if node.op == "step_index":  # It needs only the steps, so it must not keep the whole alive.
        source = node.inputs[0]
        while source.op in _BY_CELL and source.inputs[0].shape[:-1] == source.shape[:-1] != ():
            source = source.inputs[0]
        return node if source is node.inputs[0] else replace(node, inputs=(source,))
    if node.op != "take":
        return node
    source = whole = node.inputs[0]
    while source.op == "reshape":
        source = source.inputs[0]
    if not _is_wasteful(source, node.size) or any(own.op == "variable" for own in ancestry([source])):
        return node
    places = np.add.outer(np.arange(0, whole.size, whole.width), node.attrs["columns"])
    return ops.reshape(_picked(source, places.ravel()), node.shape, node.lengths)


def _is_wasteful(value: Value, picked: int) -> bool:
    is_wide = value.batched and len(value.shape) > 1 and value.width > _NARROW
    return is_wide and value.op in _BY_CELL and value.size >= _LEAST_SAVING * picked


def _picked(value: Value, places: NDArray[np.intp]) -> Value:
    """(len(places),) the cells at these positions of the flattened value."""
    if value.op == "constant":
        return ops.constant(value.attrs["array"].ravel()[places])
    if not _is_wasteful(value, len(places)):
        return ops.take(ops.reshape(value, (value.size,)), places.tolist())
    rows, columns = np.divmod(places, value.width)
    if value.op == "take":
        (source,) = value.inputs
        return _picked(source, rows * source.width + np.array(value.attrs["columns"])[columns])
    if value.op == "affine":
        source, *vectors = value.inputs
        return ops.affine(_picked(source, places), *(_picked(vector, columns) for vector in vectors))
    if value.op == "binary":
        cells = np.unravel_index(places, value.shape)
        left, right = (_picked(own, _broadcast(cells, own)) if own.shape else own for own in value.inputs)
        return ops.binary(value.attrs["function"], left, right)
    starts = np.cumsum([0, *(part.width for part in value.inputs)])
    owners = np.searchsorted(starts, columns, "right") - 1
    parts = [
        _picked(part, (rows * part.width + columns - starts[at])[owners == at])
        for at, part in enumerate(value.inputs)
        if at in owners
    ]
    return ops.take(ops.concat(parts), np.argsort(np.argsort(owners, kind="stable")).tolist())


def _broadcast(cells: tuple[NDArray[np.intp], ...], operand: Value) -> NDArray[np.intp]:
    """Where the result's cells lie in an operand. Clipping gives 0 on its axes of size 1."""
    return np.asarray(np.ravel_multi_index(cells[-len(operand.shape) :], operand.shape, "clip"))
