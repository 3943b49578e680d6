"""From the saved-model record to a whole ONNX model."""

import json
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from onnx import ModelProto, helper

from lamella.errors import ModelFileError
from lamella.formats.onnx import bags, inputs, outputs, record, vocabulary
from lamella.formats.onnx.builder import Builder
from lamella.formats.onnx.operators import Translator
from lamella.graph.value import Value
from lamella.nn.lowering import lower, nominal_steps
from lamella.nn.preprocessing import Rescale
from lamella.nn.record import Blueprint, InputPort, OutputPort, SavedModel
from lamella.version import __version__

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
# The graphs for two multiples of the nominal steps are compared, to see which sizes follow the steps.
_MULTIPLES = 1, 2


def export(saved: SavedModel) -> ModelProto:
    """The model's inference, with a free number of rows and of time steps."""
    blueprint = replace(
        saved.blueprint, inputs=tuple(_ready(saved.blueprint, x) for x in saved.blueprint.inputs)
    )
    build, feeds, columns = Builder(), dict[str, str](), list[dict[str, Any]]()
    for port in blueprint.inputs:
        tensors, described = inputs.declare(build, blueprint, port)
        feeds, columns = feeds | tensors, columns + described
    metadata: dict[str, Any] = {"columns": columns} if columns else {}
    metadata |= _answers(build, Translator(build, saved.params, feeds), blueprint)
    metadata |= vocabulary.described(blueprint)
    graph = build.graph("lamella")
    domains = sorted({node.domain for node in graph.node})
    opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
    model = helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=_IR_VERSION,
        producer_name="lamella",
        producer_version=__version__,
    )
    texts = {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()}
    helper.set_model_props(model, texts)
    if not record.reads_text(model):
        model.metadata_props.add(key=record.KEY, value=record.described(model, blueprint))
    return model


def _ready(blueprint: Blueprint, port: InputPort) -> InputPort:
    """The port with its preprocessing, so that no file silently goes without it."""
    preprocess = blueprint.wiring.inputs[port.name].preprocess or blueprint.spec.preprocess
    if port.encoding is not None or preprocess is None:
        return port
    if not isinstance(preprocess, Rescale):
        raise ModelFileError(
            "The network's preprocessing is fitted by its first fit. Train it before writing ONNX."
        )
    return msgspec.structs.replace(port, encoding=preprocess.encoding(port.shape[-1] or 1))


def _results(blueprint: Blueprint, multiple: int) -> tuple[list[OutputPort], list[Value]]:
    values = lower(blueprint, {port.name: nominal_steps(port) * multiple for port in blueprint.inputs}).values
    ports = [blueprint.meaning(key, values[key].width) for key in blueprint.wiring.outputs]
    source = values[blueprint.inputs[0].name]
    answers = [outputs.in_own_units(blueprint, port, values[port.name], source) for port in ports]
    return ports, bags.on_tokens(blueprint, answers)


def _answers(build: Builder, translator: Translator, blueprint: Blueprint) -> dict[str, Any]:
    """Declare the outputs, and give what the metadata says of them."""
    (ports, values), (_, twins) = (_results(blueprint, multiple) for multiple in _MULTIPLES)
    metadata: dict[str, Any] = {}
    for port, value, x in zip(ports, values, translator.translate(values, twins), strict=True):
        prefix = f"{port.name}." if ports[1:] else ""
        sizes = translator.sizes(value)
        shape = ["rows", *(size if size > 0 else f"{prefix}output_time" for size in sizes)]
        build.output(f"{prefix}output", x, np.float32, shape)
        if port.task in ("classes", "labels"):
            outputs.declare_choice(build, f"{prefix}prediction", port, x, shape)
            facts = {"classes": port.classes, "positive": port.positive, "threshold": port.threshold}
            metadata |= {prefix + name: fact for name, fact in facts.items() if fact is not None}
    return metadata
