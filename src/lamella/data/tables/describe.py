"""What was understood of a table, as plain data and as text."""

from lamella.data.dataset import Dataset
from lamella.data.encoders.table import TableEncoder
from lamella.data.facts import facts_text, headed
from lamella.errors import DataError


def describe(subject: Dataset | TableEncoder) -> dict[str, object]:
    """What was understood of a table, ready for JSON: its rows, task, target, each column's kind and what was left out.

    Args:
        subject: What `read_table` gave, or its schema.
    """
    schema, data = _schema(subject), subject if isinstance(subject, Dataset) else None
    found = {name: value for name, value in schema.describe().items() if name != "takes"}
    example = found["example"] if schema.steps else "row"
    notices = [] if data is None else list(map(str, data.notices))
    return {"rows": None if data is None else len(data), **found, "example": example, "notices": notices}


def describe_text(subject: Dataset | TableEncoder, limit: int = 30) -> str:
    """What was understood of a table, as text: its task, its target, each column's kind, and what was left out.

    Args:
        subject: What `read_table` gave, or its schema.
        limit: The most columns to name on a line.
    """
    schema, found = _schema(subject), describe(subject)
    rows = headed({"Examples": found["rows"] is not None and f"{found['rows']:,}, each a {found['example']}"})
    return "\n".join(filter(None, [rows, facts_text(schema, schema.task, schema.classes, limit)]))


def _schema(subject: Dataset | TableEncoder) -> TableEncoder:
    schema = subject.schema if isinstance(subject, Dataset) else subject
    if not isinstance(schema, TableEncoder):
        raise DataError("Only data that was read from a table can be described column by column.")
    return schema
