"""The frozen part of a pretrained network."""

BACKBONE = "backbone"
"""The note that marks a model as built on a pretrained network."""
