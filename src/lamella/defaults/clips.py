"""The default network and training for clips. docs/video.md gives the reasons."""

import math

from lamella.defaults.profile import Profile
from lamella.fitting.plan import Plan
from lamella.nn.layers import (
    LSTM,
    Concat,
    Conv2D,
    Dense,
    Dropout,
    GlobalAvgPool,
    GlobalMaxPool,
    LastStep,
    Layer,
    LayerNorm,
    MaxPool2D,
    Motion,
    TimeDistributed,
)
from lamella.nn.layers.motion import SMALLEST_SIDE
from lamella.nn.preprocessing import Standardize
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam, ClipNorm

_FRAMES_IN_A_BATCH = 256
_LONGEST_UNCUT, _PIECE = 200, 100
_STEPS = 500


def from_scratch(data: Profile) -> Plan:
    """What each frame shows and how it moves, then an LSTM."""
    layers: list[Layer] = [TimeDistributed(_on_a_frame(data), name="frames")]
    if min(data.shape[1:3]) >= SMALLEST_SIDE:
        layers += [Motion(8, name="motion", inputs="input"), Concat(inputs=("frames", "motion"))]
    layers.append(LSTM(64, sequences=True, name="steps"))
    if not data.each_step:
        layers += [GlobalAvgPool(name="mean"), LastStep(name="last", inputs="steps")]
        layers.append(Concat(inputs=("mean", "last")))
    truncate = _PIECE if data.each_step and data.shape[0] > _LONGEST_UNCUT else None
    size = min(max(_FRAMES_IN_A_BATCH // (truncate or data.steps), 2), 16)
    per_epoch = math.ceil(data.rows / size) * math.ceil(data.steps / (truncate or data.steps))
    steps = _STEPS * (data.rows * data.steps / 3200) ** 0.3
    network = NetworkSpec(
        [*layers, Dropout(0.1), data.output],
        updater=Adam(OneCycle(0.005), beta2=0.99),
        clip=ClipNorm(1),
        preprocess=None if data.pixels else Standardize(),
        fit=Fit(min(max(math.ceil(steps / per_epoch), 3), 100), size, truncate=truncate),
    )
    return Plan(network)


def _on_a_frame(data: Profile) -> list[Layer]:
    """What is anywhere in the frame, beside a little of where it is."""
    side = min(data.shape[1:3])
    stride = max(side // 32, 1)
    layers: list[Layer] = [Conv2D(16, 2 * stride + 1, stride, "same")]
    side = math.ceil(side / stride)
    for filters in (32, 32):
        if side >= 4:
            layers.append(MaxPool2D(2))
            side //= 2
        layers.append(Conv2D(filters, 3, padding="same"))
    layers[-1] = layers[-1].replace(name="map")
    layers += [
        GlobalMaxPool(name="what"),
        MaxPool2D(max(side // 4, 1), inputs="map"),
        Dense(16, name="where"),
    ]
    return [*layers, Concat(inputs=("what", "where")), LayerNorm()]
