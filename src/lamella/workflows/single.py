"""Training one network from a spec where `defaults.train_spec` cannot: on a stream, or without writing."""

from collections.abc import Sequence
from pathlib import Path

from lamella import defaults
from lamella.data.dataset import Dataset
from lamella.data.streams.stream import DataStream
from lamella.defaults.checkpoints import Identity
from lamella.defaults.plan import Plan, Spec
from lamella.network import Network
from lamella.training.control import Checkpoint, EarlyStopping, TimeBudget
from lamella.workflows.choices import Method


def fit_single(
    method: Method,
    spec: Spec,
    data: Dataset | DataStream,
    listeners: Sequence[object],
    checkpoint: Path | None = None,
    resume_from: Path | None = None,
) -> defaults.Trained:
    """Train, keeping the progress in `checkpoint`, and going on from `resume_from` if that exists."""
    plan = Plan.of(spec)
    identity = Identity(plan, data.sample if isinstance(data, DataStream) else data, method.class_weights)
    saved = identity.read(resume_from) if resume_from else None
    network = (
        Network.from_saved(saved, method.engine, method.threads)
        if saved
        else Network.from_spec(plan.network.to_mapping(), engine=method.engine, threads=method.threads)
    )
    watching = [*([EarlyStopping(plan.patience)] if plan.patience else []), identity, *listeners]
    watching += [] if method.time_budget is None else [TimeBudget(method.time_budget)]
    watching += [] if checkpoint is None else [Checkpoint(checkpoint)]
    history = network.fit(
        data,
        validation=plan.validation,
        listeners=watching,
        class_weights=method.class_weights,
        resume=bool(saved),
    )
    return defaults.Trained(network, (history,), history)
