"""Changing a model's settings or its head while keeping what it has learned."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.errors import DataError, SpecError
from lamella.model.numbers import checked_magnitude
from lamella.model.state import Model
from lamella.nn.layers import Layer
from lamella.nn.record import Arrays, Blueprint, Progress
from lamella.nn.schedules import BoundedSchedule
from lamella.nn.spec import NetworkSpec
from lamella.nn.updaters import Updater


def checked_params(params: Mapping[str, Any]) -> Arrays:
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
        if array.size:
            checked_magnitude(np.atleast_1d(array), f"Parameter {name!r}")
        arrays[str(name)] = array.astype(np.float32)
    return arrays


def with_spec(model: Model, spec: NetworkSpec) -> Model:
    """The same layers under other settings. A parameter whose kind of updater changes loses its moments."""

    def kinds(blueprint: Blueprint) -> dict[str, type]:
        return {
            key: type(layer.updater or blueprint.spec.updater)
            for key, layer in blueprint.wiring.layers.items()
        }

    blueprint = replace(model.blueprint, spec=spec)
    before, after = kinds(model.blueprint), kinds(blueprint)
    return model.derive(
        blueprint, lambda name: ":" not in name or before[_layer_of(name)] is after[_layer_of(name)]
    )


def with_updaters(spec: NetworkSpec, change: Any) -> NetworkSpec:
    """The spec with `change` applied to the network's updater and to each layer's own."""
    layers = [
        layer.replace(updater=change(layer.updater)) if layer.updater else layer for layer in spec.layers
    ]
    return spec.replace(updater=change(spec.updater), layers=layers)


def open_schedules(spec: NetworkSpec) -> bool:
    """Whether some schedule is still waiting for its length."""
    updaters = (spec.updater, *(layer.updater for layer in spec.layers if layer.updater))
    return any(isinstance(updater.lr, BoundedSchedule) and updater.lr.length is None for updater in updaters)


def with_schedule_lengths(spec: NetworkSpec, start: Progress, epochs: int, steps: int | None) -> NetworkSpec:
    """Have schedules that lack a length run from `start` to the end of this much training."""

    def bounded(updater: Updater) -> Updater:
        schedule = updater.lr
        if not isinstance(schedule, BoundedSchedule) or schedule.length is not None:
            return updater
        if schedule.per == "step" and steps is None:
            raise SpecError(f"The number of batches is not known ahead, so give {schedule} a length.")
        first, length = (start.step, steps) if schedule.per == "step" else (start.epoch, epochs)
        return updater.replace(lr=schedule.replace(start=first, length=length))

    return with_updaters(spec, bounded)


def with_frozen(model: Model, layers: Iterable[object], frozen: bool) -> Model:
    """Freeze or thaw the given layers, or all of them if none is given."""
    wiring = model.blueprint.wiring
    keys = [wiring.find(layer) for layer in layers] or wiring.positions
    return with_spec(
        model,
        model.blueprint.spec.with_layers({key: wiring.layers[key].replace(frozen=frozen) for key in keys}),
    )


def with_head(model: Model, head: list[Layer], after: object, freeze: bool, changes: dict[str, Any]) -> Model:
    """A new model of the layers up to `after`, with their parameters and preprocessing, and then `head`."""
    wiring, spec = model.blueprint.wiring, model.blueprint.spec
    if after is None and len(wiring.outputs) > 1:
        raise SpecError("The network has several outputs, so say with after= where the new head goes.")
    last = wiring.sources[wiring.outputs[0]][0] if after is None else wiring.find(after)
    needed = {last}
    for key in reversed(wiring.sources):
        needed.update(wiring.sources[key] if key in needed else ())
    kept = [key for key in wiring.positions if key in needed]
    # Leaving out a branch moves the later layers up, which renames those that go by their position.
    renamed = {key: wiring.layers[key].name or str(position) for position, key in enumerate(kept)}
    body = [
        wiring.layers[key].replace(
            frozen=freeze or wiring.layers[key].frozen,
            inputs=wiring.layers[key].inputs
            and tuple(renamed.get(source, source) for source in wiring.sources[key]),
        )
        for key in kept
    ]
    unbounded = with_updaters(spec.replace(layers=[*body, *head], classes=None), _without_length)
    inputs = tuple(port for port in model.blueprint.inputs if port.name in needed)
    params = {
        renamed[_layer_of(name)] + name[len(_layer_of(name)) :]: array
        for name, array in model.params().items()
        if _layer_of(name) in renamed
    }
    return Model(Blueprint(unbounded.replace(**changes), inputs), model.placement, params)


def _without_length(updater: Updater) -> Updater:
    bounded = isinstance(updater.lr, BoundedSchedule)
    return updater.replace(lr=updater.lr.replace(start=0, length=None)) if bounded else updater  # type: ignore[union-attr]


def _layer_of(name: str) -> str:
    return name.partition(".")[0]
