"""A model as its layers, the calls between them, and the weights that belong to each."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from lamella.errors import ModelFileError
from lamella.formats.importing.builder import Array, blamed
from lamella.formats.keras.conf import MODELS, Conf, plain_value
from lamella.formats.keras.hdf5 import Group

# The layers within a layer that have weights, in their order. Some releases put an underscore before these names.
_PARTS = (
    "layer",
    "forward_layer",
    "backward_layer",
    "cell",
    "query_dense",
    "key_dense",
    "value_dense",
    "output_dense",
)


class Ref(NamedTuple):
    """One of the results of one of a layer's calls."""

    layer: str
    call: int
    result: int


class Call(NamedTuple):
    """A layer's arguments, with a Ref for each tensor."""

    args: list[Any]
    kwargs: dict[str, Any]


@dataclass
class Layer:
    """A layer or a model. `inner` is what a wrapper wraps, or a model's layers."""

    conf: Conf
    inner: list["Layer"] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    inputs: list[Ref] = field(default_factory=list)
    outputs: list[Ref] = field(default_factory=list)

    @classmethod
    def of(cls, conf: Conf) -> "Layer":
        """With all that is in it. A Sequential model gets the calls that make it a graph."""
        with blamed(conf.title):
            layer = cls(conf, calls=list(map(_call, conf.plain.get("inbound_nodes") or ())))
            listed = conf.get("layers", list, []) if conf.kind in MODELS else []
            if conf.kind == "TimeDistributed":
                listed = [conf.get("layer", dict)]
            confs = [Conf(plain, conf.version) for plain in listed]
        for own in confs:
            own.frozen |= conf.frozen
        layer.inner = list(map(cls.of, confs))
        if conf.kind in MODELS:
            with blamed(conf.title):
                layer._wire()
        return layer

    def everything(self) -> Iterator["Layer"]:
        """It, and all the layers within."""
        yield self
        for layer in self.inner:
            yield from layer.everything()

    def _wire(self) -> None:
        if not self.inner or len({layer.conf.name for layer in self.inner}) < len(self.inner):
            raise ModelFileError("it has no layers, or two of one name.")
        if self.conf.kind != "Sequential":
            self.inputs, self.outputs = (
                list(refs(_with_refs(self.conf.get(key, Any)))) for key in ("input_layers", "output_layers")
            )
            return
        has_input = self.inner[0].conf.kind == "InputLayer"
        self.inputs = [last := Ref(self.inner[0].conf.name if has_input else "", 0, 0)]
        for layer in self.inner[has_input:]:
            layer.calls, last = [Call([last], {})], Ref(layer.conf.name, 0, 0)
        self.outputs = [last]


def refs(value: Any) -> Iterator[Ref]:
    """Those within arguments."""
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from refs(item)


def _is_ref(value: Any) -> bool:
    return isinstance(value, list) and len(value) in (3, 4) and [*map(type, value[:3])] == [str, int, int]


def _with_refs(value: Any) -> Any:
    value = plain_value(value)
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        value = plain_value(value["config"]["keras_history"])
    if _is_ref(value):
        return Ref(*value[:3])
    if isinstance(value, dict):
        return {key: _with_refs(item) for key, item in value.items()}
    return list(map(_with_refs, value)) if isinstance(value, list) else value


def _call(node: Any) -> Call:
    if isinstance(node, dict):
        return Call(_with_refs(node["args"]), dict(_with_refs(node["kwargs"])))
    # Before Keras 3, it lists the tensors of the first argument, each perhaps with the other arguments.
    listed = [node] if isinstance(node[0], str) else node
    first = [item[2] if item[0] == "_CONSTANT_VALUE" else msgspec.convert(item[:3], Ref) for item in listed]
    return Call([first if first[1:] else first[0]], dict(_with_refs(listed[0][3]) if listed[0][3:] else {}))


def place_weights(model: Layer, weights: Group) -> None:
    """Give each layer its arrays."""
    weights = weights.groups.get("model_weights", weights)
    if not (names := weights.names("layer_names")):
        return _by_class(model, weights)
    layers = {layer.conf.name: layer for layer in model.inner}
    if not layers.keys() >= set(
        names
    ):  # The model was built again for its JSON, and Keras goes by the order.
        own = [layer for layer in model.inner if layer.conf.kind != "InputLayer"]
        names = [name for name in names if weights.at(name).names("weight_names") or "input" not in name]
        if len(names) != len(own):
            raise ModelFileError(f"Its weights are for {len(names)} layers, and the model has {len(own)}.")
        layers = dict(zip(names, own, strict=True))
    for name in names:
        group = weights.at(name)
        with blamed(layers[name].conf.title):
            paths = [path.rpartition("/") for path in group.names("weight_names")]
            _by_name(layers[name], [("".join(path), group.at(path[0]).array(path[2])) for path in paths])
    # Keras 1 does not name its back end, but TensorFlow's names for weights end in a number.
    listed = [path for name in names for path in weights.at(name).names("weight_names")]
    is_theano = weights.text("backend") == "theano" or (
        model.conf.version < (2,) and not any(":" in path for path in listed)
    )
    for layer in model.everything():
        layer.conf.on_theano = is_theano
    return None


def _by_name(layer: Layer, arrays: list[tuple[str, Array]]) -> None:
    """A model within a model has one list, whose order differs between releases. Its paths hold the layers' names."""
    while layer.conf.kind == "TimeDistributed":
        layer = layer.inner[0]
    if layer.conf.kind not in MODELS:
        layer.conf.weights = [array for _, array in arrays]
        return
    owners = {
        own.conf.name: own for model in layer.everything() if model.conf.kind in MODELS for own in model.inner
    }
    owners = {name: own for name, own in owners.items() if own.conf.kind not in MODELS}
    owned = collections.defaultdict(list)
    for path, array in arrays:
        parts = path.split("/")[:-1]
        runs = [
            "/".join(parts[start:stop])
            for start in range(len(parts))
            for stop in range(len(parts), start, -1)
        ]
        # TensorFlow numbers a name that it has met before, and Keras 1 ends it with the weight's own.
        guesses = [
            *runs,
            *(re.sub(r"_\d+$", "", run) for run in runs),
            re.sub(r"_([WUb](_\w)?|gamma|beta|running_\w+)(_\d+)?:0$", "", path),
        ]
        if (name := next((guess for guess in guesses if guess in owners), None)) is None:
            raise ModelFileError(f"its weight {path} belongs to none of its layers.")
        owned[name].append((path, array))
    for name, own in owned.items():
        _by_name(owners[name], own)


def _by_class(layer: Layer, group: Group) -> None:
    """In a .keras file, the layers of each class are numbered in their order."""
    if layer.conf.kind == "TimeDistributed":
        return _by_class(layer.inner[0], group.at("layer"))
    if layer.conf.kind not in MODELS:
        layer.conf.weights = _arrays(group)
        return None
    listed, counts = (
        group.groups.get("layers") or group.at("_layer_checkpoint_dependencies"),
        collections.Counter[str](),
    )
    for own in layer.inner:
        if own.conf.is_operation:
            continue
        kind = re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", own.conf.kind)).lower()
        _by_class(own, listed.at(f"{kind}_{counts[kind]}" if counts[kind] else kind))
        counts[kind] += 1
    return None


def _arrays(group: Group) -> list[Array]:
    own = group.at("vars")
    found = [own.array(name) for name in sorted(own.packed, key=lambda name: (len(name), name))]
    parts = (group.groups.get(name) or group.groups.get(f"_{name}") for name in _PARTS)
    return [*found, *(array for part in parts if part for array in _arrays(part))]
