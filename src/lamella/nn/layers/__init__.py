"""The layers. Each is one small class: its settings, and how it lowers to ops."""

from lamella.nn.layers.attention import MultiHeadAttention, PositionEmbedding, TransformerBlock
from lamella.nn.layers.base import Layer
from lamella.nn.layers.classic_gru import ClassicGRU
from lamella.nn.layers.clips import AvgPool3D, Conv3D, MaxPool3D, TimeDistributed
from lamella.nn.layers.convolution import Conv1D, Conv2D, DepthwiseConv2D, SeparableConv2D
from lamella.nn.layers.dense import Dense, Variational
from lamella.nn.layers.dilated import DilatedPool2D
from lamella.nn.layers.elementwise import LearnedScale, Nonlinearity, PReLU, ScaleShift
from lamella.nn.layers.embedding import EmbedCategories, Embedding, EmbeddingBag
from lamella.nn.layers.forecast import Forecast
from lamella.nn.layers.grids import ConvTranspose2D, YoloBoxes
from lamella.nn.layers.heads import Head, Loss, Output
from lamella.nn.layers.local import LocallyConnected1D, LocallyConnected2D
from lamella.nn.layers.masked import MaskedLSTM
from lamella.nn.layers.members import MemberAnswer, MemberLoss
from lamella.nn.layers.merging import Add, Average, Concat, Input, Maximum, Multiply, Subtract
from lamella.nn.layers.motion import Motion
from lamella.nn.layers.normalization import BatchNorm, LayerNorm
from lamella.nn.layers.one_class import OneClass
from lamella.nn.layers.pointwise import Activation, Augment, Dropout
from lamella.nn.layers.pooling import AvgPool1D, AvgPool2D, GlobalAvgPool, GlobalMaxPool, MaxPool1D, MaxPool2D
from lamella.nn.layers.queries import LearnedAttention, RecurrentAttention
from lamella.nn.layers.rearranging import CentredSteps, RepeatSteps, ReverseSteps, SelectColumns, SpaceToDepth
from lamella.nn.layers.recurrent import GRU, LSTM, Bidirectional, LastStep, SimpleRnn
from lamella.nn.layers.scores import Scores
from lamella.nn.layers.shaping import (
    Crop1D,
    Crop2D,
    Flatten,
    Pad1D,
    Pad2D,
    Permute,
    Reshape,
    Upsample1D,
    Upsample2D,
)
from lamella.nn.layers.sums import Distance, GlobalSumPool, LocalResponseNorm, UnitLength
from lamella.nn.layers.tensors import (
    Attend,
    Broadcast,
    Elementwise,
    FirstStep,
    GroupedConv2D,
    LearnedArray,
    MatMul,
    Pad,
    Reduce,
    RestoreSteps,
    SkipSteps,
    Take,
)
from lamella.nn.layers.volumes import Crop3D, Pad3D, Upsample3D

__all__ = [
    "GRU",
    "LSTM",
    "Activation",
    "Add",
    "Attend",
    "Augment",
    "Average",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BatchNorm",
    "Bidirectional",
    "Broadcast",
    "CentredSteps",
    "ClassicGRU",
    "Concat",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "ConvTranspose2D",
    "Crop1D",
    "Crop2D",
    "Crop3D",
    "Dense",
    "DepthwiseConv2D",
    "DilatedPool2D",
    "Distance",
    "Dropout",
    "Elementwise",
    "EmbedCategories",
    "Embedding",
    "EmbeddingBag",
    "FirstStep",
    "Flatten",
    "Forecast",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "GroupedConv2D",
    "Head",
    "Input",
    "LastStep",
    "Layer",
    "LayerNorm",
    "LearnedArray",
    "LearnedAttention",
    "LearnedScale",
    "LocalResponseNorm",
    "LocallyConnected1D",
    "LocallyConnected2D",
    "Loss",
    "MaskedLSTM",
    "MatMul",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "Maximum",
    "MemberAnswer",
    "MemberLoss",
    "Motion",
    "MultiHeadAttention",
    "Multiply",
    "Nonlinearity",
    "OneClass",
    "Output",
    "PReLU",
    "Pad",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "Permute",
    "PositionEmbedding",
    "RecurrentAttention",
    "Reduce",
    "RepeatSteps",
    "Reshape",
    "RestoreSteps",
    "ReverseSteps",
    "ScaleShift",
    "Scores",
    "SelectColumns",
    "SeparableConv2D",
    "SimpleRnn",
    "SkipSteps",
    "SpaceToDepth",
    "Subtract",
    "Take",
    "TimeDistributed",
    "TransformerBlock",
    "UnitLength",
    "Upsample1D",
    "Upsample2D",
    "Upsample3D",
    "Variational",
    "YoloBoxes",
]  # fmt: skip
