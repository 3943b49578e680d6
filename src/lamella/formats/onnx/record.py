"""The description of its layers that an export carries, so that it opens again as the network that it was.

The weights are the graph's own. A digest shows whether another program has changed the graph since.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from onnx import ModelProto, TensorProto

from lamella.errors import LamellaError
from lamella.formats.bounds import check_depth, check_json_size
from lamella.formats.checks import check_model
from lamella.formats.importing.builder import Array
from lamella.nn.lowering import lower
from lamella.nn.record import Blueprint, InputPort, OutputPort, SavedModel
from lamella.nn.spec import NetworkSpec

KEY = "lamella"


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    digest: str
    network: dict[str, Any]
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...]


def described(model: ModelProto, blueprint: Blueprint) -> str:
    """The metadata for a finished graph."""
    record = _Record(_digest(model), blueprint.spec.to_mapping(), blueprint.inputs, blueprint.outputs)
    return msgspec.json.encode(record).decode()


def reads_text(model: ModelProto) -> bool:
    """Whether an export's inputs have text, or the numbers of a text's tokens."""
    has_text = any(value.type.tensor_type.elem_type == TensorProto.STRING for value in model.graph.input)
    return has_text or any(entry.key.endswith("vocabulary") for entry in model.metadata_props)


def recalled(model: ModelProto, stored: Mapping[str, Array]) -> SavedModel | None:
    """None if the graph must be read operator by operator: it is not as Lamella wrote it, or has unknown layers."""
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if not isinstance(text, str):
        return None
    try:
        check_json_size(text.encode())
        record = msgspec.json.decode(text, type=_Record)
        if record.digest != _digest(model):
            return None
        check_depth(record.network)
        blueprint = Blueprint(NetworkSpec.from_mapping(record.network), record.inputs, record.outputs)
        arrays = {re.sub(r"^lamella/|_\d+$", "", name): array for name, array in stored.items()}
        # What only training uses is not in the graph, and starts afresh.
        declared = lower(blueprint).ledger.declarations
        params = {
            name: arrays[name].copy() if name in arrays else one.start() for name, one in declared.items()
        }
        check_model(saved := SavedModel(blueprint, params))
    except (LamellaError, ValueError, LookupError, ArithmeticError):
        return None
    return saved


def _digest(model: ModelProto) -> str:
    return hashlib.sha256(model.graph.SerializeToString(deterministic=True)).hexdigest()
