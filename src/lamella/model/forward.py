"""Running a model on the caller's data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.errors import DataError
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.feeds import input_feeds, usual_range
from lamella.model.frames import offsets_of
from lamella.model.numbers import LARGEST, quick_magnitude
from lamella.model.state import Model

Shortcut = Callable[[Any], NDArray[np.float32] | None]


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
    special = any(layer.reads == "codes" for layer in wiring.layers.values()) or any(offsets_of(port))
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

    def __init__(self, model: Callable[[], Model]) -> None:
        self._model = model
        self._state: dict[str, NDArray[np.float32]] = {}
        model().lowered((), stateful=True)

    def reset(self) -> None:
        """Forget the state, so that the next call begins new sequences."""
        self._state = {}

    def __call__(self, x: Any) -> Any:
        model = self._model()
        examples, one_step = _as_sequences(model, collect(model.blueprint, x))
        feeds = input_feeds(model, examples)
        steps, keys = model.steps_of(feeds), model.blueprint.wiring.outputs
        graph = model.lowered(steps, stateful=True)
        carried = graph.ledger.carried
        if any(len(part) != len(examples) for part in self._state.values()):
            raise DataError(
                "The number of sequences has changed since the last call. Call reset() to begin new ones."
            )
        zeros = {name: np.zeros((len(examples), *value.shape), np.float32) for name, value in carried.items()}
        wanted = [*graph.results(), *carried.values()]
        predictor = model.remember(("stepper", steps), lambda: model.engine.predictor(wanted))
        results = predictor(feeds | (self._state or zeros))
        outputs = dict(zip(keys, results[: len(keys)], strict=True))
        self._state = dict(zip(carried, results[len(keys) :], strict=True))
        if one_step:
            outputs |= {key: outputs[key][:, 0] for key in keys if graph.values[key].lengths}
        return one_or_all(outputs)


def _as_sequences(model: Model, examples: Examples) -> tuple[Examples, bool]:
    """The examples with an axis of time, and whether they lacked one."""
    given = examples.inputs
    lacking = [
        port.name
        for port in model.blueprint.inputs
        if port.sequence and given[port.name].x.ndim <= len(port.shape)
    ]
    return Examples(given | {name: Dataset(given[name].x[:, None]) for name in lacking}, {}), bool(lacking)
