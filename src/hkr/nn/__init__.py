"""Layers with a Lipschitz constant of 1, named and called like those of `torch.nn`."""

from hkr.nn.activations import ConstPReLU, FullSort, GroupSort, HalfAbs, MaxMin
from hkr.nn.architecture import build_network
from hkr.nn.conv import Conv1d, Conv2d
from hkr.nn.embedding import WassersteinEmbedding
from hkr.nn.freezing import freeze
from hkr.nn.linear import Linear
from hkr.nn.pooling import AvgPool2d, L2Pool2d, MaxPool2d, PixelUnshuffle

__all__ = [
    "AvgPool2d",
    "ConstPReLU",
    "Conv1d",
    "Conv2d",
    "FullSort",
    "GroupSort",
    "HalfAbs",
    "L2Pool2d",
    "Linear",
    "MaxMin",
    "MaxPool2d",
    "PixelUnshuffle",
    "WassersteinEmbedding",
    "build_network",
    "freeze",
]
