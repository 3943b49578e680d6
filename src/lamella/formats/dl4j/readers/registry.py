"""The table of readers, and what the layers share: dropout on their input and an activation on their result."""

from collections.abc import Callable

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.importing.builder import registrar
from lamella.graph.functions import FUNCTIONS
from lamella.nn import layers
from lamella.nn.layers import Nonlinearity

Reader = Callable[[Builder, Conf, Flow], Flow]
Merge = Callable[[Builder, Conf, list[Flow]], Flow]

READERS: dict[str, Reader] = {}
MERGES: dict[str, Merge] = {}

# By DL4J's class, less "Activation": those that a Lamella layer can apply itself.
ACTIVATIONS = {
    "Identity": "identity", "ReLU": "relu", "LReLU": "leaky_relu", "ELU": "elu", "Swish": "swish",
    "SoftPlus": "softplus", "Sigmoid": "sigmoid", "TanH": "tanh", "SoftSign": "softsign",
    "HardSigmoid": "hard_sigmoid", "HardTanH": "hard_tanh", "Softmax": "softmax",
}  # fmt: skip
# DL4J's "precise" gelu cubes the textbook constant along with x.
GELU_CUBIC = 0.044715**3
NONLINEARITIES = {
    "SELU": Nonlinearity("selu"),
    "Mish": Nonlinearity("mish"),
    "Cube": Nonlinearity("cube"),
    "RationalTanh": Nonlinearity("rational_tanh"),
    "RectifiedTanh": Nonlinearity("rectified_tanh"),
}


reads, merges = registrar(READERS), registrar(MERGES)


def read(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """Add a layer that reads one flow."""
    if cause := refusal(conf.kind):
        raise ModelFileError(cause)
    return READERS[conf.kind](net, conf, flow)


def refusal(kind: str) -> str | None:
    """Why a class cannot be read, if it cannot."""
    if kind in READERS or kind in MERGES:
        return None
    return f"Lamella has no counterpart of {kind}, and cannot run custom Java layers. Run this model in DL4J."


def dropped(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """The flow after the dropout that a layer applies to its input. DL4J's number is the share kept."""
    dropout = conf.child("iDropout")
    if dropout is None or net.frozen_by:
        return flow
    if dropout.kind not in ("Dropout", "SpatialDropout") or not dropout.has("p"):
        net.notices.add(f"its {dropout.kind}{' on a schedule' * dropout.has('pSchedule')} is left out")
        return flow
    if dropout.kind != "Dropout":
        net.notices.add("plain dropout takes the place of SpatialDropout")
    kept = dropout.get("p", float)
    return net.add_elementwise(layers.Dropout(round(1 - kept, 12)), flow) if 0 < kept < 1 else flow


def activation(
    conf: Conf, key: str = "activationFn", default: str = "identity"
) -> tuple[str, list[layers.Layer]]:
    """A layer's activation: a name for the Lamella layer itself, and the layers that must follow it."""
    function = conf.child(key)
    if function is None:
        return default, []
    name = function.kind.removeprefix("Activation").lower()
    if name == "relu" and any(map(function.has, ("max", "threshold", "negativeSlope"))):
        return "identity", _bent_relu(function)
    if plain := next((ours for theirs, ours in ACTIVATIONS.items() if theirs.lower() == name), None):
        usual = FUNCTIONS[plain].alpha if plain in ("leaky_relu", "elu") else None
        alpha = function.get("alpha", float, usual) if usual else None
        return (plain, []) if alpha == usual else ("identity", [_leaky(plain, alpha or 0.0)])
    if name == "relu6":
        return "relu", [Nonlinearity("at_most", 6.0)]
    others = {theirs.lower(): ours for theirs, ours in NONLINEARITIES.items()} | {
        "gelu": Nonlinearity("tanh_gelu", GELU_CUBIC)
        if function.get("precise", bool, False)
        else Nonlinearity("sigmoid_gelu"),
        "thresholdedrelu": Nonlinearity("thresholded_relu", function.get("theta", float, 1.0)),
        # Outside training DL4J takes the mean slope for a floor.
        "rrelu": Nonlinearity(
            "at_least", (function.get("l", float, 1 / 8) + function.get("u", float, 1 / 3)) / 2
        ),
    }
    if name not in others:
        raise ModelFileError(f"Lamella has no counterpart of the activation {function.kind}.")
    return "identity", [others[name]]


def own_activation(conf: Conf, key: str = "activationFn") -> str:
    """The activation of a layer that no other can follow to apply it, such as a recurrent cell's."""
    name, following = activation(conf, key, "sigmoid")
    if following or (name == "softmax" and conf.has("activation")):
        kind = Conf.typed(conf.get(key, dict)).kind
        raise ModelFileError(f"this layer or its cell cannot use {kind} as it is set.")
    return name


def followed(net: Builder, flow: Flow, following: list[layers.Layer]) -> Flow:
    """The flow after some elementwise layers."""
    for layer in following:
        flow = net.add_elementwise(layer, flow)
    return flow


def activated(net: Builder, conf: Conf, flow: Flow) -> Flow:
    """The flow after a layer's activation, for a counterpart that has none of its own."""
    name, following = activation(conf)
    if name == "softmax":
        flow = net.flattened(check_softmax(flow))
    return followed(net, flow, [layers.Activation(name)] * (name != "identity") + following)


def check_softmax(flow: Flow) -> Flow:
    """Outside its output layers DL4J takes a softmax over the last axis, whatever that is."""
    if flow.rank > 1 and not (flow.flat or flow.channels_last):
        raise ModelFileError(
            "its softmax runs over columns of pixels or time steps, and Lamella's over channels."
        )
    return flow


def _leaky(name: str, alpha: float) -> layers.Layer:
    if alpha < 0 and name == "leaky_relu":
        return Nonlinearity("thresholded_relu", 0.0, alpha)
    return layers.Activation(name, alpha) if alpha else layers.Activation("relu")


def _bent_relu(function: Conf) -> list[layers.Layer]:
    threshold, slope = function.get("threshold", float, 0.0), function.get("negativeSlope", float, 0.0)
    first = Nonlinearity("thresholded_relu", threshold, slope) if threshold else _leaky("leaky_relu", slope)
    return [first, Nonlinearity("at_most", function.get("max", float))] if function.has("max") else [first]
