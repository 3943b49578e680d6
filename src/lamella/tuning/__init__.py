"""Searching for a network's settings, on Optuna."""

from lamella.tuning.result import Trial, TuningResult
from lamella.tuning.search import tune

__all__ = ["Trial", "TuningResult", "tune"]
