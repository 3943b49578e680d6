"""The table from ONNX's operators to Lamella's layers. Importing a module files its readers."""

from lamella.formats.onnx.readers import elementwise, images, loops, products, recurrent, shapes
from lamella.formats.onnx.readers.walk import Walk, check_known, needed, read_by

__all__ = [
    "Walk",
    "check_known",
    "elementwise",
    "images",
    "loops",
    "needed",
    "products",
    "read_by",
    "recurrent",
    "shapes",
]
