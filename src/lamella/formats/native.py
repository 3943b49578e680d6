"""Lamella's own model file: a zip of model.json and safetensors members. docs/model-file.md describes it."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from lamella.errors import FileError, LamellaError, ModelFileError
from lamella.files import StrPath, replacing
from lamella.formats.bounds import check_depth, check_json_size, open_zip, read_member
from lamella.formats.checks import check_model
from lamella.nn.layers.embedding import as_stored
from lamella.nn.lowering import lower
from lamella.nn.record import Arrays, Blueprint, InputPort, Notes, OutputPort, Progress, SavedModel
from lamella.nn.settings import Whole
from lamella.nn.spec import NetworkSpec
from lamella.version import __version__

if TYPE_CHECKING:
    from zipfile import ZipFile

VERSION = 1
MANIFEST = "model.json"

_MOST_INDENTED_BYTES = 1 << 20  # Nobody reads more by eye, and indenting doubles it.


class _Heading(msgspec.Struct):
    """What every version begins with. `release` is the Lamella that wrote the file."""

    format: str
    version: int
    release: str


class _Manifest(_Heading, forbid_unknown_fields=True):
    network: dict[str, Any]
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...]
    step: Whole
    epoch: Whole
    batch: Whole
    notes: dict[str, dict[str, Any]]

    def blueprint(self) -> Blueprint:
        check_depth([self.network, self.notes])
        return Blueprint(NetworkSpec.from_mapping(as_stored(self.network)), self.inputs, self.outputs)


def write(model: SavedModel, path: StrPath) -> None:
    """Save a model. The same model always gives the same bytes."""
    from zipfile import ZipFile, ZipInfo

    if not all(np.isfinite(array).all() for array in (model.params | model.moments).values()):
        raise ModelFileError(f"Not writing {path}: the network holds numbers that are not finite.")
    try:
        text = _described(model)
    except (ValueError, TypeError) as error:
        raise ModelFileError(f"Not writing {path}, which could not be opened again: {error}") from error
    declarations = lower(model.blueprint).ledger.declarations
    members = {
        "weights": {name: array for name, array in model.params.items() if not declarations[name].statistic},
        "statistics": {name: array for name, array in model.params.items() if declarations[name].statistic},
        "updater": model.moments,
        "notes": {f"{key}|{name}": x for key, note in model.notes.items() for name, x in note.arrays.items()},
    }
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(MANIFEST), text)
        for member, arrays in members.items():
            _write_arrays(archive, member, arrays)


def _write_arrays(archive: "ZipFile", member: str, arrays: Arrays) -> None:
    """The bytes that the safetensors package gives, without its two copies of every array."""
    from zipfile import ZipInfo

    entries, size = {}, 0
    for name in sorted(arrays):
        start, size = size, size + 4 * arrays[name].size
        entries[name] = {"dtype": "F32", "shape": arrays[name].shape, "data_offsets": (start, size)}
    header = msgspec.json.encode(entries)
    header += b" " * (-len(header) % 8)
    info = ZipInfo(f"{member}.safetensors")
    info.file_size = 8 + len(header) + size  # From this, zipfile knows whether it needs 64-bit sizes.
    with archive.open(info, "w") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for name in entries:
            file.write(np.ascontiguousarray(arrays[name], "<f4").reshape(-1).data)


def _described(model: SavedModel) -> bytes:
    """model.json, once it has been read back: JSON quietly turns an infinite number into null."""
    blueprint, notes = model.blueprint, {key: note.data for key, note in model.notes.items()}
    parts = (blueprint.spec.to_mapping(), blueprint.inputs, blueprint.outputs, *model.progress, notes)
    text = msgspec.json.encode(_Manifest("lamella", VERSION, __version__, *parts))
    if len(text) <= _MOST_INDENTED_BYTES:
        text = msgspec.json.format(text, indent=1)
    check_json_size(text)
    msgspec.json.decode(text, type=_Manifest).blueprint()
    return text


def read(path: StrPath) -> SavedModel:
    """Open a model, checking that every part fits the others."""
    from safetensors import SafetensorError

    advice = ""
    try:
        with open_zip(path) as archive:
            check_json_size(text := read_member(archive, MANIFEST))
            heading = msgspec.json.decode(text, type=_Heading)
            if heading.release != __version__:
                advice = (
                    f" Lamella {heading.release[:20]} wrote it. If that is later than {__version__}, upgrade."
                )
            _check_version(heading)
            return _model(msgspec.json.decode(text, type=_Manifest), archive)
    except FileError:
        raise
    except LamellaError as error:
        raise ModelFileError(f"Cannot open {path}. {error}{advice}") from error
    # The last two come from lowering a description that contradicts itself.
    except (ValueError, SafetensorError, LookupError, ArithmeticError) as error:
        raise ModelFileError(f"{path} is damaged, or is not a Lamella model: {error}.{advice}") from error


def _check_version(heading: _Heading) -> None:
    if heading.format != "lamella" or heading.version < 1:
        raise ValueError(f"its format is {heading.format!r}, version {heading.version}")
    if heading.version > VERSION:
        raise ModelFileError(
            f"Its format, version {heading.version}, is newer than this Lamella's ({VERSION})."
        )


def _model(manifest: _Manifest, archive: "ZipFile") -> SavedModel:
    blueprint = manifest.blueprint()
    notes = {key: Notes(data) for key, data in manifest.notes.items()}
    for noted, array in _arrays(archive, "notes").items():
        key, _, name = noted.partition("|")
        notes[key].arrays[name] = array
    params = _arrays(archive, "weights") | _arrays(archive, "statistics")
    progress = Progress(manifest.step, manifest.epoch, manifest.batch)
    model = SavedModel(blueprint, params, _arrays(archive, "updater"), progress, notes)
    check_model(model)
    return model


def _arrays(archive: "ZipFile", member: str) -> Arrays:
    from safetensors.numpy import load

    arrays = load(read_member(archive, f"{member}.safetensors"))
    if any(array.dtype != np.float32 for array in arrays.values()):
        raise ValueError(f"its {member} are not all float32")
    return arrays
