"""The settings that bear on training alone: updaters, schedules, penalties, limits and initialisers."""

from typing import Any

import numpy as np

from lamella.errors import SpecError
from lamella.formats.dl4j.conf import Conf
from lamella.formats.importing.builder import Notices
from lamella.nn import initializers, schedules, updaters
from lamella.nn.updaters import Clip, Rate, Updater

_MOMENTS = {"beta1": "beta1", "beta2": "beta2", "eps": "epsilon"}

# By DL4J's class: Lamella's, and the key of each of its settings.
UPDATERS: dict[str, tuple[type[Updater], dict[str, str]]] = {
    "Sgd": (updaters.Sgd, {}),
    "Nesterovs": (updaters.Nesterovs, {"momentum": "momentum"}),
    "Adam": (updaters.Adam, _MOMENTS),
    "AdaMax": (updaters.AdaMax, _MOMENTS),
    "Nadam": (updaters.Nadam, _MOMENTS),
    "AMSGrad": (updaters.AMSGrad, _MOMENTS),
    "AdaGrad": (updaters.AdaGrad, {"eps": "epsilon"}),
    "RmsProp": (updaters.RmsProp, {"decay": "rmsDecay", "eps": "epsilon"}),
    "AdaDelta": (updaters.AdaDelta, {"rho": "rho", "eps": "epsilon"}),
}
SCHEDULES: dict[str, tuple[type[schedules.Schedule], dict[str, str]]] = {
    "MapSchedule": (schedules.MapSchedule, {"rates": "values"}),
    "StepSchedule": (schedules.StepSchedule, {"lr": "initialValue", "decay": "decayRate", "every": "step"}),
    "ExponentialSchedule": (schedules.ExponentialSchedule, {"lr": "initialValue", "gamma": "gamma"}),
    "InverseSchedule": (
        schedules.InverseSchedule,
        {"lr": "initialValue", "gamma": "gamma", "power": "power"},
    ),
}
CLIPS: dict[str, Clip] = {
    "RenormalizeL2PerLayer": updaters.UnitNorm(),
    "RenormalizeL2PerParamType": updaters.UnitNorm(per="parameter"),
    "ClipL2PerLayer": updaters.ClipNorm(),
    "ClipL2PerParamType": updaters.ClipNorm(per="parameter"),
    "ClipElementWiseAbsoluteValue": updaters.ClipValue(),
}
INITIALIZERS: dict[str, initializers.Initializer] = {
    "WeightInitXavier": initializers.Xavier(),
    "WeightInitXavierUniform": initializers.XavierUniform(),
    "WeightInitXavierLegacy": initializers.XavierLegacy(),
    "WeightInitRelu": initializers.He(),
    "WeightInitReluUniform": initializers.HeUniform(),
    "WeightInitNormal": initializers.Lecun(),
    "WeightInitUniform": initializers.Uniform(),
}
PENALTIES = {
    "L1Regularization": ("l1", "l1"),
    "L2Regularization": ("l2", "l2"),
    "WeightDecay": ("weight_decay", "coeff"),
}


def state_size(updater: Conf | None) -> int:
    """How many numbers DL4J's updater keeps for each parameter."""
    if updater is None:
        return 0
    return (
        len(UPDATERS[updater.kind][0].moments)
        if updater.kind in UPDATERS
        else 2 * (updater.kind == "AdaBelief")
    )


def layer_settings(layer: Conf, notices: Notices) -> dict[str, Any]:
    """A layer's updater, penalties, clip and init, by their names in Lamella."""
    updater = _updater(layer.child("iUpdater"), notices)
    init = layer.child("weightInitFn")
    settings: dict[str, Any] = {
        "updater": updater,
        "clip": _clip(layer),
        "init": init and initializer(init),
    }
    settings |= _penalties(layer, updater, notices)
    if layer.child("biasUpdater") not in (None, layer.child("iUpdater")):
        notices.add("biases use their weights' updater and learning rate")
    for key, what in (
        ("regularizationBias", "penalties on biases"),
        ("constraints", "constraints"),
        ("weightNoise", "weight noise"),
    ):
        if layer.has(key):
            notices.add(f"there is no counterpart of its {what}")
    if layer.get("oldStep", bool, False) and (updater.moments or settings["clip"]):
        notices.add("gradients are averaged before the updater and any clipping, not after")
    return settings


def initializer(init: Conf) -> initializers.Initializer | None:
    """The counterpart of a weightInitFn, if there is one."""
    if init.kind == "WeightInitConstant":
        return initializers.Constant(init.get("value", float, 0.0))
    if init.kind != "WeightInitDistribution":
        return INITIALIZERS.get(init.kind)
    drawn = Conf.plain(init.get("distribution", dict, {}))
    kind = drawn.get("type", str, drawn.get("@class", str, "")).rpartition(".")[2]
    if kind in ("NormalDistribution", "GaussianDistribution") and drawn.get("std", float) > 0:
        return initializers.Normal(drawn.get("std", float), drawn.get("mean", float))
    if kind == "UniformDistribution" and drawn.get("lower", float) < drawn.get("upper", float):
        return initializers.Uniform(drawn.get("lower", float), drawn.get("upper", float))
    return initializers.Constant(drawn.get("value", float)) if kind == "ConstantDistribution" else None


def network_notices(settings: Conf, notices: Notices) -> None:
    """Note what the conf around a layer asks for that Lamella does not do."""
    if (method := settings.get("optimizationAlgo", str, "")) not in ("", "STOCHASTIC_GRADIENT_DESCENT"):
        notices.add(f"plain gradient steps take the place of {method}")
    if (count := settings.get("numIterations", int, 1)) > 1:
        notices.add(f"each batch gets one step, not {count}")
    for key in ("miniBatch", "minimize"):
        if not settings.get(key, bool, True):
            notices.add(f"{key}(false) is left out")


def _updater(conf: Conf | None, notices: Notices) -> Updater:
    if conf is None or conf.kind == "NoOp":
        return updaters.Sgd(1.0) if conf else updaters.Sgd()
    if conf.kind not in UPDATERS:
        notices.add(f"Adam takes the place of {conf.kind}")
        return updaters.Adam(_rate(conf, notices))
    kind, keys = UPDATERS[conf.kind]
    settings = {name: conf.get(key, float) for name, key in keys.items() if conf.has(key)}
    if conf.has("momentumISchedule") or conf.has("momentumSchedule"):
        notices.add("the momentum does not follow its schedule")
    if conf.kind == "Nadam":
        notices.add("Nadam corrects the bias of both moments")
    rate = {} if conf.kind == "AdaDelta" else {"lr": _rate(conf, notices)}
    try:
        return kind(**rate, **settings)
    except SpecError as error:
        notices.add(f"{conf.kind} has its default settings, since {str(error).rstrip('.')}")
        return kind()


def _rate(updater: Conf, notices: Notices) -> Rate:
    schedule = updater.child("learningRateSchedule")
    if schedule is None:
        return abs(float(updater.get("learningRate", float, 1e-3)))
    if schedule.kind in SCHEDULES:
        kind, keys = SCHEDULES[schedule.kind]
        per = "epoch" if schedule.get("scheduleType", str, "") == "EPOCH" else "step"
        return kind.from_plain(
            {"type": kind.type_name(), "per": per} | {n: schedule.get(k, Any) for n, k in keys.items()}
        )
    if schedule.kind != "FixedSchedule":
        notices.add(f"the learning rate stays as it began, without {schedule.kind}")
    return _first_value(schedule, updater.get("learningRate", float, 1e-3))


def _first_value(schedule: Conf, default: float) -> float:
    if schedule.kind == "RampSchedule":
        return _first_value(Conf.typed(schedule.get("baseSchedule", dict)), default)
    keys = [key for key in ("value", "initialValue", "initialLearningRate") if schedule.has(key)]
    return float(
        schedule.get(keys[0], float) if keys else schedule.get("values", dict[int, float], {}).get(0, default)
    )


def _penalties(layer: Conf, updater: Updater, notices: Notices) -> dict[str, float]:
    found = {"l1": 0.0, "l2": 0.0, "weight_decay": 0.0}
    for penalty in layer.children("regularization"):
        if penalty.kind not in PENALTIES:
            notices.add(f"there is no counterpart of {penalty.kind}")
            continue
        name, key = PENALTIES[penalty.kind]
        schedule = Conf.typed(penalty.get(key, dict))
        amount = _first_value(schedule, 0.0)
        if schedule.kind != "FixedSchedule":
            notices.add(f"{name} stays as it began")
        if name == "weight_decay" and not penalty.get("applyLR", bool, True):
            rate = float(updater.coefficients(np.zeros(1), np.zeros(1))[0, 0])
            amount = amount / rate if rate else 0.0
            notices.add("weight decay goes with the learning rate, so the same decay adds more to the score")
        found[name] += amount
    if any(found.values()) and layer.get("oldPenalties", bool, False):
        notices.add("l1 and l2 join the gradient before the updater, not after")
    return found


def _clip(layer: Conf) -> Clip | None:
    clip = CLIPS.get(layer.get("gradientNormalization", str, "None"))
    if clip is None or isinstance(clip, updaters.UnitNorm):
        return clip
    return clip.replace(threshold=layer.get("gradientNormalizationThreshold", float, 1.0) or 1.0)
