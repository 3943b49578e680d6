"""Where an imported ONNX or Keras graph begins and ends, and the saved-model record that it becomes."""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lamella.errors import ModelFileError, ShapeError, unknown, warn
from lamella.formats.checks import check_model
from lamella.formats.importing import builder, describing, heads, tensor
from lamella.formats.importing.builder import Array, Builder, Built, OpenShape
from lamella.formats.importing.tensor import Factor, Tensor, TiedError
from lamella.nn import layers
from lamella.nn.lowering import lower
from lamella.nn.record import Blueprint, InputPort, SavedModel
from lamella.nn.settings import Count, checked

# Stand-ins for the sizes that a file leaves free, as (rows, steps). They are primes, which nothing can split. A model
# is read with both of a pair, and must come out the same. A short table or a long window needs a later pair.
_STAND_INS = (((3, 211), (7, 223)), ((3, 11), (7, 13)), ((3, 4099), (7, 4111)))
# A model that divides its pixels by more than this, as by 255 and then by 0.22, scales them itself.
_PIXEL_SCALE = 30
# A square input of at least this side that is flattened or reshaped at once is a grey picture.
_LEAST_SIDE = 8


@dataclass(frozen=True)
class Inlet:
    """An input as Lamella takes it. `shape` is one example's, with None for a free number of steps."""

    name: str
    shape: OpenShape
    codes: bool = False

    @property
    def sequence(self) -> bool:
        """Whether its first axis is time."""
        return len(self.shape) in (2, 4) or (len(self.shape) == 1 and (self.codes or self.shape[0] is None))

    def entered(self, net: Builder, rows: int, steps: int) -> Tensor:
        """The tensor of shape (rows, *shape)."""
        shape = tuple(size or steps for size in self.shape)
        net.origin = self.name
        node = net.enter(self.name, shape, self.sequence)
        return tensor.view(tensor.shaped(net, node, shape), (Factor(rows, 0),) if rows > 1 else ())


@dataclass(frozen=True)
class Outlet:
    """An output of shape (rows, ...), how it was trained, if the file says, and how much its loss counts."""

    name: str
    values: Tensor
    training: heads.Training | None = None
    weight: float = 1.0


Reading = Callable[[Builder, int, int], Sequence[Outlet]]


def inlets(declared: Sequence[Inlet], input_shape: Any) -> list[Inlet]:
    """The inputs with the sizes that the user states: for the only one, or by name."""
    names = [inlet.name for inlet in declared]
    if not names or len(set(names)) < len(names):
        raise ModelFileError("It has no inputs, or two of one name.")
    if input_shape is not None and not isinstance(input_shape, Mapping):
        unsettled = [inlet.name for inlet in declared if None in inlet.shape] or names
        input_shape = dict.fromkeys(unsettled, input_shape)
    for name in (input_shape or {}).keys() - set(names):
        raise ShapeError(unknown("input", name, names))
    return [_settled(inlet, (input_shape or {}).get(inlet.name)) for inlet in declared]


def _settled(inlet: Inlet, stated: Any) -> Inlet:
    shape, shown = inlet.shape or (1,), str(inlet.shape).replace("None", "free")
    if stated is not None:
        stated = checked(
            [stated] if isinstance(stated, int) else stated, tuple[Count | None, ...], "input_shape"
        )
        if len(stated) != len(shape) or any(
            own not in (None, size) for own, size in zip(shape, stated, strict=True)
        ):
            raise ShapeError(
                f"Input {inlet.name} has shape {shown}, which input_shape {stated} does not fit."
            )
        shape = stated
    if len(shape) > 4:
        raise ModelFileError(f"Input {inlet.name} has shape {shown}, and Lamella takes up to four axes.")
    if None in shape[len(shape) != 3 :]:
        raise ShapeError(
            f"Input {inlet.name} has shape {shown}. Give input_shape (--input-shape), such as 224,224,3 for pictures."
        )
    if not all(size is None or size > 0 for size in shape):
        raise ModelFileError(f"Input {inlet.name} has shape {shown}, which holds nothing.")
    return replace(inlet, shape=shape)


def imported(
    path: object, ports: Sequence[Inlet], reading: Reading, *, across: bool, free_rows: bool
) -> SavedModel:
    """The model that `reading` builds, for a builder and the numbers of rows and of steps.

    across: a layer may take over the bias or activation that has another origin.
    free_rows: what is built may depend on the number of rows, and must be seen not to.
    """
    free_steps, errors = any(None in inlet.shape for inlet in ports), []
    for pair in _STAND_INS if free_steps else _STAND_INS[:1]:
        try:
            twins = [
                _drafted(ports, reading, *sizes, across) for sizes in pair[: 1 + (free_steps or free_rows)]
            ]
            model, notices = _agreed(twins, free_steps)
        except ModelFileError as error:
            errors.append(error)
            continue
        if notices:
            warn(f"{path}: {' '.join(notices)}")
        return model
    if tied := next((error for error in errors if isinstance(error, TiedError)), None):
        raise tied
    advice = (
        " If the size that its input leaves free is not a number of steps, give input_shape."
        if free_steps
        else ""
    )
    raise type(errors[0])(f"{errors[0]}{advice}")


@dataclass(frozen=True)
class _Draft:
    blueprint: Blueprint
    params: dict[str, Array]
    notices: builder.Notices
    is_open: bool
    picking_one: list[str]


def _drafted(ports: Sequence[Inlet], reading: Reading, rows: int, steps: int, across: bool) -> _Draft:
    net = Builder(free_steps=any(None in inlet.shape for inlet in ports))
    # A file may hold anything: a number that overflows is refused once it is a parameter.
    with np.errstate(all="ignore"):
        outlets = reading(net, rows, steps)
        ends = [(_leaving(net, outlet), outlet.name, outlet.training) for outlet in outlets]
        outputs = heads.ended(net, ends, across)
    for at, outlet in zip(outputs, outlets, strict=True):
        net.built[at].layer = net.built[at].layer.replace(weight=outlet.weight)
    readers = collections.defaultdict(list)
    for position in net.needed(outputs):
        for source in net.built[position].sources:
            readers[source].append(position)
    used = [_port(inlet, _first_steps(net, inlet.name, readers)) for inlet in ports if readers[inlet.name]]
    whole = builder.assemble(net, used, outputs)
    params = {
        f"{key}.{name}": array
        for at, key in whole.keys.items()
        for name, array in net.built[at].params.items()
    }
    # A sigmoid may give a probability or a quantity from 0 to 1. Where the file does not say, the first fit will.
    is_open = any(
        isinstance(head := net.built[at].layer, layers.Scores)
        or (outlet.training is None and getattr(head, "loss", "") == "binary_cross_entropy")
        for at, outlet in zip(outputs, outlets, strict=True)
    )
    picking_one = [
        whole.keys[at]
        for at, outlet in zip(outputs, outlets, strict=True)
        if outlet.training and outlet.training.loss == "cross_entropy"
    ]
    return _Draft(whole.blueprint, params, net.notices, is_open, picking_one)


def _leaving(net: Builder, outlet: Outlet) -> builder.Node:
    x, net.origin = outlet.values, outlet.name
    with builder.blamed(f"Output {outlet.name}"):
        return tensor.held_as(net, x, range(1, x.ndim))


def _port(inlet: Inlet, first: Sequence[Built]) -> InputPort:
    """A picture is read from a file only when the scale of its pixels is known. `first` is what scales or shapes it."""
    shape, sequence = inlet.shape, inlet.sequence
    is_square = len(shape) == 2 and shape[0] == shape[1] and (shape[0] or 0) >= _LEAST_SIDE
    if is_square and any(isinstance(built.layer, layers.Flatten | layers.Reshape) for built in first):
        shape, sequence = (*shape, 1), False
    if len(shape) < 3 or shape[-1] not in (1, 3, 4):
        port = builder.port(inlet.name, shape, sequence, None)
    else:
        port = describing.in_rgb(builder.port(inlet.name, shape, sequence, describing.UNSCALED))
    factors = [built.layer.factor for built in first if isinstance(built.layer, layers.ScaleShift)]
    factors += [abs(built.params["weight"]).max() for built in first if "weight" in built.params]
    return (
        describing.taking_pixels(port)
        if port.unstated and abs(math.prod(factors)) < 1 / _PIXEL_SCALE
        else port
    )


def _first_steps(net: Builder, source: int | str, readers: Mapping[int | str, list[int]]) -> list[Built]:
    """The layers that do nothing but scale and reshape an input."""
    steps: list[Built] = []
    is_image = net.built[readers[source][0]].inputs[0].value.shape[2:] != ()
    while len(readers[source]) == 1:
        built = net.built[source := readers[source][0]]
        is_by_channel = is_image and isinstance(built.layer, layers.LearnedScale)
        if not (
            is_by_channel or isinstance(built.layer, layers.ScaleShift | layers.Reshape | layers.Flatten)
        ):
            break
        steps.append(built)
    return steps


def _agreed(twins: Sequence[_Draft], free_steps: bool) -> tuple[SavedModel, builder.Notices]:
    first, last = twins[0], twins[-1]
    is_same = first.blueprint == last.blueprint and all(
        array.__array_interface__ == last.params[name].__array_interface__
        or np.array_equal(array, last.params[name], equal_nan=True)
        for name, array in first.params.items()
    )
    if free_steps and (not is_same or lower(first.blueprint).ledger.fixed_steps):
        raise tensor.tied()
    if not is_same:
        raise tensor.MixesExamplesError("Its answers depend on the number of examples in a batch.")
    with np.errstate(over="ignore"):
        params = {name: np.array(array, np.float32, order="C") for name, array in first.params.items()}
    blueprint = (
        first.blueprint if first.is_open else describing.with_outputs(first.blueprint, first.picking_one)
    )
    check_model(model := SavedModel(describing.described(blueprint, describing.Description(), None), params))
    return model, first.notices
