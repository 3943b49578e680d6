"""The default network and training for each kind of data. docs/defaults.md gives the reasons."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lamella import zoo
from lamella.data.dataset import Dataset
from lamella.defaults import clips, texts
from lamella.defaults.directions import directions
from lamella.defaults.profile import Profile
from lamella.defaults.series import forecaster
from lamella.defaults.sparse import for_sparse, is_sparse_matrix
from lamella.defaults.tables import for_table, rounded
from lamella.errors import DataError, SpecError, unknown
from lamella.fitting.plan import Plan, Spec
from lamella.nn.layers import (
    LSTM,
    Augment,
    Concat,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool,
    LastStep,
    Layer,
    MaxPool2D,
    Output,
)
from lamella.nn.preprocessing import Standardize
from lamella.nn.schedules import OneCycle
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Adam, ClipNorm

_PLENTY_OF_ROWS = 1_000_000  # More rows take fewer epochs, and so about as many steps.
_WIDEST_CODE = 64
_AUGMENT = Augment(shift=0.1, rotation=10, zoom=0.1)  # No mirror: it can turn one class into another.
_MADE_FOR = {"lenet": "images", "vgg": "images", "resnet": "images", "lstm": "sequences"}
_MADE_FOR |= dict.fromkeys(zoo.FOR_TEXT, "text")


def recipe(
    data: Dataset,
    *,
    task: str | None = None,
    seed: int = 0,
    backbone: object = None,
    fine_tune: bool = False,
    several_labels: bool = False,
) -> Spec:
    """The spec of the default network for a data set, which is chosen mainly by its size and kinds.

    Args:
        data: The examples, with their targets.
        task: "classify", "regress" or "autoencode". By default it follows from the targets.
        seed: It fixes the starting weights and the shuffling.
        backbone: A pretrained network, as `zoo.pretrained` takes it, to put a head on.
        fine_tune: After the head, train the backbone's last blocks too.
        several_labels: Each column of the targets is a label of its own, even if every row has exactly one.
    """
    profile = Profile.of(data, task, several_labels)
    if (
        is_sparse_matrix(data)
        and profile.task != "autoencode"
        and backbone in (None, "none")
        and not fine_tune
    ):
        return _seeded(_measured(for_sparse(data, profile), profile), seed)
    if backbone not in (None, "none"):
        from lamella.defaults.backbones import on_backbone

        table = for_table(profile) if profile.tokens and profile.has_columns else None
        return _seeded(_measured(on_backbone(profile, backbone, fine_tune, table), profile), seed)
    if fine_tune:
        raise SpecError('fine_tune trains a pretrained network. Name one, as backbone="mobilenet".')
    if profile.past_target is not None:
        return _seeded(forecaster(data, profile), seed)
    if profile.task == "autoencode":
        return _seeded(_autoencoder(data, profile), seed)
    recipes = {
        "table": _text if profile.tokens else for_table,
        "images": _images,
        "clips": _clips,
        "sequences": _sequences,
        "series": _sequences,
    }
    return _seeded(_measured(recipes[profile.kind](profile), profile), seed)


def named(
    name: str,
    data: Dataset,
    *,
    task: str | None = None,
    seed: int = 0,
    width: int | None = None,
    several_labels: bool = False,
) -> Spec:
    """The spec of a ready network, with an output and a training that suit a data set.

    Args:
        name: "mlp", "lenet", "vgg", "resnet", "lstm", "autoencoder", "text_cnn" or "transformer".
        data: The examples, with their targets.
        task: "classify", "regress" or "autoencode". By default it follows from the targets.
        seed: It fixes the starting weights and the shuffling.
        width: For text, the length of a word's vector.
        several_labels: As for `defaults.recipe`.
    """
    if name not in zoo.MODELS:
        raise SpecError(unknown("model", name, zoo.MODELS))
    if name == "autoencoder":
        return recipe(data, task="autoencode", seed=seed)
    profile = Profile.of(data, task, several_labels)
    if profile.tokens:
        return _seeded(_named_for_text(name, profile, width), seed)
    kind = "sequences" if profile.kind == "series" else profile.kind
    if _MADE_FOR.get(name, kind) != kind:
        given = "a table" if kind == "table" else kind
        raise DataError(f"{name} is made for {_MADE_FOR[name]}, but the data is {given}. Try mlp.")
    layers = list(zoo.MODELS[name](output=profile.output).blueprint.spec.layers)
    if name == "mlp" and kind in ("sequences", "clips"):
        layers.insert(0, Flatten())
    if kind == "images" and profile.task == "classify" and profile.rows < 10_000:
        layers.insert(0, _AUGMENT)
    fit = _fit(profile, steps=_steps(profile), least_epochs=3)
    lr = 0.002 if name in ("lenet", "vgg") else 0.005
    return _seeded(
        _calibrated(_validated(_network(layers, lr, fit), profile, kind != "images"), profile), seed
    )


def _text(data: Profile) -> Plan:
    if data.tokens and data.tokens.sequence:
        return _named_for_text("text_cnn", data, None)
    if data.has_columns:
        return texts.linear_beside(data, for_table(data))
    return _calibrated(texts.linear(data), data, most=0.05)


def _named_for_text(name: str, data: Profile, width: int | None) -> Plan:
    plan = texts.named(name, data, width)
    return _calibrated(texts.joined(plan, for_table(data)) if data.has_columns else plan, data, most=0.05)


def _images(data: Profile) -> Plan:
    if data.marks and data.task == "classify" and 16 <= min(data.shape[:2]) <= max(data.shape[:2]) <= 40:
        return _digits(data)
    layers: list[Layer] = [_AUGMENT] if data.task == "classify" else []
    sides = list(data.shape[:2])
    for filters in (16 if data.rows < 2000 else 32, 32, 64, 64, 96, 96):
        halvings = [2 if side >= 4 else 1 for side in sides]
        stride = 2 if min(sides) > 96 else 1
        layers += [Conv2D(filters, 2 * stride + 1, stride, "same")]
        if max(halvings) > 1:
            layers.append(MaxPool2D(2 if halvings == [2, 2] else tuple(halvings)))
        sides = [math.ceil(side / stride) // halving for side, halving in zip(sides, halvings, strict=True)]
        if max(sides) < 6:
            break
    layers += [Dense(128), Dropout(0.25), data.output]
    epochs = min(max(round(1200 / math.sqrt(data.rows)), 5), 80)
    return _calibrated(Plan(_network(layers, 0.003, Fit(epochs, 32 if data.rows < 10_000 else 64))), data)


def _clips(data: Profile) -> Plan:
    return _calibrated(clips.from_scratch(data), data)


def _digits(data: Profile) -> Plan:
    """Small centred marks are learned from about 60,000 looks, so a large set needs just one epoch."""
    epochs = min(math.ceil(60_000 / data.rows), 100)
    layers: list[Layer] = [_AUGMENT] if epochs > 3 else []
    layers += [Conv2D(16, 5), MaxPool2D(2), Conv2D(32, 3), MaxPool2D(2), Dense(256)]
    layers += [data.output.replace(label_smoothing=0.1)]
    updater = Adam(OneCycle(0.006, warmup=0.15), beta1=0.7, beta2=0.9)
    fit = Fit(epochs, 128 if data.rows >= 2000 else 32)
    return _calibrated(Plan(NetworkSpec(layers, updater=updater, init="xavier", fit=fit)), data)


def _sequences(data: Profile) -> Plan:
    stride = math.ceil(data.steps / 48)  # An LSTM learns best, and fastest, over a few dozen steps.
    layers = [
        Conv1D(32, max(2 * stride + 1, 5), stride, "same"),
        LSTM(64, sequences=True, name="steps"),
        GlobalAvgPool(name="mean"),
        LastStep(name="last", inputs="steps"),
        Concat(inputs=("mean", "last")),
        Dropout(0.1),
        data.output,
    ]
    fit = _fit(data, steps=_steps(data), least_epochs=8)
    return replace(_validated(_network(layers, 0.01, fit, clip=ClipNorm(1)), data), members=2)


def _autoencoder(data: Dataset, profile: Profile) -> Plan:
    size = math.prod(profile.shape)
    code, hidden = min(max(round(math.sqrt(size)), 1), 32), (64, 32) if size <= 32 else (256, 64)
    if profile.kind == "table" and not profile.pixels:
        fit = _fit(profile, steps=4 * _steps(profile), least_epochs=5)
        return Plan(_network(_table_autoencoder(data, code, hidden), 0.004, fit))
    layers = list(zoo.autoencoder(hidden, code).blueprint.spec.layers)
    if profile.kind in ("sequences", "series", "clips"):
        layers.insert(0, Flatten())
    fit = _fit(profile, steps=2 * _steps(profile), least_epochs=5)
    return Plan(_network(layers, 0.004, fit, preprocess=None if profile.pixels else Standardize()))


def _table_autoencoder(data: Dataset, least_code: int, hidden: tuple[int, int]) -> list[Layer]:
    """What finds no room in the code is an error in every ordinary row, and drowns that of a fault."""
    needed, inputs = directions(data)
    code = min(max(needed, least_code), _WIDEST_CODE)
    outer, inner = hidden if code < hidden[1] else (256, 2 * code)
    return [
        # Having to fill in a value from the others keeps a roomy code from copying faults.
        *([Dropout(0.02)] if needed < inputs else []),
        Dense(outer, "tanh"),  # It levels off, so outlying values are not copied either.
        Dense(inner, "mish"),  # Smooth units fit ordinary rows more closely than ReLUs do.
        Dense(code, "identity", name="code"),
        Dense(inner, "mish"),
        Dense(outer, "mish"),
        Output(loss="mse"),
    ]


def _steps(data: Profile) -> float:
    return float(400 * (data.rows / 200) ** 0.3)


def _fit(data: Profile, steps: float, least_epochs: int) -> Fit:
    """Whole epochs that come to about `steps`."""
    rows = data.rows
    size = 32 if rows < 1000 else 64 if rows < 5000 else 128 if rows < 10_000 else 256
    size = size if data.kind == "table" else min(size, 64)
    least_epochs = math.ceil(least_epochs * min(_PLENTY_OF_ROWS / rows, 1))
    return Fit(max(math.ceil(steps / math.ceil(rows / size)), least_epochs), size)


def _network(layers: Sequence[Layer], lr: float, fit: Fit, **settings: Any) -> NetworkSpec:
    settings = {"preprocess": Standardize(), **settings}
    return NetworkSpec(layers, updater=Adam(OneCycle(lr), beta2=0.99), fit=fit, **settings)


def _validated(network: NetworkSpec, data: Profile, wanted: bool = True) -> Plan:
    """With early stopping, if a tenth of the rows can tell when to stop. A cycle needs long patience."""
    if not (wanted and data.divisible and data.rows >= 100):
        return Plan(network)
    return Plan(network, validation=0.1, patience=max(network.fit.epochs // 2, 3))


def _calibrated(plan: Plan, data: Profile, most: float = 0.15) -> Plan:
    """With a temperature, fitted to the validation rows; if there are none yet, to as few as will do."""
    if data.task != "classify" or not data.divisible:
        return _measured(plan, data)
    share = plan.validation or min(max(rounded(4 / math.sqrt(data.rows)), 0.001), most)
    return replace(plan, validation=share, calibrate=True)


def _measured(plan: Plan, data: Profile) -> Plan:
    """With unseen rows for a regression's intervals. Heads on a frozen backbone are trained again for those."""
    if data.task != "regress" or plan.validation or not data.divisible:
        return plan
    if plan.backbone and not plan.fine_tune:
        return plan
    return replace(plan, validation=min(max(rounded(10 / math.sqrt(data.rows)), 0.001), 0.1))


def _seeded(plan: Plan, seed: int) -> Spec:
    return replace(plan, network=plan.network.replace(seed=seed)).spec()
