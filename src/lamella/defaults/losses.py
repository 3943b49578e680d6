"""Another loss for a recipe or a spec, named as on the command line."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from lamella.data.dataset import Dataset
from lamella.errors import SpecError, unknown
from lamella.fitting.plan import Plan
from lamella.model.numbers import as_numbers
from lamella.nn.layers import Head, Loss
from lamella.nn.layers.heads import LossName

_SETTINGS = {"huber": "delta", "quantile": "quantile", "tweedie": "power", "focal": "gamma"}


def loss_settings(text: object) -> dict[str, Any]:
    """A Head's fields for the likes of "poisson" and "quantile=0.9"."""
    name, sign, value = (part.strip() for part in str(text).partition("="))
    if name not in get_args(LossName):
        raise SpecError(unknown("loss", name, get_args(LossName)))
    try:
        settings = {"loss": name, **({_SETTINGS[name]: float(value)} if sign else {})}
    except (KeyError, ValueError):
        raise SpecError(
            f"Cannot read the loss {text!r}. Only {', '.join(_SETTINGS)} take a number."
        ) from None
    Loss(**settings)  # type: ignore[arg-type]
    return settings


def with_loss(plan: Plan, text: str) -> Plan:
    """The plan with this loss at its end, which must be for the same kind of target."""
    *layers, head = plan.network.layers
    settings = loss_settings(text)
    wanted = Loss(**settings)
    if not isinstance(head, Head) or wanted.takes_probabilities != head.takes_probabilities:
        kind = "classes" if wanted.takes_probabilities else "numbers"
        raise SpecError(f"The {wanted.loss} loss is for {kind}, and this network predicts something else.")
    if head.activation == "exp" and not wanted.is_for_amounts:  # The recipe's, for skewed amounts.
        settings["activation"] = None
    # A trend is added after the activation, and could take an amount below 0.
    head = head.replace(**settings, label_smoothing=0.0, backtest=head.backtest and not wanted.is_for_amounts)
    # The focal loss leaves probabilities too unsure.
    calibrate = plan.calibrate or bool(wanted.loss == "focal" and plan.validation and head.has_temperature)
    return replace(plan, network=plan.network.replace(layers=[*layers, head]), calibrate=calibrate)


def with_loss_for_signs(plan: Plan, data: Dataset) -> Plan:
    """With the ordinary output, if the recipe took the target for an amount on other rows, and these have a refund."""
    head = plan.network.layers[-1]
    of_recipe = isinstance(head, Head) and head.keep_sign and head.activation == "exp"
    y = as_numbers(np.asarray(data.y)) if of_recipe and isinstance(data, Dataset) else None
    return with_loss(plan, "mse") if y is not None and (y < 0).any() else plan
