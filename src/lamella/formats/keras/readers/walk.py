"""Going through a model's calls, and carrying Keras's masks from layer to layer."""

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lamella.errors import ModelFileError
from lamella.formats.importing import tensor
from lamella.formats.importing.builder import Builder, Node, blamed, registrar
from lamella.formats.importing.tensor import Tensor
from lamella.formats.keras.conf import MODELS, Conf
from lamella.formats.keras.topology import Layer, Ref, refs
from lamella.nn import layers

_CODE = "Lamella never runs the code in a Lambda. Replace it with built-in layers, or convert the model with tf2onnx."


class Mask(NamedTuple):
    """It hides each step at which all of the node's values are `value`."""

    node: Node
    value: float


@dataclass(frozen=True)
class Flow:
    """What passes between layers. If it is `unsure`, what it holds at masked steps may not be what Keras has there."""

    values: Tensor
    mask: Mask | None = None
    unsure: bool = False

    def plain(self) -> Tensor:
        """For a layer that takes no notice of a mask."""
        if self.unsure:
            raise ModelFileError("it reads the masked steps of a sequence, whose values Lamella cannot tell.")
        return self.values


@dataclass
class Step:
    """One call of a layer. Readers remove the `kwargs` that they know."""

    walk: "Walk"
    layer: Layer
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def net(self) -> Builder:
        """The network so far."""
        return self.walk.net

    @property
    def conf(self) -> Conf:
        """The layer's settings."""
        return self.layer.conf

    @property
    def flow(self) -> Flow:
        """The input of a layer that takes one."""
        flows = self.flows()
        if len(flows) != 1:
            raise ModelFileError(f"it is given {len(flows)} inputs, and Lamella runs it only on one.")
        return flows[0]

    def flows(self) -> list[Flow]:
        """The tensors among the positional arguments."""
        flat = [
            item
            for arg in self.args
            for item in (arg if isinstance(arg, list) else [arg])
            if item is not None
        ]
        if not all(isinstance(item, Flow) for item in flat):
            raise ModelFileError(
                "it is given something that Lamella does not have, such as an LSTM's cell state."
            )
        return flat

    def unmasked(self, flow: Flow) -> Tensor:
        """For a layer that would make use of a mask in a way that Lamella does not."""
        if flow.mask:
            raise ModelFileError("Lamella cannot run it on a sequence with a mask.")
        return flow.plain()

    def skipped(self, flow: Flow) -> Tensor:
        """Without its masked steps."""
        if flow.mask is None:
            return flow.plain()
        node = tensor.held_as(self.net, flow.values, [1, 2])
        return tensor.view(
            self.net.append(layers.SkipSteps(flow.mask.value), node, flow.mask.node), flow.values.rows
        )

    def restored(self, x: Tensor, like: Flow, repeat: bool, unsure: bool = False) -> Flow:
        """A recurrent layer's sequence with the masked steps of its input: as zeros, or else each as the one before."""
        if like.mask is None:
            return Flow(x)
        node = self.net.append(layers.RestoreSteps(like.mask.value, repeat), x.node, like.mask.node)
        # Since Keras 3.16, a mask ends at the first recurrent layer.
        return Flow(tensor.view(node, x.rows), like.mask if self.conf.version < (3, 16) else None, unsure)


# Readers of calls, and of layers that take one tensor: those that pass a mask on, and those that end it.
READERS: dict[str, Callable[[Step], Any]] = {}
BY_STEP: dict[str, Callable[[Builder, Conf, Tensor], Tensor]] = {}
WHOLE: dict[str, Callable[[Builder, Conf, Tensor], Tensor]] = {}
reads, reads_by_step, reads_whole = registrar(READERS), registrar(BY_STEP), registrar(WHOLE)


def check_known(model: Layer) -> None:
    """Refuse a class that has no counterpart, before anything else about the model is asked for."""
    for conf in (layer.conf for layer in model.everything()):
        is_known = conf.kind in {*READERS, *BY_STEP, *WHOLE, *MODELS, "InputLayer"}
        if conf.is_custom or not is_known:
            cause = f"Lamella has no counterpart of {conf.kind}, and cannot run custom layers or subclassed models."
            raise ModelFileError(f"{conf.title}: {_CODE if conf.kind == 'Lambda' else cause}")


@dataclass
class Walk:
    """`called` has the layers whose weights have been used."""

    net: Builder
    called: set[Conf] = field(default_factory=set)

    def model(self, model: Layer, inputs: Sequence[Flow]) -> list[Any]:
        """A model's outputs. Its layers are listed in order, but a shared layer's later calls may have to wait."""
        if len(inputs) != len(model.inputs):
            raise ModelFileError(
                f"{model.conf.title}: it takes {len(model.inputs)} inputs, not {len(inputs)}."
            )
        # A model's own building may count as a call of it, so calls are known by their order alone.
        numbers = collections.defaultdict(set)
        for ref in refs([model.outputs, [layer.calls for layer in model.inner]]):
            numbers[ref.layer].add(ref.call)
        results = {(ref.layer, ref.call): [flow] for ref, flow in zip(model.inputs, inputs, strict=True)}
        pending = []
        for layer in model.inner:
            if layer.calls and len(numbers[layer.conf.name]) != len(layer.calls):
                raise ModelFileError(f"{layer.conf.title}: its calls are not those that other layers read.")
            pending += [
                (layer, *pair) for pair in zip(sorted(numbers[layer.conf.name]), layer.calls, strict=False)
            ]

        def filled(value: Any) -> Any:
            if isinstance(value, Ref):
                return results[value[:2]][value.result]
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            return list(map(filled, value)) if isinstance(value, list) else value

        while pending:
            self.net.afford([len(pending), 16])
            waiting = []
            for layer, number, call in pending:
                if not all(ref[:2] in results for ref in refs(call)):
                    waiting.append((layer, number, call))
                    continue
                with blamed(layer.conf.title):
                    step = Step(self, layer, filled(call.args), filled(call.kwargs))
                    results[layer.conf.name, number] = self.call(step)
            if len(waiting) == len(pending):
                raise ModelFileError(
                    f"{waiting[0][0].conf.title}: it reads a layer that the model lacks, or itself."
                )
            pending = waiting
        with blamed(model.conf.title):
            return list(filled(model.outputs))

    def call(self, step: Step) -> list[Any]:
        """A layer's results."""
        net, conf, first = self.net, step.conf, len(self.net.built)
        net.afford([1024])  # Models within models may be called many times over.
        if training := step.kwargs.pop("training", None):
            raise ModelFileError("it is called with training=True, which Lamella cannot do when it predicts.")
        _take_mask(step)
        if conf.kind in MODELS:
            results = self.model(step.layer, step.flows())
        else:
            net.origin = conf.name
            results = _results(step)
            conf.check_read()
        for name in (name for name, value in step.kwargs.items() if value not in (None, False)):
            raise ModelFileError(f"Lamella cannot run it with the argument {name}.")
        if conf.weights and conf in self.called:
            net.notices.add(
                "A layer that is used in several places becomes several, whose weights train apart."
            )
        self.called.add(conf)
        for built in net.built[first:] if conf.frozen and conf.weights else ():
            built.layer = built.layer.replace(frozen=bool(built.params) or built.layer.frozen)
        # From 3.0 to 3.15, Keras wrote training=False for every Dropout, and its fit overruled that.
        rests = training is False and not (3,) <= conf.version < (3, 16)
        for built in net.built[first:] if rests else ():
            built.layer = _at_rest(built.layer)
        return results


def _at_rest(layer: layers.Layer) -> layers.Layer:
    """The layer that does in training what this one does outside it."""
    if isinstance(layer, layers.TimeDistributed):
        return layer.replace(layers=list(map(_at_rest, layer.layers)))
    if isinstance(layer, layers.Dropout):
        return layer.replace(rate=0.0)
    return layer.replace(fixed=True) if isinstance(layer, layers.BatchNorm) else layer


def _results(step: Step) -> list[Any]:
    kind = step.conf.kind
    if kind in BY_STEP:
        return [replace(step.flow, values=BY_STEP[kind](step.net, step.conf, step.flow.values))]
    if kind in WHOLE:
        return [Flow(WHOLE[kind](step.net, step.conf, step.flow.plain()))]
    result = READERS[kind](step)
    return [
        Flow(x) if isinstance(x, Tensor) else x for x in (result if isinstance(result, list) else [result])
    ]


def _take_mask(step: Step) -> None:
    """Keras 3 may write out the mask that a layer gets anyway."""
    mask = step.kwargs.get("mask")
    if isinstance(mask, list) and not any(mask):
        del step.kwargs["mask"]
    elif isinstance(mask, Mask):
        step.args = [replace(step.flow, mask=step.kwargs.pop("mask"))]
