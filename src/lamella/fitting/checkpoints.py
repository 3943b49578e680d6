"""What a checkpoint keeps beyond one network's `fit`: which run it belongs to, and an ensemble's members."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from lamella.data.chunks import chunks
from lamella.data.dataset import Dataset
from lamella.engines.protocol import checksum_of
from lamella.errors import DataError, ModelFileError, SpecError, warn
from lamella.files import StrPath, expanded
from lamella.fitting.merging import merged
from lamella.fitting.plan import FIT_SETTINGS, Plan, Spec
from lamella.formats import native
from lamella.model.resuming import under, within
from lamella.model.state import Model
from lamella.model.targets import ClassWeights
from lamella.nn.layers import EmbedCategories, Head
from lamella.nn.record import Blueprint, Notes, OutputPort, Progress, SavedModel
from lamella.nn.settings import defaults_of, to_plain
from lamella.nn.spec import NetworkSpec
from lamella.training.listeners import Listener
from lamella.training.run import UNFINISHED, Run


class Identity(Listener):
    """Notes the spec in a checkpoint, so that another run is never resumed in place of the one asked for.

    recipe: gives the default plan for the data, if it has one. Only a checkpoint of the first edition needs it.
    """

    def __init__(
        self, plan: Plan, data: Dataset, class_weights: ClassWeights, recipe: Callable[[], Plan | None]
    ) -> None:
        self.plan, self._data, self._class_weights, self._recipe = plan, data, class_weights, recipe
        self._edition: dict[str, int] = {"edition": 3}

    def on_start(self, run: Run) -> None:
        """There is nothing to prepare, but a listener needs a hook."""

    def state(self) -> Notes:
        return Notes(self._facts)

    def resume(self, state: Notes) -> None:
        """`read` has compared the two already."""

    def read(self, path: StrPath) -> SavedModel | None:
        """The checkpoint of this run, or None if there is no such file yet."""
        if not expanded(path).exists():
            return None
        saved = native.read(path)
        before = next((note.data for key, note in saved.notes.items() if key.startswith(_KEY)), {})
        if "data" not in before or not isinstance(before.get("settings"), dict):
            raise ModelFileError(f"{path} is no checkpoint of training from a spec, so it cannot be resumed.")
        if before.get("edition") != self._edition["edition"]:
            self.plan, self._edition = _in_second_edition(self.plan), {"edition": 2}
        asked = self.plan
        if "edition" not in before:
            self.plan, self._edition = _in_first_edition(asked, self._recipe(), before["settings"]), {}
        if before["data"] != self._facts["data"]:
            raise DataError(
                f"The data differs from that of the run in {path}, in its rows, weights or order."
            )
        was, now = before["settings"], self._facts["settings"]
        for name in was | now:
            if was.get(name) != now.get(name):
                raise SpecError(
                    f"The run in {path} had {name} = {was.get(name)}, not {now.get(name)}. "
                    "Resume it with the settings that it had, or start afresh."
                )
        if not self._edition and self.plan.network.layers != _without_gains(asked).network.layers:
            warn(
                "This run was begun by an earlier version, and goes on with the network and training that it had."
            )
        return replace(saved, notes=saved.notes | self.plan.notes())  # The file need not have that note.

    @cached_property
    def _facts(self) -> dict[str, Any]:
        spec = self.plan.spec()
        settings = spec.pop("fit") | spec | {"class_weights": repr(self._class_weights)}
        return {"data": checksum(self._data), "settings": settings} | self._edition


_KEY = f"{UNFINISHED}/Identity"  # A listener's state is stored under its class's name, so that must stay.


def _in_second_edition(plan: Plan) -> Plan:
    """Up to that edition a run noted no setting that was == its default, such as `bias=False`."""
    layers = to_plain(
        plan.network.layers, lambda own, name: getattr(own, name) != defaults_of(type(own))[name]
    )
    return replace(plan, network=plan.network.replace(layers=layers))


def _in_first_edition(plan: Plan, recipe: Plan | None, settings: dict[str, Any]) -> Plan:
    """What the first edition would have made of the same request, so that its run ends as it would have.

    Where a recipe is another network now, the run's own stands for it. Whatever the request changes in today's
    recipe it changes in that one too, so a setting that the run did not have is refused as for any other run.
    """
    earlier = _without_gains(plan)
    if recipe is None or plan.network.layers != recipe.network.layers:
        return earlier
    spec = {name: value for name, value in settings.items() if name != "class_weights"}
    fit = {name: spec.pop(name) for name in FIT_SETTINGS if name in spec}
    if spec.get("layers") == earlier.spec()["layers"]:
        return earlier
    return Plan.of(
        _changed_alike(spec | {"fit": fit}, recipe.spec(), plan.spec()) | {"seed": plan.network.seed}
    )


def _changed_alike(spec: Spec, before: Spec, after: Spec) -> Spec:
    """`spec` with the changes that make `after` of `before`, at any depth."""
    changed = dict(spec)
    for name in before | after:
        three = spec.get(name), before.get(name), after.get(name)
        if name not in after:
            changed.pop(name, None)
        elif all(isinstance(own, dict) for own in three):
            changed[name] = _changed_alike(spec[name], before[name], after[name])
        elif before.get(name) != after[name]:
            changed[name] = after[name]
    return changed


def _without_gains(plan: Plan) -> Plan:
    """Without what the recipes have gained since the first edition."""
    layers = [
        layer.replace(keep_sign=False, backtest=False) if isinstance(layer, Head) else layer
        for layer in plan.network.layers
        if not isinstance(layer, EmbedCategories)
    ]
    validation = None if plan.calibrate and not plan.patience else plan.validation
    return Plan(plan.network.replace(layers=layers), plan.members, validation, plan.patience)


def checksum(data: Dataset) -> int:
    """Of every row's inputs, target, length and weight, and of the groups and times that validation goes by."""
    total = 0
    for _, rows in chunks(data):
        groups = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
        arrays = (rows.x, rows.y, rows.lengths, rows.weights, groups, rows.times)
        total = checksum_of((array for array in arrays if array is not None), total)
    return total


def packed(states: Sequence[SavedModel], notes: dict[str, Notes]) -> SavedModel:
    """The merged model as it stands, with every member's own checkpoint added to `notes`."""
    notes = dict(notes)
    for number, state in enumerate(states, 1):
        facts = {"spec": state.blueprint.spec.to_mapping(), "progress": list(state.progress)}
        facts["outputs"] = msgspec.to_builtins(state.blueprint.outputs)
        key = f"{UNFINISHED}/member{number}"
        notes |= {key: Notes(facts, state.params | state.moments)} | under(key, state.notes)
    return replace(merged(states), notes=notes)


def unpacked(model: Model) -> list[SavedModel]:
    """The members' checkpoints that `packed` put away."""
    keys = (f"{UNFINISHED}/member{number}" for number in itertools.count(1))
    try:
        return [_member(model, key) for key in itertools.takewhile(model.notes.__contains__, keys)]
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise ModelFileError(f"The checkpoint is damaged ({error!r}). Start afresh.") from error


def _member(model: Model, key: str) -> SavedModel:
    facts, arrays = model.notes[key].data, model.notes[key].arrays
    outputs = msgspec.convert(facts["outputs"], tuple[OutputPort, ...])
    spec = NetworkSpec.from_mapping(msgspec.convert(facts["spec"], dict[str, Any]))
    blueprint = Blueprint(spec, model.blueprint.inputs, outputs)
    for name in {port.name for port in outputs} ^ set(blueprint.wiring.outputs):
        raise KeyError(name)
    return SavedModel(
        blueprint,
        {name: array for name, array in arrays.items() if ":" not in name},
        {name: array for name, array in arrays.items() if ":" in name},
        Progress(*msgspec.convert(facts["progress"], list[int])),
        within(model.notes, key),
    )
