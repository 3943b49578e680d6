"""The models that Keras itself saved and answered for. formats/keras/recorded/record.py makes them."""

import io
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np

RECORDED = Path(__file__).parent / "formats" / "keras" / "recorded"


def listed(*suffixes):
    """Each recorded file with one of these suffixes, as VERSION/NAME."""
    found = []
    for path in sorted(RECORDED.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            found += [f"{path.stem}/{name}" for name in archive.namelist() if name.endswith(suffixes)]
    return [name for name in found if ".weights." not in name]


def content(name):
    version, _, member = name.partition("/")
    with zipfile.ZipFile(RECORDED / f"{version}.zip") as archive:
        return archive.read(member)


def unpacked(name, folder):
    (path := folder / name.partition("/")[2]).write_bytes(content(name))
    return path


def recording(name):
    """The inputs and the outputs for a model's file."""
    arrays = np.load(io.BytesIO(content(name.rpartition(".")[0] + ".npz")))
    return [[arrays[key] for key in sorted(arrays) if key.startswith(side)] for side in ("input", "output")]


def with_config(name, folder, change):
    """A copy of a model, whose description `change` has been given as text and has given back."""
    path = unpacked(name, folder)
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            text = file.attrs["model_config"]
            file.attrs["model_config"] = change(text.decode() if isinstance(text, bytes) else text)
        return path
    with zipfile.ZipFile(io.BytesIO(content(name))) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            data = old.read(member)
            new.writestr(member, change(data.decode()) if member == "config.json" else data)
    return path


def with_layer(name, folder, kind, outer=None, /, **settings):
    """A copy in which the first layer of this kind has other settings, and the `outer` fields beside them."""

    def change(text):
        config = (model := json.loads(text))["config"]
        layers = config if isinstance(config, list) else config["layers"]
        layer = next(one for one in layers if one["class_name"] == kind)
        layer["config"] |= settings
        layer |= outer or {}
        return json.dumps(model)

    return with_config(name, folder, change)
