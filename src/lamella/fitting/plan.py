"""A spec with what it says about training beyond the network: validation, patience, calibration and ensemble."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from lamella.errors import ModelFileError, SpecError
from lamella.files import StrPath
from lamella.formats.specs import read_spec, without_unset
from lamella.model.resuming import PLAN, pending_plan
from lamella.model.state import Model
from lamella.model.trunk import BACKBONE
from lamella.nn.layers import Head
from lamella.nn.names import refuse_unknown
from lamella.nn.record import Notes
from lamella.nn.settings import Count, NonNegative, Share, checked, is_default, to_plain
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam
from lamella.training.control import EarlyStopping

Spec = dict[str, Any]
SpecSource = StrPath | Mapping[str, Any]

MAX_MEMBERS = 100

_ALWAYS_SHOWN = ("lr", "rate", "bins")  # even at their defaults, since they are what people edit
_IN_FIT = ("validation", "patience", "calibrate", "staggered")
FIT_SETTINGS = (*Fit.__struct_fields__, *_IN_FIT)
_Members = Annotated[int, msgspec.Meta(ge=1, le=MAX_MEMBERS)]


@dataclass(frozen=True)
class Plan:
    """A spec that has been checked. `defaults.Plan.of` gives one.

    Attributes:
        network: The layers and settings of one network.
        members: How many copies of the network are trained, each from its own seed, and averaged.
        validation: The share of the rows that each holds out, and measures after every epoch.
        patience: Each stops after this many epochs without a better validation loss, and keeps its best
            weights.
        calibrate: Each ends by fitting the temperature of its probabilities to the rows that it held out. On
            a frozen backbone it needs none: further heads are trained for it, each without some of the rows.
        fine_tune: Once the layers have learned from the backbone's features, its last blocks are trained with
            them.
        backbone: The pretrained network whose features the layers read.
        staggered: The members hold out different rows, as in cross-validation, and not each a random share.
    """

    network: NetworkSpec
    members: int = 1
    validation: float | None = None
    patience: int | None = None
    calibrate: bool = False
    fine_tune: bool = False
    backbone: str | None = None
    staggered: bool = False

    @classmethod
    def of(cls, source: "SpecSource | Plan") -> "Plan":
        """Check a spec.

        Args:
            source: A dict; or TOML, JSON or YAML, as text or as a file.
        """
        if isinstance(source, Plan):
            return source
        spec = read_spec(source)
        fit = _fit_table(spec)
        refuse_unknown(
            "spec setting", spec, [*NetworkSpec.__struct_fields__, "ensemble", "backbone", "fine_tune"]
        )
        refuse_unknown("fit setting", fit, FIT_SETTINGS)
        backbone = checked(spec.pop("backbone", None), str | None, "backbone")
        backbone = None if backbone == "none" else backbone
        given = {name: fit.pop(name) for name in _IN_FIT if name in fit}
        own = _checked(
            bool(backbone), spec.pop("ensemble", 1), fine_tune=spec.pop("fine_tune", False), **given
        )
        plan = cls(NetworkSpec.from_mapping({**spec, "fit": fit}), backbone=backbone, **own)
        if plan.calibrate and not any(isinstance(x, Head) and x.has_temperature for x in plan.network.layers):
            raise SpecError("calibrate needs an Output that gives probabilities. Take it out of the spec.")
        return plan

    @classmethod
    def of_model(cls, model: Model, resume: bool = False) -> "Plan":
        """What a model's next `fit` is to do.

        Args:
            model: A network's inner state.
            resume: Whether that `fit` continues an unfinished one.
        """
        if not pending_plan(model, resume):
            return cls(model.blueprint.spec)
        try:
            return cls(model.blueprint.spec, **_checked(BACKBONE in model.notes, **model.notes[PLAN].data))
        except (SpecError, TypeError) as error:
            raise ModelFileError(f"The model's note on its plan is damaged: {error}") from error

    def notes(self) -> dict[str, Notes]:
        """What a model keeps of the plan, beside the network's spec, until it is trained."""
        if self.members == 1 and not (self.validation or self.calibrate or self.fine_tune):
            return {}
        tuning = {"fine_tune": True} if self.fine_tune else {}
        return {PLAN: Notes({"ensemble": self.members, **self._in_fit(), **tuning})}

    def _in_fit(self) -> Spec:
        return {name: value for name in _IN_FIT if (value := getattr(self, name))}

    def stopping(self) -> list[EarlyStopping]:
        """New listeners for one network's `patience`."""
        return [EarlyStopping(self.patience)] if self.patience else []

    def spec(self) -> Spec:
        """As plain data that TOML can hold, without most settings that are at their defaults."""
        spec: Spec = without_unset(_brief(self.network))
        del spec["type"]
        fit = msgspec.structs.asdict(self.network.fit)
        if fit["shuffle"]:
            del fit["shuffle"]
        if self.backbone:
            spec = {"backbone": self.backbone, "fine_tune": self.fine_tune} | spec
        return self.added_to(spec | {"seed": self.network.seed, "fit": fit})

    def added_to(self, spec: Spec) -> Spec:
        """A spec with the plan's own settings added.

        Args:
            spec: That of one network, as a dict.
        """
        fit = spec["fit"] | (self._in_fit() if self.validation or self.backbone else {})
        spec = spec | {"fit": {name: value for name, value in fit.items() if value is not None}}
        return spec | {"ensemble": self.members} if self.members > 1 else spec


def override(
    spec: SpecSource,
    *,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
) -> Spec:
    """A copy of a spec, as a dict, with some settings changed.

    Args:
        spec: A dict; or TOML, JSON or YAML, as text or as a file.
        epochs, batch_size: As for `Network.fit`.
        lr: The learning rate. A schedule keeps its shape, and peaks there.
        seed: As for `Network`.
    """
    changed = copy.deepcopy(read_spec(spec))
    for name, value in (("epochs", epochs), ("batch_size", batch_size)):
        if value is not None:
            changed["fit"] = {**_fit_table(changed), name: value}
    if seed is not None:
        changed["seed"] = seed
    if lr is not None:
        lr = checked(lr, NonNegative, "The learning rate")
        changed["updater"] = _with_rate(changed.get("updater", _brief(Adam())), lr)
    return changed


def _with_rate(updater: object, lr: float) -> object:
    updater = {"type": updater} if isinstance(updater, str) else _brief(updater)
    if not isinstance(updater, dict):
        return updater  # Checking the spec reports it.
    schedule = updater.get("lr")
    if isinstance(schedule, dict) and "lr" in schedule:
        return {**updater, "lr": {**schedule, "lr": lr}}
    return {**updater, "lr": lr}


def _brief(value: object) -> Any:
    return to_plain(value, lambda settings, name: name in _ALWAYS_SHOWN or not is_default(settings, name))


def _fit_table(spec: Spec) -> Spec:
    fit = spec.get("fit", {})
    if not isinstance(fit, Mapping):
        raise SpecError(f"fit must be a table such as {{ epochs = 10 }}, not {fit!r}.")
    return dict(fit)


def _checked(
    on_backbone: bool,
    /,
    ensemble: object,
    validation: object = None,
    patience: object = None,
    calibrate: object = False,
    fine_tune: object = False,
    staggered: object = False,
) -> dict[str, Any]:
    members = checked(ensemble, _Members, "ensemble")
    share = checked(validation, Share | None, "fit's validation") or None
    epochs = checked(patience, Count | None, "fit's patience")
    calibrates = checked(calibrate, bool, "fit's calibrate")
    tunes = checked(fine_tune, bool, "fine_tune")
    if tunes and not on_backbone:
        raise SpecError('fine_tune trains a pretrained network. Add one, as backbone = "mobilenet".')
    if on_backbone and members > 1:
        raise SpecError("A backbone takes one head. Take ensemble out of the spec.")
    if (epochs or (calibrates and (tunes or not on_backbone))) and not share:
        name = "patience" if epochs else "calibrate"
        raise SpecError(f"{name} needs rows to measure on. Add validation = 0.1 beside it.")
    fit = (share, epochs, calibrates, checked(staggered, bool, "fit's staggered"))
    return {"members": members, "fine_tune": tunes, **dict(zip(_IN_FIT, fit, strict=True))}
