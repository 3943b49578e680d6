"""The kinds of source that a model can remember, so as to read new files as it read its training data."""

from lamella.data.images.schema import ImageSchema
from lamella.data.tables.schema import TableSchema

Schema = TableSchema | ImageSchema
