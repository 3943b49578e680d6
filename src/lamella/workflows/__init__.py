"""From a user's own files to a model, its scores and its answers. Each command is a thin call of these."""

from lamella.workflows.anomalies import Anomalies, find_anomalies, with_anomaly_threshold
from lamella.workflows.encoding import Encoded, encode
from lamella.workflows.folds import CrossValidation, cross_validate
from lamella.workflows.inspecting import Inspection, inspect
from lamella.workflows.matching import open_for
from lamella.workflows.opening import open_data
from lamella.workflows.piecewise import evaluate_pieces, predict_pieces
from lamella.workflows.predicting import Predictions, predict
from lamella.workflows.preparing import Setup, prepare
from lamella.workflows.scoring import Scored, evaluate
from lamella.workflows.training import TrainingResult, train

__all__ = [
    "Anomalies", "CrossValidation", "Encoded", "Inspection", "Predictions", "Scored", "Setup",
    "TrainingResult", "cross_validate", "encode", "evaluate", "evaluate_pieces", "find_anomalies", "inspect",
    "open_data", "open_for", "predict", "predict_pieces", "prepare", "train", "with_anomaly_threshold",
]  # fmt: skip
