"""The Lamella network that grows as DL4J's vertices are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.errors import ModelFileError
from lamella.formats.dl4j import dialects
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.pieces import Piece, Placed
from lamella.formats.dl4j.training import layer_settings
from lamella.formats.importing import builder
from lamella.formats.importing.builder import FREE_SIZE, Node
from lamella.graph import ops
from lamella.graph.value import Shape, Value
from lamella.nn import layers


@dataclass(frozen=True)
class Flow(Node):
    """What passes between layers, with how DL4J sees it.

    channels_last: where DL4J has an image's or a sequence's channels; None until a layer has said.
    flat: DL4J has made rows of an image, whether or not Lamella has yet; or of a sequence's steps.
    order: DL4J's column for each of Lamella's, where flattening has made them differ.
    clip: DL4J has the frames of this clip as examples of their own, and `value` stands for one of them.
    stacked: those frames are the parts of a StackVertex, not steps in time.
    """

    channels_last: bool | None = None
    flat: bool = False
    order: NDArray[Any] | None = None
    clip: Value | None = None
    stacked: bool = False

    @property
    def rank(self) -> int:
        """In DL4J's eyes: 1 for a row of features, 2 for a sequence, 3 for an image, 4 for a volume."""
        return (
            max(len(self.value.shape), 2) if self.value.lengths else 1 if self.flat else len(self.value.shape)
        )

    @property
    def width(self) -> int:
        """How many features or channels DL4J sees."""
        return self.value.size if self.rank == 1 else self.value.width

    def by_frame(self) -> "Flow":
        """A sequence or a clip, as the one frame that the layers after it see."""
        return Flow(self.source, ops.input_("frame", self.value.shape[1:]), clip=self.value)


@dataclass
class Builder(builder.Builder):
    """`budget` is the number of parameters in the file. Up to 0.4-rc3.8 there are `column_major_kernels`."""

    budget: int
    column_major_kernels: bool = False
    from_m1_on: bool | None = None
    steps_known: bool = True
    # By rank, whether any layer has channels last. Up to 1.0.0-beta6 none says, and it is empty.
    layouts: dict[int, bool] = field(default_factory=dict)
    placed: list[Placed] = field(default_factory=list)
    summed_gradients: bool = False
    # Values for parameters that Lamella has and the file lacks, by position and name.
    constants: dict[tuple[int, str], float] = field(default_factory=dict)
    # Of the vertex being read: whether it is an output, and the wrapper that freezes it.
    is_output: bool = False
    frozen_by: str | None = None

    def add(
        self, layer: layers.Layer, *flows: Flow, conf: Conf | None = None, pieces: Sequence[Piece] = ()
    ) -> Flow:
        """Append a layer that reads `flows`. `pieces` are its parameters, which `conf` says how to train."""
        if any(flow.clip for flow in flows):
            return self._add_by_frame(layer, flows, conf, pieces)
        position, frozen = len(self.built), conf is not None and self.frozen_by is not None
        value = self.append(layer.replace(frozen=True) if frozen else layer, *flows).value
        if conf and not frozen:
            self.built[position].settings = layer_settings(conf, self.notices)
        if conf:
            self.place(conf, pieces, position)
        by_step = flows[0].flat and bool(flows[0].value.lengths and value.lengths)
        return Flow(position, value, flows[0].channels_last if len(value.shape) > 1 else None, by_step)

    def _add_by_frame(
        self, layer: layers.Layer, flows: Sequence[Flow], conf: Conf | None, pieces: Sequence[Piece]
    ) -> Flow:
        first = flows[0]
        if isinstance(layer, layers.Head):
            return self.add(layer, self.as_steps(first, pieces), conf=conf, pieces=pieces)
        clips = [
            Flow(flow.source, flow.clip) for flow in flows if flow.clip and flow.stacked == first.stacked
        ]
        if len(clips) < len(flows) or (len(clips) > 1 and isinstance(layer, layers.Distance)):
            raise ModelFileError("Lamella cannot join these while they are frames or parts of a stack.")
        if len(clips) == 1:
            layer = layers.TimeDistributed([layer])
            pieces = [piece.within("0") for piece in pieces]
            for position, name in [key for key in self.constants if key[0] == len(self.built)]:
                self.constants[position, f"0.{name}"] = self.constants.pop((position, name))
        frame = self.add(layer, *clips, conf=conf, pieces=pieces).by_frame()
        last = first.channels_last if len(frame.value.shape) > 1 else None
        return replace(frame, channels_last=last, stacked=first.stacked)

    def as_steps(self, flow: Flow, absorbing: Sequence[Piece] = ()) -> Flow:
        """Frames as the steps of a sequence again. Weights that are `absorbing` their order need none restored."""
        if flow.stacked:
            raise ModelFileError("its input is still stacked, and Lamella needs an UnstackVertex before it.")
        flow = self.flattened(flow) if absorbing else self.plain(flow)
        return flow if flow.clip is None else Flow(flow.source, flow.clip)

    def need_steps(self, cause: str) -> None:
        """Ask for the number of steps, unless it is known."""
        if not self.steps_known:
            raise ModelFileError(f"{cause}. Give input_shape, as (time, features).")

    def add_elementwise(self, layer: layers.Layer, flow: Flow) -> Flow:
        """Append a layer to which the order of the values is all one."""
        return replace(self.add(layer, flow), flat=flow.flat, order=flow.order)

    def place(self, conf: Conf, pieces: Sequence[Piece], position: int = -1) -> None:
        """Take the next stretches of the flat vector."""
        updater = None if self.frozen_by == "FrozenLayer" else conf.child("iUpdater")
        self.summed_gradients |= conf.get("oldStep", bool, False)
        own_block = conf.get("stateByPiece", bool, False)
        for piece in pieces:
            chosen = (updater and conf.child("biasUpdater")) or updater if piece.role == "bias" else updater
            stateless = piece.role in ("statistic", "log_deviation")
            self.placed.append(Placed(piece, self.origin, position, None if stateless else chosen, own_block))

    def count(self, conf: Conf, key: str, times: int = 1) -> int:
        """A size that parameters depend on, which a file's few numbers cannot make huge."""
        size = int(conf.get(key, int))
        if not 0 < size * times <= self.budget:
            raise ModelFileError(
                f"its {key} is {size:,}, but the file has {self.budget:,} parameters in all."
            )
        return size

    def taking(self, conf: Conf, flow: Flow, rank: int | None = None, sized: bool = False) -> Flow:
        """Check that a layer is given what it expects: a `rank` and, if it is `sized`, nIn features."""
        if rank not in (None, flow.rank):
            wanted = ("a row of features", "a sequence", "an image", "a volume")[(rank or 1) - 1]
            raise ModelFileError(f"it takes {wanted}, but is given shape {shown(flow.value)}.")
        if sized and (wanted_width := conf.get("nIn", int)) != flow.width:
            raise ModelFileError(f"its nIn is {wanted_width}, but it is given shape {shown(flow.value)}.")
        stated = channels_last(conf, flow.rank)
        if None not in (stated, flow.channels_last) and stated != flow.channels_last:
            raise ModelFileError("it looks for channels on another axis than the layer before put them.")
        return flow if stated is None else replace(flow, channels_last=stated)

    def as_rows(self, flow: Flow) -> Flow:
        """The flow as DL4J sees it once flattened. No layer is added until one needs it."""
        if flow.value.lengths:
            self.need_steps("it flattens a sequence")
            shape, flow = (
                flow.value.shape,
                replace(self.add(layers.Flatten(), flow), channels_last=flow.channels_last),
            )
        elif flow.rank == 1:
            return flow
        else:
            shape = flow.value.shape
        return replace(
            flow, flat=True, order=None if flow.channels_last else self.channels_first_order(shape)
        )

    def channels_first_order(self, shape: Shape) -> NDArray[Any] | None:
        """For each value of an image or sequence in Lamella's order, its place when channels come first."""
        size = math.prod(shape)
        if shape[-1] in (1, size):
            return None
        if size > max(self.budget, FREE_SIZE):
            raise ModelFileError(f"it reorders {size:,} values, far more than the file's parameters explain.")
        return np.arange(size).reshape(shape[-1], -1).T.ravel()

    def flattened(self, flow: Flow) -> Flow:
        """Flat in Lamella too if it is in DL4J, though perhaps in another order."""
        if flow.rank == len(flow.value.shape) or flow.value.lengths:
            return flow
        return replace(self.add(layers.Flatten(), flow), order=flow.order)

    def plain(self, flow: Flow) -> Flow:
        """In the same shape and order as in DL4J, but for channels coming last."""
        flow = self.flattened(flow)
        return flow if flow.order is None else self.selected(flow, np.argsort(flow.order))

    def selected(self, flow: Flow, columns: NDArray[Any]) -> Flow:
        """These of a flow's columns."""
        return self.add(layers.SelectColumns(tuple(columns.tolist())), flow)

    def shaped(self, flow: Flow, shape: Shape, last: bool) -> Flow:
        """Rows as an image or sequence of Lamella's `shape`. `last`: DL4J puts its channels last too."""
        flow = self.plain(self.as_rows(flow))
        if math.prod(shape) != flow.value.size:
            raise ModelFileError(f"it cannot make shape {shape} of {flow.value.size:,} values.")
        if not last and (order := self.channels_first_order(shape)) is not None:
            flow = self.selected(flow, order)
        return replace(self.add(layers.Reshape(shape), flow), channels_last=last)


def channels_last(conf: Conf, rank: int) -> bool | None:
    """Where a layer says that the channels of an image or a sequence are."""
    stated = [
        conf.fields[key]
        for key in dialects.LAYOUT_KEYS.get(rank, ())
        if isinstance(conf.fields.get(key), str)
    ]
    return any(name.endswith("C") for name in stated) if stated else None


def shown(value: Value) -> str:
    """A shape for messages."""
    return f"(time, {value.width})" if value.lengths and len(value.shape) < 3 else str(value.shape)
