"""Running a network over sequences a step at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.errors import DataError
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.model.feeds import input_feeds
from lamella.model.forward import one_or_all
from lamella.model.state import Model, row_count
from lamella.model.transcript import Transcript, needs_transcript


class Stepper:
    """Feeds sequences to a recurrent or causal network a little at a time, keeping its state between calls.

    Call it with one step of each sequence, (rows, features), to get (rows, outputs); or with several,
    (rows, time, features), to get what `output` would give for those steps. Real values are in the
    targets' own units, as `predict` gives them.
    """

    def __init__(self, model: Callable[[], Model]) -> None:
        self._model = model
        self._state: dict[str, NDArray[np.float32]] = {}
        self._transcript = Transcript() if needs_transcript(model()) else None
        model().lowered((), stateful=not self._transcript)

    def reset(self) -> None:
        """Forget the state, so that the next call begins new sequences."""
        self._state, self._transcript = {}, self._transcript and Transcript()

    def __call__(self, x: Any) -> Any:
        model = self._model()
        examples, one_step = _as_sequences(model, collect(model.blueprint, x))
        feeds = input_feeds(model, examples)
        results = (
            self._transcript.extend(model, feeds) if self._transcript else self._carried_on(model, feeds)
        )
        outputs = dict(zip(model.blueprint.wiring.outputs, results, strict=True))
        for port in model.blueprint.outputs:
            if port.task == "values":
                outputs[port.name] = port.in_own_units(outputs[port.name]).astype(np.float32)
        if one_step:
            outputs |= {key: x[:, 0] for key, x in outputs.items() if model.graph.values[key].lengths}
        return one_or_all(outputs)

    def _carried_on(self, model: Model, feeds: Feeds) -> list[NDArray[np.float32]]:
        steps, keys, rows = model.steps_of(feeds), model.blueprint.wiring.outputs, row_count(feeds)
        graph = model.lowered(steps, stateful=True)
        carried = graph.ledger.carried
        if any(len(part) != rows for part in self._state.values()):
            raise DataError(
                "The number of sequences has changed since the last call. Call reset() to begin new ones."
            )
        zeros = {name: np.zeros((rows, *value.shape), np.float32) for name, value in carried.items()}
        wanted = [*graph.results(), *carried.values()]
        predictor = model.remember(("stepper", steps), lambda: model.engine.predictor(wanted))
        results = predictor({**feeds, **(self._state or zeros)})
        self._state = dict(zip(carried, results[len(keys) :], strict=True))
        return results[: len(keys)]


def _as_sequences(model: Model, examples: Examples) -> tuple[Examples, bool]:
    """The examples with an axis of time, and whether they lacked one."""
    given = examples.inputs
    lacking = [
        port.name
        for port in model.blueprint.inputs
        if port.sequence and given[port.name].x.ndim <= len(port.shape)
    ]
    return Examples(given | {name: Dataset(given[name].x[:, None]) for name in lacking}, {}), bool(lacking)
