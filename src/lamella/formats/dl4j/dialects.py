"""All that differs between the JSON of DL4J's releases. Everything else reads the dialect of 1.0.0-beta6.

Keys are in lower case here, since their case has changed over the years too.
"""

import re
from collections.abc import Mapping
from typing import Any

from lamella.errors import SpecError

Fields = dict[str, Any]

# A class outside these is the user's own, whatever it is called.
_PACKAGES = ("org.deeplearning4j.nn.", "org.deeplearning4j.preprocessors.", "org.nd4j.linalg.")

# Up to 1.0.0-alpha a type is the only key of an object around its settings, and these differ from the class.
_CLASSES = {
    "activation": "ActivationLayer",
    "autoEncoder": "AutoEncoder",
    "batchNormalization": "BatchNormalization",
    "cnnToFeedForward": "CnnToFeedForwardPreProcessor",
    "cnnToRnn": "CnnToRnnPreProcessor",
    "composableInput": "ComposableInputPreProcessor",
    "convolution": "ConvolutionLayer",
    "convolution1d": "Convolution1DLayer",
    "dense": "DenseLayer",
    "dropout": "DropoutLayer",
    "ElementWiseMult": "ElementWiseMultiplicationLayer",
    "embedding": "EmbeddingLayer",
    "feedForwardToCnn": "FeedForwardToCnnPreProcessor",
    "feedForwardToRnn": "FeedForwardToRnnPreProcessor",
    "GlobalPooling": "GlobalPoolingLayer",
    "gravesBidirectionalLSTM": "GravesBidirectionalLSTM",
    "gravesLSTM": "GravesLSTM",
    "localResponseNormalization": "LocalResponseNormalization",
    "loss": "LossLayer",
    "output": "OutputLayer",
    "rnnoutput": "RnnOutputLayer",
    "rnnToCnn": "RnnToCnnPreProcessor",
    "rnnToFeedForward": "RnnToFeedForwardPreProcessor",
    "subsampling": "SubsamplingLayer",
    "subsampling1d": "Subsampling1DLayer",
    "zeroPadding": "ZeroPaddingLayer",
    "zeroPadding1d": "ZeroPadding1DLayer",
    # Second names that later releases give to a class.
    "Convolution1D": "Convolution1DLayer",
    "Convolution2D": "ConvolutionLayer",
    "Pooling1D": "Subsampling1DLayer",
    "Pooling2D": "SubsamplingLayer",
}

# Up to 0.7.1 an activation is a string; the others match their classes but for letter case.
_ACTIVATIONS = {"linear": "identity", "leakyrelu": "lrelu"}

# Up to 0.5 a loss is a constant of an enum.
_LOSSES = {
    "XENT": "BinaryXENT",
    "SQUARED_LOSS": "MSE",
    "RMSE_XENT": "RMSE_XENT",
    "RECONSTRUCTION_CROSSENTROPY": "KLD",
    "KL_DIVERGENCE": "KLD",
    "MEAN_ABSOLUTE_ERROR": "MAE",
}

# Up to 0.8 so is an updater: its class, and for each of its settings the layer's key that holds it.
_MOMENTS = {"beta1": "adammeandecay", "beta2": "adamvardecay", "epsilon": "epsilon"}
_UPDATERS = {
    "SGD": ("Sgd", {}),
    "NESTEROVS": ("Nesterovs", {"momentum": "momentum", "momentumischedule": "momentumschedule"}),
    "ADAM": ("Adam", _MOMENTS),
    "ADAMAX": ("AdaMax", _MOMENTS),
    "NADAM": ("Nadam", _MOMENTS),
    "ADAGRAD": ("AdaGrad", {"epsilon": "epsilon"}),
    "RMSPROP": ("RmsProp", {"rmsdecay": "rmsdecay", "epsilon": "epsilon"}),
    "ADADELTA": ("AdaDelta", {"rho": "rho", "epsilon": "epsilon"}),
    "NONE": ("NoOp", {}),
}

# Up to 1.0.0-beta3 penalties are plain numbers: today's list, and the keys that fill it.
_PENALTIES = {
    "regularization": {"l1": "l1", "l2": "l2"},
    "regularizationbias": {"l1bias": "l1", "l2bias": "l2", "biasl1": "l1", "biasl2": "l2"},
}

# From 1.0.0-beta7 on: the keys that say where a layer expects its channels, by the rank of one example.
LAYOUT_KEYS = {
    2: ("rnndataformat", "outputformat", "dataformat"),
    3: ("cnn2ddataformat", "cnn2dformat", "dataformat", "format"),
    4: ("dataformat",),
}


# 1.0.0-M1 changed the order of a Convolution1DLayer's weights and left its JSON as it was. These keys of
# other classes tell which side a file is on.
_FROM_M1_ON = {b'"mergeAxis"': True, b'"initializedHelper"': False}


def is_from_m1_on(configuration: bytes, parameter_axes: int, release: str | None) -> bool | None:
    """Whether a file is from 1.0.0-M1 or later: as its user says, or as far as it shows."""
    if release is not None:
        if not re.fullmatch(r"0\.\d.*|(1\.0\.0-)?(alpha|beta\d?|m\d(\.\d)?)", name := str(release).lower()):
            raise SpecError(f"release is one of DL4J's, such as 1.0.0-beta7 or 1.0.0-M1.1, not {release!r}.")
        return name.removeprefix("1.0.0-").startswith("m")
    if parameter_axes == 1:
        return True
    return next((later for key, later in _FROM_M1_ON.items() if key in configuration), None)


def has_reversed_kernel(fields: Fields, from_m1_on: bool | None) -> bool | None:
    """Whether a Convolution1DLayer's weights are stored as (size, in, out); None if nothing tells."""
    if "rnndataformat" not in fields:
        return False
    size = fields.get("kernelsize")
    # From 1.0.0-M2 on, the one size is written twice.
    return True if isinstance(size, list) and size[1:] not in ([], [1]) else from_m1_on


def typed(plain: Mapping[str, Any]) -> tuple[str, Any] | None:
    """The class that an object names and its settings, or None if it names none."""
    if isinstance(name := plain.get("@class"), str):
        kind, fields = name.rpartition(".")[2] if name.startswith(_PACKAGES) else name, plain
    elif len(plain) == 1:
        ((kind, fields),) = plain.items()
    else:
        return None
    return _CLASSES.get(kind, kind), fields


def modern_layer(fields: Fields) -> Fields:
    """A layer's settings, with those of the conf around it, under today's keys.

    Further keys say what cannot be put that way:
    oldstep: up to 1.0.0-beta2, gradients were summed over the batch.
    oldpenalties: up to 1.0.0-beta3, penalties came after the updater.
    statebypiece: up to 0.8, each array had its own block of updater state.
    maxofzeros: up to 0.9, max pooling took its padding for zeros.
    """
    added: Fields = {"maxofzeros": "dropout" in fields}
    if not fields.get("activationfn") and isinstance(name := fields.get("activationfunction"), str):
        # In 0.5 to 0.7.1 the slope that ran is the conf's, which those releases left at 0.
        slope = (
            {"alpha": fields["leakyrelualpha"]} if name == "leakyrelu" and "leakyrelualpha" in fields else {}
        )
        added["activationfn"] = {"@class": _ACTIVATIONS.get(name, name), **slope}
    # Layers that are written in SameDiff have a constant for an activation, and another key for the updater.
    if not fields.get("activationfn") and isinstance(name := fields.get("activation"), str):
        added["activationfn"] = {"@class": "relu" if name == "LEAKYRELU" else name}
    if isinstance(fields.get("updater"), dict):
        added["iupdater"] = fields["updater"]
    if not fields.get("lossfn") and isinstance(name := fields.get("lossfunction"), str):
        added["lossfn"] = {_LOSSES.get(name, name): {}}
    if _is_set(fields.get("dropout")) and not fields.get("idropout"):
        dropped = "weightnoise" if fields.get("usedropconnect") else "idropout"
        added[dropped] = {"Dropout": {"p": fields["dropout"]}}
    if isinstance(name := fields.get("weightinit"), str):
        added["weightinitfn"] = {"WeightInit" + name.title().replace("_", ""): {}}
    if isinstance(fields.get("updater"), str):
        added |= _updaters(fields)
    if "regularization" not in fields:
        added |= _penalties(fields)
        added |= {"oldpenalties": True, "oldstep": fields.get("legacybatchscaledl2", True) is not False}
    return fields | added


def _is_set(number: object) -> bool:
    return isinstance(number, int | float) and number != 0


def _updaters(fields: Fields) -> Fields:
    kind, keys = _UPDATERS.get(fields["updater"], (fields["updater"], {}))
    settings = {name: fields.get(key) for name, key in keys.items()}
    updater = fields.get("iupdater") or {"@class": kind, **settings}
    if not isinstance(updater, dict):
        return {}
    if _is_set(fields.get("learningrate")):  # In 0.9 the updater holds whichever rate it last used.
        updater = updater | {"learningRate": fields["learningrate"]}
    policy = fields.get("learningratepolicy", "None")
    if policy == "Schedule" and isinstance(rates := fields.get("learningrateschedule"), dict):
        schedule = {"MapSchedule": {"values": {"0": fields.get("learningrate"), **rates}}}
        updater = updater | {"learningrateschedule": schedule}
    elif policy != "None":
        updater = updater | {"learningrateschedule": {f"learningRateDecayPolicy {policy}": {}}}
    found = {"iupdater": updater, "statebypiece": "iupdater" not in fields}
    bias_rate = fields.get("biaslearningrate")
    if _is_set(bias_rate) and bias_rate != fields.get("learningrate"):
        found["biasupdater"] = updater | {"learningRate": bias_rate}
    return found


def _penalties(fields: Fields) -> Fields:
    if fields.get("useregularization") is False:
        return {}
    return {
        group: [
            {f"{norm.upper()}Regularization": {norm: {"FixedSchedule": {"value": fields[key]}}}}
            for key, norm in keys.items()
            if _is_set(fields.get(key))
        ]
        for group, keys in _PENALTIES.items()
    }
