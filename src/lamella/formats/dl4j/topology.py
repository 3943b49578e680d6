"""Either of DL4J's network classes as one list of vertices, in the order of their parameters."""

import collections
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lamella.errors import ModelFileError
from lamella.formats.dl4j.conf import Conf
from lamella.formats.importing.builder import blamed
from lamella.nn.spec import MAX_LAYERS

# Layers and vertices that hold another, and its key.
WRAPPERS = {
    "FrozenLayer": "layer",
    "FrozenLayerWithBackprop": "underlying",
    "TimeDistributed": "underlying",
    "LastTimeStep": "underlying",
    "MaskZeroLayer": "underlying",
    "Bidirectional": "fwd",
}


@dataclass(frozen=True)
class Vertex:
    """`steps` are its preprocessors, then the layer or vertex itself. `settings` is the conf around a layer."""

    name: str
    sources: tuple[str, ...]
    steps: tuple[Conf, ...]
    settings: Conf

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this vertex in any error."""
        with blamed(f"Layer {self.name} ({self.steps[-1].kind})"):
            yield


@dataclass(frozen=True)
class Topology:
    """`chain` is true for a MultiLayerNetwork, whose vertices are named by position."""

    settings: Conf
    inputs: tuple[str, ...]
    vertices: tuple[Vertex, ...]
    outputs: tuple[str, ...]
    chain: bool

    @classmethod
    def of(cls, configuration: object) -> "Topology":
        """From the parsed JSON."""
        top = Conf.plain(configuration)
        if not (top.has("confs") or top.has("vertices")):
            raise ModelFileError("Its JSON describes neither a MultiLayerNetwork nor a ComputationGraph.")
        if len(top.get("confs", list, [])) + len(top.get("vertices", dict, {})) > MAX_LAYERS:
            raise ModelFileError(f"It has more than {MAX_LAYERS:,} layers.")
        return _chain(top) if top.has("confs") else _graph(top)


def innermost(layer: Conf) -> Conf:
    """The layer inside any wrappers."""
    while layer.kind in WRAPPERS:
        layer = layer.layer(WRAPPERS[layer.kind])
    return layer


def _chain(top: Conf) -> Topology:
    preprocessors = top.get("inputPreProcessors", dict, {})
    vertices: list[Vertex] = []
    for position, conf in enumerate(top.get("confs", list)):
        source = vertices[-1].name if vertices else "input"
        with blamed(f"Layer {position}"):
            vertices.append(_layer(str(position), (source,), conf, preprocessors.get(str(position)), top))
    return Topology(top, ("input",), tuple(vertices), (vertices[-1].name,), chain=True)


def _layer(name: str, sources: tuple[str, ...], conf: object, preprocessor: object, top: Conf) -> Vertex:
    settings = Conf.plain(conf)
    if settings.has("lr"):
        raise ModelFileError(
            "it was saved before 0.4-rc3, when the order of the parameters in a file was not fixed."
        )
    inherited = {key: top.fields[key] for key in ["legacybatchscaledl2"] if key in top.fields}
    layer = Conf("", settings.fields | inherited).layer("layer")
    steps = _preprocessors(preprocessor)
    if (
        steps
        and steps[-1].kind == "CnnToFeedForwardPreProcessor"
        and layer.kind in ("DenseLayer", "OutputLayer")
    ):
        # Old releases never checked this size, and flattened whatever came. The weights have the last word.
        size = math.prod(steps[-1].get(key, int, 0) for key in ("inputHeight", "inputWidth", "numChannels"))
        steps = steps if size in (0, layer.get("nIn", int, size)) else steps[:-1]
    return Vertex(name, sources, (*steps, layer), settings)


def _preprocessors(plain: object) -> list[Conf]:
    if plain is None:
        return []
    conf = Conf.typed(plain)
    if conf.kind != "ComposableInputPreProcessor":
        return [conf]
    return [step for part in conf.get("inputPreProcessors", list) for step in _preprocessors(part)]


def _graph(top: Conf) -> Topology:
    inputs, outputs = top.get("networkInputs", tuple[str, ...]), top.get("networkOutputs", tuple[str, ...])
    plain, sources = top.get("vertices", dict), top.get("vertexInputs", dict[str, tuple[str, ...]])
    names = [*inputs, *plain]
    known = set(names)
    wired = all(sources.get(name) and known.issuperset(sources[name]) for name in plain)
    if not (wired and len(known) == len(names) and plain.keys() >= set(outputs)):
        raise ModelFileError("Its inputs, vertices and outputs do not name one another.")
    order = top.get("topologicalOrderStr", list[str], None) or _topological_order(names, inputs, sources)
    place = {name: at for at, name in enumerate(order)}
    if sorted(order) != sorted(names) or any(place[s] >= place[n] for n in plain for s in sources[n]):
        raise ModelFileError("Its vertices form a loop, or are out of order.")
    vertices = []
    for name in (name for name in order if name in plain):
        with blamed(f"Layer {name}"):
            vertices.append(_vertex(name, sources[name], Conf.typed(plain[name]), top))
    return Topology(top, inputs, tuple(vertices), tuple(dict.fromkeys(outputs)), chain=False)


def _vertex(name: str, sources: tuple[str, ...], conf: Conf, top: Conf) -> Vertex:
    while conf.kind == "FrozenVertex":
        conf = Conf.typed(conf.get("underlying", dict))
    preprocessor = conf.get("preProcessor", dict, None)
    if conf.kind == "LayerVertex":
        return _layer(name, sources, conf.get("layerConf", dict), preprocessor, top)
    if conf.kind == "DuplicateToTimeSeriesVertex":
        if conf.get("inputName", str) not in top.get("networkInputs", list):
            raise ModelFileError("its inputName is not one of the inputs.")
        sources += (conf.get("inputName", str),)
    return Vertex(name, sources, (*_preprocessors(preprocessor), conf), Conf("", {}))


def _topological_order(
    names: list[str], inputs: tuple[str, ...], sources: dict[str, tuple[str, ...]]
) -> list[str]:
    """The order that DL4J gave a graph before it began to save it."""
    waiting = {name: set() if name in inputs else set(sources[name]) for name in names}
    readers = collections.defaultdict(list)
    for number, name in enumerate(names):
        for source in waiting[name]:
            readers[source].append(number)
    order = list(inputs)
    for done in order:
        # It kept a vertex's readers in a hash set, which doubles from 16 buckets when three quarters full.
        buckets = 16
        while len(readers[done]) > 0.75 * buckets:
            buckets *= 2
        for number in sorted(readers[done], key=lambda number: number % buckets):
            waiting[names[number]].discard(done)
            order += [] if waiting[names[number]] else [names[number]]
    return order
