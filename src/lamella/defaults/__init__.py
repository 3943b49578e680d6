"""Networks chosen from the data alone, and the training of any spec, ensembles included."""

from lamella.defaults.plan import Plan, override
from lamella.defaults.recipes import named, recipe
from lamella.defaults.training import Trained, train, train_spec

__all__ = ["Plan", "Trained", "named", "override", "recipe", "train", "train_spec"]
