"""Networks that others have trained, as ordinary layers with their weights."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from lamella import formats
from lamella.errors import ModelFileError, ShapeError, SpecError, unknown
from lamella.files import StrPath, expanded
from lamella.formats.checks import check_model
from lamella.model.trunk import BACKBONE
from lamella.nn.record import Notes, SavedModel
from lamella.pretrained.names import NAMES, hub_name
from lamella.pretrained.repository import CONFIG, HubRepository, Repository

_LIKE_BERT = ("bert", "distilbert", "roberta", "xlm-roberta")
_OF_MODEL_FILES = (".lamella", ".onnx", ".keras", ".h5", ".hdf5", ".zip", ".json", ".bin", ".safetensors")


def read(name: StrPath, **options: Unpack[formats.LoadOptions]) -> SavedModel:
    """The network that a short name, a name on the Hub or a folder stands for; or a model file, with `options`."""
    if not isinstance(name, str | os.PathLike):
        raise SpecError(
            f"A pretrained network is given by its name or its path, not by {type(name).__name__}."
        )
    path = expanded(name)
    if repository := repository_of(name):
        saved = _from_repository(repository, str(name))
    elif os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        raise ModelFileError(
            f"The folder {name} has no {CONFIG}. Give the one that holds it and the weights."
        )
    elif os.path.lexists(path) or path.suffix or len(path.parts) > 1:
        saved = formats.read(name, **options)
    else:
        raise SpecError(
            f"{unknown('pretrained network', str(name), NAMES)} A name on the Hugging Face Hub, a folder "
            "or a model file will do too."
        )
    title = repository.name if isinstance(repository, HubRepository) else path.resolve().name
    return marked(saved, title)


def marked(saved: SavedModel, name: str) -> SavedModel:
    """With the note that says that it is pretrained."""
    own = saved.notes[BACKBONE].data if BACKBONE in saved.notes else {}
    return replace(saved, notes=saved.notes | {BACKBONE: Notes(own | {"name": name})})


def repository_of(name: StrPath) -> Repository | None:
    """Where the files are, unless `name` is a model file. What is on the disk comes before what is on the Hub."""
    path, text = expanded(name), os.fspath(name)
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
        return Repository(str(path.parent)) if path.name == "model.safetensors" else None
    if os.path.isfile(path / CONFIG):  # noqa: PTH113
        return Repository(str(path))
    if known := hub_name(text):
        return HubRepository(known)
    # A slip in a path must not send that path to a server.
    is_path = text.lower().endswith(_OF_MODEL_FILES) or os.path.lexists(Path(text).parent)
    return HubRepository(text) if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) and not is_path else None


def _from_repository(repository: Repository, name: str) -> SavedModel:
    try:
        config = repository.settings(CONFIG, dict[str, Any])
        if "architecture" in config:
            from lamella.pretrained.pictures import picture_network

            saved = picture_network(repository)
        elif config.get("model_type") in _LIKE_BERT:
            from lamella.pretrained.bert import sentence_encoder

            saved = sentence_encoder(repository)
        else:
            raise ModelFileError(
                f"It is a model of the type {config.get('model_type')!r}. Lamella reads timm's picture networks "
                "and BERT-shaped text encoders. Export any other to ONNX, and give that file."
            )
        check_model(saved)
    except (ModelFileError, ShapeError, SpecError) as error:
        raise ModelFileError(f"Cannot open {name}. {error}") from error
    return saved
