"""Networks chosen from the data alone, and the training of any spec with checkpoints and a time budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from numpy.typing import ArrayLike

from lamella.data.dataset import Dataset
from lamella.defaults import series
from lamella.defaults.recipes import named, recipe
from lamella.engines import EngineChoice, team_of
from lamella.errors import SpecError
from lamella.files import StrPath
from lamella.fitting.checkpoints import Identity
from lamella.fitting.plan import Plan, SpecSource, override
from lamella.fitting.residuals import Residuals
from lamella.model.intervals import INTERVALS
from lamella.model.targets import ClassWeights
from lamella.network import Network
from lamella.nn.record import SavedModel
from lamella.training.control import Checkpoint, TimeBudget
from lamella.training.loop import check_listeners
from lamella.training.run import History

__all__ = ["Plan", "Trained", "named", "override", "recipe", "train", "train_spec"]


@dataclass(frozen=True)
class Trained:
    """A trained network, with each member's history, and the `history` that listeners saw."""

    network: Network
    histories: tuple[History, ...]
    history: History


def train(
    data: Dataset,
    *,
    task: str | None = None,
    seed: int = 0,
    backbone: object = None,
    fine_tune: bool = False,
    **options: Any,
) -> Network:
    """A network trained on `data` by the default `recipe`. `options` are those of `train_spec`."""
    if backbone not in (None, "none"):
        from lamella.pretrained.backbone import Backbone

        options["backbone"] = backbone = Backbone.open(backbone)
    spec = recipe(data, task=task, seed=seed, backbone=backbone, fine_tune=fine_tune)
    inputs = data.replace(y=None, classes=None) if task == "autoencode" else data
    return train_spec(spec, inputs, **options).network


def train_spec(
    spec: SpecSource,
    data: Dataset,
    *,
    listeners: Sequence[object] = (),
    checkpoint: StrPath | None = None,
    resume: bool | StrPath = False,
    time_budget: float | None = None,
    class_weights: ClassWeights = None,
    held_out: Dataset | None = None,
    backbone: object = None,
    params: Mapping[str, ArrayLike] | None = None,
    untrained: SavedModel | None = None,
    engine: EngineChoice = "native",
    threads: int | None = None,
) -> Trained:
    """Train the network, or the ensemble, that a spec describes. An autoencoder takes `data` without `y`.

    checkpoint: a model file that is written at the start, every 30 seconds and on Ctrl-C.
    resume: go on from `checkpoint`, if it has been written yet, to the same bits as an unbroken run.
        A path names another file to go on from, which is only read.
    time_budget: seconds after which training ends with what it has.
    held_out: rows that are set aside already. A spec that would hold some out only to calibrate takes these.
    backbone: the one that the spec names, if it is open already.
    untrained: the model of this spec to start from, if it has weights and preprocessing already.
    params: parameters to start from, by name.
    """
    plan = Plan.of(spec)
    start = checkpoint if resume is True else resume
    if resume and not start:
        raise SpecError("resume needs the checkpoint to go on from.")
    forecasts = series.forecasts(plan, data)
    given, data = data, series.with_equal_series(plan, data) if forecasts else data
    identity = Identity(plan, data, class_weights)
    residuals = Residuals()
    watching = [identity, *check_listeners(listeners), residuals]
    if time_budget is not None:
        watching.append(TimeBudget(time_budget))
    if checkpoint is not None:
        watching.append(Checkpoint(checkpoint))
    saved = identity.read(start) if start else None
    if begun := saved or untrained:
        network = Network.from_saved(begun, engine, threads)
    elif plan.backbone:
        from lamella.pretrained.backbone import Backbone

        is_open = (
            isinstance(backbone, Backbone) and backbone.name == plan.backbone
        )  # A search may try others.
        start_from = Backbone.open(backbone if is_open else plan.backbone).under(plan, data.schema)
        network = Network.from_saved(start_from, engine, threads)
    else:
        network = Network.from_spec(plan, engine=engine, threads=threads)
        if params:
            network.set_params(params)
    validation = held_out if identity.plan.calibrate and not plan.patience else None
    history = network.fit(
        data, validation=validation, listeners=watching, class_weights=class_weights, resume=saved is not None
    )
    intervals = residuals.intervals(network._model)
    if forecasts and not (plan.validation or history.stopped or team_of(engine)):
        intervals = series.backtest(network, plan, given, engine, threads)
    network.set_note(INTERVALS, None if intervals is None else msgspec.to_builtins(intervals))
    return Trained(network, history.members or (history,), history)
