"""One function for each Lamella layer that DL4J can express, which adds its counterpart to a listing."""

from lamella.formats.dl4j.writers import attention, clips, dense, images, local, sequences, vertices
from lamella.formats.dl4j.writers.registry import WRITERS

__all__ = ["WRITERS", "attention", "clips", "dense", "images", "local", "sequences", "vertices"]
