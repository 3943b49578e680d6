"""An ONNX model as a saved-model record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from lamella.errors import ModelFileError, ShapeError, SpecError
from lamella.files import StrPath
from lamella.formats.importing import ends, tensor
from lamella.formats.importing.builder import Builder, OpenShape, blamed
from lamella.formats.importing.ends import Inlet, Outlet
from lamella.formats.importing.tensor import MixesExamplesError, Tensor, TiedError
from lamella.formats.onnx import container, readers, record, unrolled
from lamella.formats.onnx.layouts import Layouts
from lamella.nn.record import SavedModel

# These write an input in the layout that their own framework has, which is Lamella's.
_CHANNELS_LAST = ("tf2onnx", "keras2onnx", "lamella")
_OVER_TIME = frozenset({"LSTM", "GRU", "RNN", "LayerNormalization", "Attention"})
_REALS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


@dataclass(frozen=True)
class _Input:
    """`order` has, for each axis in the file, its place in Lamella's (rows, *shape). `rows` is None if it is free."""

    inlet: Inlet
    order: tuple[int, ...]
    rows: int | None
    whole: bool
    channels_first: bool


def read(path: StrPath, *, params: StrPath | None, input_shape: Any) -> SavedModel:
    """Open a model. Its batch is on the first axis or, if that cannot be, where PyTorch has it for sequences."""
    if params is not None:
        raise SpecError("An ONNX file names its own weights. Leave out params.")
    model, constants = container.parsed(path), container.Constants(path)
    graph = model.graph
    _check_numbers(model)
    stored = constants.of(graph)
    if input_shape is None and (own := record.recalled(model, stored)):
        return own
    version = max(
        (opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), default=0
    )
    outputs = _outputs(model)
    with blamed("Its graph"):
        unrolled.roll_up(graph, stored, version)
    nodes = readers.needed(graph, outputs)
    readers.check_known(nodes)
    layouts, used = Layouts(nodes, stored), {name for node in nodes for name in readers.read_by(node)}
    needed = (used | {*outputs}) - stored.keys() - _optional(graph)
    declared = [value for value in graph.input if value.name in needed]

    def with_batch_at(axis: int | None) -> SavedModel:
        usual = model.producer_name not in _CHANNELS_LAST
        inputs = _settled([_input(value, axis, layouts, nodes, usual) for value in declared], input_shape)
        reading = functools.partial(_outlets, graph, constants, version, inputs, outputs, layouts)
        inlets = [one.inlet for one in inputs]
        return ends.imported(path, inlets, reading, across=True, free_rows=inputs[0].rows is None)

    try:
        return with_batch_at(0)
    except ModelFileError as error:
        ranks = {len(value.type.tensor_type.shape.dim) for value in declared}
        is_over_time = any(node.op_type in _OVER_TIME for node in nodes)
        could_be_time_first = ranks <= {2, 3} and (is_over_time or 3 in ranks)
        if ranks != {1} and not (isinstance(error, MixesExamplesError) and could_be_time_first):
            raise
        try:
            return with_batch_at(None if ranks == {1} else 1)
        except (ModelFileError, ShapeError) as other:
            raise (other if is_over_time and isinstance(other, TiedError) else error) from None


def _optional(graph: GraphProto) -> set[str]:
    """The inputs that a caller may leave out, as Lamella then does."""
    return {value.name for value in graph.input if value.type.HasField("optional_type")}


def _check_numbers(model: ModelProto) -> None:
    texts = [
        value.name for value in model.graph.input if value.type.tensor_type.elem_type == TensorProto.STRING
    ]
    if model.producer_name == "lamella" and record.reads_text(model):
        raise ModelFileError(
            "Lamella wrote it from a model that reads text columns. Open that model's .lamella file."
        )
    if texts:
        raise ModelFileError(f"Its input {texts[0]} is text, and Lamella imports only networks of numbers.")


def _outputs(model: ModelProto) -> list[str]:
    """Without those that only name the likeliest class, which `predict` does."""
    chosen = {name for node in model.graph.node if node.op_type == "ArgMax" for name in node.output}
    names = list(dict.fromkeys(value.name for value in model.graph.output))
    if model.producer_name == "lamella":
        chosen = {name for name in names if str(name).rstrip("_").endswith("prediction")}
    return [name for name in names if name not in chosen] or names


def _input(
    value: ValueInfoProto, batch: int | None, layouts: Layouts, nodes: Sequence[NodeProto], usual: bool
) -> _Input:
    kind = value.type.tensor_type
    shape: OpenShape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
    if not shape:
        raise ModelFileError(f"Its input {value.name} is not an array with a stated number of axes.")
    is_first = batch == 0 and layouts.takes_channels_first(value.name, shape, usual)
    axes = list(range(len(shape)))
    if (
        len(shape) == 5
        and shape[2] in (1, 3)
        and shape[4] not in (1, 3, 4)
        and not layouts.is_convolved(value.name)
    ):
        axes.append(axes.pop(2))  # A clip whose frames go through a network for pictures.
    elif is_first:
        axes.append(axes.pop(1))
    if batch:
        axes[:2] = axes[1::-1]
    whole = kind.elem_type not in _REALS
    if batch is None:
        return _Input(Inlet(value.name, shape, whole), tuple(axis + 1 for axis in axes), 1, whole, False)
    casts = {
        name for node in nodes if node.op_type == "Cast" and value.name in node.input for name in node.output
    }
    codes = any(
        node.op_type == "Gather" and not {value.name, *casts}.isdisjoint(node.input[1:]) for node in nodes
    )
    inlet = Inlet(value.name, tuple(shape[axis] for axis in axes[1:]), codes and len(shape) > 1)
    return _Input(inlet, tuple(np.argsort(axes).tolist()), shape[batch], whole, is_first)


def _settled(inputs: list[_Input], input_shape: Any) -> list[_Input]:
    inlets = ends.inlets([one.inlet for one in inputs], input_shape)
    for one in inputs:
        if one.rows not in (inputs[0].rows, None):
            raise ModelFileError(
                f"Its input {one.inlet.name} does not have the batch where {inputs[0].inlet.name} has it. "
                "Lamella needs each input for every example, and takes no starting state for a recurrent layer."
            )
    return [replace(one, inlet=inlet) for one, inlet in zip(inputs, inlets, strict=True)]


def _outlets(
    graph: GraphProto, constants: container.Constants, version: int, inputs: list[_Input], outputs: list[str],
    layouts: Layouts, net: Builder, rows: int, steps: int,
) -> list[Outlet]:  # fmt: skip
    net.tables = list(constants.of(graph).values())
    net.allowance += 4 * sum(table.size for table in net.tables)
    values: dict[str, Tensor | None] = dict.fromkeys(_optional(graph))
    for one in inputs:
        with blamed(f"Input {one.inlet.name}"):
            x = one.inlet.entered(net, inputs[0].rows or rows, steps)
        values[one.inlet.name] = Tensor(x.node, tuple(x.axes[axis] for axis in one.order), one.whole)
    is_time_first = inputs[0].order[:2] == (1, 0)
    if is_time_first:
        net.notices.add("Its sequences have time first. Lamella takes and gives them as (rows, time, ...).")
    usual = any(one.channels_first and len(one.order) > 3 for one in inputs)
    outlets = []
    for name, x in zip(
        outputs, readers.Walk(net, constants, version, values).run(graph, outputs), strict=True
    ):
        with blamed(f"Output {name}"):
            if not isinstance(x, Tensor):
                raise ModelFileError("it is not an array that depends on the input.")
            x = _rows_first(x, is_time_first)
            outlets.append(
                Outlet(
                    name, tensor.moved(x, 1, -1) if layouts.gives_channels_first(name, x.ndim, usual) else x
                )
            )
    return outlets


def _rows_first(x: Tensor, is_time_first: bool) -> Tensor:
    """With the batch as an axis of its own, in front."""
    if x.rows:
        axes = (tuple(factor for factor in axis if factor.stride) for axis in x.axes if axis != x.rows)
        return replace(x, axes=(x.rows, *axes))
    places = [
        axis
        for axis in ((1, 0) if is_time_first and x.ndim > 2 else (0, 1))
        if x.shape[axis : axis + 1] == (1,)
    ]
    return tensor.moved(x, places[0], 0) if places else replace(x, axes=((), *x.axes))
