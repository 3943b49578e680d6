"""The server's OpenAPI description, made from what its models take and give."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from lamella.version import __version__
from lamella.workflows.serving.served import Served

Schema = dict[str, Any]

# More are likely to be names of people or places, which are the training data's own.
_MOST_CATEGORIES_SHOWN = 30
_NUMBER, _STRING, _BOOLEAN = {"type": "number"}, {"type": "string"}, {"type": "boolean"}
_FILE = {"type": "string", "format": "binary"}
_CELLS: dict[str, Schema] = {
    "number": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "string", "integer", "null"]},
    "text": {"type": ["string", "null"]},
    "date": {"type": ["string", "null"], "description": "A date or a time, such as 2024-03-31 14:30."},
}
_SWITCHES = {
    "explain": "Also say why each example got its answer.",
    "latest": "Of a series, give only the forecast past its end.",
}
_INTERVAL = {
    "name": "interval",
    "in": "query",
    "description": "Also give lower and upper, between which this share of the true values lie.",
    "schema": _NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1},
}
_OUTPUT = {
    "name": "output",
    "in": "query",
    "description": "The class or the target to explain, or the step of a forecast, from 1.",
    "schema": _STRING,
}
_KEY = {"type": ["string", "number"], "description": "What the row belongs to, or its time."}
_FAILURES = {
    "400": "The model cannot take this input.",
    "401": "The token is missing or wrong.",
    "413": "The request is too large.",
    "503": "Too many large requests are waiting.",
}


def description(models: Mapping[str, Served], max_rows: int, has_token: bool) -> Schema:
    """OpenAPI 3.1. Its server is relative, so it holds under any prefix that a proxy adds."""
    places = {f"/models/{quote(name, '')}/predict": name for name in models}
    places = {"/predict": next(iter(models))} if len(models) == 1 else places
    paths: Schema = {path: {"post": _predict(name, models[name], max_rows)} for path, name in places.items()}
    paths["/health"] = {"get": _plain("health", "Whether the server answers.", "application/json")}
    paths["/metrics"] = {"get": _plain("metrics", "Metrics for Prometheus.", "text/plain")}
    found: Schema = {
        "openapi": "3.1.0",
        "info": {"title": f"Lamella: {', '.join(models)}", "version": __version__},
        "servers": [{"url": "."}],
        "paths": paths,
    }
    if has_token:
        paths["/health"]["get"]["security"] = []
        found["components"] = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        found["security"] = [{"token": []}]
    return found


def _plain(name: str, summary: str, kind: str) -> Schema:
    return {"operationId": name, "responses": {"200": {"description": summary, "content": {kind: {}}}}}


def _predict(name: str, served: Served, max_rows: int) -> Schema:
    facts = served.facts
    if columns := facts.get("columns"):
        cells = {column["name"]: _cell(column) for column in columns}
        row = _object(dict.fromkeys(facts.get("keys", ()), _KEY) | cells)
        question = _object({"rows": _list(row) | {"minItems": 1, "maxItems": max_rows}})
    else:
        arrays = {port: _list(_array(shape)) for port, shape in facts["shapes"].items()}
        question = _object({"x": _object(arrays) if len(arrays) > 1 else next(iter(arrays.values()))})
    content = {"application/json": {"schema": question}}
    if facts["takes"] != "array":
        content["multipart/form-data"] = {"schema": _object({"file": _list(_FILE)})}
        content["text/csv" if columns else "video/*" if facts["takes"] == "clip" else "image/*"] = {
            "schema": _FILE
        }
    switches = [switch for switch in _SWITCHES if switch != "latest" or facts["takes"] == "table"]
    failure = {"application/json": {"schema": _object({"error": _STRING})}}
    return {
        "operationId": f"predict_{name}",
        "summary": f"Predict {', '.join(facts.get('targets', ())) or facts['target'] or 'the answers'}.",
        "parameters": [
            {"name": switch, "in": "query", "description": _SWITCHES[switch], "schema": _BOOLEAN}
            for switch in switches
        ]
        + [_OUTPUT]
        + ([_INTERVAL] if _gives_numbers(served) else []),
        "requestBody": {"required": True, "content": content},
        "responses": {
            "200": {
                "description": "An answer for each example, in order.",
                "content": {"application/json": {"schema": _reply(served)}},
            },
            **{status: {"description": text, "content": failure} for status, text in _FAILURES.items()},
        },
    }


def _gives_numbers(served: Served) -> bool:
    return [port.task for port in served.network.blueprint.outputs] == ["values"]


def _cell(column: Mapping[str, Any]) -> Schema:
    if "unit" in column:
        return {"type": ["string", "null"], "description": f"Written with its unit: {column['unit']}"}
    if column["kind"] in _CELLS:
        return _CELLS[column["kind"]]
    other = {"type": ["string", "number", "null"]}
    if 0 < len(known := column.get("categories", ())) <= _MOST_CATEGORIES_SHOWN:
        return {"anyOf": [{"type": "string", "enum": known}, other], "examples": known[:1]}
    return other


def _reply(served: Served) -> Schema:
    classes, outputs = served.facts["classes"], served.network.blueprint.outputs
    predictions = _list({}) if len(served.network.blueprint.wiring.outputs) == 1 else {"type": "object"}
    one_each = len(outputs) == 1 and served.output_axes == 1
    if one_each and outputs[0].task == "classes":
        predictions = _list({"enum": classes})
    elif len(outputs) == 1 and (outputs[0].task == "input" or (one_each and outputs[0].flat)):
        predictions = _list(_NUMBER)
    optional = {
        "explanations": _list(
            _object({"prediction": _NUMBER, "base": _NUMBER, "shares": {"type": "object"}})
        ),
        "examples": {"type": "object", "description": "Each example's file, id or time, where there is one."},
    }
    if _gives_numbers(served):
        optional |= {"lower": predictions, "upper": predictions}
        optional |= {"targets": {"const": served.facts["targets"]}} if "targets" in served.facts else {}
    if classes:
        optional |= {
            "classes": {"const": classes},
            "probabilities": _list(_list(_NUMBER if one_each else {})),
        }
    if [port.task for port in outputs] == ["input"]:
        optional |= {"worst_columns": _list(_STRING), "anomalies": _list(_BOOLEAN)}
    return _object({"predictions": predictions, "notices": _list(_STRING)}, optional)


def _object(required: Schema, optional: Schema | None = None) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _array(shape: Sequence[int | None]) -> Schema:
    if not shape:
        return _NUMBER
    return _list(_array(shape[1:])) | ({"minItems": shape[0], "maxItems": shape[0]} if shape[0] else {})
