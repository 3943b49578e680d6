"""The table of writers, and the JSON that all layers with weights share."""

from collections.abc import Callable
from typing import Any

from lamella.errors import ModelFileError
from lamella.formats.dl4j.listing import Json, Listing, Signal, activation_json, java
from lamella.formats.importing.builder import registrar
from lamella.nn import layers

Writer = Callable[..., Signal]

# By exact class: a subclass may compute anything.
WRITERS: dict[type[layers.Layer], Writer] = {}

writes = registrar(WRITERS)

_SAME_DIFF = ("identity", "relu", "elu", "sigmoid", "tanh", "hard_tanh", "softplus", "softsign")


def same_diff(out: Listing, layer: Any = None) -> Json:
    """The settings of a layer that DL4J defines in SameDiff, and the activation and bias of one that has them."""
    settings = out.trained()
    del settings["weightInitFn"]
    settings |= {"updater": settings.pop("iupdater"), "weightInit": "XAVIER"}
    if layer is None:
        return settings
    if layer.activation not in _SAME_DIFF:
        raise ModelFileError(f"DL4J's counterpart takes {', '.join(_SAME_DIFF)}, and not {layer.activation}.")
    return settings | {
        "activation": layer.activation.replace("_", "").upper(),
        "hasBias": layer.bias is not False,
    }


def weighted(out: Listing, kind: str, layer: Any, features: int, units: int, **settings: Any) -> Json:
    """The JSON of a layer that has weights and an activation."""
    activation = activation_json(
        layer.final_activation if isinstance(layer, layers.Head) else layer.activation
    )
    has_bias = getattr(layer, "bias", True) is not False
    if "Rnn" in kind or "LSTM" in kind:
        settings["rnnDataFormat"] = "NCW"  # 1.0.0-M2.1 has no default for it.
    return java(
        "layer",
        kind,
        nin=features,
        nout=units,
        activationFn=activation,
        hasBias=has_bias,
        **out.trained(),
        **settings,
    )
