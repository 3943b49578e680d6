"""Recording a run, and the report that tells what it means."""

from lamella.report.page import Finding
from lamella.report.recorder import Recorder
from lamella.report.recording import Recording
from lamella.report.report import Report
from lamella.report.tensorboard import TensorBoard

__all__ = ["Finding", "Recorder", "Recording", "Report", "TensorBoard"]
