"""The default head and training on a pretrained network's features. docs/methods.md gives the reasons."""

import math

from lamella.data.encoders.video import NO_BACKBONE
from lamella.defaults.profile import Profile
from lamella.defaults.texts import joined
from lamella.errors import SpecError, warn
from lamella.fitting.features import head_training
from lamella.fitting.plan import Plan
from lamella.nn.initializers import Constant
from lamella.nn.layers import BatchNorm, Dropout, Layer, LayerNorm
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam
from lamella.pretrained.backbone import Backbone

_FEW_FEATURES = 64


def on_backbone(data: Profile, source: object, fine_tune: bool, table: Plan | None) -> Plan:
    """Logistic or linear regression on standardised features, which fine-tuning starts from.

    `table` is the plan for any other columns beside a text.
    """
    if data.task == "autoencode":
        raise SpecError("An autoencoder has no use for a backbone. Leave out --backbone (backbone=).")
    if data.each_step:
        raise SpecError(NO_BACKBONE)
    backbone = Backbone.open(source)
    output = data.output.replace(init=Constant(0), l2=float(f"{3 / data.rows:.2g}"), backtest=False)
    # Of a few features, none can be spared, and their mean and spread say something too.
    layers: list[Layer] = [BatchNorm()] if backbone.width < _FEW_FEATURES else [LayerNorm(), Dropout(0.3)]
    updater, fit = head_training(data.rows, backbone.width, data.outputs)
    calibrate, validation = data.task == "classify" and data.divisible, None
    if fine_tune:
        rate = 0.0003 if data.kind in ("images", "clips") else 0.0001
        epochs = min(max(round(300 / math.sqrt(data.rows)), 2), 10)
        updater, fit = Adam(OneCycle(rate), beta2=0.99), Fit(epochs, 4 if data.kind == "clips" else 32)
        validation = min(max(round(4 / math.sqrt(data.rows), 3), 0.001), 0.1) if calibrate else None
    own = backbone.port.shape
    shape = data.shape if data.kind == "images" and data.pixels and data.shape[2:] == own[2:] else None
    if shape and 2 * max(shape[:2]) < (own[0] or 0):
        warn(
            f"These pictures are {shape[0]} by {shape[1]} pixels, and {backbone.name} does far better on {own[0]} by "
            f"{own[1]}. If their files are larger, read them with size={own[0]}."
        )
    taken = (None, *data.shape[1:]) if data.kind == "clips" and len(own) == 3 else shape
    network = NetworkSpec([*layers, output], input_shape=taken, updater=updater, fit=fit)
    plan = Plan(
        network, validation=validation, calibrate=calibrate, backbone=backbone.name, fine_tune=fine_tune
    )
    return plan if table is None else joined(plan, table)
