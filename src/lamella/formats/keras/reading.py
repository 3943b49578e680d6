"""A Keras model as a saved-model record."""

import math
from typing import Any

from lamella.errors import ModelFileError, ShapeError, SpecError
from lamella.files import StrPath
from lamella.formats.importing import ends, tensor
from lamella.formats.importing.builder import Builder, blamed
from lamella.formats.importing.ends import Inlet, Outlet
from lamella.formats.importing.heads import Training
from lamella.formats.keras import container, readers, topology
from lamella.formats.keras.conf import MODELS, Conf, plain_value
from lamella.formats.keras.topology import Layer, Ref
from lamella.nn.layers.heads import LossName
from lamella.nn.record import SavedModel
from lamella.nn.settings import Count, NonNegative, checked

# By a loss's name or class, in lower case and without underscores.
_LOSSES: dict[str, LossName] = {
    "categoricalcrossentropy": "cross_entropy", "sparsecategoricalcrossentropy": "cross_entropy",
    "binarycrossentropy": "binary_cross_entropy", "mse": "mse", "meansquarederror": "mse", "mae": "mae",
    "meanabsoluteerror": "mae", "huber": "huber", "huberloss": "huber", "poisson": "poisson",
}  # fmt: skip


def read(path: StrPath, *, params: StrPath | None, input_shape: Any) -> SavedModel:
    """Open a model. `params` is the file of weights beside a JSON one."""
    stored = container.opened(path, params)
    with blamed("Its model"):
        conf = Conf(stored.model, stored.version)
    readers.check_known(model := Layer.of(conf))
    if conf.kind not in MODELS:
        raise ModelFileError(f"It describes one {conf.kind} layer, and no model.")
    if stored.weights is None:
        raise SpecError(
            "It is a Keras model's JSON, without weights. Name their file with params= (--params)."
        )
    topology.place_weights(model, stored.weights)
    channels_first = _channels_first(model)
    inlets = ends.inlets(
        [_inlet(model, ref, channels_first, input_shape) for ref in model.inputs], input_shape
    )

    def outlets(net: Builder, rows: int, steps: int) -> list[Outlet]:
        flows = []
        for inlet in inlets:
            with blamed(f"Input {inlet.name}"):
                x = inlet.entered(net, rows, steps)
            flows.append(readers.Flow(tensor.moved(x, -1, 1) if channels_first and x.ndim > 3 else x))
        found = []
        for at, (ref, flow) in enumerate(
            zip(model.outputs, readers.Walk(net).model(model, flows), strict=True)
        ):
            with blamed(f"Output {ref.layer}"):
                if not isinstance(flow, readers.Flow):
                    raise ModelFileError("it is a mask or an LSTM's cell state, which Lamella does not give.")
                x = (
                    tensor.moved(flow.values, 1, -1)
                    if channels_first and flow.values.ndim > 3
                    else flow.plain()
                )
                training, weight = _training(_compiled(stored.training, "loss", at, ref.layer)), 1.0
                if model.outputs[1:]:
                    stated = _compiled(stored.training, "loss_weights", at, ref.layer)
                    weight = checked(1.0 if stated is None else stated, NonNegative, "its loss's weight")
                    weight /= _terms(x.shape[1:], net.free_steps, training)
                found.append(Outlet(ref.layer, x, training, weight))
        return found

    return ends.imported(path, inlets, outlets, across=False, free_rows=False)


def _channels_first(model: Layer) -> bool:
    """Whether all layers for images say so. Some of Keras 1's do not say, and follow the others."""
    confs = [layer.conf for layer in model.everything() if "2D" in layer.conf.kind or "3D" in layer.conf.kind]
    stated = {str(conf.fields.get("data_format")) for conf in confs} - {"None"}
    for conf in confs:
        if conf.fields.get("data_format") is None:
            conf.fields["data_format"] = min(stated) if len(stated) == 1 else "unknown"
    return stated == {"channels_first"}


def _inlet(model: Layer, ref: Ref, channels_first: bool, stated: Any) -> Inlet:
    """A Sequential model may leave its input's shape to its first layer, or say what it was built for."""
    first = next((layer for layer in model.inner if layer.conf.name == ref.layer), model.inner[0])
    confs = [layer.conf for layer in first.everything()][:3]
    shapes = [conf.fields.get(key) for conf in confs for key in ("batch_input_shape", "batch_shape")]
    with blamed(first.conf.title):
        shapes += [
            model.conf.fields.get("build_input_shape"),
            (model.conf.plain.get("build_config") or {}).get("input_shape"),
        ]
        first.conf.only("sparse", False)
        first.conf.only("ragged", False)
        if first.conf.fields.get("dtype") == "string":
            raise ModelFileError("it takes text, and Lamella imports only networks of numbers.")
        shape = next((plain_value(shape)[1:] for shape in shapes if shape), None)
        shape = shape and checked(shape, tuple[Count | None, ...], "its shape")
    if shape is None and stated is None:
        raise ShapeError("It does not state the shape of its input. Give input_shape (--input-shape).")
    if shape is None:
        shape = (None,) * (1 if isinstance(stated, int) else len(stated))
    elif channels_first and len(shape) > 2:
        shape = (*shape[1:], shape[0])
    callers = (layer for layer in model.inner if ref in topology.refs(layer.calls))
    codes = any(own.conf.kind == "Embedding" for layer in callers for own in layer.everything())
    return Inlet(ref.layer or "input", tuple(shape), codes)


def _compiled(compiled: Any, key: str, position: int, name: str) -> Any:
    """One output's part of an argument of `compile`."""
    stated = plain_value(compiled.get(key)) if isinstance(compiled, dict) else None
    if isinstance(stated, list):
        return stated[position] if position < len(stated) else None
    return stated.get(name) if isinstance(stated, dict) and "class_name" not in stated else stated


def _terms(shape: tuple[int, ...], free_steps: bool, training: Training | None) -> int:
    """Lamella adds up a loss over so many pixels, steps and labels, where Keras takes their mean."""
    of_labels = training is not None and training.loss == "binary_cross_entropy"
    return 1 if free_steps and shape[1:] else math.prod(shape if of_labels else shape[:-1])


def _training(loss: Any) -> Training | None:
    """None where the model was not compiled, or its loss is not one of Lamella's."""
    settings = loss.get("config") if isinstance(loss, dict) else None
    if isinstance(loss, dict):
        loss = settings if isinstance(settings, str) else loss.get("class_name")
    if (known := _LOSSES.get(str(loss).lower().replace("_", ""))) is None:
        return None
    settings = settings if isinstance(settings, dict) else {}
    if "entropy" not in known:
        return Training(known, delta=settings.get("delta", 1.0))
    return Training(
        known, settings.get("from_logits") is True, label_smoothing=settings.get("label_smoothing", 0.0)
    )
