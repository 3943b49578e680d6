"""One function for each Lamella layer that DL4J can express, which adds its counterpart to a listing."""

from lamella.formats.dl4j.writers import dense, images, sequences, vertices
from lamella.formats.dl4j.writers.registry import WRITERS

__all__ = ["WRITERS", "dense", "images", "sequences", "vertices"]
