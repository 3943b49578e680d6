"""The table of writers, and the JSON that all layers with weights share."""

from collections.abc import Callable
from typing import Any

from lamella.formats.dl4j.listing import Json, Listing, Signal, activation_json, java
from lamella.formats.importing.builder import registrar
from lamella.nn import layers

Writer = Callable[..., Signal]

# By exact class: a subclass may compute anything.
WRITERS: dict[type[layers.Layer], Writer] = {}

writes = registrar(WRITERS)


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
