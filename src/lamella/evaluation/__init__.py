"""How well predictions match the truth, always beside what a trivial guess would score."""

from lamella.evaluation.classification import Evaluation
from lamella.evaluation.curves import Calibration, PrecisionRecallCurve, RocCurve
from lamella.evaluation.multilabel import MultiLabelEvaluation
from lamella.evaluation.regression import RegressionEvaluation
from lamella.evaluation.summary import Summary
from lamella.evaluation.thresholds import choose_threshold, decide

__all__ = [
    "Calibration",
    "Evaluation",
    "MultiLabelEvaluation",
    "PrecisionRecallCurve",
    "RegressionEvaluation",
    "RocCurve",
    "Summary",
    "choose_threshold",
    "decide",
]
