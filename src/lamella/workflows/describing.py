"""What was understood of data, as plain data and as text."""

from collections.abc import Mapping
from typing import Any

from lamella.data.images.schema import ImageSchema
from lamella.data.schema import Schema
from lamella.data.tables.cells import quoted
from lamella.data.tables.describe import describe, described_lines, headed
from lamella.data.tables.schema import Sequences, TableSchema
from lamella.labels import Label


def facts(
    schema: Schema | None, shape: tuple[int | None, ...], task: str, classes: tuple[Label, ...] | None
) -> dict[str, Any]:
    """The task, the classes, an example's kind and shape and, for a table, each column; ready for JSON."""
    common = {"task": task, "classes": None if classes is None else list(classes), "shape": list(shape)}
    if isinstance(schema, TableSchema):
        described = {
            name: value for name, value in describe(schema).items() if name not in ("rows", "notices")
        }
        return described | common | ({} if schema.steps else {"example": "row of a table"})
    if isinstance(schema, ImageSchema):
        colour = "grey" if schema.channels < 3 else "colour"
        example = f"{colour} picture, {schema.height} high by {schema.width} wide"
        return {"example": example, **common, "marks": schema.marks is not None}
    block = f"block of numbers of shape {shape}".replace("None", "time")
    return {"example": f"row of {shape[0]:,} numbers" if len(shape) == 1 and shape[0] else block, **common}


def facts_text(found: Mapping[str, Any], schema: Schema | None, limit: int = 30) -> str:
    """The same for people, but for what an example is, naming at most `limit` columns or classes on a line."""
    classes = found["classes"] and f"{len(found['classes']):,}: {quoted(found['classes'], limit)}"
    if not isinstance(schema, TableSchema):
        form = (
            found.get("marks") and "light, centred marks on a dark ground; new pictures are redrawn to match"
        )
        return headed({"Task": found["task"], "Classes": classes, "Form": form})
    lines = described_lines(schema, limit) | ({"Classes": classes} if schema.classes else {})
    if schema.steps == Sequences("rows"):  # Its columns are steps, and their names say nothing.
        lines |= {"Numbers": None, "Steps": f"{len(schema.inputs):,}, one in each column"}
    return headed(lines)
