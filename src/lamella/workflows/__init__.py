"""From a user's own files to a model, its scores and its answers. Each command is a thin call of these."""

import importlib
from typing import TYPE_CHECKING

from lamella.errors import unknown
from lamella.workflows.anomalies import Anomalies, find_anomalies, with_anomaly_threshold
from lamella.workflows.drift import Drift, drift
from lamella.workflows.encode import Encoded, encode
from lamella.workflows.evaluate import Scored, evaluate, evaluate_pieces
from lamella.workflows.folds import CrossValidation, cross_validate
from lamella.workflows.inspect import Inspection, inspect
from lamella.workflows.predict import Predictions, predict, predict_pieces
from lamella.workflows.reading import open_data, open_for
from lamella.workflows.setup import Setup, prepare
from lamella.workflows.train import TrainingResult, train
from lamella.workflows.vectors import vectors

__all__ = [
    "Anomalies", "CrossValidation", "Drift", "Encoded", "Explanation", "Explanations", "Importance", "Inspection",
    "Predictions", "RateSearch", "Scored", "Server", "Setup", "TrainingResult", "cross_validate", "drift", "encode",
    "evaluate", "evaluate_pieces", "explain", "find_anomalies", "find_learning_rate", "inspect", "open_data",
    "open_for", "predict", "predict_pieces", "predict_spark", "prepare", "serve", "train", "vectors",
    "with_anomaly_threshold",
]  # fmt: skip

# Training and predicting start sooner without these modules.
_ON_FIRST_USE = {
    **dict.fromkeys(("Explanation", "Explanations", "Importance", "explain"), "explanations"),
    **dict.fromkeys(("RateSearch", "find_learning_rate"), "learning_rate"),
    **dict.fromkeys(("Server", "serve"), "server"),
    "predict_spark": "spark",
}

if TYPE_CHECKING:
    from lamella.workflows.explaining.explanation import Explanation
    from lamella.workflows.explanations import Explanations, Importance, explain
    from lamella.workflows.learning_rate import RateSearch, find_learning_rate
    from lamella.workflows.server import Server, serve
    from lamella.workflows.spark import predict_spark
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(unknown("name in lamella.workflows", name, __all__), name=None)
        return getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
