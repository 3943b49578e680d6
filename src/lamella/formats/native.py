"""Lamella's own model file: a zip of model.json and safetensors members. docs/model-file.md describes it."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from lamella.errors import FileError, LamellaError, ModelFileError
from lamella.files import StrPath, replacing
from lamella.formats.bounds import check_depth, check_json_size, open_zip, read_member
from lamella.nn.lowering import lower
from lamella.nn.record import Arrays, Blueprint, InputPort, Notes, OutputPort, Progress, SavedModel
from lamella.nn.settings import Whole
from lamella.nn.spec import NetworkSpec

if TYPE_CHECKING:
    from zipfile import ZipFile

VERSION = 1
MANIFEST = "model.json"


class _Version(msgspec.Struct):
    format: str
    version: int


class _Manifest(_Version, forbid_unknown_fields=True):
    network: dict[str, Any]
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...]
    step: Whole
    epoch: Whole
    batch: Whole
    notes: dict[str, dict[str, Any]]


def write(model: SavedModel, path: StrPath) -> None:
    """Save a model. The same model always gives the same bytes."""
    from zipfile import ZipFile, ZipInfo

    from safetensors.numpy import save

    if not all(np.isfinite(array).all() for array in (model.params | model.moments).values()):
        raise ModelFileError(f"Not writing {path}: the network holds numbers that are not finite.")
    blueprint, declarations = model.blueprint, lower(model.blueprint).ledger.declarations
    notes = {key: note.data for key, note in model.notes.items()}
    noted = {f"{key}|{name}": x for key, note in model.notes.items() for name, x in note.arrays.items()}
    ports = (blueprint.inputs, blueprint.outputs)
    manifest = _Manifest("lamella", VERSION, blueprint.spec.to_mapping(), *ports, *model.progress, notes)
    members = {
        "weights": {name: array for name, array in model.params.items() if not declarations[name].statistic},
        "statistics": {name: array for name, array in model.params.items() if declarations[name].statistic},
        "updater": model.moments,
        "notes": noted,
    }
    text = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
    try:
        check_json_size(text)
        check_depth([manifest.network, notes])
    except ValueError as error:
        raise ModelFileError(f"Not writing {path}, which could not be opened again: {error}.") from None
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(MANIFEST), text)
        for member, arrays in members.items():
            contiguous = {name: np.asarray(array, np.float32, order="C") for name, array in arrays.items()}
            archive.writestr(ZipInfo(f"{member}.safetensors"), save(contiguous))


def read(path: StrPath) -> SavedModel:
    """Open a model, checking that every part fits the others."""
    from safetensors import SafetensorError

    try:
        with open_zip(path) as archive:
            return _read(archive)
    except FileError:
        raise
    except LamellaError as error:
        raise ModelFileError(f"Cannot open {path}. {error}") from error
    # The last two come from lowering a description that contradicts itself.
    except (ValueError, SafetensorError, LookupError, ArithmeticError) as error:
        raise ModelFileError(f"{path} is damaged, or is not a Lamella model: {error}.") from error


def _read(archive: "ZipFile") -> SavedModel:
    check_json_size(text := read_member(archive, MANIFEST))
    found = msgspec.json.decode(text, type=_Version)
    if found.format != "lamella" or found.version < 1:
        raise ValueError(f"its format is {found.format!r}, version {found.version}")
    if found.version > VERSION:
        raise ModelFileError(
            f"Its format, version {found.version}, is newer than this Lamella's ({VERSION}). Upgrade Lamella."
        )
    manifest = msgspec.json.decode(text, type=_Manifest)
    check_depth([manifest.network, manifest.notes])
    blueprint = Blueprint(NetworkSpec.from_mapping(manifest.network), manifest.inputs, manifest.outputs)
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


def check_model(model: SavedModel) -> None:
    """Refuse a record whose parts do not fit one another, whichever file it came from."""
    blueprint, wiring = model.blueprint, model.blueprint.wiring
    if [port.name for port in blueprint.inputs] != list(wiring.inputs):
        raise ModelFileError("Its inputs are not those of its layers.")
    if blueprint.outputs and [port.name for port in blueprint.outputs] != list(wiring.heads):
        raise ModelFileError("Its outputs are not those of its layers.")
    graph = lower(blueprint)
    for port in blueprint.outputs:
        if not _fits(port, graph.values[port.name].width):
            raise ModelFileError(f"The classes, scaling or threshold of output {port.name} do not fit it.")
    graph.check_params(model.params)
    for name in graph.ledger.declarations.keys() - model.params.keys():
        raise ModelFileError(f"It lacks the parameter {name!r}.")
    for name, array in (model.params | model.moments).items():
        graph.check_params({name.partition(":")[0]: array})
        if (":" in name) != (name in model.moments) or not np.isfinite(array).all():
            raise ModelFileError(f"{name!r} is out of place, or holds numbers that are not finite.")
        if name.endswith(".variance") and graph.ledger.declarations[name].statistic and (array < 0).any():
            raise ModelFileError(f"{name!r} is negative.")


def _fits(port: OutputPort, width: int) -> bool:
    classes = port.classes or ()
    counts = {"classes": max(width, 2), "labels": width}
    return (
        len(set(classes)) == len(classes) == counts.get(port.task, 0)
        and (port.scaling is None or {len(part) for part in msgspec.structs.astuple(port.scaling)} == {width})
        and port.positive in (None, *classes)
        and 0 <= (port.threshold or 0) <= 1
    )
