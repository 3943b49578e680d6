"""Running a model on the caller's data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError
from lamella.model.examples import Examples, collect
from lamella.model.inputs import check_codes, input_feeds, sketch, usual_range
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.state import Model
from lamella.nn.lowering import lengths_name, lower

Shortcut = Callable[[Any], NDArray[np.float32] | None]


def checked_feeds(model: Model, examples: Examples) -> dict[str, NDArray[Any]]:
    """The inputs as feeds, refusing those that the network would answer wrongly."""
    feeds = input_feeds(model.blueprint, examples)
    check_codes(model.blueprint, feeds)
    shortest = {name: int(feeds[lengths_name(name)].min()) for name, _ in model.steps_of(feeds)}
    if shortest:
        # Padding would hide a sequence that is too short for a window, so try the shortest by itself.
        try:
            model.remember(("fits", *shortest.values()), lambda: lower(sketch(model.blueprint), shortest))
        except ShapeError as error:
            raise ShapeError(f"The shortest sequence has {min(shortest.values())} steps. {error}") from None
    return feeds


def forward(model: Model, feeds: Feeds, keys: tuple[str, ...] = ()) -> dict[str, NDArray[np.float32]]:
    """The outputs, or the values of the layers with these keys."""
    results = model.predictor(model.steps_of(feeds), keys)(feeds)
    return dict(zip(keys or model.blueprint.wiring.outputs, results, strict=True))


def one_or_all(by_name: dict[str, Any]) -> Any:
    """The only value, or else the dict."""
    return next(iter(by_name.values())) if len(by_name) == 1 else by_name


def shortcut(model: Model) -> Shortcut | None:
    """`output` for float32 arrays that need no conversion and give no cause for a message; None for the rest.

    It exists because checking a single row in the general way takes longer than computing its answer.
    """
    (port, *others), wiring = model.blueprint.inputs, model.blueprint.wiring
    special = any(layer.reads == "codes" for layer in wiring.layers.values())
    if others or port.sequence or special or len(wiring.outputs) > 1:
        return None
    name, shape, predictor = port.name, port.shape, model.predictor(())
    low, high = usual_range(port)
    high = min(high, LARGEST)

    def output(x: Any) -> NDArray[np.float32] | None:
        if type(x) is np.ndarray and x.shape[1:] == shape and low <= quick_magnitude(x) <= high and len(x):
            return predictor({name: x})[0]
        return None

    return output


class Stepper:
    """Feeds sequences to a recurrent network a little at a time, keeping its state between calls.

    Call it with one step of each sequence, (rows, features), to get (rows, outputs); or with several,
    (rows, time, features), to get what `output` would give for those steps.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._state: dict[str, NDArray[np.float32]] = {}
        model.lowered((), stateful=True)

    def reset(self) -> None:
        """Forget the state, so that the next call begins new sequences."""
        self._state = {}

    def __call__(self, x: Any) -> Any:
        model = self._model
        examples = collect(model.blueprint, x)
        single = [
            port.name
            for port in model.blueprint.inputs
            if port.sequence and examples.inputs[port.name].x.ndim <= len(port.shape)
        ]
        if single:
            examples = collect(
                model.blueprint,
                {name: data.x[:, None] if name in single else data for name, data in examples.inputs.items()},
            )
        feeds = checked_feeds(model, examples)
        steps = model.steps_of(feeds)
        graph = model.lowered(steps, stateful=True)
        carried, keys = graph.ledger.carried, model.blueprint.wiring.outputs
        state = self._state or {
            name: np.zeros((len(examples), *value.shape), np.float32) for name, value in carried.items()
        }
        if any(len(part) != len(examples) for part in state.values()):
            raise DataError(
                "The number of sequences has changed since the last call. Call reset() to begin new ones."
            )
        predictor = model.remember(
            ("stepper", steps), lambda: model.engine.predictor([*graph.results(), *carried.values()])
        )
        results = predictor(feeds | state)
        self._state = dict(zip(carried, results[len(keys) :], strict=True))
        per_step = {key: bool(single) and graph.values[key].lengths is not None for key in keys}
        return one_or_all(
            {
                key: result[:, 0] if per_step[key] else result
                for key, result in zip(keys, results, strict=False)
            }
        )
