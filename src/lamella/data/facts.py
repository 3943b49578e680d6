"""What was understood of data of any kind, as plain data and as text."""

from collections.abc import Mapping, Sequence

from lamella.data.encoders.base import Encoder
from lamella.data.notices import quoted
from lamella.labels import Label


def facts(
    schema: Encoder | None, shape: tuple[int | None, ...], task: str, classes: Sequence[Label] | None
) -> dict[str, object]:
    """The task, the classes, an example's kind and shape, and all that its encoder has learned; ready for JSON."""
    common = {"task": task, "classes": None if classes is None else list(classes), "shape": list(shape)}
    if schema is not None:
        return {name: value for name, value in schema.describe().items() if name != "takes"} | common
    block = f"block of numbers of shape {shape}".replace("None", "time")
    return {"example": f"row of {shape[0]:,} numbers" if len(shape) == 1 and shape[0] else block, **common}


def facts_text(
    schema: Encoder | None, task: str | None, classes: Sequence[Label] | None, limit: int = 30
) -> str:
    """The same for people, but for what an example is, naming at most `limit` columns or classes on a line."""
    named = f"{len(classes):,}: {quoted(classes, limit)}" if classes else None
    lines = {"Task": task, "Target": schema and ", ".join(schema.targets), "Classes": named}
    return headed(lines | (schema.lines(limit) if schema else {}))


def headed(lines: Mapping[str, object]) -> str:
    """A line for each heading that has a value."""
    return "\n".join(f"{heading:<12}{value}" for heading, value in lines.items() if value)
