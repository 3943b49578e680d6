"""The models in tests/formats/version1, and how they were made.

`python tests/frozen_models.py FOLDER` makes such a set in a new folder, for a later version of the format.
The files of version 1 are never made again: they stand for the files that users have.
"""

import contextlib
import csv
import json
import sys
import tempfile
import time
import typing
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
from dl4j_recordings import RECORDED
from PIL import Image
from plain_reader import PlainModel

import lamella as lm
from lamella import defaults, workflows
from lamella.formats.native import _Manifest
from lamella.graph.functions import ACTIVATIONS
from lamella.model.resuming import Unfinished
from lamella.nn.initializers import Initializer
from lamella.nn.preprocessing import Preprocess
from lamella.nn.schedules import Schedule
from lamella.nn.settings import _KINDS, Settings
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Clip, Updater
from lamella.workflows.notes import AnomalyThreshold, Origin

VERSION_1 = Path(__file__).parent / "formats" / "version1"
IMPORTED = RECORDED / "1.0.0-beta6" / "batch-norm-of-images.zip"


def layer(kind, /, **settings):
    return {"type": kind, **settings}


def spec(*layers, **settings):
    return {"layers": list(layers), "updater": layer("adam", lr=0.02), "fit": {"epochs": 20}, **settings}


MSE = layer("output", loss="mse")
# name: its training data, the new data that it is asked about, and the settings of `lamella train`
TRAINED = {
    "default": ("orders.csv", "new-orders.csv", {"target": "late"}),
    "table": ("orders.csv", "new-orders.csv", {
        "target": "late", "positive": "late", "threshold": 0.3,
        "spec": spec(layer("dense", units=8), "batch_norm", layer("dropout", rate=0.1), "output"),
    }),
    "regression": ("orders.csv", "new-orders.csv", {
        "target": "price", "spec": spec(layer("dense", units=8, activation="tanh"), MSE),
    }),
    "autoencoder": ("orders.csv", "new-orders.csv", {
        "task": "autoencode", "spec": spec(layer("dense", units=4, activation="tanh"), MSE),
    }),
    "sequences": ("trips.csv", "trips.csv", {
        "target": "mode", "id": "trip", "spec": spec(layer("lstm", units=5), "output"),
    }),
    "series": ("weather.csv", "weather.csv", {
        "target": "heat", "window": 6, "horizon": 2, "spec": spec(layer("lstm", units=5), MSE),
    }),
    "images": ("pictures", "pictures", {
        "spec": spec("augment", layer("conv2d", filters=3, kernel=3), "max_pool2d", "output"),
    }),
}  # fmt: skip

ENSEMBLE = spec(layer("dense", units=4), "output", ensemble=2)
ENSEMBLE["fit"] = {"epochs": 4, "batch_size": 8, "validation": 0.25, "patience": 9}


def sources(folder, scratch):
    """Each source's path. The pictures are kept in one array, and become a folder of files in `scratch`."""
    for number, pixels in enumerate(np.load(folder / "pictures.npy")):
        (scratch / "pictures" / ("red", "green", "blue")[number // 10]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(
            next(scratch.glob(f"pictures/{'rgb'[number // 10]}*")) / f"{number:02}.png"
        )
    return {path.name: path for path in [*folder.glob("*.csv"), scratch / "pictures"]}


def plain_examples(model, source):
    if source.suffix == ".csv":
        return model.examples(source)
    return [np.asarray(Image.open(path)) for path in sorted(source.glob("*/*.png"))]


def trained_on(net, *data):
    """The scores of two more epochs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has ended, so training goes on at its final rate")
        return net.fit(*data, epochs=2, batch_size=16).scores


def training_data(net, source):
    data = workflows.open_for(net, source)
    return (data, data) if "input" in [port.task for port in net.blueprint.outputs] else (data,)


def stored_names():
    """Every name that a model file can hold, by place: fields, the words that a field may be, and moments."""
    names = {"activations": sorted(ACTIVATIONS)}

    def words(annotation, place):
        if typing.get_origin(annotation) is typing.Literal:
            return list(typing.get_args(annotation))
        if isinstance(annotation, msgspec.StructMeta) and not issubclass(annotation, Settings):
            config = annotation.__struct_config__
            note(place + f"[{config.tag_field}={config.tag}]" * bool(config.tag), annotation)
        return [word for part in typing.get_args(annotation) for word in words(part, place)]

    def note(place, kind):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        choices = [f"{name}={word}" for name in fields for word in words(fields[name], f"{place}.{name}")]
        names[place] = [*fields, *choices, *(f":{moment}" for moment in getattr(kind, "moments", ()))]

    for family in (lm.Layer, Updater, Schedule, Clip, Initializer, Preprocess):
        for kind in _KINDS:
            if (
                issubclass(kind, family)
                and kind.__module__.startswith("lamella.")
                and "abstract" not in vars(kind)
            ):
                note(f"{family.__name__.lower()} {kind.type_name()}", kind)
    parts = {"model": _Manifest, "network": NetworkSpec, "fit": Fit}
    for place, kind in (
        parts | {"unfinished": Unfinished, "origin": Origin, "anomaly": AnomalyThreshold}
    ).items():
        note(place, kind)
    return names


def every_layer():
    """A graph of every layer, under every updater, schedule, clip and initialiser; with its inputs and targets."""
    rows = [
        layer("input", name="row", shape=[6], preprocess="standardize"),
        layer("dense", name="a", units=6, activation="elu", l1=1e-3, l2=1e-3),
        layer("dense", name="b", units=6, activation="gelu", weight_decay=0.1, inputs="row"),
        *(layer(kind, name=kind, inputs=["a", "b"]) for kind in _MERGES),
        layer("concat", inputs=_MERGES),
        layer("select_columns", columns=list(range(30, 0, -3))),
        "layer_norm", layer("nonlinearity", function="mish"), layer("scale_shift", factor=2, offset=-0.1),
        "learned_scale", "prelu", layer("dropout", rate=0.2), "unit_length", layer("variational", units=3, name="z"),
        layer("output", name="class", units=3, label_smoothing=0.1),
    ]  # fmt: skip
    images = [
        layer("input", name="image", shape=[6, 6, 2], preprocess=layer("rescale", factor=0.5)),
        layer("augment", rotation=10, zoom=0.1, flip=True), layer("pad2d", amount=[[1, 0], [0, 1]]),
        layer("conv2d", filters=3, kernel=3, stride=2, padding="same", activation="tanh"), "batch_norm",
        "upsample2d", layer("depthwise_conv2d", kernel=2, multiplier=2, activation="softplus"),
        layer("separable_conv2d", filters=3, kernel=2, dilation=2, padding=1, activation="swish"),
        layer("avg_pool2d", stride=1), layer("local_response_norm", size=3), "max_pool2d",
        layer("conv_transpose2d", filters=2, kernel=2, stride=2, activation="sigmoid"), layer("crop2d", amount=1),
        "space_to_depth", layer("yolo_boxes", anchors=[[0.5, 2]]), "flatten", layer("reshape", shape=[4, 2, 4]),
        "global_sum_pool", layer("output", name="value", units=2, loss="huber", weight=0.5),
    ]  # fmt: skip
    steps = [
        layer("input", name="codes", shape=[-1]), layer("embedding", vocabulary=5, units=2, name="embedded"),
        layer("repeat_steps", name="repeated", inputs=["z", "codes"]),
        layer("concat", inputs=["embedded", "repeated"]), layer("pad1d", amount=[1, 2]), "upsample1d",
        layer("conv1d", filters=3, kernel=3, padding="same", activation="softsign"),
        layer("centred_steps", stride=2, reach=3), layer("max_pool1d", stride=1), layer("avg_pool1d", stride=1),
        layer("crop1d", amount=[0, 1]), "reverse_steps", layer("simple_rnn", units=3, sequences=True),
        layer("gru", units=3, sequences=True), layer("lstm", units=3, sequences=True, peepholes=True),
        layer("bidirectional", name="both", layer=layer("lstm", units=2, sequences=True)),
        *(layer(kind, name=kind, inputs="both") for kind in _OVER_TIME), layer("concat", inputs=_OVER_TIME),
        layer("activation", activation="leaky_relu", alpha=0.2), layer("dense", units=2, activation="identity"),
        layer("loss", name="labels", loss="binary_cross_entropy"),
    ]  # fmt: skip
    layers = [layer(one) if isinstance(one, str) else one for one in rows + steps + images]
    weighted = [one for one in layers if {"units", "filters", "kernel"} & one.keys()]
    for place, one in enumerate(weighted):
        one["updater"] = layer(_UPDATERS[place % len(_UPDATERS)], lr=_RATES[place % len(_RATES)])
        one |= {"clip": _CLIPS[place % len(_CLIPS)], "init": _INITS[place % len(_INITS)]}
    rng = np.random.default_rng(0)
    x = {"row": rng.normal(size=(24, 6)), "image": rng.normal(size=(24, 6, 6, 2))}
    x |= {"codes": rng.integers(0, 5, (24, 7))}
    y = {"class": np.arange(24) % 3, "value": rng.normal(size=(24, 2)), "labels": rng.integers(0, 2, (24, 2))}
    return {"layers": layers, "seed": 5}, x, y


_MERGES = ["add", "subtract", "multiply", "maximum", "average", "distance"]
_OVER_TIME = ["last_step", "global_avg_pool", "global_max_pool"]
_UPDATERS = ["sgd", "nesterovs", "adam", "adamax", "nadam", "amsgrad", "adagrad", "rmsprop", "adadelta"]
_CLIPS = [None, "unit_norm", "clip_norm", layer("clip_value", threshold=0.1)]
_INITS = [
    "xavier",
    "xavier_uniform",
    "xavier_legacy",
    "he",
    "he_uniform",
    "lecun",
    "lecun_uniform",
    "normal",
    "uniform",
]
_RATES = [
    0.02, layer("map", rates={0: 0.02, 5: 0.01}), layer("step", lr=0.02, decay=0.5, every=1, per="epoch"),
    layer("exponential", lr=0.02, gamma=0.9), layer("inverse", lr=0.02, gamma=0.2),
    *(layer(kind, lr=0.02, length=12) for kind in ("polynomial", "cosine", "one_cycle")),
]  # fmt: skip


def numbers():
    x = np.sin(np.arange(120.0) ** 2).reshape(40, 3).round(3)
    return lm.Dataset(x, np.where(x.sum(axis=1) > 0, "high", "low"))


def resumable(**more):
    """The arguments of the `fit` that checkpoint.lamella is from."""
    return {"epochs": 4, "batch_size": 8, "validation": 0.25, "listeners": [lm.EarlyStopping(9)], **more}


class _CtrlC(lm.Listener):
    def on_step(self, run):
        if run.step == 6:
            raise KeyboardInterrupt

    def for_member(self):
        return _Slow()


class _Slow(lm.Listener):
    """An ensemble's members pause by the clock."""

    def on_step(self, run):
        time.sleep(run.step == 7)


def _write_sources(folder):
    rng, first = np.random.default_rng(0), datetime(2021, 3, 1)

    def write(name, header, rows):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])

    def order(number):
        weight, city = rng.gamma(2, 3), rng.choice(["Malmö", "Oslo", "São Paulo"])
        cells = [
            f"{first + timedelta(hours=int(rng.integers(0, 24_000))):%Y-%m-%d %H:%M}", city, f"{weight:.2f}",
            f"{rng.uniform(0, 40):.1f}%", f"{9e8 + rng.uniform(0, 50):.2f}", rng.choice(["no", "yes"]),
        ]  # fmt: skip
        late = weight + 4 * (city == "Oslo") + rng.normal() > 7
        cells = [cell if rng.random() > 0.06 else "" for cell in cells]
        return [
            f"A{number:04}",
            *cells,
            f"${weight * 9 + rng.uniform(5, 9):.2f}",
            "late" if late else "on time",
        ]

    header = "id placed city weight discount meter member price late"
    write("orders.csv", header, map(order, range(120)))
    new = [order(number) for number in range(120, 132)]
    new[0][2], new[1][1:7] = "Lima", [""] * 6
    write("new-orders.csv", header, new)
    trips = [
        [
            f"t{trip:02}",
            second,
            f"{rng.normal(3 + 4 * (trip % 2)):.2f}",
            rng.choice(["dry", "wet", "icy"]),
            mode,
        ]
        for trip, mode in enumerate(["walk", "bike"] * 15)
        for second in range(3 + trip % 4)
    ]
    write("trips.csv", "trip time speed road mode", trips)
    days = [[f"{first + timedelta(day):%Y-%m-%d}", f"{12 + 5 * np.sin(day / 3):.2f}"] for day in range(70)]
    write("weather.csv", "date heat", days)
    pictures = rng.integers(0, 150, (30, 8, 8, 3)) + 100 * np.eye(3, dtype=int).repeat(10, 0)[:, None, None]
    np.save(folder / "pictures.npy", pictures.astype(np.uint8))


def make(folder):
    """The expected values come from the plain reader, the float64 reference and the JAX engine; none from native."""
    from lamella.engines.jax.engine import JaxEngine

    folder.mkdir()
    _write_sources(folder)
    expected = {}
    with tempfile.TemporaryDirectory() as scratch:
        paths = sources(folder, Path(scratch))
        for name, (training, new, settings) in TRAINED.items():
            workflows.train(paths[training], out=(path := folder / f"{name}.lamella"), **settings)
            plain, net = PlainModel(path), lm.load(path, engine="jax")
            examples = plain_examples(plain, paths[new])
            expected[f"{name}.output"] = [plain.output(x) for x in examples]
            if name != "autoencoder":
                expected[f"{name}.answers"] = [plain.answer(x) for x in examples]
            expected[f"{name}.scores"] = trained_on(net, *training_data(net, paths[training]))

    small = spec(
        layer("conv2d", filters=2, kernel=5), layer("max_pool2d", size=4), "output", fit={"epochs": 2}
    )
    workflows.train("digits", spec=small, out=folder / "digits.lamella")
    expected["digits.x"] = lm.datasets.digits()[1].x[:8]
    expected["digits.output"] = [
        PlainModel(folder / "digits.lamella").output(x) for x in expected["digits.x"]
    ]
    lm.load(IMPORTED, input_shape=(7, 6, 2), classes=["a", "b", "c"]).save(folder / "imported.lamella")

    plan, x, y = every_layer()
    trained_on(net := lm.Network.from_spec(plan), x, y)
    net.save(folder / "layers.lamella")
    model, _, feeds = net._prepare(x)
    (reference := JaxEngine(np.float64)).write(net.params)
    outputs = reference.predictor(model.lowered(model.steps_of(feeds)).results())(feeds)
    expected |= {f"layers.output.{key}": one for key, one in zip(net.output(x), outputs, strict=True)}
    expected |= {f"layers.x.{key}": one for key, one in x.items()} | {
        f"layers.y.{k}": v for k, v in y.items()
    }
    expected["layers.scores"] = trained_on(net := lm.load(folder / "layers.lamella", engine="jax"), x, y)
    expected |= {f"layers.after.{key}": one for key, one in net.output(x).items()}

    single, data = {key: ENSEMBLE[key] for key in ("layers", "updater")}, numbers()
    with contextlib.suppress(KeyboardInterrupt):
        listeners = [lm.EarlyStopping(9), _CtrlC(), lm.Checkpoint(folder / "checkpoint.lamella")]
        lm.Network.from_spec(single).fit(data, **resumable(listeners=listeners))
    (unbroken := lm.Network.from_spec(single, engine="jax")).fit(data, **resumable())
    expected["checkpoint.output"] = unbroken.output(data.x)
    with contextlib.suppress(KeyboardInterrupt):
        defaults.train_spec(ENSEMBLE, data, checkpoint=folder / "ensemble.lamella", listeners=[_CtrlC()])
    expected["ensemble.output"] = defaults.train_spec(ENSEMBLE, data, engine="jax").network.output(data.x)

    np.savez_compressed(folder / "expected.npz", **expected)
    lines = (f"{json.dumps(title)}: {json.dumps(names)}" for title, names in sorted(stored_names().items()))
    (folder / "names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
