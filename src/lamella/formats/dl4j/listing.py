"""The list of DL4J's vertices that grows as a Lamella network is written, and its JSON."""

import itertools
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lamella.errors import ModelFileError
from lamella.formats.dl4j import training
from lamella.formats.dl4j.readers.registry import ACTIVATIONS
from lamella.formats.importing.builder import Notices
from lamella.graph.value import Value
from lamella.nn import layers
from lamella.nn.lowering import Graph
from lamella.nn.objective import Rule
from lamella.nn.record import Progress
from lamella.nn.schedules import BoundedSchedule, Schedule
from lamella.nn.updaters import AdaDelta, Nadam, Sgd, Updater

Json = dict[str, Any]
# How DL4J holds a value. "steps" are a sequence's steps as the rows of a matrix.
Form = Literal["rows", "steps", "sequence", "image", "volume"]

_PACKAGES = {
    "layer": "org.deeplearning4j.nn.conf.layers",
    "vertex": "org.deeplearning4j.nn.conf.graph",
    "preprocessor": "org.deeplearning4j.nn.conf.preprocessor",
    "one-class": "org.deeplearning4j.nn.conf.ocnn",
    "dropout": "org.deeplearning4j.nn.conf.dropout",
    "init": "org.deeplearning4j.nn.weights",
    "activation": "org.nd4j.linalg.activations.impl",
    "loss": "org.nd4j.linalg.lossfunctions.impl",
    "updater": "org.nd4j.linalg.learning.config",
    "penalty": "org.nd4j.linalg.learning.regularization",
    "schedule": "org.nd4j.linalg.schedule",
}
_PREPROCESSORS = {
    ("image", "rows"): "CnnToFeedForwardPreProcessor",
    ("rows", "image"): "FeedForwardToCnnPreProcessor",
    ("sequence", "steps"): "RnnToFeedForwardPreProcessor",
    ("steps", "sequence"): "FeedForwardToRnnPreProcessor",
    ("volume", "rows"): "Cnn3DToFeedForwardPreProcessor",
    # The frames of a clip are images, or rows, one after another.
    ("sequence", "image"): "RnnToCnnPreProcessor",
    ("sequence", "rows"): "RnnToFeedForwardPreProcessor",
    ("image", "steps"): "CnnToFeedForwardPreProcessor",
    ("image", "sequence"): "CnnToRnnPreProcessor",
}


def java(family: str, name: str, /, **settings: Any) -> Json:
    """An object of one of DL4J's classes."""
    return {"@class": f"{_PACKAGES[family]}.{name}", **settings}


def activation_json(name: str, alpha: float | None = None) -> Json:
    """One of the activations that both have."""
    theirs = next((theirs for theirs, ours in ACTIVATIONS.items() if ours == name), None)
    theirs = theirs or {"relu6": "ReLU6", "selu": "SELU", "mish": "Mish"}.get(name)
    if theirs is None:
        lack = "only approximations of" if "gelu" in name else "no activation like"
        raise ModelFileError(f"DL4J has {lack} {name}.")
    sloped = alpha is not None and name in ("leaky_relu", "elu")
    return java("activation", f"Activation{theirs}", **({"alpha": alpha} if sloped else {}))


@dataclass(frozen=True)
class Signal:
    """A vertex's result: its `form` in DL4J, the `value` that it stands for, and the image that it last was."""

    name: str
    form: Form
    value: Value
    image: tuple[int, ...] = ()


def form_of(value: Value) -> Form:
    """The form that has the same axes as a Lamella value."""
    if len(value.shape) == 4:
        return "volume"
    return "sequence" if value.lengths else "image" if len(value.shape) == 3 else "rows"


@dataclass(frozen=True)
class Node:
    """One vertex. `prefix` is what any parameters have in Lamella."""

    sources: tuple[str, ...]
    body: Json
    preprocessor: Json | None = None
    prefix: str = ""

    @property
    def is_layer(self) -> bool:
        """Whether `body` is a layer, which a graph wraps in a vertex."""
        return not self.body["@class"].startswith(_PACKAGES["vertex"])


def _layer_conf(name: str, body: Json) -> Json:
    """DL4J needs a wrapper's keys in alphabetical order, and takes a variance for a logarithm unless it is listed."""
    listed = ["gamma", "beta", "mean", "var"] if body["@class"].endswith(".BatchNormalization") else []
    return {"layer": _named(name, body), "variables": listed}


def _named(name: str, body: Json) -> Json:
    inner = {key: _named(name, body[key]) for key in ("layer", "underlying", "fwd", "bwd") if key in body}
    return dict(sorted((body | inner | {"layerName": name}).items()))


@dataclass
class Listing:
    """`key` is that of the Lamella layer being written, and `part` the prefix of a layer inside it.

    cautions: what its user must know to get the same outputs.
    selections: the reorderings of columns that reading this back may rightly make.
    reordered: by a Dense layer's key, the column that DL4J needs each of its outputs in.
    """

    graph: Graph
    progress: Progress
    key: str = ""
    part: str = ""
    nodes: dict[str, Node] = field(default_factory=dict)
    notices: Notices = field(default_factory=Notices)
    cautions: Notices = field(default_factory=Notices)
    selections: set[tuple[int, ...]] = field(default_factory=set)
    reordered: dict[str, NDArray[Any]] = field(default_factory=dict)

    def layer(
        self, body: Json, signal: Signal, form: Form, gives: Form | None = None, part: str = ""
    ) -> Signal:
        """Add a layer that takes `signal` in a form. `part` is the prefix of its parameters within the layer."""
        preprocessor = self._preprocessor(signal, form)
        layer = self.graph.blueprint.wiring.layers[self.key]
        inner = body.get("fwd") or body.get("underlying") or body
        if layer.frozen and "iupdater" in inner and not isinstance(layer, layers.Head):
            body = self._frozen(body, layer)
        return self._add(Node((signal.name,), body, preprocessor, self.key + self.part + part), gives or form)

    def vertex(
        self, name: str, signals: list[Signal], gives: Form | None = None, /, **settings: Any
    ) -> Signal:
        """Add a vertex, which takes its `signals` in their own forms."""
        settled = [self.settled(signal) for signal in signals]
        node = Node(
            tuple(signal.name for signal in settled), java("vertex", name, **settings), None, self.key
        )
        return self._add(node, gives or settled[0].form)

    def settled(self, signal: Signal) -> Signal:
        """The signal in the form of its value, through a vertex of its own if need be."""
        form = form_of(signal.value)
        if signal.form == form:
            return signal
        body = java("vertex", "PreprocessorVertex", preProcessor=self._preprocessor(signal, form))
        return Signal(self._add(Node((signal.name,), body), form).name, form, signal.value)

    def trained(self) -> Json:
        """The settings that every DL4J layer with parameters has."""
        declared = self.graph.ledger.declarations.items()
        rules = [
            one.rule for name, one in declared if name.startswith(f"{self.key}{self.part}.") and one.rule
        ]
        rule = max(
            rules, key=lambda rule: rule.l1 + rule.l2 + rule.weight_decay, default=Rule(self.key, Sgd(0.0))
        )
        init = self.graph.blueprint.wiring.layers[self.key].init or self.graph.blueprint.spec.init
        penalties = [
            java("penalty", kind, **{key: java("schedule", "FixedSchedule", value=getattr(rule, name))})
            | ({"applyLR": True} if name == "weight_decay" else {})
            for kind, (name, key) in training.PENALTIES.items()
            if getattr(rule, name)
        ]
        threshold = getattr(rule.clip, "threshold", 1.0)
        unit = rule.clip.replace(threshold=1.0) if rule.clip and threshold != 1 else rule.clip
        return {
            "iupdater": self._updater(rule.updater),
            "regularization": penalties,
            "regularizationBias": [],
            "gradientNormalization": next(
                (name for name, clip in training.CLIPS.items() if clip == unit), "None"
            ),
            "gradientNormalizationThreshold": threshold,
            "weightInitFn": java(
                "init",
                next(
                    (name for name, ours in training.INITIALIZERS.items() if ours == init), "WeightInitXavier"
                ),
            ),
        }

    def configuration(self, inputs: list[str], outputs: list[str]) -> Json:
        """A MultiLayerNetwork if the vertices are a chain of layers, and else a ComputationGraph."""
        spec = self.graph.blueprint.spec
        common = {
            "dataType": "FLOAT",
            "iterationCount": self.progress.step,
            "epochCount": self.progress.epoch,
        }
        conf = {"seed": spec.seed, "miniBatch": True, "minimize": True, "dataType": "FLOAT", "variables": []}
        conf["optimizationAlgo"] = "STOCHASTIC_GRADIENT_DESCENT"
        top = common | {
            "backpropType": "TruncatedBPTT" if spec.fit.truncate else "Standard",
            "tbpttFwdLength": spec.fit.truncate or 20,
            "tbpttBackLength": spec.fit.truncate or 20,
            "validateOutputLayerConfig": False,
        }
        confs = {name: conf | _layer_conf(name, node.body) for name, node in self.nodes.items()}
        names = [*inputs, *self.nodes]
        if len(inputs) == 1 and outputs == names[-1:] and self._is_chain(names):
            before = {
                str(at): node.preprocessor for at, node in enumerate(self.nodes.values()) if node.preprocessor
            }
            # DL4J hands epochCount on to the confs as it reads it, so they must come first.
            return {"confs": list(confs.values()), "inputPreProcessors": before} | top
        return top | {
            "defaultConfiguration": conf,
            "networkInputs": inputs,
            "networkOutputs": outputs,
            "topologicalOrder": list(range(len(names))),
            "topologicalOrderStr": names,
            "vertexInputs": {name: node.sources for name, node in self.nodes.items()},
            "vertices": {
                name: node.body
                if not node.is_layer
                else java("vertex", "LayerVertex", layerConf=confs[name], preProcessor=node.preprocessor)
                for name, node in self.nodes.items()
            },
        }

    def _frozen(self, body: Json, layer: layers.Layer) -> Json:
        declared = self.graph.ledger.declarations.values()
        if not any(one.rule for one in itertools.takewhile(lambda one: one.layer != self.key, declared)):
            return java("layer", "misc.FrozenLayer", layer=body)
        if not isinstance(layer, layers.BatchNorm):
            return java("layer", "misc.FrozenLayerWithBackprop", underlying=body)
        self.notices.add("a frozen BatchNorm after a trained layer goes on measuring its batches")
        return body

    def _is_chain(self, names: list[str]) -> bool:
        pairs = zip(names, self.nodes.values(), strict=False)
        return all(node.is_layer and node.sources == (previous,) for previous, node in pairs)

    def _add(self, node: Node, form: Form) -> Signal:
        name = self.key
        while name in self.nodes or name in self.graph.blueprint.wiring.inputs:
            name = f"{self.key}:{len(self.nodes)}"
        self.nodes[name] = node
        value = self.graph.values[self.key]
        return Signal(name, form, value, {"image": value.shape[-3:], "volume": value.shape}.get(form, ()))

    def _preprocessor(self, signal: Signal, form: Form) -> Json | None:
        # On an input's images this one changes nothing, but states their shape.
        states_shape = signal.form == form == "image" and signal.name in self.graph.blueprint.wiring.inputs
        if signal.form == form and not states_shape:
            return None
        name = _PREPROCESSORS.get(("rows" if form == signal.form else signal.form, form))
        # Only a frame, which has no lengths of its own, can be taken out of a sequence.
        if name is None or (signal.form == "sequence" and form != "steps" and signal.value.lengths):
            raise ModelFileError(f"DL4J cannot give it its input, of shape {signal.value.shape}.")
        shape = signal.value.shape if form == "image" else signal.image if name.startswith("Cnn") else ()
        keys = ("inputDepth", "inputHeight", "inputWidth", "numChannels")[-len(shape) :]
        layout = (
            {"isNCDHW": True, "ncdhw": True}
            if len(shape) == 4
            else {"rnnDataFormat": "NCW"}
            if shape and "Rnn" in name
            else {}
        )
        return java("preprocessor", name, **dict(zip(keys, shape, strict=False)), **layout)

    def _updater(self, updater: Updater) -> Json:
        for name, (kind, keys) in training.UPDATERS.items():
            if type(updater) is kind:
                if kind is Nadam or (kind is AdaDelta and updater.lr != 1):
                    self.notices.add(f"DL4J's {name} takes other steps")
                settings = {key: getattr(updater, ours) for ours, key in keys.items()}
                return java("updater", name, **settings, **({} if kind is AdaDelta else self._rate(updater)))
        raise ModelFileError(f"DL4J has no counterpart of the updater {type(updater).__name__}.")

    def _rate(self, updater: Updater) -> Json:
        schedule = updater.lr
        if not isinstance(schedule, Schedule):
            return {"learningRate": schedule}
        for name, (kind, keys) in training.SCHEDULES.items():
            if type(schedule) is kind:
                settings = {key: getattr(schedule, ours) for ours, key in keys.items()}
                per = "EPOCH" if schedule.per == "epoch" else "ITERATION"
                return {
                    "learningRate": "NaN",
                    "learningRateSchedule": java("schedule", name, scheduleType=per, **settings),
                }
        self.notices.add(f"the learning rate stays where {type(schedule).__name__} has brought it")
        if isinstance(schedule, BoundedSchedule) and schedule.length is None:
            return {"learningRate": getattr(schedule, "lr", 1e-3)}
        return {"learningRate": float(updater.coefficients(*np.array(self.progress[:2])[:, None])[0, 0])}
