"""From the arguments of `fit` to a model whose preprocessing and classes are settled, and its feeds."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from lamella.data.dataset import Dataset
from lamella.engines.protocol import Feeds
from lamella.errors import DataError, ShapeError, SpecError, warn
from lamella.model.collecting import collect
from lamella.model.cuts import asks_for_cuts, with_cuts
from lamella.model.examples import Examples
from lamella.model.feeds import embedding_of, input_feeds
from lamella.model.inputs import with_inputs
from lamella.model.outputs import unpinned, with_outputs
from lamella.model.portrait import Portrait
from lamella.model.scores import with_classifiers
from lamella.model.state import Model
from lamella.model.targets import ClassWeights, target_feeds
from lamella.nn.layers import Forecast
from lamella.nn.record import Blueprint

_REMEMBERED_ROWS = 256


class Request(msgspec.Struct, eq=False):
    """The arguments of `fit`. `options` holds those of Fit's fields that the caller gave.

    `calibrate` comes from the plan. `turn` is a seed and a start, as `Splitter.split` takes them, for a member that
    holds out other rows than the rest.
    """

    x: Any
    y: Any
    options: dict[str, Any]
    validation: Any = None
    weights: Any = None
    class_weights: ClassWeights = None
    listeners: Any = None
    resume: bool = False
    calibrate: bool = False
    turn: tuple[int, float] | None = None

    @property
    def holds_out(self) -> bool:
        """Whether validation is on a share, or a number, of the training rows."""
        return isinstance(self.validation, int | float | np.number)


class Prepared(NamedTuple):
    """The model to train, the training examples with their feeds, and those to validate on."""

    model: Model
    examples: Examples
    feeds: Feeds
    held_out: Examples | None = None
    held_feeds: Feeds | None = None


def prepare(model: Model, request: Request, sample: Callable[[Blueprint], Examples] | None) -> Prepared:
    """Check all of the data. For batches from an iterable, `sample` gives the rows that stand for them."""
    model = _retargeted(model, request.x)
    if sample:
        examples = sample(model.blueprint)
    else:
        examples = collect(model.blueprint, request.x, request.y, request.weights, targets=True, chunked=True)
    weights = examples.weights if examples.whole is None else examples.whole.weights
    if weights is not None and not weights.any():
        raise DataError("All the weights are 0, so there is nothing to learn from.")
    if request.holds_out and request.validation != 0:
        prepared = _split(model, examples, request)
    else:
        prepared = _settled(model, examples, request.class_weights)
    if not model.blueprint.outputs:
        _portray(prepared.model, examples)
    if request.validation is None or request.holds_out:
        return prepared
    try:
        held_out = collect(
            prepared.model.blueprint, *_validation_arguments(request), targets=True, chunked=True
        )
        return prepared._replace(held_out=held_out, held_feeds=training_feeds(prepared.model, held_out))
    except (DataError, ShapeError) as error:
        raise type(error)(f"In the validation data: {error}") from None


def _retargeted(model: Model, data: object) -> Model:
    """A new head on a table's network learns the target of its first data, which need not be the old one."""
    blueprint = model.blueprint
    if blueprint.outputs or not (blueprint.inputs and isinstance(data, Dataset) and data.schema):
        return model
    port, *others = blueprint.inputs
    if port.schema is None or (schema := port.schema.retargeted(data.schema)) is port.schema:
        return model
    inputs = (msgspec.structs.replace(port, schema=schema), *others)
    return model.derive(dataclasses.replace(blueprint, inputs=inputs))


def training_feeds(
    model: Model, examples: Examples, class_weights: ClassWeights = None, *, warns: bool = True
) -> Feeds:
    """The inputs, targets and weights for a model that is settled."""
    feeds = input_feeds(model, examples, warns=warns)
    return feeds | target_feeds(model, examples, feeds, class_weights)


def _settled(
    model: Model, examples: Examples, class_weights: ClassWeights, every: Examples | None = None
) -> Prepared:
    """every: the `examples` with those that are held out."""
    encoded = any(port.encoding for port in model.blueprint.inputs[:1])  # Weights may depend on its width.
    if (blueprint := with_inputs(model.blueprint, examples, fit=True)) is not model.blueprint:
        # The file of an untrained network has weights from the seed, for the raw columns.
        redrawn = model.settled and not encoded and model.blueprint.inputs and model.sketched is model
        model = model.derive(blueprint, (model.given_params() if redrawn else model.settled).__contains__)
    feeds = input_feeds(model, examples)
    if not blueprint.outputs:
        _check_losses(blueprint)
        model = with_classifiers(model, examples, feeds)
        model = model.derive(with_outputs(model, examples, feeds, fit=True))
        if any(isinstance(layer, Forecast) for layer in blueprint.spec.layers):
            from lamella.model.forecasts import with_forecast_settled  # It would slow `import lamella`.

            model = with_forecast_settled(model, examples)
        if (
            blueprint.wiring.heads[(port := model.blueprint.outputs[0]).name].backtest
            and port.task != "input"
        ):
            from lamella.model.trends import with_trend  # It would slow `import lamella`.

            model = model.derive(with_trend(model.blueprint, feeds | target_feeds(model, examples, feeds)))
        if asks_for_cuts(blueprint) and not encoded:
            model = model.derive(with_cuts(model.blueprint, feeds | target_feeds(model, examples, feeds)))
    if (blueprint := unpinned(model.blueprint, examples if every is None else every)) is not model.blueprint:
        model = model.derive(blueprint)
    return Prepared(model, examples, feeds | target_feeds(model, examples, feeds, class_weights))


def _portray(model: Model, examples: Examples) -> None:
    """Like the preprocessing, the summary is of the first training's data."""
    port, *others = model.blueprint.inputs
    data = examples.first if examples.whole is None else examples.whole
    bare_codes = embedding_of(model.blueprint, port.name) or not isinstance(examples.first.x, np.ndarray)
    if (port.schema or not (others or bare_codes)) and (portrait := Portrait.of(port, data)):
        model.notes = model.notes | portrait.notes()


def _check_losses(blueprint: Blueprint) -> None:
    for key, head in blueprint.wiring.heads.items():
        if head.picks_one and head.final_activation == "sigmoid":
            raise SpecError(
                f"{blueprint.wiring.describe(key)}: {head.loss} would drive every sigmoid to 1. "
                'Use loss="binary_cross_entropy", or leave out the activation.'
            )


def _split(model: Model, examples: Examples, request: Request) -> Prepared:
    share, rows = request.validation, len(examples if examples.whole is None else examples.whole)
    if isinstance(share, bool) or not (
        0 < share < 1 or (isinstance(share, int | np.integer) and 0 < share < rows)
    ):
        raise SpecError(
            f"validation must be a share such as 0.1, fewer than {rows:,} rows, or data; not {share!r}."
        )
    try:
        kept, held = _parts(
            model.blueprint, examples, share, *(request.turn or (model.blueprint.spec.seed, 0.0))
        )
        prepared = _settled(model, kept, request.class_weights, examples)
        feeds = training_feeds(prepared.model, held, warns=False)
        if examples.whole is None and request.turn is None:
            _check_unseen(prepared.model, kept.first, held.first)
        return prepared._replace(held_out=held, held_feeds=feeds)
    except (DataError, ShapeError):
        _settled(model, examples, request.class_weights)  # Only this error has the caller's row numbers.
        raise


def _check_unseen(model: Model, kept: Dataset, held: Dataset) -> None:
    """Rows are held out by position, so in another order, or among more rows, those of the last fit are not."""
    from lamella.data.copies import hashes_of

    hashes, sample = hashes_of(held), hashes_of(kept[:: len(kept) // _REMEMBERED_ROWS + 1])
    # Where rows repeat anyway, a match says nothing.
    telling = not np.isin(sample, hashes).any()
    if (
        telling
        and model.progress.step
        and model.trained_on is not None
        and np.isin(model.trained_on, hashes).sum() > 2
    ):
        warn(
            "An earlier fit trained on some of the rows that this one holds out, which inflates the validation "
            "scores. Split the data once, and give the held-out part as validation= to every fit."
        )
    model.trained_on = sample


def _parts(blueprint: Blueprint, examples: Examples, share: float, seed: int, start: float) -> list[Examples]:
    from lamella.data.splits import Splitter

    data = examples.numbered() if examples.whole is None else examples.whole
    # A network that takes its groups as an input can only be stopped in time on values that it has seen.
    schema = examples.first.schema
    parts = Splitter(data, None if schema and schema.subject else data.groups).split(share, seed, start)
    if examples.whole is None:
        return [examples[part.x] for part in parts]
    return [collect(blueprint, part, targets=True, chunked=True) for part in parts]


def _validation_arguments(request: Request) -> tuple[Any, ...]:
    """(x,), (x, y) or (x, y, weights). Where training has no y, a list may be the rows or the inputs."""
    given = request.validation
    listed = isinstance(given, tuple) or (isinstance(given, list) and request.y is not None)
    return tuple(given) if listed and len(given) in (2, 3) else (given,)
