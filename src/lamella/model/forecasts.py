"""What a model of series needs beyond others: one scale for a target and its past, and naive forecasts to beat."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.data.seasons import calendar_seasons
from lamella.engines.protocol import Feeds
from lamella.errors import SpecError
from lamella.evaluation.forecasts import (
    ForecastEvaluation,
    naive_errors,
    naive_forecasts,
)
from lamella.evaluation.weights import Weights
from lamella.model.examples import Examples
from lamella.model.intervals import clues_in, past_of
from lamella.model.state import Model
from lamella.nn.encoding import Scaling
from lamella.nn.layers import Forecast, Loss
from lamella.nn.record import Blueprint, InputPort

Parts = Mapping[str, NDArray[Any]]

_NAIVE = "naive "


def with_forecast_settled(model: Model, examples: Examples) -> Model:
    """With the target's scale and the linear path that a Forecast layer needs, if it gives the answers."""
    if (blueprint := _with_scale_of_past(model.blueprint)) is model.blueprint:
        return model
    model, (port,) = model.derive(blueprint), blueprint.outputs
    layer = blueprint.wiring.layers[key := blueprint.wiring.sources[port.name][0]]
    assert isinstance(layer, Forecast)
    if layer.linear and blueprint.wiring.sources[key][0] in blueprint.wiring.inputs:
        from lamella.model.linear_fit import Sample, linear_statistics  # Predicting starts sooner without it.

        sample = Sample.of(examples, blueprint.inputs[0], port, layer)
        mean = blueprint.wiring.heads[port.name].loss == "mse"
        found = {f"{key}.{name}": own for name, own in linear_statistics(layer, sample, mean).items()}
        model.write(
            {name: own.astype(np.float32) for name, own in found.items() if name not in model.settled}
        )
    return model


def _with_scale_of_past(blueprint: Blueprint) -> Blueprint:
    """A Forecast answers in the units of its input, so a scaled target has to be in those too.

    A scale of its own would be nearly the same, but off by more than all of a small series among large ones.
    """
    (source, *_), (port, *others) = blueprint.inputs, blueprint.outputs
    wiring, encoding = blueprint.wiring, source.encoding
    layer = wiring.layers[wiring.sources[port.name][0]]
    if not (isinstance(layer, Forecast) and isinstance(wiring.heads[port.name], Loss)):
        return blueprint  # Further weights, such as a new head's, answer in units of their own.
    if others or encoding is None or encoding.scaling is None:
        return blueprint
    scaling, at = encoding.scaling, layer.target
    if at >= len(scaling.scale) or not scaling.scale[at]:
        return blueprint
    if port.scaling is None or wiring.heads[port.name].is_for_amounts:
        raise SpecError(
            "A Forecast layer answers in the units of its scaled input, so it needs scale_target, and one of the "
            "losses mae, mse, huber and quantile."
        )
    offset = (
        (source.features[encoding.numbers[at]].offset or 0.0) if source.features and encoding.numbers else 0.0
    )
    shift = np.full(len(port.scaling.shift), scaling.shift[at] + offset)
    port = replace(port, scaling=Scaling.of(shift, scaling.scale[at], scaling.offset[at]))
    return dataclasses.replace(blueprint, outputs=(port,))


def parts_of(source: InputPort, data: Dataset, feeds: Feeds, horizon: int) -> dict[str, NDArray[Any]]:
    """For each window: its naive forecasts, the scale of their errors, its series and its clues to the noise."""
    assert source.schema and source.schema.windows
    steps = source.schema.windows
    past = past_of(source, feeds[source.name])
    seasons = sorted({*steps.seasons, *calendar_seasons(steps.pace)})
    found = {_NAIVE + name: own for name, own in naive_forecasts(past, horizon, seasons).items()}
    found |= {"scale": naive_errors(past, steps.seasons), "clues": clues_in(source, feeds)}
    return found if data.series is None else found | {"series": data.series.astype(object)}


def summary_of(found: Parts, target: str, weights: Weights) -> ForecastEvaluation:
    """From the `parts_of` all windows, with their "actual" and "predicted" values."""
    return ForecastEvaluation.from_forecasts(
        found["actual"],
        found["predicted"],
        naive_of(found),
        found["scale"],
        found.get("series"),
        target,
        weights,
    )


def naive_of(found: Parts) -> dict[str, NDArray[Any]]:
    """The naive forecasts among the `parts_of` some windows, by their descriptions."""
    return {name.removeprefix(_NAIVE): own for name, own in found.items() if name.startswith(_NAIVE)}
