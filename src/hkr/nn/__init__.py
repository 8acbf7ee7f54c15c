"""Layers with a Lipschitz constant of 1, named and called like those of `torch.nn`."""

from torch.nn import PixelUnshuffle

from hkr.graph import freeze
from hkr.nn.activations import ConstPReLU
from hkr.nn.architecture import build_network
from hkr.nn.conv import Conv1d, Conv2d
from hkr.nn.embedding import WassersteinEmbedding
from hkr.nn.linear import Linear
from hkr.ops import FullSort, GroupSort, HalfAbs, MaxMin
from hkr.ops.unit_pooling import (
    AvgPool1d,
    AvgPool2d,
    GlobalAvgPool,
    GlobalL2Pool,
    L2Pool1d,
    L2Pool2d,
    MaxPool1d,
    MaxPool2d,
)

__all__ = [
    "AvgPool1d",
    "AvgPool2d",
    "ConstPReLU",
    "Conv1d",
    "Conv2d",
    "FullSort",
    "GlobalAvgPool",
    "GlobalL2Pool",
    "GroupSort",
    "HalfAbs",
    "L2Pool1d",
    "L2Pool2d",
    "Linear",
    "MaxMin",
    "MaxPool1d",
    "MaxPool2d",
    "PixelUnshuffle",
    "WassersteinEmbedding",
    "build_network",
    "freeze",
]
