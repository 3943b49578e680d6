"""The table from Keras's layers to Lamella's. Importing a module files its readers."""

from lamella.formats.keras.readers import dense, images, merging, sequences
from lamella.formats.keras.readers.walk import Flow, Walk, check_known

__all__ = ["Flow", "Walk", "check_known", "dense", "images", "merging", "sequences"]
