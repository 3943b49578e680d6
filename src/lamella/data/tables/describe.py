"""What was understood of a table, as plain data and as text."""

from collections.abc import Mapping
from typing import Any

from lamella.data.dataset import Dataset
from lamella.data.tables.cells import quoted
from lamella.data.tables.schema import Sequences, TableSchema, Windows
from lamella.errors import DataError


def describe(subject: Dataset | TableSchema) -> dict[str, Any]:
    """Rows, task, target, each input's kind and what was left out, ready for JSON."""
    schema = subject.schema if isinstance(subject, Dataset) else subject
    if not isinstance(schema, TableSchema):
        raise DataError("Only data that was read from a table can be described column by column.")
    return {
        "rows": len(subject) if isinstance(subject, Dataset) else None,
        "example": _example(schema),
        "task": schema.task,
        "target": schema.target,
        "classes": None if schema.classes is None else list(schema.classes),
        "group": schema.group,
        "time": schema.time and schema.time.name,
        "columns": [
            {"name": c.name, "kind": c.kind, "categories": list(c.categories)} for c in schema.inputs
        ],
        "left_out": [
            {"name": c.name, "kind": c.kind, "reason": c.reason} for c in schema.columns if c.reason
        ],
        "notices": list(subject.notices) if isinstance(subject, Dataset) else [],
    }


def _example(schema: TableSchema) -> str:
    if isinstance(schema.steps, Windows):
        return f"window of {schema.steps.window} steps, forecasting {schema.steps.horizon}"
    return "sequence" if isinstance(schema.steps, Sequences) else "row"


def describe_text(subject: Dataset | TableSchema, limit: int = 30) -> str:
    """The same for people, without the notices, naming at most `limit` columns on a line."""
    return headed(described_lines(subject, limit))


def headed(lines: Mapping[str, object]) -> str:
    """A line for each heading that has a value."""
    return "\n".join(f"{heading:<12}{value}" for heading, value in lines.items() if value)


def described_lines(subject: Dataset | TableSchema, limit: int) -> dict[str, Any]:
    """What `describe_text` shows, by heading."""
    facts = describe(subject)
    lines = {} if facts["rows"] is None else {"Examples": f"{facts['rows']:,}, each a {facts['example']}"}
    lines |= {"Task": facts["task"], "Target": facts["target"]}
    if classes := facts["classes"]:
        lines["Classes"] = f"{len(classes)}: {quoted(classes, 10)}"
    headings = {"number": "Numbers", "category": "Categories", "boolean": "Booleans", "date": "Dates"}
    for kind, heading in headings.items():
        names = [
            c["name"] + f" ({len(c['categories'])})" * (kind == "category")
            for c in facts["columns"]
            if c["kind"] == kind
        ]
        lines[heading] = _listed(names, ", ", limit)
    lines |= {"Group": facts["group"], "Time": facts["time"]}
    lines["Left out"] = _listed(
        [f"{c['name']}: {c['reason']}" for c in facts["left_out"]], "\n" + " " * 12, limit
    )
    return lines


def _listed(items: list[str], separator: str, limit: int) -> str:
    return separator.join(items[:limit] + [f"and {len(items) - limit:,} more"] * (len(items) > limit))
