"""Lamella: small and medium neural networks, trained fast on the CPU you already have."""

import importlib
from typing import TYPE_CHECKING, Any

from lamella import startup  # noqa: F401 (before the slow imports)
from lamella.data.dataset import Dataset
from lamella.engines import Jax, join_processes
from lamella.errors import (
    DataError,
    DivergenceError,
    FileError,
    LamellaError,
    LamellaWarning,
    MissingExtraError,
    ModelFileError,
    ShapeError,
    SpecError,
)
from lamella.graph import compose, ops
from lamella.graph.value import Value
from lamella.network import Network, load
from lamella.nn.initializers import (
    Constant,
    He,
    HeUniform,
    Lecun,
    LecunUniform,
    Normal,
    Uniform,
    Xavier,
    XavierLegacy,
    XavierUniform,
)
from lamella.nn.layers import (
    GRU,
    LSTM,
    Activation,
    Add,
    Augment,
    Average,
    AvgPool1D,
    AvgPool2D,
    BatchNorm,
    Bidirectional,
    CentredSteps,
    Concat,
    Conv1D,
    Conv2D,
    ConvTranspose2D,
    Crop1D,
    Crop2D,
    Dense,
    DepthwiseConv2D,
    Distance,
    Dropout,
    EmbedCategories,
    Embedding,
    EmbeddingBag,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalSumPool,
    Input,
    LastStep,
    Layer,
    LayerNorm,
    LearnedScale,
    LocalResponseNorm,
    Loss,
    Maximum,
    MaxPool1D,
    MaxPool2D,
    MultiHeadAttention,
    Multiply,
    Nonlinearity,
    Output,
    Pad1D,
    Pad2D,
    Permute,
    PositionEmbedding,
    PReLU,
    RepeatSteps,
    Reshape,
    ReverseSteps,
    ScaleShift,
    SelectColumns,
    SeparableConv2D,
    SimpleRnn,
    SpaceToDepth,
    Subtract,
    TransformerBlock,
    UnitLength,
    Upsample1D,
    Upsample2D,
    Variational,
    YoloBoxes,
)
from lamella.nn.names import unknown_name
from lamella.nn.preprocessing import MinMax, Quantiles, Rescale, Standardize
from lamella.nn.schedules import (
    CosineSchedule,
    ExponentialSchedule,
    InverseSchedule,
    MapSchedule,
    OneCycle,
    PolynomialSchedule,
    StepSchedule,
)
from lamella.nn.scope import Scope
from lamella.nn.updaters import (
    AdaDelta,
    AdaGrad,
    Adam,
    AdaMax,
    AMSGrad,
    ClipNorm,
    ClipValue,
    Nadam,
    Nesterovs,
    RmsProp,
    Sgd,
    UnitNorm,
)
from lamella.training.control import Checkpoint, EarlyStopping, TimeBudget
from lamella.training.listeners import Listener, ProgressBar, ScoreListener
from lamella.training.run import History, Run
from lamella.version import __version__ as __version__

if TYPE_CHECKING:
    from lamella import charts, defaults, workflows, zoo
    from lamella.data import datasets
    from lamella.data.arrays import read_arrays
    from lamella.data.idx import read_idx
    from lamella.data.images.read import read_images
    from lamella.data.sequences import read_sequences
    from lamella.data.series import read_series
    from lamella.data.streams import stream_images, stream_table
    from lamella.data.tables.read import read_table
    from lamella.evaluation import Evaluation, MultiLabelEvaluation, RegressionEvaluation
    from lamella.report import Recorder, Report, TensorBoard
    from lamella.tuning import tune


# What needs further libraries, or is not needed for training, is imported on first use, from these modules.
_ON_FIRST_USE = {
    "Evaluation": "lamella.evaluation",
    "MultiLabelEvaluation": "lamella.evaluation",
    "RegressionEvaluation": "lamella.evaluation",
    "Recorder": "lamella.report",
    "Report": "lamella.report",
    "TensorBoard": "lamella.report",
    "charts": "lamella.charts",
    "datasets": "lamella.data.datasets",
    "defaults": "lamella.defaults",
    "read_arrays": "lamella.data.arrays",
    "read_idx": "lamella.data.idx",
    "read_images": "lamella.data.images.read",
    "read_sequences": "lamella.data.sequences",
    "read_series": "lamella.data.series",
    "read_table": "lamella.data.tables.read",
    "stream_images": "lamella.data.streams",
    "stream_table": "lamella.data.streams",
    "tune": "lamella.tuning",
    "workflows": "lamella.workflows",
    "zoo": "lamella.zoo",
}
# These too, but a star does not import them, since some need an extra.
_SUBPACKAGES = ("board", "evaluation", "report", "sklearn", "tuning")

__all__ = [
    "GRU",
    "LSTM",
    "AMSGrad",
    "Activation",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "Adam",
    "Add",
    "Augment",
    "Average",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "Bidirectional",
    "CentredSteps",
    "Checkpoint",
    "ClipNorm",
    "ClipValue",
    "Concat",
    "Constant",
    "Conv1D",
    "Conv2D",
    "ConvTranspose2D",
    "CosineSchedule",
    "Crop1D",
    "Crop2D",
    "DataError",
    "Dataset",
    "Dense",
    "DepthwiseConv2D",
    "Distance",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "EmbedCategories",
    "Embedding",
    "EmbeddingBag",
    "Evaluation",
    "ExponentialSchedule",
    "FileError",
    "Flatten",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "He",
    "HeUniform",
    "History",
    "Input",
    "InverseSchedule",
    "Jax",
    "LamellaError",
    "LamellaWarning",
    "LastStep",
    "Layer",
    "LayerNorm",
    "LearnedScale",
    "Lecun",
    "LecunUniform",
    "Listener",
    "LocalResponseNorm",
    "Loss",
    "MapSchedule",
    "MaxPool1D",
    "MaxPool2D",
    "Maximum",
    "MinMax",
    "MissingExtraError",
    "ModelFileError",
    "MultiHeadAttention",
    "MultiLabelEvaluation",
    "Multiply",
    "Nadam",
    "Nesterovs",
    "Network",
    "Nonlinearity",
    "Normal",
    "OneCycle",
    "Output",
    "PReLU",
    "Pad1D",
    "Pad2D",
    "Permute",
    "PolynomialSchedule",
    "PositionEmbedding",
    "ProgressBar",
    "Quantiles",
    "Recorder",
    "RegressionEvaluation",
    "RepeatSteps",
    "Report",
    "Rescale",
    "Reshape",
    "ReverseSteps",
    "RmsProp",
    "Run",
    "ScaleShift",
    "Scope",
    "ScoreListener",
    "SelectColumns",
    "SeparableConv2D",
    "Sgd",
    "ShapeError",
    "SimpleRnn",
    "SpaceToDepth",
    "SpecError",
    "Standardize",
    "StepSchedule",
    "Subtract",
    "TensorBoard",
    "TimeBudget",
    "TransformerBlock",
    "Uniform",
    "UnitLength",
    "UnitNorm",
    "Upsample1D",
    "Upsample2D",
    "Value",
    "Variational",
    "Xavier",
    "XavierLegacy",
    "XavierUniform",
    "YoloBoxes",
    "charts",
    "compose",
    "datasets",
    "defaults",
    "join_processes",
    "load",
    "ops",
    "read_arrays",
    "read_idx",
    "read_images",
    "read_sequences",
    "read_series",
    "read_table",
    "stream_images",
    "stream_table",
    "tune",
    "workflows",
    "zoo",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"lamella.{name}")
    if name not in _ON_FIRST_USE:
        raise AttributeError(unknown_name("name in lamella", name, __all__))
    module = importlib.import_module(_ON_FIRST_USE[name])
    return module if module.__name__.endswith(f".{name}") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
