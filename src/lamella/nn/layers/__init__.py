"""The layers. Each is one small class: its settings, and how it lowers to ops."""

from lamella.nn.layers.base import Layer
from lamella.nn.layers.convolution import Conv1D, Conv2D, DepthwiseConv2D, SeparableConv2D
from lamella.nn.layers.dense import Dense, Embedding, Variational
from lamella.nn.layers.heads import Head, Loss, Output
from lamella.nn.layers.merging import Add, Average, Concat, Input, Maximum, Multiply, Subtract
from lamella.nn.layers.normalization import BatchNorm, LayerNorm
from lamella.nn.layers.pointwise import Activation, Augment, Dropout
from lamella.nn.layers.pooling import AvgPool1D, AvgPool2D, GlobalAvgPool, GlobalMaxPool, MaxPool1D, MaxPool2D
from lamella.nn.layers.recurrent import GRU, LSTM, Bidirectional, LastStep, SimpleRnn
from lamella.nn.layers.shaping import Crop1D, Crop2D, Flatten, Pad1D, Pad2D, Reshape, Upsample1D, Upsample2D

__all__ = [
    "GRU", "LSTM", "Activation", "Add", "Augment", "Average", "AvgPool1D", "AvgPool2D", "BatchNorm",
    "Bidirectional", "Concat", "Conv1D", "Conv2D", "Crop1D", "Crop2D", "Dense", "DepthwiseConv2D", "Dropout",
    "Embedding", "Flatten", "GlobalAvgPool", "GlobalMaxPool", "Head", "Input", "LastStep", "Layer", "LayerNorm",
    "Loss", "MaxPool1D", "MaxPool2D", "Maximum", "Multiply", "Output", "Pad1D", "Pad2D", "Reshape",
    "SeparableConv2D", "SimpleRnn", "Subtract", "Upsample1D", "Upsample2D", "Variational",
]  # fmt: skip
