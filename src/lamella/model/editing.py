"""Making a model, and changing its settings or its head while keeping what it has learned."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lamella.errors import DataError, SpecError
from lamella.model.inputs import with_inputs
from lamella.model.numbers import LARGEST
from lamella.model.rates import unbounded, with_rates
from lamella.model.state import Model, Placement
from lamella.model.trunk import BACKBONE, features_layer
from lamella.nn.layers import Concat, Layer, Output
from lamella.nn.record import Arrays, Blueprint, InputPort, Notes
from lamella.nn.spec import NetworkSpec


def declared(
    spec: NetworkSpec, placement: Placement, inputs: tuple[InputPort, ...] = (), params: Arrays | None = None
) -> Model:
    """A model that has not been fitted. If its input's shape is known, its layers are checked against it now."""
    blueprint = Blueprint(spec, inputs)
    for key, head in blueprint.wiring.heads.items():
        classes = blueprint.declared_classes(key)
        if classes and isinstance(head, Output) and head.units is None and head.picks_one:
            spec = spec.with_layers({key: head.replace(units=len(classes))})
    model = Model(with_inputs(Blueprint(spec, inputs), None), placement, params or {})
    if inputs:
        _ = model.sketched.graph
    return model


def checked_params(params: Mapping[str, ArrayLike]) -> Arrays:
    """The caller's arrays as finite float32 copies."""
    if not isinstance(params, Mapping):
        raise SpecError('set_params takes a dict of arrays, keyed like "0.weight".')
    arrays = {}
    for name, values in params.items():
        try:
            array = np.asarray(values).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise DataError(f"Parameter {name!r} must be an array of real numbers.") from error
        if ":" in str(name):
            raise SpecError(f"There is no parameter {name!r}.")
        if not (np.abs(array) <= LARGEST).all():
            raise DataError(f"Parameter {name!r} holds NaN, infinity or a number too large for float32.")
        arrays[str(name)] = array.astype(np.float32)
    return arrays


def with_spec(model: Model, spec: NetworkSpec) -> Model:
    """The same layers under other settings. A parameter whose kind of updater changes loses its moments."""

    def kind(blueprint: Blueprint, moment: str) -> type:
        return type(blueprint.wiring.layers[moment.partition(".")[0]].updater or blueprint.spec.updater)

    changed = replace(model.blueprint, spec=spec)
    return model.derive(
        changed, lambda name: ":" not in name or kind(changed, name) is kind(model.blueprint, name)
    )


def with_frozen(model: Model, layers: Iterable[object], frozen: bool) -> Model:
    """Freeze or thaw the given layers, or all of them if none is given."""
    wiring = model.blueprint.wiring
    keys = [wiring.find(layer) for layer in layers] or wiring.positions
    changed = {key: wiring.layers[key].replace(frozen=frozen) for key in keys}
    return with_spec(model, model.blueprint.spec.with_layers(changed))


def with_head(
    model: Model, ends: Sequence[str], head: Sequence[Layer], freeze: bool, changes: Mapping[str, object]
) -> Model:
    """A new model of the layers up to `ends`, with their parameters and preprocessing, and then `head`."""
    wiring, spec = model.blueprint.wiring, model.blueprint.spec
    for name in changes.keys() & {"layers", "input_shape", "preprocess"}:
        raise SpecError(f"with_head keeps the network's inputs and first layers, so {name} cannot change.")
    needed = {key for end in ends for key in wiring.upstream(end)}
    # Leaving out a branch moves the later layers up, which renames those that go by their position.
    kept = [key for key in wiring.positions if key in needed]
    renamed = {key: wiring.layers[key].name or str(position) for position, key in enumerate(kept)}
    body = []
    for key in kept:
        layer = wiring.layers[key]
        sources = tuple(renamed.get(source, source) for source in wiring.sources[key])
        body.append(
            layer.replace(frozen=freeze or layer.frozen, inputs=None if layer.inputs is None else sources)
        )
    if len(ends) > 1:
        body.append(Concat(name="member_features", inputs=tuple(renamed.get(end, end) for end in ends)))
    params = {}
    for name, array in model.params().items():
        key, _, own = name.partition(".")
        if key in renamed:
            params[f"{renamed[key]}.{own}"] = array
    spec = with_rates(spec.replace(layers=[*body, *head], classes=None), unbounded).replace(**changes)
    inputs = tuple(port for port in model.blueprint.inputs if port.name in needed)
    new = declared(spec, model.placement, inputs, params)
    if note := model.notes.get(BACKBONE):
        features = features_layer(model.notes, kept) or ends[0]
        new.notes[BACKBONE] = Notes(note.data | {"features": renamed.get(features)})
    return new
